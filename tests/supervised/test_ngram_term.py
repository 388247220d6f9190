import random

import numpy as np
import pytest
import torch
import toy

from textblend.architectures import ARCHITECTURES
from textblend.networks.inputs import tokenise
from textblend.progress import Reporter
from textblend.supervised import ngrams as ngrams_module
from textblend.supervised.finishing import finish_student
from textblend.supervised.fitting import inputs_for, new_network
from textblend.supervised.ngrams import fit_mix, fit_ngrams
from textblend.supervised.noise_texts import noise_texts
from textblend.training.clock import Clock


def fitted(n_labels, n_rows=None):
    cues = {label: [f"cue{label}"] for label in range(n_labels)}
    train, valid = toy.examples(20 * n_labels, cues=cues), toy.examples(300, 1, cues)
    dataset = toy.dataset(train, valid)
    with toy.stage() as stage:
        return dataset, *fit_ngrams(dataset, stage, n_rows)


def with_a_blind_network(dataset, ngrams):
    torch.manual_seed(0)
    inputs = inputs_for(ARCHITECTURES["cnn"], dataset, None, {"embedding_size": 4, "n_filters": 4})
    network = new_network(inputs, dataset)
    network.embedding.weight.data.zero_()
    return finish_student("test", network, inputs, ngrams, dataset).result


@pytest.mark.parametrize("n_labels", [2, 3, 4, 6, 17, 18, 60])
def test_the_runtime_carries_the_linear_model(n_labels):
    dataset, ngrams, n_rows = fitted(n_labels)
    assert n_rows == len(dataset.train)
    result = with_a_blind_network(dataset, ngrams)
    assert result["with_ngrams"]
    assert result["accuracy"] >= 0.95
    assert result["int8_agreement"] >= 0.99


@pytest.mark.parametrize(("task", "rows"), [("multi", toy.tagged), ("score", toy.scored)])
def test_the_linear_model_serves_other_tasks(task, rows):
    dataset = toy.dataset(rows(300), rows(100, seed=1), task=task)
    with toy.stage() as stage:
        ngrams, _ = fit_ngrams(dataset, stage, None)
    assert with_a_blind_network(dataset, ngrams)[dataset.task.metric] > 0.9


def test_nonsense_moves_the_linear_model_less_once_it_has_seen_some():
    cues = {"rare": ["? ! ?", ". , ."], "other": ["invoice"], "third": ["parcel"]}
    dataset = toy.dataset(toy.examples(300, cues=cues), toy.examples(100, 1, cues))
    tokens = tokenise(dataset.tokeniser, noise_texts(20_000, dataset.train.texts, random.Random(7)))
    spreads = []
    for with_noise in (False, True):
        with toy.stage() as stage:
            ngrams, _ = fit_ngrams(dataset, stage, None, with_noise=with_noise)
        assert dataset.score(ngrams.logits(dataset.valid.tokens)) >= 0.95
        spreads.append(np.quantile(np.ptp(ngrams.logits(tokens), axis=1), 0.95))
    assert spreads[1] < 0.6 * spreads[0]


def test_too_many_labels_get_no_table():
    assert fitted(257)[1:] == (None, 0)


def test_a_sample_that_lacks_labels_still_fits():
    dataset, ngrams, _ = fitted(6, n_rows=1)
    assert np.isfinite(ngrams.logits(dataset.valid.tokens)).all()


def test_a_network_that_needs_no_help_gets_no_table():
    dataset, ngrams, _ = fitted(3)
    perfect = 10 * dataset.valid.dense_targets
    mix = fit_mix(perfect, ngrams, dataset)
    assert mix.ngrams is None
    assert mix.network_weight == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("seconds", "n_rows"), [(0.5, 20), (5, 120)])
def test_the_rows_grow_while_there_is_time(seconds, n_rows, monkeypatch):
    """A fit takes a second, whatever its size, so the first one's pace is far too slow."""
    dataset, fits = toy.dataset([("a b c", row % 2) for row in range(120)], [("a", 0)]), []
    monkeypatch.setattr(ngrams_module, "_PROBE_TOKENS", 60)
    clock = Clock(seconds, Reporter(), now=lambda: len(fits))
    with clock.stage("test") as stage:
        assert ngrams_module._fit_in_time(fits.append, dataset, stage)[1] == n_rows
    assert fits[-1] == n_rows
