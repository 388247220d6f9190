"""Prediction from tables in NumPy. It specifies the C core, and replaces it if that is missing."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.abstention import Scope, flattened
from textblend.runtime.container import Float32
from textblend.runtime.ngrams import COUNTED_OCCURRENCES, REPEAT_BITS, Integers, ngram_buckets
from textblend.runtime.tables import NGRAM_LANES, Tables
from textblend.tasks import Task
from textblend.text.tokeniser import PAD_ID, Tokeniser

_CHUNK_TOKENS = 2048


class ReferencePredictor:
    """A `Predictor` that reads a text in chunks, so that its arrays stay small at any length."""

    def __init__(self, tokeniser: Tokeniser, tables: Tables, task: Task) -> None:
        self._tokeniser = tokeniser
        self._tables = tables
        self._task = task
        self._widths: list[int] = tables.block_widths.tolist()

    def fill(self, texts: Sequence[str], out: Float32) -> None:
        for row, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError("a text must be a str")
            out[row] = self.one(text)

    def one(self, text: str) -> Float32:
        tables = self._tables
        features, ngram_term = self._read(text)
        if len(tables.label_scales):
            logits = tables.head @ features + tables.head_bias
            logits += ngram_term[: len(logits)] * tables.label_scales
        else:
            logits = tables.head @ np.concatenate([features, ngram_term]) + tables.head_bias
        outputs = self._task.activate_array(logits)
        if not len(tables.scope):
            return outputs
        scope = Scope.unpack(tables.scope)
        total = n_tokens = 0.0
        for token in self._tokeniser.iter_ids(text):
            total, n_tokens = total + float(scope.token_weights[token]), n_tokens + 1
        return flattened(outputs, scope.logits(total / max(n_tokens, 1), logits))

    def _read(self, text: str) -> tuple[Float32, Float32]:
        """Each filter's maximum and then each filter's mean, and the n-gram term."""
        tables = self._tables
        outside = [len(tables.rows) - 1] * (max(self._widths) - 1)  # padding, by the row of zeros
        peaks = np.zeros(tables.biases.shape, np.int16)
        sums = np.zeros(tables.biases.shape, np.int64)
        ngram_term = _NgramTerm(tables)

        tokens = self._tokeniser.iter_ids(text)
        before, n_tokens, finished = outside, 0, False
        while not finished:
            ids = list(islice(tokens, _CHUNK_TOKENS))
            n_tokens += len(ids)
            finished = len(ids) < _CHUNK_TOKENS
            window = before + ids + (outside if finished else [])
            activations = self._activations(window)
            np.maximum(peaks, activations.max(axis=0, initial=0), out=peaks)
            sums += activations.sum(axis=0, dtype=np.int64)
            before = window[len(window) - len(outside) :]
            ngram_term.add(ids)

        means = sums / max(n_tokens + len(outside), 1)
        return np.concatenate([peaks.ravel(), means.ravel()], dtype=np.float32), ngram_term.value()

    def _activations(self, window: list[int]) -> NDArray[np.int16]:
        """The filters' outputs after ReLU: (positions, n_blocks, LANES).

        The first max(widths) - 1 ids of `window` are only context, and get no position.
        """
        rows = self._tables.rows[window]  # (time, n_taps, LANES)
        n_positions = len(window) - (max(self._widths) - 1)
        activations = np.repeat(self._tables.biases[None], n_positions, axis=0)
        tap = 0
        for block, width in enumerate(self._widths):
            for back in reversed(range(width)):
                end = len(window) - back
                activations[:, block] += rows[end - n_positions : end, tap]
                tap += 1
        return np.maximum(activations, 0, out=activations)


class _NgramTerm:
    """The running total of the n-gram term of one text."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        size = len(tables.head) if tables.token_entries else max(tables.ngram_dim, NGRAM_LANES)
        self._sums = np.zeros(size, np.int64)
        self._n_tokens = 0  # without those that are skipped as repeats
        self._before = [PAD_ID, PAD_ID]
        self._occurrences: Counter[tuple[int, int]] = Counter()  # by order and key

    def add(self, ids: list[int]) -> None:
        """Add the rows of the text's next tokens, and of the n-grams that end at them."""
        tables, orders = self._tables, self._tables.ngram_orders
        window = np.array(self._before + ids)
        self._before, offsets = window[-2:].tolist(), np.array([0, len(window)])
        tokens = window[2:][self._is_added(1, window[2:])]
        self._n_tokens += len(tokens)
        if tables.has_token_rows:
            self._add_rows(tables.token_table[tokens])
        if orders:
            buckets = ngram_buckets(window, offsets, orders, tables.ngram_bits)[2:]
            keys = ngram_buckets(window, offsets, orders, REPEAT_BITS)[2:]
            for order, rows, of_order in zip(orders, buckets.T, keys.T, strict=True):
                self._add_rows(tables.ngram_table[rows[self._is_added(order, of_order)]])

    def value(self) -> Float32:
        return (self._sums / math.sqrt(max(self._n_tokens, 1))).astype(np.float32)

    def _is_added(self, order: int, keys: Integers) -> NDArray[np.bool_]:
        """Which of these tokens (order 1) or n-grams add their rows, given those before them."""
        is_added = np.ones(len(keys), np.bool_)
        if self._tables.damps_repeats:
            wanted = COUNTED_OCCURRENCES if order == 1 else (1,)
            for position, key in enumerate(keys.tolist()):
                self._occurrences[order, key] += 1
                is_added[position] = self._occurrences[order, key] in wanted
        return is_added

    def _add_rows(self, rows: NDArray[Any]) -> None:
        if self._tables.token_entries:
            np.add.at(self._sums, rows["label"].ravel(), rows["weight"].ravel().astype(np.int64))
        else:
            self._sums[: self._tables.ngram_dim] += rows.sum(axis=0, dtype=np.int64)
