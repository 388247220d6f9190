"""Arrow's C interfaces, against a producer that counts its releases and can be made to go wrong.

Each buffer is allocated alone and without padding, so that a sanitiser sees a read past its end.
"""

import ctypes
import errno
import struct
from ctypes import CFUNCTYPE, POINTER, addressof, c_char_p, c_int, c_int64, c_void_p
from itertools import accumulate

import pytest
from students import CORPUS, make_model

from textblend.errors import DataError

Release = CFUNCTYPE(None, c_void_p)
Get = CFUNCTYPE(c_int, c_void_p, c_void_p)
GetError = CFUNCTYPE(c_void_p, c_void_p)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
STREAM = b"arrow_array_stream"


def structure(**groups):
    kinds = {"strings": c_char_p, "integers": c_int64, "pointers": c_void_p}
    kinds |= {"buffers": POINTER(c_void_p), "getters": Get, "error": GetError}
    fields = [(name, kinds[kind]) for kind, names in groups.items() for name in names.split()]
    fields += [("release", Release), ("private_data", c_void_p)]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


Schema = structure(
    strings="format name metadata", integers="flags n_children", pointers="children dictionary"
)
Array = structure(
    integers="length null_count offset n_buffers n_children",
    buffers="buffers",
    pointers="children dictionary",
)
Stream = structure(getters="get_schema get_next", error="get_last_error")


def integers(code, *values):
    return struct.pack(f"{len(values)}{code}", *values)


def strings(*texts):
    encoded = [text.encode() for text in texts]
    offsets = integers("i", 0, *accumulate(map(len, encoded)))
    return {"length": len(texts), "buffers": [None, offsets, b"".join(encoded)]}


def view(size, buffer, start):
    buffers = [None, integers("i", size, 0, buffer, start), b"my parcel is late", integers("q", 17)]
    return {"length": 1, "buffers": buffers}


def indices(code, *values):
    buffers = [None, integers(code, *values)]
    return {"length": len(values), "buffers": buffers, "dictionary": strings("late", "refund")}


class Producer:
    """A stream of chunks, each the arguments of `_array`. A chunk of None fails to arrive."""

    def __init__(self, formats, *chunks, misaligned=False):
        self.formats, self.chunks, self.padding = formats, list(chunks), bytes(misaligned)
        self.given, self.released, self.kept = [], [], []
        self.reason = ctypes.create_string_buffer(b"the disk is on fire")

    def __arrow_c_stream__(self, requested_schema=None):
        last_error = GetError(lambda _: addressof(self.reason))
        stream = Stream(Get(self._get_schema), Get(self._get_next), last_error)
        return new_capsule(self._keep(self._counted(stream)), STREAM, None)

    def _keep(self, item):
        self.kept.append(item)
        return addressof(item)

    def _counted(self, item):
        number = len(self.given)
        self.given.append(number)

        def release(address):
            self.released.append(number)
            type(item).from_address(address).release = Release()

        item.release = Release(release)
        return item

    def _give(self, item, out):
        ctypes.memmove(out, self._keep(self._counted(item)), ctypes.sizeof(item))
        return 0

    def _get_schema(self, stream, out):
        if not self.formats:
            return errno.EIO
        outer, *inner = self.formats.encode().split()
        dictionary = self._keep(Schema(inner[0])) if inner else None
        return self._give(Schema(outer, dictionary=dictionary), out)

    def _get_next(self, stream, out):
        if not self.chunks:
            Array.from_address(out).release = Release()
            return 0
        chunk = self.chunks.pop(0)
        return errno.EIO if chunk is None else self._give(self._array(**chunk), out)

    def _array(self, buffers, dictionary=None, **fields):
        def address(data):
            data = self.padding + data
            copy = (ctypes.c_char * len(data)).from_buffer_copy(data)
            return self._keep(copy) + len(self.padding)

        pointers = (c_void_p * len(buffers))(*(address(data) if data else None for data in buffers))
        inner = dictionary and self._keep(self._array(**dictionary))
        return Array(n_buffers=len(buffers), buffers=pointers, dictionary=inner, **fields)

    def released_all_once(self):
        return sorted(self.released) == self.given


@pytest.fixture(scope="module")
def model():
    return make_model()


