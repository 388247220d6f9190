"""Parsing a format is separate from choosing columns and labels."""

from pathlib import Path

from textblend.data import formats
from textblend.data.formats.table import Table


def test_no_format_imports_the_schema():
    for path in Path(formats.__file__).parent.glob("*.py"):
        assert "from textblend.data.schema" not in path.read_text(encoding="utf-8"), path.name


def test_a_new_format_needs_only_a_parser(read, monkeypatch):
    def read_arrows(file, guide):
        rows = ((n, line.strip().split(" -> "), None) for n, line in enumerate(file.lines(), 1))
        return Table(names=["message", "topic"], rows=rows)

    monkeypatch.setitem(formats.FORMATS, "arrows", formats.Format(read_arrows))
    reading, rows = read("late -> post\ntwice -> billing\n", format="arrows")
    assert (reading.label_columns, rows) == (("topic",), [("late", "post"), ("twice", "billing")])
