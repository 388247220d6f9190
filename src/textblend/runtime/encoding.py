"""Tokenising many texts at once, in C where it is built."""

from collections.abc import Iterable
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.kernels import choose_kernel, native_tokeniser
from textblend.text.tokeniser import Tokeniser

_BATCH_TEXTS = 4096


def encode_texts(
    tokeniser: Tokeniser, texts: Iterable[str], *, kernel: str | None = None
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """All token ids, flat, and n_texts + 1 offsets: text i is `ids[offsets[i]:offsets[i + 1]]`."""
    kernel = choose_kernel(kernel)
    ids = [np.zeros(0, np.int32)]
    offsets = [np.zeros(1, np.int64)]
    remaining = iter(texts)
    while batch := list(islice(remaining, _BATCH_TEXTS)):
        ends = np.empty(len(batch), np.int64)
        if kernel == "numpy":
            encoded = [tokeniser.encode(text) for text in batch]
            np.cumsum([len(text_ids) for text_ids in encoded], out=ends)
            ids.append(np.fromiter(chain.from_iterable(encoded), np.int32))
        else:
            packed = native_tokeniser(tokeniser).encode(batch, kernel, ends)
            ids.append(np.frombuffer(packed, np.int32))
        offsets.append(ends + offsets[-1][-1])
    return np.concatenate(ids), np.concatenate(offsets)
