"""Dtype and range rules on fuller programs, and on crashes that source alone cannot prove."""

import pytest

from tests.support.analysis import program
from tests.support.project import Project
from torchpit.project.settings import Settings

# The analysis cannot see what `hidden` returns.
HIDDEN = "import pickle\nimport numpy as np\nhidden = lambda x: pickle.loads(pickle.dumps(x))\n"
LOADER = "from torch.utils.data import DataLoader, Dataset, TensorDataset\n"

CRASHES = {
    "float64 of unknown origin": (
        "float-dtype-mismatch",
        "torch.from_numpy(table)",
        """
        table = hidden(np.random.rand(4, 3))
        features = torch.from_numpy(table)
        nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 2))(features)
        """,
    ),
    "collated Python floats": (
        "float-dtype-mismatch",
        "price",
        """
        class Prices(Dataset):
            def __len__(self):
                return 4
            def __getitem__(self, i):
                return torch.ones(3), 0.5
        model = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())
        for x, price in DataLoader(Prices(), batch_size=2):
            F.binary_cross_entropy(model(x).squeeze(1), price)
        """,
    ),
    "float64 class weights": (
        "float-dtype-mismatch",
        "torch.tensor(np.ones(3))",
        """
        criterion = nn.CrossEntropyLoss(weight=torch.tensor(np.ones(3)))
        criterion(torch.randn(2, 3), torch.tensor([0, 1]))
        """,
    ),
    "float64 into an LSTM": (
        "float-dtype-mismatch",
        "torch.from_numpy(hidden(np.ones((5, 1, 3))))",
        "nn.LSTM(3, 2)(torch.from_numpy(hidden(np.ones((5, 1, 3)))))",
    ),
    "uint8 images": (
        "float-dtype-mismatch",
        "images",
        """
        images = torch.zeros(1, 3, 5, 5, dtype=torch.uint8)
        nn.Conv2d(3, 2, 3)(images)
        """,
    ),
    "two float64 sources": (
        "float-dtype-mismatch",
        "rows - mean",
        """
        rows, mean = torch.from_numpy(np.ones((4, 3))), torch.from_numpy(np.ones(3))
        nn.Linear(3, 2)(rows - mean)
        """,
    ),
    "Huber's backward pass": (
        "float-dtype-mismatch",
        "torch.from_numpy(hidden(np.ones((4, 1))))",
        """
        targets = torch.from_numpy(hidden(np.ones((4, 1))))
        loss = nn.HuberLoss()(nn.Linear(3, 1)(torch.ones(4, 3)), targets)
        loss.backward()
        """,
    ),
    "labels in a column of the features": (
        "loss-target-dtype",
        "labels",
        """
        table = torch.Tensor([[0.5, 0.2, 1], [0.1, 0.3, 0]])
        features, labels = table[:, :2], table[:, 2]
        F.cross_entropy(nn.Linear(2, 2)(features), labels)
        """,
    ),
    "integer targets of unknown origin, used twice": (
        "loss-target-dtype",
        "clicked",
        """
        clicked, criterion = hidden(torch.ones(4, 1).long()), nn.BCELoss()
        clicked = clicked.view(4, 1)
        criterion(torch.rand(4, 1), clicked)
        criterion(torch.rand(4, 1), clicked)
        """,
    ),
    "float ids of unknown origin": (
        "index-dtype",
        "ids",
        """
        ids = hidden(torch.ones(2, 3))
        nn.Embedding(4, 2)(ids)
        """,
    ),
    "mean of unknown integers": (
        "float-op-on-integer",
        "hits",
        """
        hits = hidden(torch.ones(3).long())
        torch.mean(hits)
        """,
    ),
    "an LSTM's tuple is indexed": (
        "not-a-tensor",
        "self.lstm(x)",
        """
        class Tagger(nn.Module):
            def __init__(self):
                super().__init__()
                self.lstm, self.head = nn.LSTM(3, 4, batch_first=True), nn.Linear(4, 2)
            def forward(self, x):
                steps = self.lstm(x)
                return self.head(steps[:, -1])
        Tagger()(torch.ones(2, 5, 3))
        """,
    ),
    "NumPy targets": (
        "not-a-tensor",
        "F.mse_loss(torch.ones(4), np.ones(4))",
        "F.mse_loss(torch.ones(4), np.ones(4))",
    ),
    "float64 features and targets": (
        "float-dtype-mismatch",
        "torch.from_numpy(np.ones((4, 3)))",
        """
        features = torch.from_numpy(np.ones((4, 3)))
        targets = torch.from_numpy(np.ones((4, 1)))
        F.binary_cross_entropy(nn.Linear(3, 1)(features).sigmoid(), targets)
        """,
    ),
    "an array is moved": ("not-a-tensor", "np.ones(3).to", "np.ones(3).to('cpu')"),
    "a list is averaged": (
        "not-a-tensor",
        "torch.mean(losses)",
        """
        losses = [torch.rand(()), torch.rand(())]
        torch.mean(losses)
        """,
    ),
    "NumPy labels that count from 1": (
        "class-index-out-of-range",
        "np.random.randint(1, 3, 200)",
        """
        labels = torch.from_numpy(np.random.randint(1, 3, 200))
        F.cross_entropy(torch.ones(200, 2), labels)
        """,
    ),
    "ids that count from 1": (
        "index-out-of-range",
        "len(words)",
        """
        words = ["a", "b", "c"]
        table = nn.Embedding(len(words), 2)
        table(torch.arange(1, len(words) + 1))
        """,
    ),
}


