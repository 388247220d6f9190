"""Prediction from tables in NumPy. It specifies the C core, and replaces it if that is missing."""

from itertools import islice

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.container import Float32
from textblend.runtime.tables import Tables, ngram_buckets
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

    def best(self, text: str) -> int:
        return int(self.one(text).argmax())

    def fill(self, texts: list[str], out: Float32) -> None:
        for row, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError("a text must be a str")
            out[row] = self.one(text)

    def one(self, text: str) -> Float32:
        logits = self._tables.head @ self._features(text) + self._tables.head_bias
        return self._task.activate_array(logits)

    def _features(self, text: str) -> Float32:
        """What the head reads: each filter's maximum, each filter's mean, and the n-gram term."""
        tables = self._tables
        outside = [len(tables.rows) - 1] * (max(self._widths) - 1)  # padding, by the row of zeros
        peaks = np.zeros(tables.biases.shape, np.int16)
        sums = np.zeros(tables.biases.shape, np.int64)
        ngram_sums = np.zeros(tables.ngram_lanes, np.int64)

        tokens = self._tokeniser.iter_ids(text)
        before, ngram_before, n_tokens, finished = outside, [PAD_ID, PAD_ID], 0, False
        while not finished:
            ids = list(islice(tokens, _CHUNK_TOKENS))
            n_tokens += len(ids)
            finished = len(ids) < _CHUNK_TOKENS
            window = before + ids + (outside if finished else [])
            activations = self._activations(window)
            np.maximum(peaks, activations.max(axis=0, initial=0), out=peaks)
            sums += activations.sum(axis=0, dtype=np.int64)
            before = window[len(window) - len(outside) :]
            if tables.has_token_rows:
                token_rows = tables.unpadded(tables.token_rows)[ids]
                ngram_sums[: tables.ngram_dim] += token_rows.sum(axis=0, dtype=np.int64)
            if tables.ngram_orders:
                ngram_sums[: tables.ngram_dim] += self._ngram_sum(ngram_before + ids)
                ngram_before = ids[-2:]

        means = sums / max(n_tokens + len(outside), 1)
        ngram_term = ngram_sums / np.sqrt(max(n_tokens, 1))
        return np.concatenate([peaks.ravel(), means.ravel(), ngram_term], dtype=np.float32)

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

    def _ngram_sum(self, window: list[int]) -> NDArray[np.int64]:
        """The sum of the rows of the n-grams that end after the first two ids of `window`."""
        tables = self._tables
        offsets = np.array([0, len(window)])
        buckets = ngram_buckets(np.array(window), offsets, tables.ngram_orders, tables.ngram_bits)
        table = tables.unpadded(tables.ngram_rows)
        total: NDArray[np.int64] = table[buckets[2:].ravel()].sum(axis=0, dtype=np.int64)
        return total
