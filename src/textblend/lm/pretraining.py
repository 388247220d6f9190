"""From raw texts to a language model, within a time budget."""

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
from textblend.lm.averaging import Averaging
from textblend.lm.model import LanguageModel
from textblend.lm.objective import NextToken
from textblend.lm.perplexity import measure
from textblend.lm.settings import NT_ASGD, LmConfig
from textblend.lm.windows import Windows
from textblend.networks.language import LanguageNetwork
from textblend.progress import Reporter
from textblend.text.near_copies import group_near_copies
from textblend.text.tokeniser import UNK_ID, UNKNOWN, Tokeniser, Words
from textblend.text.vocabulary import build_vocabulary, build_words
from textblend.training import distributed
from textblend.training.clock import Clock, Stage
from textblend.training.device import best_device, forked_rng, gpu_memory
from textblend.training.loop import minimise
from textblend.training.schedule import Constant, Schedule

_MAX_PIECES, _MAX_WORDS = 30_000, 60_000
_MIN_TOKENS = 100
_VALID_SHARE = 0.05
_MAX_VALID_TOKENS, _VALID_TOKENS_A_SECOND = 250_000, 100  # of the budget
_N_VALIDATIONS = 10
_TRAINING_SHARE = 0.97  # the rest is for the last scores
_BETAS = (0.9, 0.99)


@gpu_memory("Lower batch_size or bptt with --set")
def pretrain(
    texts: Sequence[str],
    config: LmConfig,
    *,
    valid: Sequence[str] = (),
    checkpoints: Path | None = None,
    reporter: Reporter | None = None,
    spent: float = 0.0,
) -> LanguageModel:
    """With no `valid` texts, the end of the stream is held out.

    `checkpoints` is a folder to keep the run's state in, and to resume from; the caller removes it.
    `spent` is the part of the time budget, in seconds, that the caller has already used.
    """
    clock = Clock(config.time_budget, reporter or Reporter(), spent=spent)
    device = best_device(config.device, clock.reporter.notice)
    with forked_rng(device):
        with clock.stage("Building the vocabulary"):
            model, stream = untrained(texts, config, clock.reporter)
            stream, held_out = _hold_out(stream, model.stream(valid), config)
        if checkpoints:
            clock.keep_checkpoints(checkpoints, _fingerprint(config, device, stream, held_out))
        network = model.network.to(device)
        plan = _train(network, stream, held_out, config, clock)
        with clock.stage("Scoring"):
            validation = dataclasses.asdict(measure(network, held_out))
    windows = Windows(stream, batch_size=config.batch_size, bptt=config.bptt)
    record = {
        "version": textblend.__version__,
        "plan": dataclasses.replace(plan, tokens=model.tokens, device=None).to_dict(),
        "min_rows": config.min_rows,
        "n_tokens": len(stream) - 1,
        "epochs": round(((plan.steps or 0) + (plan.restart_steps or 0)) / windows.per_epoch, 2),
        "device": device.type,
        "n_threads": torch.get_num_threads(),
        **distributed.provenance(),
        "seconds": clock.elapsed(),
        "validation": validation,
    }
    return dataclasses.replace(model, network=network.cpu(), training=record)


def untrained(
    texts: Sequence[str], config: LmConfig, reporter: Reporter
) -> tuple[LanguageModel, Tensor]:
    """A new model for the texts, and their stream of tokens."""
    tokeniser = _tokeniser(texts, config, reporter)
    torch.manual_seed(config.seed)
    network = LanguageNetwork(config.model, config.sizes, len(tokeniser.vocabulary))
    model = LanguageModel(
        cell=config.model,
        sizes=config.sizes,
        tokeniser=tokeniser,
        network=network,
        backward=config.backward,
    )
    stream = model.stream(texts)
    if len(stream) <= _MIN_TOKENS:
        raise DataError(
            f"A language model needs at least {_MIN_TOKENS} tokens of text, and a useful one "
            f"about a million. These texts have {len(stream) - 1}."
        )
    if config.optimiser != NT_ASGD:  # Adam's small steps would take epochs to learn the frequencies
        log_counts = stream.bincount(minlength=len(network.bias)).log1p()
        network.bias.data = log_counts - log_counts.mean()
    return model, stream


