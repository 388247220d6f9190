"""fastText against a plain transcription."""

from itertools import pairwise

import pytest
import torch
from tiny_networks import VOCABULARY, assert_close, random_texts, run, tiny, tiny_sizes

from textblend.networks.fasttext import FastText, fnv1a


@pytest.mark.parametrize(
    ("word", "expected"), [("", 0x811C9DC5), ("a", 0xE40C292C), ("foobar", 0xBF9CF968)]
)
def test_fnv1a_known_values(word, expected):
    assert fnv1a(word) == expected


def test_logits_are_the_head_of_the_mean_word_and_bigram():
    network, texts = tiny("fasttext"), random_texts(0, 1, 12)
    for text, logits in zip(texts, run(network, texts), strict=True):
        ids = [*text.tolist(), 0]
        hashes = [fnv1a(VOCABULARY[index]) for index in ids]
        buckets = [(116049371 * first + second) % 1009 for first, second in pairwise(hashes)]
        vectors = torch.cat([network.embedding.weight[ids], network.bigrams.weight[buckets]])
        assert_close(logits, network.head.weight @ vectors.mean(dim=0))


def test_starts_with_small_tables_and_a_zero_head():
    network = FastText(tiny_sizes("fasttext"), VOCABULARY, 3)
    assert all(0.09 < t.weight.abs().max() <= 0.1 for t in (network.embedding, network.bigrams))
    assert not network.head.weight.any()
