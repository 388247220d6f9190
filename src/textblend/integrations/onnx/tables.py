"""A table student, as docs/model-file.md specifies it.

The graph keeps the file's int8 arrays and works out the table entries of just the tokens that it
is given, by the same exact arithmetic. The tables themselves would be several times as large.
"""

import numpy as np

from textblend.integrations.onnx.builder import Value, joined, total
from textblend.integrations.onnx.layers import pooled_filters
from textblend.integrations.onnx.rows import Rows
from textblend.runtime.tables import _MULTIPLIERS, Student


def table_logits(student: Student, rows: Rows) -> Value:
    groups = [(group.shape[1], len(group)) for group in student.filters]
    biases = student.biases.astype(np.float32)
    features = [*pooled_filters(_entries(student, rows), rows, groups, biases)]
    if student.ngram_orders:
        features.append(_ngram_term(student, rows))
    units = [student.activation_scales, student.activation_scales, student.ngram_scales]
    return joined(features, 1) @ (student.head * np.concatenate(units)).T + student.head_bias


def _entries(student: Student, rows: Rows) -> Value:
    """(batch, time, channels), a block of channels for each tap of each group."""
    taps = np.concatenate([tap for group in student.filters for tap in group.swapaxes(0, 1)])
    by_group = np.split(student.table_scales, np.cumsum([len(g) for g in student.filters[:-1]]))
    scales = np.concatenate(list(map(np.tile, by_group, student.widths)))
    vectors = rows.ids.rows_of(student.embeddings).floats()
    products = vectors @ rows.ids.graph.value(taps.T).floats()
    products = products * rows.ids.rows_of(student.embedding_scales[:, None]) * scales
    return products.op("Round").op("Clip", -127.0, 127.0)


def _ngram_term(student: Student, rows: Rows) -> Value:
    table, parts, terms = rows.ids.graph.value(student.ngram_table), [], []
    for back, multiplier in enumerate(_MULTIPLIERS[: max(student.ngram_orders)]):
        earlier = rows.ids.padded(back, 0, rank=2).sliced(1, 0, -back)
        parts.append((earlier + 1) * multiplier)
        if back + 1 in student.ngram_orders:
            buckets = total(parts) % 2**32 / 2 ** (32 - student.ngram_bits)
            terms.append(buckets.rows_of(table).floats())
    return (total(terms) * rows.mask).sum(1) / rows.divisor.op("Sqrt")