UNCOUNTED = strings("late", "unread", "refund")
UNCOUNTED |= {"null_count": -1, "buffers": [b"\5", *UNCOUNTED["buffers"][1:]]}
NOTHING = {"length": 0, "buffers": [None] * 3}


@pytest.mark.parametrize("misaligned", [False, True])
@pytest.mark.parametrize(
    ("formats", "chunks", "cells"),
    [
        ("u", [strings(*CORPUS), NOTHING, strings("", "")], [*CORPUS, "", ""]),
        ("u", [UNCOUNTED], ["late", None, "refund"]),
        ("u", [UNCOUNTED | {"offset": 1, "length": 2}], [None, "refund"]),
        ("vu", [view(17, 0, 0), view(14, 0, 3)], ["my parcel is late", "parcel is late"]),
        ("L u", [indices("Q", 1, 0, 1), indices("Q", 0)], ["refund", "late"] * 2),
        ("n", [{"length": 2, "null_count": 2, "buffers": []}], [None, None]),
        ("u", [], []),
    ],
)
def test_a_stream_is_read_and_released(model, formats, chunks, cells, misaligned):
    producer = Producer(formats, *chunks, misaligned=misaligned)
    expected = [None if cell is None else model.predict_top(cell, 3) for cell in cells]
    assert model.predict_top(producer, 3, threads=1 + misaligned) == expected
    assert producer.released_all_once()


def with_offsets(*offsets):
    return {"length": len(offsets) - 1, "buffers": [None, integers("i", *offsets), b"abcd"]}


@pytest.mark.parametrize(
    ("formats", "chunks", "message"),
    [
        ("", [], "the disk is on fire"),
        ("u", [None], "the disk is on fire"),
        ("u", [strings("ok"), None], "the disk is on fire"),
        ("l", [], 'format is "l"'),
        ("i z", [], 'format is "z"'),
        ("+s", [], "it is a table"),
        ("u", [strings("ok"), indices("i", 0)], "does not have the column's type"),
        ("i u", [strings("ok")], "does not have the column's type"),
        ("u", [strings("ok") | {"length": -1}], "does not have the column's type"),
        ("u", [with_offsets(-1, 4)], "outside its data"),
        ("u", [with_offsets(3, 2, 4)], "outside its data"),
        ("u", [strings("ok"), with_offsets(0, 99, 4)], "outside its data"),
        *[
            ("vu", [view(*at)], "outside")
            for at in [(18, 0, 0), (13, 1, 0), (13, 0, -1), (-1, 0, 0)]
        ],
        ("c u", [indices("b", 0, -1)], "outside its dictionary"),
        ("c u", [indices("b", 2)], "outside its dictionary"),
        ("L u", [indices("Q", 2**63)], "outside its dictionary"),
    ],
)
def test_a_faulty_stream_is_refused_and_released(model, formats, chunks, message):
    producer = Producer(formats, *chunks)
    with pytest.raises(DataError, match=message):
        model.predict(producer)
    assert producer.released_all_once()


def test_chunks_are_released_as_they_are_finished_with(monkeypatch):
    model, n_held = make_model(), []
    producer = Producer("u", *[strings(*CORPUS)] * 50)
    model._batch_rows, fill = len(CORPUS), model._fill

    def counting(texts, position):
        n_held.append(len(producer.given) - len(producer.released))
        return fill(texts, position)

    monkeypatch.setattr(model, "_fill", counting)
    assert len(model.predict_proba(producer)) == 50 * len(CORPUS)
    assert max(n_held) <= 4  # the stream, and this chunk with those on either side


def test_a_column_that_fails_to_export_is_read_by_its_cells(model):
    class Categorical(Producer):  # as in older versions of Polars
        def __len__(self):
            return 2

        def __iter__(self):
            return iter(["late", None])

    producer = Categorical("I vu", None)
    assert model.predict(producer) == [model.predict("late"), None]
    assert producer.released_all_once()


def test_bytes_that_are_not_utf_8_still_get_an_answer(model):
    chunk = {"length": 2, "buffers": [None, integers("i", 0, 2, 4), b"\xff\x80a\xf0"]}
    for each in model, type(model)(model.file, kernel="numpy"):
        assert each.predict_proba(Producer("u", chunk)).sum(axis=1) == pytest.approx([1, 1])
