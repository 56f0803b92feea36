import pytest

from torchpit.lsp.markup import as_markdown


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("`a[0] <b>` is [2, 3]", r"`a[0] <b>` is \[2, 3\]"),
        ("![x](y) <img src=z> &lt;", r"!\[x\](y) \<img src=z\> \&lt;"),
        (r"\[x](y)", r"\\\[x\](y)"),
        ("see https://a.example, WWW.b.example", "see `https://a.example,` `WWW.b.example`"),
        ("me@c.example", "`me@c.example`"),
        ("a ``` [x](y)", r"a ''' \[x\](y)"),
        ("`a\n\n[x](y)`\n# b\x1b", "`a [x](y)` # b"),
    ],
)
def test_only_code_spans_stay_markup(text, markdown):
    assert as_markdown(text) == markdown
