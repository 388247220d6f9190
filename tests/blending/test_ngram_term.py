import numpy as np
import pytest
import torch
import toy

from textblend.blending.corpus import build_corpus
from textblend.blending.ngrams import fit_mix, fit_ngrams
from textblend.blending.results import finish_student
from textblend.models.cnn import Cnn


def fitted(n_labels, n_rows=None):
    cues = {label: [f"cue{label}"] for label in range(n_labels)}
    train, valid = toy.examples(20 * n_labels, cues=cues), toy.examples(100, 1, cues)
    corpus = build_corpus(train, valid, [], pieces=(), vocabulary_size=500, seed=0)
    with toy.stage() as stage:
        return corpus, *fit_ngrams(corpus, stage, n_rows)


@pytest.mark.parametrize("n_labels", [2, 3, 4, 6, 17])
def test_the_runtime_carries_the_linear_model(n_labels):
    corpus, ngrams, n_rows = fitted(n_labels)
    assert n_rows == len(corpus.train)
    torch.manual_seed(0)
    vectors = torch.randn(len(corpus.tokeniser.vocabulary), 4)
    untrained = Cnn(vectors, widths=(2,), n_filters=4, n_classes=n_labels, dropout=0).eval()
    result = finish_student("test", untrained, ngrams, corpus).result
    assert result["with_ngrams"]
    assert result["accuracy"] >= 0.95
    assert result["int8_agreement"] >= 0.99


def test_too_many_labels_get_no_table():
    assert fitted(18)[1:] == (None, 0)


def test_a_sample_that_lacks_labels_still_fits():
    corpus, ngrams, _ = fitted(6, n_rows=1)
    assert np.isfinite(ngrams.logits(corpus.valid.tokens)).all()


def test_a_network_that_needs_no_help_gets_no_table():
    corpus, ngrams, _ = fitted(3)
    perfect = 10 * np.eye(3, dtype=np.float32)[corpus.valid.classes]
    mix = fit_mix(perfect, ngrams, corpus.valid)
    assert mix.ngrams is None
    assert mix.network_weight == pytest.approx(1, abs=0.05)
