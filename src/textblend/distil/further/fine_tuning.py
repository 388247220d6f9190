"""Train a saved student further on new rows (`--from`), without the rows that it first learnt."""

import dataclasses
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textblend.data.examples import Examples, shares
from textblend.distil.further.retention import Coverage, checked_texts
from textblend.errors import ConfigError
from textblend.networks.batches import Rows
from textblend.networks.cnn import Cnn, KimCnn
from textblend.networks.inputs import Inputs, Tokens, tokenise
from textblend.runtime.building import StudentWeights, dequantise, with_calibration
from textblend.runtime.model import Label, Model
from textblend.runtime.table_model import TableModel
from textblend.settings import Settings
from textblend.supervised.calibration import ValidationTargets, add_to_cuts
from textblend.supervised.dataset import Dataset, Split
from textblend.supervised.finishing import Candidate, finish_student, microseconds
from textblend.supervised.fitting import network_logits
from textblend.supervised.linear.mix import Mix
from textblend.supervised.linear.model import NgramModel
from textblend.supervised.training_set import TrainingSet
from textblend.tasks import TASKS, Floats
from textblend.text.tokeniser import UNK_ID
from textblend.training.clock import Stage
from textblend.training.loop import fit, sparse_adam
from textblend.training.schedule import Schedule

_BATCH_SIZE = 64
_EPOCHS = 4
_MIN_STEPS = 300
_N_VALIDATIONS = 10
_RATE = 3e-3
_EMBEDDING_RATE = 6e-3
_DROPOUT = 0.4
_TEMPERATURE = 1.4  # at 2, rehearsal outweighs the rows of a new label, which is hardly learnt
_REHEARSAL_TEXTS, _REHEARSAL_TOKENS = 20_000, 24
_MAX_REHEARSAL_LOGITS, _MAX_REHEARSAL_TOKENS = 100_000_000, 500_000  # to bound memory and time
_MIN_NEW_ODDS = 0.1  # of a new row in a batch, against a rehearsed one
_NEW_LABEL_MARGIN = 15.0  # how far below the others a new label's logit is in rehearsal


def shape_of(model: Model) -> dict[str, object]:
    """The architecture and sizes of a saved model, as settings."""
    if not isinstance(model, TableModel):
        raise ConfigError(
            f"Only cnn and kim-cnn can be trained further, not {model.architecture}. "
            "It can teach a new model: pass it as --teacher."
        )
    weights = dequantise(model)[0]
    if len({len(group) for group in weights.filters}) > 1:
        raise ConfigError("A model with unequal filter groups cannot be trained further.")
    return {
        "model": model.architecture,
        "embedding_size": weights.embeddings.shape[1],
        "widths": tuple(group.shape[1] for group in weights.filters),
        "n_filters": len(weights.filters[0]),
    }


def inherit_settings(start: Model, settings: Settings) -> Settings:
    """Take the model's shape and, unless another is given, its abstention rule."""
    inherited = shape_of(start)
    if (rule := start.abstention) and not settings.min_precision and settings.threshold is None:
        key = "min_precision" if rule.min_precision else "threshold"
        inherited[key] = getattr(rule, key)
    return settings.changed(**inherited)


def unmarked_labels(start: Model, examples: Examples) -> list[Label]:
    """In multi-label data with a column for each label, the model's labels that have no column."""
    if start.task != examples.task or not TASKS[start.task].is_multi_label:
        return []
    columns = set(map(str, examples.label_names))
    return [label for label in start.labels if columns and str(label) not in columns]


def fill_unmarked(start: Model, examples: Examples) -> Examples:
    """Unmarked labels are unknown, not absent, so the model's own answers stand in for them."""
    labels = unmarked_labels(start, examples)
    if not labels:
        return examples
    answers = start.predict_proba(examples.texts)[:, list(map(start.labels.index, labels))]
    names = tuple(map(str, labels))
    return dataclasses.replace(
        examples,
        targets=[
            {**shares(target), **dict(zip(names, row.tolist(), strict=True))}
            for target, row in zip(examples.targets, answers, strict=True)
        ],
        label_names=examples.label_names + names,
    )


