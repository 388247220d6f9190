"""Write the C core's copy of the folding tables: python scripts/pack_folding.py

Each table gives some code points a list of numbers: a folded form, or a mark's combining class.
It is written as differences from the row before, which mostly repeat, as from A to Z. A record is

    how many rows it stands for, the step in code point, the list's length, each number's step

and a 0 ends the table. native/src/text/characters.c reads them.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from textblend.text.folding import NEWEST_FOLDING, folding_tables

PATH = Path(__file__).parents[1] / "native/src/text/folding_data.h"
HANGUL = range(0xAC00, 0xD7A4)  # folded by a formula

Table = dict[int, list[int]]


def steps(table: Table) -> Iterator[tuple[int, ...]]:
    last_code, last = 0, [0] * max(map(len, table.values()))
    for code, numbers in sorted(table.items()):
        yield code - last_code, len(numbers), *(a - b for a, b in zip(numbers, last, strict=False))
        last_code, last[: len(numbers)] = code, numbers


def as_bytes(number: int) -> Iterator[int]:
    """Signed LEB128: seven bits at a time, lowest first, with the top bit set if more follow."""
    while not -64 <= number < 64:
        yield number & 127 | 128
        number >>= 7
    yield number & 127


def array(name: str, table: Table) -> str:
    numbers = [n for step, rows in groupby(steps(table)) for n in (len(list(rows)), *step)]
    packed = "".join(f"{byte}," for number in [*numbers, 0] for byte in as_bytes(number))
    lines = "\n".join(re.findall(".{0,99},", packed))
    return f"static const uint8_t {name}[] = {{\n{lines}\n}};\n"


def source() -> str:
    classes = folding_tables(1).classes
    order = [0, *sorted(set(classes.values()))]  # only their order matters, and it takes fewer bits
    arrays = [array("MARK_CLASSES", {ord(c): [order.index(n)] for c, n in classes.items()})]
    earlier: dict[int, str] = {}
    for version in range(1, NEWEST_FOLDING + 1):  # each holds what differs from the one before
        mapping = folding_tables(version).mapping
        changed = (c for c in mapping if mapping[c] != earlier.get(c) and c not in HANGUL)
        arrays.append(array(f"FOLDING_{version}", {c: [*map(ord, mapping[c])] for c in changed}))
        earlier = mapping
    heading = "/* Written by scripts/pack_folding.py, which describes the layout. Do not edit. */\n"
    return "\n".join([heading, *arrays])


if __name__ == "__main__":
    PATH.write_bytes(source().encode())
