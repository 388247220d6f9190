from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

def kernels() -> tuple[str, ...]: ...

class ArrowReader:
    def __init__(self, stream_or_schema: object, array: object = ..., /) -> None: ...
    def read(self, max_texts: int, max_bytes: int, /) -> tuple[Sequence[str], bytes] | None: ...

class Tokeniser:
    def __init__(self, pieces: bytes, folding: int, skips: int, /) -> None: ...
    def encode(self, texts: list[str], kernel: str, ends: NDArray[np.int64], /) -> bytes: ...

class Predictor:
    def __init__(
        self,
        tokeniser: Tokeniser,
        kernel: str,
        rows: NDArray[np.int8],
        block_widths: NDArray[np.int32],
        biases: NDArray[np.int16],
        ngram_rows: NDArray[np.int8],
        token_rows: NDArray[np.int8],
        head: NDArray[np.float32],
        head_bias: NDArray[np.float32],
        label_scales: NDArray[np.float32],
        scope: NDArray[np.float32],
        ngram_dim: int,
        token_entries: int,
        ngram_entries: int,
        ngram_bits: int,
        ngram_order_mask: int,
        damps_repeats: bool,
        task: int,
        new_block: Callable[[tuple[int, int]], NDArray[np.float32]],
        /,
    ) -> None: ...
    def best(self, text: str, /) -> int: ...
    def best_of(self, texts: Sequence[str], /) -> list[int]: ...
    def one(self, text: str, /) -> NDArray[np.float32]: ...
    def fill(self, texts: Sequence[str], out: NDArray[Any], /) -> None: ...
