"""How well a language model predicts a stream of tokens."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from textblend.networks.language import LanguageNetwork
from textblend.text.tokeniser import UNK_ID

_MAX_ROWS, _MIN_ROW_TOKENS = 10, 2000
_MAX_LOGITS = 4_000_000  # in memory at a time
_MAX_LOSS = 700.0  # the exponential of a larger loss overflows


@dataclass(frozen=True)
class LmMetrics:
    n_tokens: int  # including one boundary token for each text
    perplexity: float
    accuracy: float  # the share of tokens that were the model's top prediction
    unknown: float  # the share of tokens that the vocabulary lacks


@torch.no_grad()
def measure(network: LanguageNetwork, stream: Tensor) -> LmMetrics:
    """Score the prediction of every token but the first, with the full softmax.

    For speed, a long stream is folded into a few rows that are read as one batch. Only the first
    tokens of each row lose their context by that.
    """
    n_tokens = len(stream) - 1
    n_rows = max(min(n_tokens // _MIN_ROW_TOKENS, _MAX_ROWS), 1)
    padding = 0, -n_tokens % n_rows
    stream = stream.to(network.bias.device, torch.int64)
    inputs = functional.pad(stream[:-1], padding).view(n_rows, -1)
    targets = functional.pad(stream[1:], padding, value=-1).view(n_rows, -1)
    length = min(max(_MAX_LOGITS // (n_rows * len(network.bias)), 1), 200)
    state, loss, n_correct = None, 0.0, 0
    for ids, wanted in zip(inputs.split(length, 1), targets.split(length, 1), strict=True):
        outputs, _, state = network(ids, state)
        logits, wanted = network.decode(outputs.flatten(0, 1)), wanted.flatten()
        loss += float(functional.cross_entropy(logits, wanted, ignore_index=-1, reduction="sum"))
        n_correct += int((logits.argmax(dim=1) == wanted).sum())
    return LmMetrics(
        n_tokens=n_tokens,
        perplexity=math.exp(min(loss / n_tokens, _MAX_LOSS)),
        accuracy=n_correct / n_tokens,
        unknown=int((targets == UNK_ID).sum()) / n_tokens,
    )