def new_optimiser(network: LanguageNetwork, config: LmConfig) -> Optimizer:
    rate, decay = config.learning_rate, config.weight_decay
    if config.optimiser == NT_ASGD:
        return SGD(network.parameters(), lr=rate, weight_decay=decay)
    groups = [
        {"params": [weight for weight in network.parameters() if weight.ndim == n_axes]}
        for n_axes in (2, 1)
    ]
    return AdamW(
        [groups[0] | {"weight_decay": decay}, groups[1] | {"weight_decay": 0.0}],
        lr=rate,
        betas=_BETAS,
        fused=True,
    )


def _tokeniser(texts: Sequence[str], config: LmConfig, reporter: Reporter) -> Tokeniser | Words:
    is_marked = config.tokens == "auto" and sum(UNKNOWN in text for text in texts) > len(texts) / 10
    if is_marked:
        reporter.notice(
            f"The texts have {UNKNOWN} for rare words, so they are taken as cut into words "
            "already. For word pieces, pass --tokens pieces."
        )
    if is_marked or config.tokens == "words":
        words = build_words(texts, config.vocabulary_size or _MAX_WORDS, config.min_rows)
        if len(words.vocabulary) == UNK_ID + 1:
            raise DataError(
                f"No word occurs in {config.min_rows} unrelated texts, so none may be stored. "
                "Give each document its own line or row. For a public corpus: --set min_rows=1"
            )
        return words
    size, groups = config.vocabulary_size or _MAX_PIECES, group_near_copies(texts)
    return Tokeniser(
        build_vocabulary(texts, max_size=size, groups=groups, min_rows=config.min_rows)
    )


def _hold_out(stream: Tensor, valid: Tensor, config: LmConfig) -> tuple[Tensor, Tensor]:
    most = int(min(_VALID_TOKENS_A_SECOND * config.time_budget, _MAX_VALID_TOKENS))
    if len(valid) > 1:
        return stream, valid[: most + 1]
    n_valid = min(int(_VALID_SHARE * len(stream)), most)
    return stream[:-n_valid], stream[-n_valid - 1 :]


def _fingerprint(config: LmConfig, device: torch.device, *streams: Tensor) -> str:
    digest = hashlib.sha256(repr([textblend.__version__, torch.__version__, device]).encode())
    digest.update(repr([config, *map(len, streams)]).encode())
    for stream in streams:
        digest.update(stream.numpy().data)
    return digest.hexdigest()[:16]


def _train(
    network: LanguageNetwork, stream: Tensor, valid: Tensor, config: LmConfig, clock: Clock
) -> LmConfig:
    """Returns the config with the steps that were taken."""
    windows = Windows(stream, batch_size=config.batch_size, bptt=config.bptt)

    def score() -> float:
        return -math.log(measure(network, valid).perplexity)

    def run(stage: Stage, epochs: int, steps: int | None, averaging: Averaging | None) -> int:
        max_steps = epochs * windows.per_epoch
        schedule = (Constant if averaging else Schedule)(stage, max_steps=max_steps, steps=steps)
        minimise(
            NextToken(network, config, stream, averaging),
            windows.draw(config.seed),
            [new_optimiser(network, config)],
            schedule,
            validate=score,
            validate_every=windows.per_epoch * (1 if averaging else -(-epochs // _N_VALIDATIONS)),
        )
        return schedule.n_steps

    with clock.stage("Training", _TRAINING_SHARE) as stage:
        averaging = Averaging(network) if config.optimiser == NT_ASGD else None
        steps = run(stage, config.epochs, config.steps, averaging)
    restart_steps = config.restart_steps
    was_cut_short = steps < config.epochs * windows.per_epoch
    if restart_steps or (restart_steps is None and config.restart_epochs and not was_cut_short):
        with clock.stage("Averaging anew", _TRAINING_SHARE) as stage:
            before, weights = score(), {n: w.clone() for n, w in network.state_dict().items()}
            averaging = Averaging(network, at_once=True)
            restart_steps = run(stage, max(config.restart_epochs, 1), restart_steps, averaging)
            if score() < before:
                network.load_state_dict(weights)
    return dataclasses.replace(config, steps=steps, restart_steps=restart_steps or 0)
