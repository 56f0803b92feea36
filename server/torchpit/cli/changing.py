"""`--fix`, `--diff` and `--add-ignores`: from new texts to the disk, a diff or standard output."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from torchpit.check.findings import Report
from torchpit.check.fixing import Fixed, Repair
from torchpit.check.suppression import suppression_edits
from torchpit.cli.console import BadInput, Console, ExitStatus, Style, counted, shown_path
from torchpit.cli.diffs import show_diff
from torchpit.cli.offered import Offers
from torchpit.cli.places import where
from torchpit.cli.reporting import Output
from torchpit.cli.saving import NotSaved, Revision, save
from torchpit.edits.fixes import FixesUnavailable
from torchpit.edits.text import apply_edits
from torchpit.source.snapshot import Snapshot


@dataclass
class Changer:
    snapshot: Snapshot  # before any change
    output: Output
    stdout: Console  # takes the diff
    is_dry_run: bool
    # Standard input, by its name. It is changed in place, and the caller writes it out.
    piped: dict[Path, bytes] = field(default_factory=dict)

    def fix(
        self, attempt: Callable[[Callable[[Path], bool]], Fixed], *, unsafe: bool
    ) -> ExitStatus:
        """`attempt` fixes in memory, and is told which files it may edit."""
        try:
            fixed = attempt(self.output.may_edit)
            groups = _linked(repair.paths & fixed.texts.keys() for repair in fixed.repairs)
            failed = self._deliver(groups, fixed.snapshot)
            repairs = [repair for repair in fixed.repairs if not repair.paths & failed]
            if failed and not self.is_dry_run:  # report on the files as they are, not as planned
                fixed = attempt(lambda path: self.output.may_edit(path) and path not in failed)
        except FixesUnavailable as error:
            raise BadInput(f"cannot apply fixes: {error}") from error
        if self.is_dry_run:
            status = self._conclude_diff(fixed, len(repairs), unsafe)
        else:
            self._list(repairs)
            status = self.output.show(fixed.report, fixed.snapshot, len(repairs))
        return ExitStatus.BAD_INPUT if failed else status

    def add_ignores(self, report: Report) -> ExitStatus:
        found = [(finding.rule, finding.span) for finding in report.findings if finding.span]
        texts = {}
        for path in filter(self.output.may_edit, dict.fromkeys(span.path for _, span in found)):
            file = self.snapshot.read(path)
            edits = suppression_edits(file, (one for one in found if one[1].path == path))
            if edits and not file.parsed.problems:
                texts[path] = apply_edits(file.text, edits)
        after = self.snapshot.with_texts(texts)
        paths = {path for path in texts if not after.read(path).parsed.problems}
        failed = self._deliver([{path} for path in sorted(paths)], after)
        count = sum(span.path in paths - failed for _, span in found)

        self.output.show_troubles(report)
        verb = "Would suppress" if self.is_dry_run else "Suppressed"
        left = f"; {len(found) - count} left, in files that it may not change"
        self.output.err.line(
            f"{verb} {counted(count, 'finding')} in {counted(len(paths - failed), 'file')}",
            left if count < len(found) else "",
            ".",
        )
        if failed:
            return ExitStatus.BAD_INPUT
        return ExitStatus.FINDINGS if self.is_dry_run and count else ExitStatus.CLEAN

    def _deliver(self, groups: list[set[Path]], after: Snapshot) -> set[Path]:
        """Each group changes together or not at all. Gives the files that stay as they were."""
        failed: set[Path] = set()
        piped = self.piped
        for group in groups:
            revisions = {p: Revision(self.snapshot.read(p), after.read(p)) for p in sorted(group)}
            try:
                if self.is_dry_run:
                    for path, revision in revisions.items():
                        show_diff(revision, piped.get(path) or _bytes_of(path), self.stdout)
                else:
                    new = {p: revisions.pop(p).encoded(piped[p]) for p in group & piped.keys()}
                    save(list(revisions.values()))
                    piped |= new
            except NotSaved as error:
                others = ", ".join(map(shown_path, sorted(group - {error.path})))
                too = f" (and {others}, which the same fix changes)" if others else ""
                self.output.err.tell("error", f"left {shown_path(error.path)} alone{too}: {error}")
                failed |= group
        return failed

    def _list(self, repairs: list[Repair]) -> None:
        if not self.output.is_text or self.output.wants_statistics:
            return
        for finding, fix, _, snapshot in repairs:
            place, label = f"{where(finding, snapshot)}: ", f"fixed[{finding.rule}]"
            self.output.out.line((place, Style.BOLD), (label, Style.GREEN), ": ", fix.title)
        if repairs and self.output.format == "full":
            self.output.out.line()

    def _conclude_diff(self, fixed: Fixed, count: int, unsafe: bool) -> ExitStatus:
        err = self.output.err
        self.output.show_troubles(fixed.report)
        offers = Offers(fixed.snapshot, self.output.may_edit, err)
        more = sum(offers.fixable(finding) == "unsafe" for finding in fixed.report.findings)
        err.line(
            f"Would fix {counted(count, 'finding')} in {counted(len(fixed.texts), 'file')}",
            f" ({more} more with --unsafe-fixes)." if more and not unsafe else ".",
        )
        return ExitStatus.FINDINGS if count else ExitStatus.CLEAN


def _bytes_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise NotSaved(path, error.strerror or str(error)) from error


def _linked(sets: Iterable[set[Path]]) -> list[set[Path]]:
    """Joins the sets that share a file."""
    groups: list[set[Path]] = []
    for paths in filter(None, sets):
        joined = paths.union(*(group for group in groups if group & paths))
        groups = [*(group for group in groups if not group & paths), joined]
    return sorted(groups, key=min)
