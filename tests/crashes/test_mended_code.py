"""A traceback that is older than the code: no edit, and no blame where the mend can be seen."""

import subprocess
import sys

import pytest

from tests.support.analysis import program
from tests.support.project import Project
from torchpit.rulekit import Severity

# Each program has a line that crashes, and a mend somewhere else: `«bad»«good»`.
MENDED_ELSEWHERE = {
    "scalar loss": """
        loss = nn.Linear(3, 1)(torch.ones(4, 3))«»«.mean()»
        loss.backward()
    """,
    "target shape": """
        target = torch.ones(4, 3).mean(1«»«, keepdim=True»)
        F.mse_loss(nn.Linear(3, 1)(torch.ones(4, 3)), target)
    """,
    "target dtype": """
        labels = torch.zeros(4)«»«.long()»
        F.cross_entropy(torch.ones(4, 3), labels)
    """,
    "layer width": """
        layer = nn.Linear(«5»«3», 1)
        layer(torch.ones(4, 3))
    """,
    "input width": """
        x = torch.ones(4, «3»«5»)
        nn.Linear(5, 1)(x)
    """,
    "strides": """
        x = torch.ones(4, 3).t()«»«.contiguous()»
        x.view(-1)
    """,
    "detached": """
        y = nn.Linear(3, 1)(torch.ones(4, 3))«»«.detach()»
        y.numpy()
    """,
    "carried graph": """
        cell, state = nn.Linear(3, 3), torch.ones(3)
        for step in range(50):
            state = cell(state«»«.detach()»).tanh()
            state.sum().backward()
    """,
    "overwritten": """
        y = nn.Linear(3, 3)(torch.ones(3)).sigmoid()
        «y += 1»«y = y + 1»
        y.sum().backward()
    """,
    "empty selection": """
        scores = torch.zeros(3)
        kept = scores[scores > 0]
        if «True»«kept.numel()»:
            print(kept.max())
    """,
}


def sides(text):
    head, bad, good, tail = (
        text.replace("»«", "\0").replace("«", "\0").replace("»", "\0").split("\0")
    )
    return program(head + bad + tail), program(head + good + tail)


def explained_after(folder, before, after):
    output = Project(folder, before).run().output
    (finding,) = Project(folder, after).explain(output)
    return finding


@pytest.mark.parametrize("name", MENDED_ELSEWHERE)
def test_mended_code_is_neither_blamed_nor_edited(name, tmp_path):
    bad, good = sides(MENDED_ELSEWHERE[name])
    output = Project(tmp_path, bad).run().output
    (fresh,) = Project(tmp_path, bad).explain(output)
    assert fresh.span is not None
    assert fresh.outdated is None

    project = Project(tmp_path, good)
    project.assert_runs()
    (old,) = project.explain(output)
    assert (old.span, old.fixes, old.related) == (None, (), ())
    assert (old.outdated, old.severity) == ("mended", Severity.INFO)
    assert "no longer fits" in old.message


STILL_BROKEN = {
    "sizes from a file": """
        import json
        nn.Linear(5, 1)(torch.tensor(json.loads("[[1.0, 2.0]]")))
    """,
    "another call works": """
        import json
        layer = nn.Linear(5, 1)
        def run(x):
            return layer(x)
        run(torch.ones(2, 5))
        run(torch.tensor(json.loads("[[1.0, 2.0]]")))
    """,
    "another layer on the line works": """
        import json
        x = torch.tensor(json.loads("[[1.0, 2.0]]"))
        nn.Linear(3, 1)(nn.Linear(5, 3)(x))
    """,
    "changed in a late epoch": """
        model = nn.Linear(3, 1)
        for epoch in range(20):
            model(torch.ones(2, 3)).sum().backward()
            if epoch % 5 == 4:
                model.half()
    """,
    "rebuilt out of sight": """
        import operator
        model = nn.Sequential(nn.Linear(3, 1))
        operator.methodcaller("insert", 0, nn.Linear(3, 7))(model)
        model(torch.ones(2, 3))
    """,
    "a state kept into the last batch": """
        from torch.utils.data import DataLoader
        rnn, state = nn.GRU(3, 2, batch_first=True), None
        for x in DataLoader(torch.ones(10, 5, 3), batch_size=4):
            out, state = rnn(x, state)
    """,
    "a last batch that is squeezed away": """
        from torch.utils.data import DataLoader, TensorDataset
        for x, y in DataLoader(TensorDataset(torch.ones(9, 3), torch.ones(9)), batch_size=4):
            F.binary_cross_entropy_with_logits(nn.Linear(3, 1)(x).squeeze(), y)
    """,
    "freed out of sight": """
        import operator
        loss = nn.Linear(3, 1)(torch.ones(3)).tanh().sum()
        operator.methodcaller("backward")(loss)
        loss.backward()
    """,
    "written out of sight": """
        import operator
        y = nn.Linear(3, 3)(torch.ones(3)).sigmoid()
        operator.methodcaller("add_", 1)(y)
        y.sum().backward()
    """,
}


