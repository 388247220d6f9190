"""The formats with one text on each line: plain text, and text with fastText's labels."""

import re
from collections.abc import Iterator

from textblend.data.formats.batches import plain_scan
from textblend.data.formats.files import InputFile
from textblend.data.formats.table import Guide, Row, Table, with_batches
from textblend.errors import NoLabelsError
from textblend.tasks import MULTI

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s*")

# In the forms below, a comma or a semicolon ends a label.
_COMMA_BETWEEN_LABELS = re.compile(r"[,;](?=__label__)")
_COMMA_BEFORE_TEXT = re.compile(
    r"\A(\s*(?:__label__[^\s,;]++[\s,;]++)*__label__([^\s,;]++))[,;](?!__label__)(\S+)"
)
_FEW_LINES = 20
_DOCCANO_COMMENTS = " __comment__"


def read_plain_lines(file: InputFile, guide: Guide) -> Table:
    if guide.labelled:
        raise NoLabelsError(f"Plain lines have no labels. Give {file.name} as CSV or JSON Lines.")
    rows = ((n, [line.rstrip("\r\n")], None) for n, line in enumerate(file.plain_lines(), 1))
    table = Table(names=["text"], rows=rows, roles=("text", ()))
    table.rows = with_batches(rows, file, lambda: plain_scan() if table.batch_keys else None)
    return table


def read_fasttext(file: InputFile, guide: Guide) -> Table:
    # Where the task is multi, a single string would be split at any comma in it.
    always_list = guide.options.task == MULTI.name
    has_comma = _has_comma_before_text(file.head)

    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.plain_lines(), 1):
            if has_comma:
                line = _COMMA_BEFORE_TEXT.sub(r"\1 \3", line)
            if ",__label__" in line or ";__label__" in line:
                line = _COMMA_BETWEEN_LABELS.sub(" ", line)
            parts = FASTTEXT_LABEL.split(line.partition(_DOCCANO_COMMENTS)[0])
            if guide.labelled:
                parts[1::2] = [label.rstrip(",;") or label for label in parts[1::2]]
            text, labels = "".join(parts[::2]).strip(), list(dict.fromkeys(parts[1::2]))
            if not guide.labelled:
                yield number, [text, " ".join(labels)], None
            elif len(labels) > 1 or always_list:
                yield number, [text, labels], None
            else:
                yield number, [text, "".join(labels)], None

    notes = ["took the , or ; after each label for the end of the label"] if has_comma else []
    return Table(names=["text", "label"], rows=rows(), roles=("text", ("label",)), notes=notes)


def _has_comma_before_text(head: list[str]) -> bool:
    """Whether most lines are like `__label__tax,My bill`, where fastText expects a space.

    What follows the comma is then the first word of a text, and varies more than the labels do.
    A few lines cannot show that. There it is enough that all have the comma, and few start alike.
    """
    lines = [line for line in head if "__label__" in line]
    found = [match for line in lines if (match := _COMMA_BEFORE_TEXT.match(line))]
    labels = {match[2] for match in found}
    first_words = {match[3] for match in found} - labels
    n_starts = len({match.group(2, 3) for match in found if match[3] in first_words})
    if len(found) == len(lines) < _FEW_LINES and n_starts > len(lines) / 2:
        return True
    return len(found) > len(lines) / 2 and len(first_words) > len(labels)
