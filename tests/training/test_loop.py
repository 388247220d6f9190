from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from textblend.architectures import Sizes
from textblend.errors import TextBlendError
from textblend.networks.batches import head_and_tail, pad
from textblend.networks.cnn import Cnn
from textblend.progress import Reporter
from textblend.training import device
from textblend.training.batches import training_batches
from textblend.training.clock import Clock
from textblend.training.loop import fit, sparse_adam
from textblend.training.schedule import Schedule


def encode(rows):
    return [[int(row) % 9 + 1] * (int(row) % 5) for row in rows]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 400), st.integers(1, 40))
def test_an_epoch_has_every_row_once_with_its_own_tokens(n_rows, batch_size):
    batches, seen = training_batches(n_rows, encode, batch_size=batch_size, seed=1), []
    while len(seen) < n_rows:
        batch = next(batches)
        assert 1 <= len(batch.rows) <= batch_size
        real = [ids[mask].tolist() for ids, mask in zip(batch.token_ids, batch.mask, strict=True)]
        assert real == encode(batch.rows)
        seen += batch.rows.tolist()
    assert sorted(seen) == list(range(n_rows))


def test_no_batch_is_left_with_a_single_row():
    batches = islice(training_batches(33, encode, batch_size=32, seed=0), 2)
    assert sorted(len(batch.rows) for batch in batches) == [16, 17]


def test_rows_come_as_often_as_their_draws_say():
    draws = np.array([0.25, 1.0, 2.75])
    batches = islice(training_batches(3, encode, batch_size=8, seed=0, draws=draws), 400)
    counts = np.bincount(np.concatenate([batch.rows for batch in batches]))
    assert counts / 400 == pytest.approx(draws, abs=0.06)


def test_coarse_padding_has_few_widths_and_keeps_every_token():
    batches = [pad(np.arange(1), [[1] * length], coarse=True) for length in range(1, 1025)]
    assert [int(batch.mask.sum()) for batch in batches] == list(range(1, 1025))
    assert all(batch.mask.shape[1] <= 1.125 * batch.mask.sum() for batch in batches)
    assert len({batch.mask.shape for batch in batches}) == 64


def test_a_long_text_loses_its_middle():
    assert list(head_and_tail(list(range(10)), 5)) == [0, 1, 7, 8, 9]
    assert list(head_and_tail(np.arange(5, dtype=np.int32), 5)) == [0, 1, 2, 3, 4]


def train(network, loss, **options):
    with Clock(1e6, Reporter()).stage("test") as stage:
        fit(
            network,
            training_batches(20, encode, batch_size=4, seed=0),
            loss,
            sparse_adam(network, rate=0.1, embedding_rate=0.1, weight_decay=0.0),
            Schedule(stage, max_steps=5),
            **options,
        )


@pytest.fixture
def network():
    return Cnn(Sizes(embedding_size=4, widths=(2,), n_filters=4), [""] * 10, n_classes=2)


def test_the_best_validated_weights_are_kept(network):
    scores, biases = iter([0.2, 0.9, 0.5]), []

    def validate():
        biases.append(network.head.bias.tolist())
        return next(scores)

    train(network, lambda logits, rows: logits.sum(), validate=validate, validate_every=2)
    assert len(biases) == 3
    assert network.head.bias.tolist() == biases[1] != biases[2]
    assert not network.training


def test_divergence_is_an_error(network):
    with pytest.raises(TextBlendError, match="diverged"):
        train(network, lambda logits, rows: logits.sum() * float("nan"))


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0.5, "bfloat16"), (0.9, "float32"), (9, "float32")]
)
def test_bfloat16_only_where_it_is_clearly_quicker(monkeypatch, seconds, expected):
    monkeypatch.setattr(device, "_product_time", {torch.float32: 1, torch.bfloat16: seconds}.get)
    assert device.best_precision(torch.device("cpu")) == expected


def test_a_batch_of_long_texts_is_split():
    batches = training_batches(
        64,
        lambda rows: [[1] * (500 if row < 20 else 5) for row in rows],
        batch_size=32,
        seed=0,
        max_tokens=2000,
    )
    epoch = list(islice(batches, 9))
    assert sorted(row for batch in epoch for row in batch.rows.tolist()) == list(range(64))
    assert max(batch.token_ids.numel() for batch in epoch) == 2000
