"""`version-mismatch` in source: with the real libraries, with stand-ins, and with pins."""

import pytest

from torchpit.rulekit import Severity

ADAMW = "from transformers import AdamW\n"
LAZY = "import sys\nfrom .utils import _LazyModule\n_NAMES = {}\nsys.modules[__name__] = _LazyModule(_NAMES)\n"


@pytest.mark.parametrize(
    ("source", "said", "mended"),
    [
        (ADAMW, '"transformers<4.50"', "from torch.optim import AdamW\n"),
        ("from transformers import AdamW as W, Trainer\n", "last known with it is 4.49", "from transformers import Trainer\nfrom torch.optim import AdamW as W\n"),
        ("from transformers.generation_utils import GenerationMixin\n", "no `transformers.generation_utils`", "from transformers.generation import GenerationMixin\n"),
        ("from diffusers.utils import randn_tensor\n", "`diffusers.utils.torch_utils.randn_tensor`", "from diffusers.utils.torch_utils import randn_tensor\n"),
        ("import numpy as np\nx = np.int(np.Inf > 0)\n", "use `int`", "import numpy as np\nx = int(np.Inf > 0)\n"),
        ("import transformers as t\nt.Seq2SeqTrainingArguments(evaluation_strategy='no')\n", "`eval_strategy`", "import transformers as t\nt.Seq2SeqTrainingArguments(eval_strategy='no')\n"),
        ("def f(**more):\n    from transformers import Trainer\n    Trainer(tokenizer=1, **more)\n", "`processing_class`", "def f(**more):\n    from transformers import Trainer\n    Trainer(processing_class=1, **more)\n"),
        ("import pytorch_lightning as pl\npl.Trainer(gpus=2)\n", '"pytorch_lightning<2.0"', 'import pytorch_lightning as pl\npl.Trainer(accelerator="gpu", devices=2)\n'),
        ("from torchmetrics import F1Score\nF1Score(num_classes=3)\n", "requires the argument `task`", None),
        ("from huggingface_hub import cached_download\ncached_download('a')\n", "hf_hub_download", None),
    ],
)  # fmt: skip
def test_what_the_installed_release_lacks_is_an_error(workspace, source, said, mended):
    workspace.use_real_libraries()
    finding = workspace.check(source)[0]
    assert (finding.severity, said in finding.message) == (Severity.ERROR, True), finding.message
    assert len(finding.fixes) == bool(mended)
    if mended:
        project = workspace.project(source)
        project.apply(finding.fixes[0])
        assert project.source == f"import torch\n{mended}"


@pytest.mark.parametrize(
    ("base", "method", "said"),
    [
        ("lightning.LightningModule", "validation_epoch_end(self, outputs)", "on_validation_epoch_end"),
        ("transformers.Trainer", "compute_loss(self, model, inputs, return_outputs=False)", "num_items_in_batch"),
        ("transformers.Trainer", "compute_loss(self, model, inputs, **rest)", None),
    ],
)  # fmt: skip
def test_a_hook_fails_only_under_a_trainer(workspace, base, method, said):
    workspace.use_real_libraries()
    source = f"import {base.partition('.')[0]}\nclass Own({base}):\n    def {method}: ...\n"
    found = [(one.severity, said in one.message) for one in workspace.check(source)]
    assert found == [(Severity.WARNING, True)] * bool(said)


@pytest.mark.parametrize(
    "source",
    [
        "try:\n    from transformers import AdamW\nexcept ImportError:\n    pass",
        "try:\n    from torch.optim import Muon\nexcept ImportError:\n    from transformers import AdamW",
        "import contextlib\nwith contextlib.suppress(ImportError):\n    from transformers import AdamW",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from transformers import AdamW",
        "import transformers\nold = transformers.__version__ < '4.50'\nif old:\n    transformers.AdamW",
        "import transformers\nx = hasattr(transformers, 'AdamW') and transformers.AdamW",
        "import transformers\nfrom compat import OLD_API\nif OLD_API:\n    transformers.AdamW",
        "import numpy as np\ndef old():\n    return np.float\nif np.__version__ < '1.2':\n    old()",
        "import numpy as np\ntry:\n    np.ones(1).ptp\n    new = False\nexcept AttributeError:\n    new = True\nif not new:\n    np.Inf",
        "import numpy as np\nnp.float = float\nnp.float(1)",
        "import numpy as np\nsetattr(np, 'int', int)\nnp.int(1)",
        "import numpy as np\ndef f(np):\n    return np.float",
        "from __future__ import annotations\nimport numpy as np\ndef f(x: np.float): ...",
        "import numpy as np\nimport lightning\nnp.Inf",
        "import unsloth\nfrom transformers import Trainer\nTrainer(tokenizer=None)",
        "import numpy as np\nnp.bool, np.long",
        "import sys\nsys.modules['transformers.deepspeed'] = sys\nimport transformers.deepspeed",
        "from transformers import BertTokenizerFast, CLIPImageProcessorFast, BertModel",
        "import transformers.tokenization_utils",
        "from transformers import Trainr, TrainingArguments\nTrainingArguments(eval_stratgy='no')",
        "from huggingface_hub import hf_hub_download\nhf_hub_download('a', 'b', resume_download=True)",
        "import torchmetrics\ntorchmetrics.Accuracy('binary'), torchmetrics.Accuracy(**{'task': 'binary'})",
    ],
)  # fmt: skip
def test_guarded_uses_aliases_and_typos_are_left_alone(workspace, source):
    workspace.use_real_libraries()
    assert workspace.check(source) == []