@pytest.mark.parametrize("name", STILL_BROKEN)
def test_a_crash_that_the_analysis_misses_is_not_called_mended(name, tmp_path):
    finding = Project(tmp_path, program(STILL_BROKEN[name])).crash()
    assert (finding.outdated, finding.severity) == (None, Severity.ERROR)
    assert finding.span is not None


def test_a_rewritten_line_is_not_blamed(tmp_path):
    before = program("x = torch.ones(4, 3).t()\nx.view(-1)\n")
    finding = explained_after(tmp_path, before, before.replace("x.view", "x.reshape"))
    assert (finding.span, finding.fixes, finding.outdated) == (None, (), "changed")
    assert finding.frame.line == 5


def test_a_rewritten_caller_keeps_its_finding_only_while_the_fault_is_seen(tmp_path):
    before = program(
        "import json\ndef flat(x):\n    return x.view(-1)\nflat(torch.ones(4, 3).t())\n"
    )
    unseen = explained_after(tmp_path, before, before.replace("torch.ones(4, 3).t()", "json.x"))
    assert (unseen.span, unseen.outdated) == (None, "changed")
    seen = explained_after(tmp_path, before, before.replace("4, 3", "5, 3"))
    assert seen.span.start.line == 6
    assert seen.fixes


def test_an_edit_out_of_sight_withdraws_a_fix_that_only_the_message_backs(tmp_path):
    before = program(
        """
        import json
        rows = json.loads("[[1.0, 2.0, 3.0]]")
        nn.Linear(2, 1)(torch.tensor(rows))
        """
    )
    assert explained_after(tmp_path, before, before).fixes
    after = before.replace("nn.Linear", "rows = [row[:2] for row in rows]\nnn.Linear")
    assert explained_after(tmp_path, before, after).fixes == ()


def test_a_piped_log_fixes_once(tmp_path):
    project = Project(tmp_path, sides(MENDED_ELSEWHERE["scalar loss"])[0])
    log = project.run().output

    def fix():
        command = [sys.executable, "-m", "torchpit", "explain", "--fix", "--unsafe-fixes"]
        return subprocess.run(command, cwd=tmp_path, input=log, text=True, capture_output=True)

    fix()
    once = project.source
    assert once.count(".mean()") == 1
    assert fix().returncode == 0
    assert project.source == once


LENGTHS_LOG = """Traceback (most recent call last):
  File "main.py", line 5, in <module>
    nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 1), lengths)
RuntimeError: 'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor
"""


@pytest.mark.parametrize(
    ("conversion", "is_mended"), [("", False), (".cpu()", True), (".tolist()", True)]
)
def test_lengths_that_left_the_gpu(conversion, is_mended, tmp_path):
    source = f"lengths = torch.tensor([3, 2]).cuda(){conversion}\n{LENGTHS_LOG.splitlines()[2].strip()}\n"
    (finding,) = Project(tmp_path, program(source)).explain(LENGTHS_LOG)
    assert (finding.outdated == "mended", not finding.fixes) == (is_mended, is_mended)
