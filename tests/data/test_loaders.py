"""Batch sizes, events and collation faults, each beside what a real loader does."""

import pytest
import torch
from torch.utils.data import DataLoader

from tests.support.analysis import MAIN, always_raises, program, trace_of
from tests.support.reality import claims_in
from torchpit.facts.dims import as_symbol, usually
from torchpit.facts.events.loading import LoaderIterated, LoaderMade, SamplerEpochSet
from torchpit.facts.faults import Fault
from torchpit.facts.faults.data import SampleCannotBeCollated
from torchpit.facts.shapes import settled
from torchpit.facts.values import NONE, TRUE, Const, alternatives

HEADER = "from torch.utils.data import DataLoader, Dataset, DistributedSampler\n"


def facts_of(source):
    claims = claims_in([trace_of(HEADER + program(source))], MAIN)
    return {name: facts for (_, name), facts in claims.items()}


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("rows", "size"), [(10, 4), (8, 4), (9, 4), (5, 1), (4, 4), (3, 8)])
def test_the_batch_symbol_describes_the_real_batches(rows, size, drop_last):
    facts = facts_of(f"""
        loader = DataLoader(torch.zeros({rows}, 2), {size}, drop_last={drop_last})
        count = torch.zeros(len(loader))
        for x in loader:
            pass
    """)
    real = [len(x) for x in DataLoader(torch.zeros(rows, 2), size, drop_last=drop_last)]
    symbol = as_symbol(facts["x"].shape[0])
    assert symbol.name == "batch"
    if real:
        assert facts["count"].shape == (len(real),)
        assert symbol.usual == real[0]
        assert symbol.is_exact == (len(set(real)) == 1)
        assert symbol.last == (None if symbol.is_exact else real[-1])


@pytest.mark.parametrize(("rows", "usual", "last"), [(10, 4, 2), (8, 4, None), (3, 3, None)])
def test_a_batch_size_from_a_setting_is_never_exact(rows, usual, last):
    facts = facts_of(f"""
        def train(size=4):
            for x in DataLoader(torch.zeros({rows}, 2), size):
                pass
    """)
    symbol = as_symbol(facts["x"].shape[0])
    assert (usually(symbol.usual), symbol.last and usually(symbol.last)) == (usual, last)
    assert not symbol.is_exact


def test_each_pass_gets_fresh_tensors():
    source = """
        for x in DataLoader(torch.zeros(8, 2), 2):
            x.requires_grad_()
            x.exp().sum().backward()
    """
    assert list(trace_of(HEADER + program(source)).events(Fault)) == []
    exec(HEADER + program(source), {})


def test_the_parts_of_an_unknown_batch_are_plain_tensors():
    facts = facts_of("""
        import elsewhere
        for batch in DataLoader(elsewhere.load(), 16):
            images, _ = batch
            field = images.permute(0, 1, 2)
            keyed = batch["x"].permute(0, 1)
            row = images[0].permute(0, 1)
    """)
    for name in ("field", "keyed"):
        assert (facts[name].device.kind, facts[name].requires_grad) == ("cpu", False)
        assert facts[name].is_contiguous
        assert usually(settled(facts[name].shape)[0]) == 16
    assert usually(settled(facts["row"].shape)[0]) != 16


def test_a_dataset_that_was_moved_is_not_taken_to_be_on_the_cpu():
    facts = facts_of("""
        import elsewhere
        class Preloaded(Dataset):
            def __init__(self):
                self.rows = elsewhere.load().cuda()
            def __getitem__(self, index):
                return self.rows[index], 1
        for x, _ in DataLoader(Preloaded(), 16):
            y = x.unsqueeze(0)
    """)
    assert facts["y"].device is None


def test_loaders_report_their_options():
    source = """
        from tqdm import tqdm
        rows = torch.zeros(8, 2)
        sampler = DistributedSampler(rows)
        loader = DataLoader(rows, 2, sampler=sampler, num_workers=3, pin_memory=True)
        sampler.set_epoch(0)
        for step, x in enumerate(tqdm(loader)):
            pass
    """
    trace = trace_of(HEADER + program(source))
    [made], [iterated] = trace.events(LoaderMade), trace.events(LoaderIterated)
    [epoch] = trace.events(SamplerEpochSet)
    assert made.loader is iterated.loader
    assert made.options.sampler is epoch.sampler
    assert (made.options.num_workers, made.options.pin_memory) == (Const(3), TRUE)
    assert iterated.options.collate_fn == NONE
    assert iterated.sample.shape == (2,)


def test_options_that_depend_on_a_branch_keep_their_defaults():
    source = """
        options = {"num_workers": 2} if torch.cuda.is_available() else {}
        x = next(iter(DataLoader(torch.zeros(8, 3), 4, **options)))
    """
    [made] = trace_of(HEADER + program(source)).events(LoaderMade)
    assert list(alternatives(made.options.num_workers)) == [Const(2), Const(0)]
    assert facts_of(source)["x"].shape[1:] == (3,)


def dataset_with(body, options=""):
    lines = "".join(f"        {line}\n" for line in body.split("\n"))
    return (
        f"import os, torch\n{HEADER}class Rows(Dataset):\n    mode = os.path.basename('train')\n"
        f"    def __len__(self): return 4\n    def __getitem__(self, i):\n{lines}"
        f"for batch in DataLoader(Rows(), 2{options}):\n    pass\n"
    )


@pytest.mark.parametrize(
    ("body", "place", "is_certain", "returns"),
    [
        ("torch.zeros(2)", (), True, []),
        ("return torch.zeros(2), None", (1,), True, ["return torch.zeros(2), None"]),
        ("return {'a': 1, 'b': None}", ("b",), True, ["return {'a': 1, 'b': None}"]),
        ("try:\n    return 1 / i\nexcept Exception:\n    return None", (), False, ["return None"]),
        ("if i > 0:\n    return 1.0", (), False, []),
    ],
)
def test_none_cannot_be_collated(body, place, is_certain, returns):
    source = dataset_with(body)
    [fault] = trace_of(source).events(SampleCannotBeCollated)
    assert (fault.found, fault.place, always_raises(fault)) == (NONE, place, is_certain)
    assert [site.text for site in fault.returned_at] == returns
    assert fault.getter.name == "__getitem__"
    with pytest.raises(TypeError, match="NoneType"):
        exec(source, {})


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("return None", ", collate_fn=lambda rows: [r for r in rows if r is not None]"),
        ("if self.mode == 'train':\n    return 1\nelif self.mode == 'test':\n    return 2", ""),
        ("if i < 4:\n    return 1\nraise IndexError(i)", ""),
    ],
)
def test_working_datasets_have_no_fault(body, options):
    source = dataset_with(body, options)
    assert list(trace_of(source).events(Fault)) == []
    exec(source, {})