def fine_tune(
    start: Model,
    weights: StudentWeights,
    dataset: Dataset,
    settings: Settings,
    stage: Stage,
    device: torch.device,
    coverage: Coverage,
) -> tuple[dict[str, object], Candidate]:
    """Return the old model's row for the closing table, and the new model.

    So that it keeps what it knows, the model is its own teacher on the unlabelled texts and on
    strings of its own words. Its n-gram table stays as it is, and so do the thresholds of the
    labels that the new rows have no column for.
    """
    n_old, valid = len(start.labels), dataset.valid
    network, mix = _grow_network(
        weights, dataset, KimCnn if start.architecture == "kim-cnn" else Cnn
    )
    sizes = settings.architecture.sizes(changes=settings.sizes)
    inputs = Inputs(settings.architecture, sizes, dataset.tokeniser)
    network.to(device).eval()

    def logits(tokens: Tokens) -> Tensor:
        found = network_logits(network, inputs, tokens).numpy()
        return torch.from_numpy(mix.logits(found, tokens))

    def old_logits(tokens: Tokens) -> Tensor:
        found = logits(tokens)
        top = found[:, :n_old].amax(dim=1, keepdim=True) if dataset.task.is_exclusive else 0.0
        found[:, n_old:] = top - _NEW_LABEL_MARGIN
        return found

    before = {
        "name": "before",
        dataset.task.metric: dataset.score(old_logits(valid.tokens)),
        "bytes": start.n_bytes,
        "microseconds": microseconds(start, valid.texts),
    }
    checked = tokenise(dataset.tokeniser, checked_texts(dataset))
    old_answers = dataset.task.activate(old_logits(checked)).numpy() if len(checked) else None
    rehearsal = _rehearsal_tokens(dataset, len(checked), len(weights.embeddings), settings.seed)
    n_new, n_rehearsed = len(dataset.train), len(rehearsal)
    # However few the new rows are, they fill half of each batch if they have every label. If they
    # have only some, that much would make those labels seem far commoner than they are.
    odds = max(1 - (1 - coverage.train) * n_old / dataset.n_classes, _MIN_NEW_ODDS)
    draws = _new_label_weights(dataset.train, n_old, dataset) * (
        1 if dataset.draws is None else dataset.draws
    )
    training_set = TrainingSet.build(
        dataclasses.replace(dataset, draws=draws * max(odds * n_rehearsed / n_new, 1)),
        inputs,
        [rehearsal],
        range(n_new, n_new + n_rehearsed),
        [old_logits(rehearsal)],
    )

    def loss(found: Tensor, rows: Rows) -> Tensor:
        if mix.ngrams:
            found = found + torch.from_numpy(mix.ngrams.logits(training_set.tokens.take(rows))).to(
                device
            )
        return training_set.loss(found, rows, temperature=_TEMPERATURE)

    targets = ValidationTargets(
        dataset.task, valid.dense_targets, valid.weights * _new_label_weights(valid, n_old, dataset)
    )

    def validate() -> float:
        return dataset.task.score(logits(valid.tokens).numpy(), targets.targets, targets.weights)

    batch_size = settings.batch_size or _BATCH_SIZE
    max_steps = max(2 * _EPOCHS * n_new // batch_size, _MIN_STEPS)
    schedule = Schedule(stage, max_steps=max_steps, steps=settings.fixed.alone_steps)
    fit(
        network,
        training_set.batches(batch_size=batch_size, seed=settings.seed),
        loss,
        sparse_adam(
            network, rate=_RATE, embedding_rate=_EMBEDDING_RATE, weight_decay=settings.weight_decay
        ),
        schedule,
        # On rows that lack some labels, the weights that forget most would score best.
        validate=validate if coverage.is_valid_whole else None,
        validate_every=max_steps // _N_VALIDATIONS,
    )

    old_record = start.info()["calibration"] or {}
    is_enough = coverage.is_valid_whole and len(valid) >= old_record.get("n", 0)
    if dataset.task.has_labels and (is_enough or len(checked) or dataset.n_classes > n_old):
        tokens = valid.tokens
        if old_answers is not None and not is_enough:  # they carry the old calibration over
            share = 1 if coverage.is_valid_whole else min(odds * len(checked) / len(valid), 1)
            row_weights = np.append(share * targets.weights, np.ones(len(checked), np.float32))
            targets = ValidationTargets(
                dataset.task, np.vstack([targets.targets, old_answers]), row_weights
            )
            tokens = Tokens.join([tokens, checked])
        mix = mix.rescaled(*targets.fit(logits(tokens).numpy())[1])
    earlier = dict(enumerate(start.abstaining().thresholds or ()))
    fixed = {column: earlier[column] for column in map(start.labels.index, coverage.unmarked)}
    if not coverage.is_valid_whole:
        fixed = earlier
    after = finish_student("trained further", network, inputs, mix, dataset, earlier, fixed)
    if not is_enough:
        record = _merged_calibration(start, after.model, dataset, coverage)
        after = dataclasses.replace(after, model=with_calibration(after.model, record))
        if record.get("cuts") == []:
            stage.reporter.notice(
                "The validation rows lack some old labels, so they can show no --min-precision. "
                "For that, give a --valid file with every label."
            )
    return before, dataclasses.replace(after, steps=schedule.n_steps)


def _new_label_weights(rows: Split, n_old: int, dataset: Dataset) -> Floats:
    """(n_rows,), with mean 1: weights under which the added labels get at most an even share.

    Someone who adds a label brings many rows of it, which says nothing of how common it is.
    """
    is_added = rows.targets[:, n_old:].getnnz(axis=1) > 0
    if not dataset.task.is_exclusive or is_added.all() or not is_added.any():
        return np.ones(len(rows), np.float32)
    factor = (dataset.n_classes - n_old) / n_old * (~is_added).sum() / is_added.sum()
    weights = np.where(is_added, min(factor, 1), 1)
    return np.asarray(weights / weights.mean(), np.float32)


def _merged_calibration(
    start: Model, model: Model, dataset: Dataset, coverage: Coverage
) -> dict[str, Any]:
    """The calibration record where the new validation rows are too few or too narrow alone.

    Their answers are added to the old counts. Those say nothing of a label that has been added.
    """
    old, new = start.info()["calibration"], model.info()["calibration"]
    if not old:
        is_usable = coverage.is_valid_whole or not dataset.task.has_labels
        return dict(new if is_usable else new | {"cuts": []})
    if not dataset.task.has_labels:
        return dict(old)
    if dataset.n_classes == len(start.labels):
        cuts = add_to_cuts(
            old["cuts"], model, model.outputs(dataset.valid.texts), dataset.valid_targets
        )
    else:
        cuts = new["cuts"] if coverage.is_valid_whole else []
    temperature = round(old.get("temperature", 1) * new["temperature"], 4)
    return {"n": old.get("n", 0) + new["n"], "temperature": temperature, "cuts": cuts}


def _grow_network(weights: StudentWeights, dataset: Dataset, kind: type[Cnn]) -> tuple[Cnn, Mix]:
    """The saved network with rows for new tokens and labels, and its n-gram term."""
    head, bias = dataset.columns.import_head(weights.head, weights.head_bias)
    n_added = dataset.n_classes - len(head)
    if dataset.task.is_exclusive:  # a new label starts as the mean of the others
        head, bias = head - head.mean(axis=0), bias - bias.mean()
    head = np.pad(head, ((0, n_added), (0, 0)))
    bias = np.append(bias, dataset.neutral_logits()[len(bias) :].numpy())
    rows = np.arange(len(dataset.tokeniser.vocabulary))
    rows[len(weights.embeddings) :] = UNK_ID  # the model knows nothing of them so far
    n_pooled = 2 * sum(map(len, weights.filters))
    network = kind.from_weights(
        dataclasses.replace(
            weights,
            embeddings=weights.embeddings[rows],
            head=head[:, :n_pooled],
            head_bias=bias,
        )
    )
    network.dropout.p = _DROPOUT
    ngrams = NgramModel.of_student(weights, head[:, n_pooled:], len(rows))
    return network, Mix(ngram_weight=1.0, ngrams=ngrams) if ngrams else Mix()


def _rehearsal_tokens(dataset: Dataset, n_skipped: int, n_old_tokens: int, seed: int) -> Tokens:
    """Unlabelled texts, then random tokens drawn by Zipf's law: a vocabulary is in that order."""
    most = min(_REHEARSAL_TEXTS, _MAX_REHEARSAL_LOGITS // dataset.n_classes)
    real = tokenise(dataset.tokeniser, dataset.unlabelled[n_skipped:][:most])
    real = real.part(0, int(np.searchsorted(real.offsets, _MAX_REHEARSAL_TOKENS)))
    n_random = (most - len(real)) // (4 if len(real) else 1)
    rng = np.random.default_rng(seed)
    offsets = np.append(0, rng.integers(0, _REHEARSAL_TOKENS, n_random).cumsum())
    candidates = np.arange(UNK_ID + 1, n_old_tokens, dtype=np.int32)
    odds = 1 / (np.arange(len(candidates)) + 20.0)
    drawn = rng.choice(candidates, offsets[-1], p=odds / odds.sum())
    return Tokens.join([real, Tokens(drawn, offsets)])
