"""The optional record in a model file of which texts the model was trained on."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Digests = NDArray[np.uint64]


def digests(texts: Iterable[str]) -> Digests:
    hashes = (hashlib.blake2b(t.encode(errors="surrogatepass"), digest_size=8) for t in texts)
    return np.frombuffer(b"".join(found.digest() for found in hashes), "<u8")


def count_seen(texts: Iterable[str], trained_on: Digests | None) -> int:
    return 0 if trained_on is None else int(np.isin(digests(texts), trained_on).sum())
