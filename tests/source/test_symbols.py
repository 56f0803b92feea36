from pathlib import Path

from torchpit.query.symbols import external
from torchpit.source import symbols
from torchpit.source.files import SourceFile

FILE = SourceFile(
    Path("/project/main.py"),
    '''\
"""grad"""
from torch import enable_grad as on
class Child(models.Net):  # p.grad
    def run(self, grad):
        assert grad, "grad"
        with on():
            return getattr(self, "grad"), (self
                . grad), helper(grad=1)
def helper(grad):
    raise ValueError("grad")
''',
)


def lines(sites):
    return [site.line for site in sites]


def test_each_kind_is_found_apart_and_prose_is_not():
    assert lines(symbols.variables(FILE, "grad")) == [5]
    assert lines(symbols.strings(FILE, "grad")) == [7]
    assert [site.code for site in symbols.attributes(FILE, "grad")] == ["self.grad"]
    assert "grad" in symbols.names(symbols.calls(FILE, "helper"))
    assert lines(symbols.calls(FILE, "helper")) == [8]
    assert lines(symbols.definitions(FILE)) == [3, 4, 9]
    assert lines(symbols.subclasses(FILE, "Net")) == [3]


def test_an_external_name_is_found_under_an_alias_and_is_no_variable():
    assert [site.code for site in external(FILE, "enable_grad")] == ["on"]
    assert [site.code for site in external(FILE, "grad", "helper")] == ["self.grad"]


def test_a_site_is_searched_alone():
    assert symbols.names(symbols.definitions(FILE, "helper")) == {"ValueError"}