def test_a_name_that_an_installed_package_may_put_back_is_a_warning(workspace):
    workspace.use_real_libraries()
    [finding] = workspace.check("import numpy\nnumpy.Inf")
    assert (finding.severity, "`torchmetrics`" in finding.message) == (Severity.WARNING, True)


def test_a_workspace_s_own_copy_is_not_judged(workspace):
    workspace.use_real_libraries()
    assert workspace.check(ADAMW, transformers="") == []


def test_a_helper_without_torch_is_checked_with_its_script(workspace):
    workspace.use_real_libraries()
    [finding] = workspace.check("import boxes", boxes="import numpy\nKIND = numpy.float\n")
    assert finding.span.path.name == "boxes.py"


@pytest.mark.parametrize(
    ("files", "is_found"),
    [
        ({"__init__.py": ""}, True),
        ({"__init__.py": LAZY.format(["Trainer"])}, True),
        ({"__init__.py": LAZY.format(["AdamW"])}, False),
        ({"__init__.py": "if False:\n    class AdamW: ..."}, False),
        ({"__init__.py": "from .a import *", "a.py": "from .b import *", "b.py": "AdamW = 1"}, False),
        ({"__init__.py": "from .a import *", "a.cpython-311-darwin.so": ""}, False),
        ({"__init__.py": "from elsewhere import *"}, False),
        ({"__init__.py": "def __getattr__(name):\n    return getattr(torch.optim, name)"}, False),
        ({"__init__.py": "for name in make():\n    globals()[name] = 1"}, False),
        ({"__init__.py": "def ("}, False),
        ({}, False),  # an editable install
    ],
)  # fmt: skip
def test_the_installed_source_has_a_veto(workspace, files, is_found):
    workspace.install("transformers", "4.55.0", files)
    assert bool(workspace.check(ADAMW)) == is_found


def test_past_the_table_the_source_tells(workspace):
    files = {"__init__.py": "class TrainingArguments:\n    def __init__(self, folder): ..."}
    workspace.install("transformers", "99.0.0", files)
    source = "from transformers import Trainer, TrainingArguments\nTrainingArguments(output_dir=1, foldr=2)"
    name, keyword = (one.message for one in workspace.check(source))
    assert "99.0.0 has no `transformers.Trainer`" in name
    assert "no argument `output_dir`" in keyword


@pytest.mark.parametrize(
    ("signature", "is_found"),
    [
        ("def __init__(self, model): ...", True),
        ("def __init__(self, model, **more): ...", False),
        ("@renamed('tokenizer')\n    def __init__(self, model): ...", False),
        ("@unseen\n    def __init__(self, model): ...", False),
        ("@renamed('other')\n    def __init__(self, model): ...", True),
    ],
)
def test_a_keyword_may_be_taken_out_of_sight(workspace, signature, is_found):
    files = {
        "__init__.py": f"from .old import renamed\nclass Trainer:\n    {signature}",
        "old.py": "def renamed(name): ...",
    }
    workspace.install("transformers", "5.1.0", files)
    assert (
        bool(workspace.check("import transformers\ntransformers.Trainer(tokenizer=1)")) == is_found
    )


@pytest.mark.parametrize(
    ("pins", "source", "is_found"),
    [
        ("transformers==4.55.2", ADAMW, True),
        ("transformers>=5", ADAMW, True),
        ("transformers>=4.30", ADAMW, False),
        ("transformers<5", ADAMW, False),
        ("transformers", ADAMW, False),
        ("transformers==4.49.0", ADAMW, False),
        ("transformers==2.5", "from transformers import Trainer", False),  # before the table
        ("transformers==4.30.2", "from transformers import Qwen2Config", True),
        ("transformers>=4.30.2", "from transformers import Qwen2Config", False),
        ("pytorch-lightning~=2.1", "import pytorch_lightning as pl\npl.Trainer(gpus=1)", True),
        ("pytorch-lightning==1.9.5", "import pytorch_lightning as pl\npl.Trainer(gpus=1)", False),
        ("numpy==1.23.5", "import numpy\nnumpy.float", False),
        ("numpy==1.26.4", "import numpy\nnumpy.bool", True),
    ],
)
def test_pins_warn_only_if_every_release_that_they_allow_lacks_it(
    workspace, pins, source, is_found
):
    (workspace.folder / "requirements.txt").write_text(pins)
    assert [one.severity for one in workspace.check(source)] == [Severity.WARNING] * is_found


@pytest.mark.parametrize(
    ("name", "text", "is_found"),
    [
        ("new-requirements.txt", "transformers", False),
        ("requirements.txt", "git+https://example.org/huggingface/transformers.git", False),
        ("environment.yml", "dependencies:\n- transformers", False),
        ("requirements.txt", "numpy", True),
        ("requirements.txt", "transformers==4.31.0", True),
    ],
)
def test_a_folder_with_its_own_requirements_is_not_held_to_the_outer_pin(
    workspace, command, name, text, is_found
):
    part = workspace.folder / "part"
    part.mkdir()
    (workspace.folder / "requirements.txt").write_text("transformers==4.30.2")
    (part / name).write_text(text)
    (part / "new.py").write_text("import torch\nfrom transformers import Qwen2Config\n")
    assert ("version-mismatch" in command("check", ".").stdout) == is_found


def test_the_cache_notices_another_release(workspace, command):
    workspace.project(ADAMW, other="import torch\n")
    statuses = []
    for version, text in (
        ("4.49.0", "class AdamW: ..."),
        ("4.55.0", ""),
        ("4.49.0", "class AdamW: ..."),
    ):
        workspace.install("transformers", version, {"__init__.py": text})
        statuses.append(command("check", ".").returncode)
    assert statuses == [0, 1, 0]
