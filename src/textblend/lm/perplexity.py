"""How well a language model predicts a stream of tokens."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from textblend.networks.language import LanguageNetwork
from textblend.text.tokeniser import UNK_ID

_MAX_ROWS, _MIN_ROW_TOKENS = 10, 2000
_LOGITS = 4_000_000  # held at a time
_MAX_LOSS = 700.0  # the exponential of more overflows


@dataclass(frozen=True)
class Fluency:
    n_tokens: int  # with a boundary for each text
    perplexity: float
    accuracy: float  # of the likeliest next token
    unknown: float  # the share of tokens that the vocabulary lacks


@torch.no_grad()
def measure(network: LanguageNetwork, stream: Tensor) -> Fluency:
    """Scores every token but the first, with the whole softmax.

    A long stream is read as a few rows side by side, and only their starts lack a context.
    """
    n_tokens = len(stream) - 1
    n_rows = max(min(n_tokens // _MIN_ROW_TOKENS, _MAX_ROWS), 1)
    padding = 0, -n_tokens % n_rows
    stream = stream.to(network.bias.device, torch.int64)
    inputs = functional.pad(stream[:-1], padding).view(n_rows, -1)
    targets = functional.pad(stream[1:], padding, value=-1).view(n_rows, -1)
    length = min(max(_LOGITS // (n_rows * len(network.bias)), 1), 200)
    state, loss, n_right = None, 0.0, 0
    for ids, wanted in zip(inputs.split(length, 1), targets.split(length, 1), strict=True):
        outputs, _, state = network(ids, state)
        logits, wanted = network.decode(outputs.flatten(0, 1)), wanted.flatten()
        loss += float(functional.cross_entropy(logits, wanted, ignore_index=-1, reduction="sum"))
        n_right += int((logits.argmax(dim=1) == wanted).sum())
    return Fluency(
        n_tokens,
        math.exp(min(loss / n_tokens, _MAX_LOSS)),
        n_right / n_tokens,
        int((targets == UNK_ID).sum()) / n_tokens,
    )
