"""A function with no known caller need not find its object, or its module, as it was built."""

import pytest

from tests.support.analysis import findings_in, program

LOG = """
    from collections import OrderedDict, defaultdict
    from types import SimpleNamespace
    import numpy as np
    class Meter:
        def __init__(self):
            self.rows = [0.0]
        def note(self, row):
            self.rows.append(row)
    class Log(nn.Module):
        def __init__(self):
            super().__init__()
            self.kept = {first}
        def change(self, key, new):
            {change}
        def show(self):
            return {use}
"""
SECOND = "torch.tensor(list(self.kept.values()))[1]"
ROW = "torch.zeros(self.kept, 3)[2]"
COLUMN = "self.kept[:, 0]"


@pytest.mark.parametrize(
    ("first", "use"),
    [
        ("{}", SECOND),
        ("OrderedDict()", SECOND),
        ("defaultdict(list)", "torch.tensor(self.kept['a'])[:, 0]"),
        ("[{}, {}]", "torch.tensor(list(self.kept[0].values()))[1]"),
        ("np.array([])", "torch.from_numpy(self.kept)[:, 0]"),
    ],
)
def test_an_empty_container_is_filled_by_someone(alarms, first, use):
    assert alarms(LOG.format(first=first, change="pass", use=use)) == []


@pytest.mark.parametrize(
    ("first", "change", "use"),
    [
        ("{'a': 1.0}", "self.kept[key] = new", SECOND),
        ("{'a': 0}", "self.kept['a'] += new", "torch.tensor(self.kept['a'])[1]"),
        ("{'a': [1.0]}", "self.kept.setdefault(key, []).append(new)", "torch.tensor(self.kept['a'])[1]"),
        ("{'a': torch.zeros(1)}", "self.kept.update(new)", "self.kept['a'][:, 0]"),
        ("[1.0]", "self.kept.extend(new)", "torch.tensor(self.kept)[1]"),
        ("[0] * 3", "self.kept[key] = new", "torch.tensor(self.kept)[:, 0]"),
        ("()", "self.kept = new", "torch.zeros(self.kept)[:, 0]"),
        ("0", "self.kept += 1", ROW),
        ("1", "self.kept, _ = new", ROW),
        ("1", "setattr(self, 'kept', new)", ROW),
        ("1", "setattr(self, key, new)", ROW),
        ("1", "self.__dict__.update(new)", ROW),
        ("torch.zeros(1)", "self.__dict__[key] = new", COLUMN),
        ("0.0", "self.kept = self.kept + new", "torch.mean(self.kept)"),
        ("False", "self.kept = True", "(torch.ones(4) if self.kept else torch.ones(3)) + torch.ones(4)"),
        ("'cpu'", "self.kept = new", "torch.ones(3, device=self.kept) + torch.ones(3).cuda()"),
        ("torch.zeros(1)", "self.register_buffer('kept', new)", COLUMN),
        ("torch.zeros(1)", "self.kept.resize_(new.size()).copy_(new)", COLUMN),
        ("nn.Parameter(torch.zeros(1))", "self.kept.data = new", COLUMN),
        ("nn.Identity()", "self.kept = new", "self.kept(torch.ones(3))[:, 0]"),
        ("nn.Sequential()", "self.kept.append(new)", "self.kept(torch.ones(3))[:, 0]"),
        ("SimpleNamespace(rows=[1.0])", "self.kept.rows.append(new)", "torch.tensor(self.kept.rows)[1]"),
    ],
)  # fmt: skip
def test_an_attribute_is_forgotten_only_if_a_method_changes_it(alarms, first, change, use):
    assert alarms(LOG.format(first=first, change=change, use=use)) == []
    assert len(alarms(LOG.format(first=first, change="print(new)", use=use))) == 1


def test_the_methods_of_a_part_have_run_too(alarms):
    use = "torch.tensor(self.kept.rows)[1]"
    assert alarms(LOG.format(first="Meter()", change="self.kept.note(new)", use=use)) == []


@pytest.mark.parametrize(
    ("first", "change", "use"),
    [
        ("[]", "kept.append(new)", "torch.tensor(kept)[:, 0]"),
        ("{}", "kept[key] = new", "torch.tensor(list(kept.values()))[1]"),
        ("0", "{declare} kept; kept += 1", "torch.zeros(kept, 3)[2]"),
        ("torch.zeros(1)", "{declare} kept; kept = new", "kept[:, 0]"),
    ],
)
@pytest.mark.parametrize("declare", ["global", "nonlocal"])
def test_an_outer_variable_that_a_function_changes(alarms, first, change, use, declare):
    def source(change):
        lines = [f"kept = {first}", f"def change(key, new): {change}", f"def show(): return {use}"]
        return "\n".join(lines) if declare == "global" else "\n    ".join(["def make():", *lines])

    change = change.format(declare=declare)
    assert alarms(source(change)) == []
    assert len(alarms(source("kept = key; kept.append(new)"))) == 1


@pytest.mark.parametrize(
    "other",
    [
        "class Wide(Base):\n    width = 3",
        "class Wide(Base):\n    def __init__(self):\n        self.width = 3",
        "def widen(one):\n    one.width = 3",
        "def widen():\n    Base.width = 3",
    ],
)
def test_a_class_attribute_that_other_code_sets(alarms, other):
    base = (
        "class Base:\n    width = 1\n    def f(self):\n        return torch.ones(self.width)[2]\n"
    )
    assert alarms(base, other) == []
    assert alarms(base) == ["index-out-of-range"]


@pytest.mark.parametrize(
    "member", ["rows = ()", "@property\n    def rows(self):\n        return []"]
)
def test_what_a_base_class_leaves_empty(alarms, member):
    use = "def f(self):\n        return torch.tensor(self.rows)[:, 0]"
    assert alarms(f"class Base:\n    {member}\n    {use}\n") == []


def test_what_only_the_constructor_sets_through_a_helper_is_kept():
    source = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.calls = 0
                self.build()
            def build(self):
                self.hidden = 8
            def forward(self):
                self.calls += 1
                return torch.ones(self.hidden) + torch.ones(4)
    """
    found = [(one.rule, one.severity.value) for one in findings_in(program(source))]
    assert found == [("broadcast-mismatch", "error")]


@pytest.mark.parametrize(
    ("callback", "use"),
    [
        ("lambda row: rows.append(row)", "torch.tensor(rows)[:, 0]"),
        ("counter.add", "torch.zeros(counter.count, 3)[0]"),
    ],
)
def test_a_callback_has_run_out_of_sight(alarms, callback, use):
    source = """
        from elsewhere import run
        class Counter:
            def __init__(self):
                self.count = 0
            def add(self, row):
                self.count += 1
        rows, counter = [], Counter()
        run({})
        print({})
    """
    assert alarms(source.format(callback, use)) == []
    assert len(alarms(source.format("print", use))) == 1


def test_a_test_may_keep_the_first_pass_from_a_list_that_is_still_empty(alarms):
    source = """
        def collect(state):
            rows = []
            while state.goes_on():
                {}print(torch.tensor(rows)[:, 0])
                rows.append([1.0, 2.0])
    """
    assert alarms(source.format("if state.is_warm(): ")) == []
    assert alarms(source.format("")) == ["dim-out-of-range"]
