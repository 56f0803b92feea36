"""Notebooks as Jupyter saves them."""

import json

from tests.support.analysis import ROOT
from torchpit.check.analyzer import check
from torchpit.project.settings import Settings
from torchpit.source.snapshot import Snapshot

NOTEBOOK = ROOT / "main.ipynb"


def markdown(text):
    return {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(keepends=True)}


def code(text, **more):
    cell = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    return cell | more | {"source": text.splitlines(keepends=True)}


def notebook_json(*cells, language="python"):
    """A cell is a dict, or the text of a code cell."""
    document = {
        "cells": [code(cell) if isinstance(cell, str) else cell for cell in cells],
        "metadata": {"kernelspec": {"display_name": "", "language": language, "name": "python3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def checked_notebook(*cells):
    """The notebook as a source file, and its findings."""
    snapshot = Snapshot([ROOT], {NOTEBOOK: notebook_json(*cells)})
    report = check(snapshot, [NOTEBOOK], Settings(select=("ALL",)))
    assert (report.failures, report.skipped) == ([], [])
    return snapshot.read(NOTEBOOK), report.findings
