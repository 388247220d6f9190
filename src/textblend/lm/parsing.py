"""The syntactic distance that an ON-LSTM language model gives each word of a sentence.

The distance is the share of the cell state that the master forget gate erases at that word (Shen
et al. 2019). A word that erases much starts a large phrase, which is how `trees` builds a parse.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, chain, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from textblend.errors import ConfigError, DataError
from textblend.lm.model import LanguageModel
from textblend.networks.language import LanguageNetwork
from textblend.networks.on_lstm import OrderedNeurons
from textblend.text.tokeniser import BOUNDARY_ID, UNK_ID, Tokeniser, Words

MAX_TOKENS = 2000  # in a sentence, and in a batch with its padding

_DEFAULT_LAYER = 2  # its trees are the best in Shen et al. (2019)
_NUMBER = re.compile(r"%|\d[\d.,:\\/-]*(?<=\d)")  # the Penn Treebank's text spells these as N
_CLITIC = re.compile(r"(n't|'s|'re|'ve|'ll|'d|'m)$", re.IGNORECASE)


def choose_layer(model: LanguageModel, layer: int | None) -> int:
    """The layer to take distances from, counted from 1: the given one, checked, or the default."""
    _check_can_parse(model)
    n_layers = len(model.sizes.hidden_sizes)
    if layer is not None and not 1 <= layer <= n_layers:
        raise ConfigError(
            f"There is no --layer {layer}: the model has {n_layers} layer{'s' * (n_layers > 1)}, "
            "counted from 1."
        )
    return layer or min(_DEFAULT_LAYER, n_layers)


def _check_can_parse(model: LanguageModel) -> None:
    if model.cell != "on-lstm":
        raise ConfigError(
            f"Trees come from an on-lstm's master gates, and this model is an {model.cell}. "
            "Train one with: textblend lm train --model on-lstm"
        )
    if model.backward:
        raise ConfigError("Trees need a model that reads forwards. Train one without --backward.")


def encode_word(tokeniser: Tokeniser | Words, word: str) -> list[int]:
    """The token ids for a word as the user typed it.

    A model of whole words was trained on text that was tokenised already, as the Penn Treebank is.
    So this looks for a spelling that the model knows, and failing that splits off punctuation and
    clitics such as "n't". Punctuation that the model does not know gets no token.
    """
    if isinstance(tokeniser, Tokeniser):
        return list(islice(tokeniser.iter_ids(word), MAX_TOKENS + 1))

    def find(part: str) -> int:
        plain = part.replace("’", "'").lower()
        spellings = [part, plain, re.sub(r"\d+", "N", plain)]
        spellings += ["N"] if _NUMBER.fullmatch(plain) else []
        return next((i for s in spellings for i in tokeniser.encode(s) if i != UNK_ID), UNK_ID)

    def known(marks: str) -> list[int]:
        return [i for i in map(find, marks[: MAX_TOKENS + 1]) if i != UNK_ID]

    if word in tokeniser.vocabulary[:2] or find(word) != UNK_ID:
        return [find(word)]
    marks = "".join(c for c in set(word) if unicodedata.category(c)[0] in "PS")
    if not (core := word.strip(marks)):
        return known(word)
    before, _, after = word.partition(core)
    if after.startswith(".") and find(core + ".") != UNK_ID:
        core, after = core + ".", after[1:]
    parts = _CLITIC.split(core.replace("’", "'")) if find(core) == UNK_ID else [core]
    return [*known(before), *map(find, filter(None, parts)), *known(after)]


def unknown_words(model: LanguageModel, sentences: Sequence[Sequence[str]]) -> list[str]:
    """The distinct words that the model reads, wholly or in part, as the unknown token."""
    distinct = dict.fromkeys(word for words in sentences for word in words)
    return [word for word in distinct if UNK_ID in encode_word(model.tokeniser, word)]


def word_distances(
    model: LanguageModel, sentences: Sequence[Sequence[str]]
) -> list[NDArray[np.float32]]:
    """The distances of each sentence's words, as an array of shape (n_layers, n_words).

    Each sentence is read on its own: from a zero state, after a boundary token. A word has the
    distance of its first token, or 0 if it has no token.
    """
    _check_can_parse(model)
    encode = cache(lambda word: encode_word(model.tokeniser, word))
    rows, positions = [], []
    for words in sentences:
        tokens = list(map(encode, words[: MAX_TOKENS + 1]))
        if max(len(words), sum(map(len, tokens))) > MAX_TOKENS:
            raise DataError(
                f"The text that starts {' '.join(words[:10])[:40]!r} is over the limit of "
                f"{MAX_TOKENS:,} tokens. Give one sentence at a time."
            )
        starts = accumulate(map(len, tokens), initial=1)
        positions.append([start if ids else 0 for ids, start in zip(tokens, starts, strict=False)])
        rows.append(torch.tensor([BOUNDARY_ID, *chain.from_iterable(tokens)]))
    found: dict[int, NDArray[np.float32]] = {}
    for batch in _batches([len(row) for row in rows]):
        token_ids = pad_sequence([rows[i] for i in batch], batch_first=True)
        distances = _token_distances(model.network, token_ids).cpu().numpy()
        distances[:, :, 0] = 0  # words with no token point at the boundary's position
        found |= {i: row[:, positions[i]] for i, row in zip(batch, distances, strict=True)}
    return [found[i] for i in range(len(rows))]


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices of sentences of similar length, with about `MAX_TOKENS` tokens in a batch."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        n_rows = max(MAX_TOKENS // lengths[order[start]], 1)
        yield order[start : start + n_rows]
        start += n_rows


@torch.no_grad()
def _token_distances(network: LanguageNetwork, token_ids: Tensor) -> Tensor:
    """token_ids: (batch, time). Returns (batch, n_layers, time)."""
    sequence, distances = network.embedding(token_ids.to(network.bias.device)), []
    for layer in network.encoder.layers:
        assert isinstance(layer, OrderedNeurons)
        outputs, _ = layer(sequence)
        distances.append(layer.distances(sequence, outputs))
        sequence = outputs
    return torch.stack(distances, dim=1)