@pytest.mark.parametrize(("rule", "place", "source"), CRASHES.values(), ids=CRASHES)
def test_crash_lands_on_its_cause_and_the_fix_runs(rule, place, source, tmp_path):
    project = Project(tmp_path, HIDDEN + LOADER + program(source))
    finding = project.crash()
    assert (finding.rule, project.text_at(finding.span)) == (rule, place)
    project.apply(finding.fixes[0])
    project.assert_runs()


@pytest.mark.parametrize(
    ("rule", "source"),
    [
        ("loss-target-dtype", "F.nll_loss(torch.randn(4, 3), torch.rand(4))"),
        ("loss-target-dtype", "F.cross_entropy(torch.randn(2, 1), torch.ones(2))"),
        ("index-dtype", "nn.Embedding(4, 2)(torch.randn(3))"),
        ("class-index-out-of-range", "F.nll_loss(torch.ones(1, 3), hidden(torch.tensor([3])))"),
        ("index-out-of-range", "nn.Embedding(4, 2)(hidden(torch.tensor([9])))"),
        ("bce-input-range", "F.binary_cross_entropy(torch.rand(2), torch.ones(2) * 255)"),
    ],
)
def test_no_fix_where_a_cast_or_a_guess_would_hide_the_bug(rule, source, tmp_path):
    finding = Project(tmp_path, HIDDEN + program(source)).crash()
    assert (finding.rule, finding.fixes) == (rule, ())


@pytest.mark.parametrize(
    ("rule", "targets"),
    [("float-dtype-mismatch", "double"), ("loss-target-dtype", "long")],
)
def test_mixed_mse_is_an_error_only_on_older_torch(rule, targets, tmp_path):
    source = f"F.mse_loss(nn.Linear(3, 1)(torch.ones(4, 3)), torch.ones(4, 1).{targets}())"
    project = Project(tmp_path, program(f"{source}.backward()"))
    project.assert_runs()
    assert project.check(Settings(select=("dtypes",), torch_version=(2, 13))) == []
    old = Settings(select=("dtypes",), torch_version=(2, 4))
    assert [finding.rule for finding in project.check(old)] == [rule]
    assert Project(tmp_path, program(source)).check(old) == []


@pytest.mark.parametrize(
    "change",
    [
        "labels -= 1",
        "labels[labels == 4] = 0",
        "flat = labels.reshape(-1); flat -= 1",
        "hidden(np.ndarray.fill)(labels, 0)",
    ],
)
def test_labels_that_numpy_changes_in_place_raise_no_alarm(change, tmp_path):
    source = f"""
        labels = np.random.randint(1, 5, 40)
        {change}
        F.cross_entropy(torch.ones(40, 4), torch.from_numpy(labels))
        """
    project = Project(tmp_path, HIDDEN + program(source))
    project.assert_runs()
    assert project.check(Settings(select=("dtypes",))) == []


def test_labels_picked_by_a_mask_raise_no_alarm(tmp_path):
    source = """
        labels = torch.randint(0, 10, (40,))
        F.cross_entropy(torch.ones(40, 5)[labels < 5], labels[labels < 5])
        """
    project = Project(tmp_path, program(source))
    project.assert_runs()
    assert project.check(Settings(select=("dtypes",))) == []


@pytest.mark.parametrize("source", ["np.ones(3)[3]", "(1, 2)[:, 0]", "(3).__abs__()()"])
def test_errors_of_numpy_and_python_get_no_advice(source, tmp_path):
    project = Project(tmp_path, HIDDEN + program(source))
    assert {f.rule for f in project.explain(project.run().output)} <= {"unrecognized-error"}
