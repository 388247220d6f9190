"""Reading fastai's two pickles without running the code that a pickle can name."""

import io
import pickletools
import re
import warnings
from typing import Any

import torch

from textblend.errors import ModelFileError
from textblend.runtime.container import require

# learn.save() puts these in the optimiser's state, which is not wanted.
_IGNORED_GLOBALS = (
    "fastcore.foundation.L",
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
)
_STRINGS = {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE"}
_LISTS = {"LIST", "EMPTY_LIST"}
_PUNCTUATION = {"PROTO", "FRAME", "MARK", "APPEND", "APPENDS", "STOP"}
_NOT_A_LIST = (
    "its vocabulary is not a plain list of strings; save it with pickle.dump(list(vocab), file)"
)


class _Ignored:
    def __init__(self, *arguments: object) -> None:
        """Takes whatever the real thing would."""

    def __setstate__(self, state: object) -> None:
        """Keeps none of it."""


def load_weights(data: bytes) -> dict[Any, Any]:
    """The state dictionary, without the optimiser that may be saved beside it."""
    try:
        with (
            torch.serialization.safe_globals([(_Ignored, name) for name in _IGNORED_GLOBALS]),
            warnings.catch_warnings(action="ignore"),
        ):
            saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file raises nearly any kind
        if named := re.search(r"GLOBAL ([\w.]{1,80})", str(error)):
            raise ModelFileError(
                f"its weights hold pickled code ({named[1]}), which is never run; "
                "save them with learn.save(name, with_opt=False)"
            ) from error
        raise ModelFileError("its weights are damaged, or were not saved by torch") from error
    weights = saved.get("model", saved) if isinstance(saved, dict) else None
    if not isinstance(weights, dict):
        raise ModelFileError("its weights are not a model's state dictionary")
    return weights


def load_vocabulary(data: bytes) -> list[str]:
    """Follows only the instructions that build one list of strings, so it looks up no global."""
    tokens: list[str] = []
    memo: dict[Any, str | None] = {}
    latest, n_lists = None, 0
    try:
        for opcode, argument, _ in pickletools.genops(data):
            name = opcode.name
            if name in _STRINGS or name.endswith("GET"):
                latest = argument if name in _STRINGS else memo.get(argument)
                if not isinstance(latest, str):
                    raise ModelFileError(_NOT_A_LIST)
                tokens.append(latest)
            elif name == "MEMOIZE" or name.endswith("PUT"):
                memo[len(memo) if argument is None else argument] = latest
            else:
                n_lists += name in _LISTS
                require(name in _LISTS or name in _PUNCTUATION, _NOT_A_LIST)
    except ModelFileError:
        raise
    except ValueError as error:
        raise ModelFileError("its vocabulary is damaged, or is not a pickle") from error
    require(n_lists == 1, _NOT_A_LIST)
    return tokens
