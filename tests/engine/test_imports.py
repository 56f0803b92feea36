import pytest

from tests.support.analysis import MAIN, ROOT, trace_of
from tests.support.reality import claims_in
from torchpit.interpreter.entries import interpret
from torchpit.query.trace import Trace
from torchpit.query.wording import show_shape
from torchpit.source.snapshot import Snapshot

MAKE = "import torch\ndef make():\n    return torch.zeros(2, 3)\n"
LAYOUTS = {
    "module": ("import tools\nx = tools.make()", {"tools.py": MAKE}),
    "star": ("from tools import *\nx = make()", {"tools.py": MAKE}),
    "dotted": (
        "import pkg.tools\nx = pkg.tools.make()",
        {"pkg/__init__.py": "", "pkg/tools.py": MAKE},
    ),
    "namespace": ("from pkg import tools as t\nx = t.make()", {"pkg/tools.py": MAKE}),
    "relative": (
        "from pkg.sub.api import make\nx = make()",
        {"pkg/__init__.py": "", "pkg/tools.py": MAKE, "pkg/sub/api.py": "from ..tools import make"},
    ),
    "re-export": (
        "from pkg import make\nx = make()",
        {"pkg/__init__.py": "from . import tools\nfrom .tools import *", "pkg/tools.py": MAKE},
    ),
    "src": ("from pkg.tools import make\nx = make()", {"src/pkg/tools.py": MAKE}),
    "cycle": (
        "from a import make\nx = make()",
        {"a.py": "from b import *", "b.py": f"import a\n{MAKE}"},
    ),
    "log-folder": ("import torch\nx = torch.zeros(2, 3)", {"torch/notes.py": ""}),
    "checkout of a framework": (
        "import accelerate, torch\nx = accelerate.Accelerator().prepare(torch.zeros(2, 3))",
        {"src/accelerate/__init__.py": "raise SystemExit", "src/accelerate/accelerator.py": ""},
    ),
    "a framework's name": ("from lightning import make\nx = make()", {"lightning.py": MAKE}),
    "main-guard": (
        "import tools\nx = tools.make()",
        {"tools.py": f"{MAKE}if __name__ == '__main__':\n    make = None\n"},
    ),
}


@pytest.mark.parametrize(("main", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_tensor_comes_through_the_import(main, files, tmp_path):
    for name, text in {**files, "main.py": main}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    snapshot, path = Snapshot([tmp_path]), tmp_path / "main.py"
    trace = Trace(interpret(snapshot, snapshot.read(path), lambda: False))
    assert show_shape(claims_in([trace], path)[2, "x"].shape) == "[2, 3]"


def test_an_unsaved_module_is_imported():
    trace = trace_of("from tools import make\nx = make()", tools=MAKE)
    assert show_shape(claims_in([trace], MAIN)[2, "x"].shape) == "[2, 3]"
    assert [file.path for file in trace.files] == [MAIN, ROOT / "tools.py"]
