import pytest

from torchpit.evidence.crashes.locate import locate
from torchpit.evidence.crashes.model import Frame
from torchpit.source.snapshot import Snapshot

SOURCE = """\
def train(loss):
    loss.backward()

def probe(loss):
    loss.backward()
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project" / "src").mkdir(parents=True)
    (tmp_path / "project" / "src" / "fit.py").write_text(SOURCE)
    return tmp_path / "project"


def where(root, path, line=2, function="train", code="loss.backward()", cwd=None, **others):
    place = locate(Frame(str(path), line, function, code, **others), Snapshot([root]), cwd)
    return place and (place.file.path.relative_to(root).as_posix(), place.line, place.is_stale)


def test_exact_path_does_not_walk_the_workspace(root):
    snapshot = Snapshot([root])
    place = locate(Frame(str(root / "src/fit.py"), 2, "train", "loss.backward()"), snapshot, None)
    assert (place.line, place.is_stale) == (2, False)
    assert "python_files" not in vars(snapshot)


@pytest.mark.parametrize(
    "path",
    [
        "/cluster/job7/src/fit.py",
        "/content/fit.py",
        r"C:\Users\kim\Project\SRC\Fit.py",
        r".\src\fit.py",
        "fit.py",
        "other/../src/fit.py",
        "~/code/src/fit.py",
    ],
)
def test_path_from_elsewhere(root, path):
    assert where(root, path) == ("src/fit.py", 2, False)


def test_working_folder_tells_twins_apart(root):
    (root / "old").mkdir()
    (root / "old" / "fit.py").write_text(SOURCE)
    assert where(root, "fit.py", cwd=str(root / "old")) == ("old/fit.py", 2, False)
    assert where(root, "/job/src/fit.py") == ("src/fit.py", 2, False)
    assert where(root, "/job/fit.py") is None


def test_moved_line_is_found_in_its_function(root):
    assert where(root, "/job/src/fit.py", line=40) == ("src/fit.py", 2, False)
    assert where(root, "/job/src/fit.py", line=2, function="probe") == ("src/fit.py", 5, False)


def test_moved_line_with_two_candidates_is_stale(root):
    assert where(root, root / "src/fit.py", line=3, function="") == ("src/fit.py", 3, True)


@pytest.mark.parametrize("folder", ["/job", "{root}"])
def test_changed_line_is_stale(root, folder):
    path = folder.format(root=root) + "/src/fit.py"
    assert where(root, path, code="loss.sum().backward()") == ("src/fit.py", 2, True)


def test_line_that_is_now_in_a_string_is_stale(root):
    (root / "src/fit.py").write_text('def train(loss):\n    """\n    loss.backward()\n    """\n')
    assert where(root, root / "src/fit.py") == ("src/fit.py", 2, True)
    assert where(root, root / "src/fit.py", line=3) == ("src/fit.py", 3, True)


def test_unrelated_file_of_the_same_name(root):
    assert where(root, "/elsewhere/fit.py", code="net(x)") is None
    assert where(root, "/elsewhere/fit.py", line=40) is None
    assert where(root, "/elsewhere/src/fit.py", function="distil") is None


def test_cropped_line_matches_by_its_start(root):
    assert where(root, "/job/fit.py", code="loss.back", is_cropped=True) == ("src/fit.py", 2, False)
    assert where(root, "/job/fit.py", code="loss.back") is None


def test_frame_without_code_is_trusted_only_at_its_exact_path(root):
    assert where(root, root / "src/fit.py", code=None) == ("src/fit.py", 2, False)
    assert where(root, "/job/src/fit.py", code=None) == ("src/fit.py", 2, True)


def test_library_frame(root):
    assert where(root, root / "src/fit.py", is_user_code=False) is None


def test_file_outside_the_workspace_is_not_read(root):
    outside = root.parent / "secret.py"
    outside.write_text(SOURCE)
    (root / "link.py").symlink_to(outside)
    assert where(root, outside) is None
    assert where(root, "../secret.py", cwd=str(root)) is None
    assert where(root, root / "link.py") is None


def test_open_buffer_counts_wherever_it_lies(root):
    path = root.parent / "scratch.py"
    snapshot = Snapshot([root], {path: "\n" + SOURCE})
    place = locate(Frame(str(path), 2, "train", "loss.backward()"), snapshot, None)
    assert (place.file.path, place.line, place.is_stale) == (path, 3, False)


@pytest.mark.parametrize("path", ["", "/", "a\0b.py", "x" * 5000, "\ud800.py", "Cell In[3]"])
def test_path_that_names_no_file(root, path):
    assert where(root, path) is None
