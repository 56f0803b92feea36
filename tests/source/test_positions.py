import random

import pytest

from torchpit.source.positions import LineTable, Position

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@pytest.mark.parametrize("encoding", CODECS)
def test_columns_agree_with_pythons_codecs_and_round_trip(encoding):
    rng, (codec, width) = random.Random(0), CODECS[encoding]
    for _ in range(200):
        text = "".join(rng.choices("a é模🔥\t\f\u2028", k=rng.randrange(12)))
        table = LineTable(f"first\r\n{text}\n")
        for column in range(len(text) + 1):
            units = table.to_units(Position(2, column), encoding)
            assert units == len(text[:column].encode(codec)) // width
            assert table.from_units(2, units, encoding) == Position(2, column)


def test_only_cr_and_lf_end_a_line():
    table = LineTable("a\fb\u2028c\rd\r\ne\n")
    assert table.lines == ["a\fb\u2028c", "d", "e", ""]
    assert table.position(table.offset(Position(3, 1))) == Position(3, 1)
