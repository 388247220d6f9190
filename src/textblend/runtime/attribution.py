"""Sharing a table student's logit out among the tokens of a text, exactly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.ngrams import ngram_buckets
from textblend.runtime.tables import LANES, NGRAM_LANES, Tables

Doubles = NDArray[np.float64]


def attribute(
    tables: Tables, ids: Sequence[int], column: int, *, is_centred: bool
) -> tuple[float, Doubles]:
    """The base term and each token's contribution, (n_tokens,), which add up to the logit.

    The base is what the filters give where they see no token. What a window adds to that is
    shared among its tokens in proportion to their table entries (Shrikumar et al. 2017). A maximum
    goes to the windows that reach it, and an n-gram's term to its tokens, in equal parts.
    With `is_centred`, the mean of all labels' logits is taken off.
    """
    head, bias = tables.head[column].astype(np.float64), float(tables.head_bias[column])
    if is_centred:
        head -= tables.head.mean(axis=0, dtype=np.float64)
        bias -= tables.head_bias.mean(dtype=np.float64)
    by_peak, by_mean = head[:-NGRAM_LANES].reshape(2, -1, LANES)
    widths, n_tokens = tables.block_widths.tolist(), len(ids)
    n_positions = n_tokens + max(widths) - 1
    shares = _ngram_shares(tables, np.array(ids, np.int64), head[-NGRAM_LANES:])
    if not n_positions:
        return bias, shares

    rows, first_tap = tables.rows[list(ids)], 0  # (n_tokens, n_taps, LANES)
    for block, width in enumerate(widths):
        # A window ends at its position, so its first tap meets a token width - 1 places later.
        places = [slice(back, back + n_tokens) for back in reversed(range(width))]
        sums = np.zeros((n_positions, LANES))
        for tap, place in enumerate(places, first_tap):
            sums[place] += rows[:, tap]
        idle = np.maximum(tables.biases[block], 0)
        activations = np.maximum(sums + tables.biases[block], 0)
        is_peak = activations == activations.max(axis=0)
        weights = by_peak[block] * is_peak / is_peak.sum(axis=0) + by_mean[block] / n_positions
        weights *= np.divide(activations - idle, sums, out=np.zeros_like(sums), where=sums != 0)
        for tap, place in enumerate(places, first_tap):
            shares += (weights[place] * rows[:, tap]).sum(axis=1)
        bias += float((by_peak[block] + by_mean[block]) @ idle)
        first_tap += width
    return float(bias), shares


def _ngram_shares(tables: Tables, ids: NDArray[np.int64], head: Doubles) -> Doubles:
    shares, orders = np.zeros(len(ids)), tables.ngram_orders
    if not (orders and len(ids)):
        return shares
    buckets = ngram_buckets(ids, np.array([0, len(ids)]), orders, tables.ngram_bits)
    table = tables.ngram_rows[:-NGRAM_LANES].reshape(-1, tables.ngram_dim)
    terms = table[buckets] @ head[: tables.ngram_dim] / np.sqrt(len(ids))  # (n_tokens, n_orders)
    for order, term in zip(orders, terms.T, strict=True):
        part = term / np.minimum(np.arange(1, len(ids) + 1), order)
        for back in range(min(order, len(ids))):
            shares[: len(ids) - back] += part[back:]
    return shares
