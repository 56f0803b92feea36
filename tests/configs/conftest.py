import textwrap

import pytest

from tests.support.project import Project


@pytest.fixture
def project_of(tmp_path):
    """A script, and other files by their paths."""

    def make(source, files):
        for name, text in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return Project(tmp_path, textwrap.dedent(source))

    return make
