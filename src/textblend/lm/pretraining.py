"""Pretrain a language model on raw texts, within a time budget."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.optim import SGD, AdamW, Optimizer

import textblend
from textblend.errors import DataError
from textblend.lm.model import LanguageModel
from textblend.lm.objective import Averaging, NextToken, Windows
from textblend.lm.perplexity import measure
from textblend.lm.settings import NT_ASGD, LmSettings
from textblend.networks.language import LanguageNetwork
from textblend.progress import Reporter
from textblend.text.near_copies import group_near_copies
from textblend.text.tokeniser import UNK_ID, UNKNOWN, Tokeniser, Words
from textblend.text.vocabulary import build_vocabulary, build_words
from textblend.training import distributed
from textblend.training.clock import Clock, Stage
from textblend.training.device import (
    best_device,
    decide_precision,
    forked_rng,
    gpu_memory,
    network_precision,
)
from textblend.training.loop import minimise
from textblend.training.schedule import Constant, Schedule

_MAX_PIECES, _MAX_WORDS = 30_000, 60_000
_MIN_TOKENS = 100
_VALID_SHARE = 0.05
_MAX_VALID_TOKENS = 250_000
# Of the time budget. On one core, a validation of the small preset then takes about 1% of it.
_VALID_TOKENS_PER_SECOND = 25
_N_VALIDATIONS, _MAX_EPOCHS_UNVALIDATED = 10, 4
_TRAINING_SHARE = 0.97  # of the time left; the rest is for the last validations and the score
_BETAS = (0.9, 0.99)


@gpu_memory("Lower batch_size or bptt with --set")
def pretrain(
    texts: Sequence[str],
    settings: LmSettings,
    *,
    valid: Sequence[str] = (),
    checkpoints: Path | None = None,
    reporter: Reporter | None = None,
    spent: float = 0.0,
) -> LanguageModel:
    """Build a vocabulary for the texts, and train a language model on them.

    With no `valid` texts, the end of the corpus is held out for validation.
    `checkpoints` is a folder to save the run's state in and to resume from. The caller removes it.
    `spent` is the part of the time budget, in seconds, that the caller has already used.
    """
    clock = Clock(settings.time_budget, reporter or Reporter(), spent=spent)
    device = best_device(settings.device, clock.reporter.notice)
    with forked_rng(device):
        with clock.stage("Building the vocabulary"):
            model, stream = untrained(texts, settings, clock.reporter)
            stream, held_out = _hold_out(stream, model.stream(valid), settings)
        if checkpoints:
            clock.keep_checkpoints(checkpoints, _fingerprint(settings, device, stream, held_out))
        network = model.network.to(device)
        precision = network_precision(device, settings.precision or decide_precision(device, clock))
        steps, restart_steps, n_taken = _train(
            network, stream, held_out, settings, precision, clock
        )
        with clock.stage("Scoring"):
            validation = dataclasses.asdict(measure(network, held_out))
    windows = Windows(stream, batch_size=settings.batch_size, bptt=settings.bptt)
    # The plan is the settings with the run's decisions filled in, so that it replays exactly.
    decisions = {"tokens": model.tokens, "steps": steps, "restart_steps": restart_steps}
    record = {
        "version": textblend.__version__,
        "plan": settings.to_dict() | decisions | {"precision": precision, "device": None},
        "min_rows": settings.min_rows,
        "n_tokens": len(stream) - 1,
        "epochs": round(n_taken / windows.per_epoch, 2),
        "device": device.type,
        "n_threads": torch.get_num_threads(),
        **distributed.provenance(),
        "seconds": clock.elapsed(),
        "validation": validation,
    }
    return dataclasses.replace(model, network=network.cpu(), training=record)


def untrained(
    texts: Sequence[str], settings: LmSettings, reporter: Reporter
) -> tuple[LanguageModel, Tensor]:
    """A newly initialised model with a vocabulary for the texts, and their stream of tokens."""
    tokeniser = _tokeniser(texts, settings, reporter)
    torch.manual_seed(settings.seed)
    network = LanguageNetwork(settings.model, settings.sizes, len(tokeniser.vocabulary))
    model = LanguageModel(
        cell=settings.model,
        sizes=settings.sizes,
        tokeniser=tokeniser,
        network=network,
        backward=settings.backward,
    )
    stream = model.stream(texts)
    if len(stream) <= _MIN_TOKENS:
        raise DataError(
            f"A language model needs at least {_MIN_TOKENS} tokens of text, and a useful one "
            f"about a million. These texts have {len(stream) - 1}."
        )
    if settings.optimiser != NT_ASGD:
        # Start from the token frequencies, which Adam's small steps would take epochs to learn.
        log_counts = stream.bincount(minlength=len(network.bias)).log1p()
        network.bias.data = log_counts - log_counts.mean()
    return model, stream


def new_optimiser(network: LanguageNetwork, settings: LmSettings) -> Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimiser == NT_ASGD:
        return SGD(network.parameters(), lr=rate, weight_decay=decay)
    matrices = [weight for weight in network.parameters() if weight.ndim == 2]
    biases = [weight for weight in network.parameters() if weight.ndim == 1]
    groups = [{"params": matrices, "weight_decay": decay}, {"params": biases, "weight_decay": 0.0}]
    return AdamW(groups, lr=rate, betas=_BETAS, fused=True)


def _tokeniser(texts: Sequence[str], settings: LmSettings, reporter: Reporter) -> Tokeniser | Words:
    is_tokenised = settings.tokens == "auto" and _are_tokenised(texts)
    if is_tokenised:
        reporter.notice(
            f"The texts have {UNKNOWN} for rare words, so they are treated as already split into "
            "words. For word pieces, pass --tokens pieces."
        )
    if is_tokenised or settings.tokens == "words":
        words = build_words(texts, settings.vocabulary_size or _MAX_WORDS, settings.min_rows)
        if len(words.vocabulary) == UNK_ID + 1:
            raise DataError(
                f"No word occurs in {settings.min_rows} unrelated texts, so none may be stored. "
                "Give each document its own line or row. For a public corpus: --set min_rows=1"
            )
        return words
    size, groups = settings.vocabulary_size or _MAX_PIECES, group_near_copies(texts)
    return Tokeniser(
        build_vocabulary(texts, max_size=size, groups=groups, min_rows=settings.min_rows)
    )


def _are_tokenised(texts: Sequence[str]) -> bool:
    """Corpora such as the Penn Treebank and WikiText can be recognised by their unknown token."""
    return sum(UNKNOWN in text for text in texts) > len(texts) / 10


def _hold_out(stream: Tensor, valid: Tensor, settings: LmSettings) -> tuple[Tensor, Tensor]:
    """The training stream and the validation stream. A `valid` of no texts is a lone boundary."""
    max_tokens = int(min(_VALID_TOKENS_PER_SECOND * settings.time_budget, _MAX_VALID_TOKENS))
    if len(valid) > 1:
        return stream, valid[: max_tokens + 1]
    n_valid = min(int(_VALID_SHARE * len(stream)), max_tokens)
    return stream[:-n_valid], stream[-n_valid - 1 :]


def _fingerprint(settings: LmSettings, device: torch.device, *streams: Tensor) -> str:
    """Identifies a run, so that it never resumes from the checkpoint of a different one."""
    digest = hashlib.sha256(repr([textblend.__version__, torch.__version__, device]).encode())
    digest.update(repr([settings, *map(len, streams)]).encode())
    for stream in streams:
        digest.update(stream.numpy().data)
    return digest.hexdigest()[:16]


def _train(
    network: LanguageNetwork,
    stream: Tensor,
    valid: Tensor,
    settings: LmSettings,
    precision: str,
    clock: Clock,
) -> tuple[int, int, int]:
    """Train. Return the lengths of the main phase and of NT-ASGD's restart, and the steps taken.

    Adam takes fewer steps than its schedule's length if validation stalls.
    """
    n_taken = 0
    windows = Windows(stream, batch_size=settings.batch_size, bptt=settings.bptt)

    def score() -> float:
        return -math.log(measure(network, valid).perplexity)

    def run(stage: Stage, epochs: int, steps: int | None, averaging: Averaging | None) -> int:
        nonlocal n_taken
        max_steps = epochs * windows.per_epoch
        schedule = (Constant if averaging else Schedule)(stage, max_steps=max_steps, steps=steps)
        gap = 1 if averaging else min(math.ceil(epochs / _N_VALIDATIONS), _MAX_EPOCHS_UNVALIDATED)
        n_taken += minimise(
            NextToken(network, settings, stream, averaging, precision=precision),
            windows.draw(settings.seed),
            [new_optimiser(network, settings)],
            schedule,
            validate=score,
            validate_every=windows.per_epoch * gap,
            stops_early=not averaging,
        )
        return schedule.n_steps

    with clock.stage("Training", _TRAINING_SHARE) as stage:
        averaging = Averaging(network) if settings.optimiser == NT_ASGD else None
        steps = run(stage, settings.epochs, settings.steps, averaging)
    restart_steps = settings.restart_steps
    was_cut_short = steps < settings.epochs * windows.per_epoch
    if restart_steps or (restart_steps is None and settings.restart_epochs and not was_cut_short):
        with clock.stage("Restarting the average", _TRAINING_SHARE) as stage:
            score_before = score()
            weights_before = {name: w.clone() for name, w in network.state_dict().items()}
            averaging = Averaging(network, is_restart=True)
            restart_steps = run(stage, max(settings.restart_epochs, 1), restart_steps, averaging)
            if score() < score_before:
                network.load_state_dict(weights_before)
    return steps, restart_steps or 0, n_taken
