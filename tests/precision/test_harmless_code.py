"""Code that looks like a pitfall and does no harm, each beside its harmful twin."""

import pytest

PRETRAINED = """
    import torchvision
    model = torchvision.models.resnet18(weights="DEFAULT")
    images = torch.ones(2, 3, 64, 64)
"""


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("print(model(images).shape)", []),
        ("scores = model(images)\nprint(scores.size())", []),
        ("scores = model(images)\nprint(scores.size(), scores.argmax(1))", ["missing-eval"]),
    ],
)
def test_only_the_shape_of_an_output_is_looked_at(alarms, use, expected):
    assert alarms(PRETRAINED, use) == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("x.float()", []),
        ("x.fill_(2).float()", []),
        ("x.abs().float()", ["discarded-result"]),
        ("x.double()", ["discarded-result"]),
    ],
)
def test_a_lost_cast_to_the_same_dtype(alarms, statement, expected):
    assert alarms(f"x = torch.ones(2)\n{statement}\nprint(x)\n") == expected


@pytest.mark.parametrize(
    "arguments",
    [
        "parser = argparse.ArgumentParser()\nparser.add_argument('--rank', type=int, default=0)\nargs = parser.parse_args()\n",
        "from elsewhere import options\nargs = options()\n",
    ],
    ids=["a flag", "unknown"],
)
def test_a_number_is_a_rank_only_if_the_process_group_gets_it(alarms, arguments):
    def job(options):
        return (
            f"import argparse\nimport torch.distributed as dist\n{arguments}"
            f"dist.init_process_group('gloo'{options})\nif args.rank == 0:\n    dist.barrier()\n"
        )

    assert alarms(job("")) == []
    assert alarms(job(", rank=args.rank")) == ["collective-on-one-rank"]
