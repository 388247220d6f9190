"""A batch of token ids, and the cutting and turning that training/inputs.py does to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from textblend.integrations.onnx.builder import Operand, Value, up_to


@dataclass(frozen=True)
class Rows:
    ids: Value  # (batch, time), int64, 0 after a row's end
    lengths: Value  # (batch, 1), int64

    @classmethod
    def given(cls, ids: Value, mask: Value) -> Self:
        """With one more column: a batch of empty texts has none, and every row gets a 0 to read."""
        ids, mask = ids.padded(0, 1, rank=2), mask.padded(0, 1, rank=2)
        return cls(ids * mask, mask.op("ReduceSum", [1]))

    @cached_property
    def places(self) -> Value:
        """(time,)"""
        return up_to(self.ids.size(1))

    @cached_property
    def mask(self) -> Value:
        """(batch, time, 1): 1.0 on real tokens and 0.0 on padding."""
        return (self.places < self.lengths).floats().unsqueezed(2)

    @cached_property
    def divisor(self) -> Value:
        """(batch, 1): the lengths as floats, and 1.0 for an empty row."""
        return self.lengths.floats().op("Max", 1.0)

    def cut(self, max_length: int, keeps: str) -> "Rows":
        """At most `max_length` tokens of each row, and a column of padding."""
        n_first = {"start": max_length, "both ends": max_length // 2, "end": 0}[keeps]
        excess = self.lengths - max_length
        excess = excess * (self.lengths.graph.value(max_length) < self.lengths).integers()
        places = self.places.sliced(0, 0, max_length + 1)
        sources = places + excess - excess * (places < n_first).integers()
        return self._taken(sources, places, self.lengths - excess)

    def mirrored(self) -> "Rows":
        return self._taken(self.lengths - 1 - self.places, self.places, self.lengths)

    def after_boundary(self) -> "Rows":
        return Rows(self.ids.padded(1, 0, rank=2), self.lengths + 1)

    def to_length(self, length: int) -> "Rows":
        return Rows(self.ids.padded(0, length, rank=2).sliced(1, 0, length), self.lengths)

    def embedded(self, table: Operand) -> Value:
        """(batch, time, size), zero on padding."""
        return self.ids.rows_of(table) * self.mask

    def _taken(self, sources: Value, places: Value, lengths: Value) -> "Rows":
        is_real = (places < lengths).integers()
        return Rows(self.ids.picked(sources * is_real, 1) * is_real, lengths)
