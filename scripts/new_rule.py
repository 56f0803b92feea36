"""Makes the folder of a new rule. docs/contributing.md says how to fill it in."""

from __future__ import annotations

import argparse
import keyword
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "server"), str(ROOT / "rules")]  # it needs nothing installed

from _setup import as_typed  # noqa: E402

from torchpit.rulekit.catalogue import HEADINGS, all_rules  # noqa: E402

CODE = """\
from __future__ import annotations

from torchpit.query import events
from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("{name}", severity=Severity.WARNING)


@rule.on(events.NameUsed)  # TODO: the event or fault that shows the mistake
def in_source(use: events.NameUsed, ctx: Context) -> None:
    if use.name == "torch.TODO":
        ctx.report(use.site, "TODO: what is wrong, with the real names and numbers")


@rule.on_crash(r"TODO: the words of torch's message that never vary")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.span, "TODO: what is wrong, and what to do")
"""
SECTIONS = (
    "TODO: what the user sees.",
    "TODO: what PyTorch does here.",
    "TODO: the best mend first.",
    "```python\n# TODO: a few lines\n```",
    '```text\nTODO: each message as torch prints it; or "None." in place of this block\n```',
    "TODO: a tempting mend that does harm; or remove this section.",
)
EXAMPLES = {
    "bad": "the mistake; under real torch it raises, warns or fails an `assert`",
    "fixed": "what the first fix makes of bad.py, or a mend by hand",
    "good": "working code that resembles the mistake",
}


def files_of(name: str) -> dict[str, str]:
    sections = (f"\n## {head}\n\n{text}\n" for head, text in zip(HEADINGS, SECTIONS, strict=True))
    return {
        "__init__.py": CODE.format(name=name),
        "README.md": f"# {name}\n\nTODO: the mistake, in one short sentence.\n{''.join(sections)}",
        **{f"examples/{n}.py": f"import torch\n\n# TODO: {job}\n" for n, job in EXAMPLES.items()},
    }


def main() -> None:
    categories = {entry.category: entry.folder.parent for entry in all_rules()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("category", choices=categories)
    parser.add_argument("name", help="names the mistake, such as missing-zero-grad")
    arguments = parser.parse_args()
    name = arguments.name
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or keyword.iskeyword(name):
        parser.error(f"{name!r} is no name for a rule: use lower-case words joined by hyphens")
    if name in categories or name in (entry.name for entry in all_rules()):
        parser.error(f"{name!r} is already the name of a rule or a category")
    folder = categories[arguments.category] / name.replace("-", "_")
    for taken in filter(Path.exists, (folder, folder.with_suffix(".py"))):
        parser.error(f"{as_typed(taken)} is in the way")

    (folder / "examples").mkdir(parents=True)
    for file, text in files_of(name).items():
        (folder / file).write_text(text, encoding="utf-8", newline="\n")
        print(f"Wrote {as_typed(folder / file)}")
    print("\nReplace each TODO, then run:")
    print(f"  python scripts/test.py tests/rules -k {name}\n  python scripts/rule_pages.py")


if __name__ == "__main__":
    main()
