"""Compare the LSTM and the ON-LSTM on logical inference, by the number of operators."""

import argparse
import csv
import gzip
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.common.cache import Result
from benchmarks.common.datasets import TEST_FILE, TRAIN_FILE
from benchmarks.common.long_runs import CHECKPOINTS, add_budget_option, resumed
from benchmarks.common.measuring import training_hardware
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import MISSING, make_table, minutes, percent, publish
from textblend.cli.shared.output import stage_bars
from textblend.networks.batches import Rows, pad
from textblend.networks.layers import last_state
from textblend.networks.on_lstm import OrderedNeurons
from textblend.training.clock import Clock
from textblend.training.device import best_device
from textblend.training.loop import Objective, minimise
from textblend.training.schedule import Schedule
from textblend.units import counted

SYMBOLS = {symbol: i for i, symbol in enumerate([*"()abcdef", "and", "or", "not"])}
RELATIONS = "=<>^|v#"
MAX_TRAINED, MAX_OPERATORS = 6, 12
_BATCH_SIZE, _SCORING_SIZE = 128, 1024
_N_GROUPS = 4  # of a batch's formulas, by length, so that little is padding
_PUBLISHED = {"lstm": (88, 84, 80, 78, 71, 69), "on-lstm": (91, 87, 85, 81, 78, 75)}  # 7+ operators
_UNEVEN = " **Time ran out, which favours the LSTM**, whose steps are quicker. Lower `--epochs`."


@dataclass(frozen=True)
class Recipe:
    embedding_size: int
    hidden_size: int
    chunk_size: int
    dropout: float
    rate: float
    epochs: int


RECIPES = {
    "small": Recipe(32, 200, 10, dropout=0.1, rate=3e-3, epochs=20),
    "published": Recipe(128, 400, 10, dropout=0.2, rate=1e-3, epochs=50),  # Shen et al. (2019)
}


@dataclass(frozen=True)
class Pairs:
    formulas: list[list[int]]  # distinct, shortest first
    sides: Rows  # (n_pairs, 2): indices into `formulas` of the premise and the hypothesis
    relations: Tensor
    n_operators: Rows


def read_pairs(path: Path) -> Pairs:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    sides = [(row["premise"], row["hypothesis"]) for row in rows]
    texts = sorted({text for pair in sides for text in pair}, key=lambda t: (t.count(" "), t))
    indices = {text: index for index, text in enumerate(texts)}
    return Pairs(
        [[SYMBOLS[symbol] for symbol in text.split()] for text in texts],
        np.array([[indices[text] for text in pair] for pair in sides]),
        torch.tensor([RELATIONS.index(row["relation"]) for row in rows]),
        np.array([int(row["n_ops"]) for row in rows]),
    )


class PairNetwork(nn.Module):
    """One encoder reads both formulas, brackets included."""

    def __init__(self, cell: str, recipe: Recipe) -> None:
        super().__init__()
        n_inputs, size = recipe.embedding_size, recipe.hidden_size
        self.embedding = nn.Embedding(len(SYMBOLS), n_inputs)
        self.dropout = nn.Dropout(recipe.dropout)
        if cell == "lstm":
            self.encoder: nn.Module = nn.LSTM(n_inputs, size, batch_first=True)
        else:
            self.encoder = OrderedNeurons(n_inputs, size, recipe.chunk_size)
        self.head = nn.Sequential(
            *(self.dropout, nn.Linear(4 * size, size), nn.ELU()),
            *(self.dropout, nn.Linear(size, len(RELATIONS))),
        )

    def forward(self, pairs: Pairs, rows: Rows) -> Tensor:
        """Returns logits: (n_rows, n_relations)."""
        distinct, indices = np.unique(pairs.sides[rows].ravel(), return_inverse=True)
        groups = np.array_split(distinct, min(_N_GROUPS, len(distinct)))
        states = torch.cat([self._encode(pairs, group) for group in groups])
        first, second = states[indices].unflatten(0, (-1, 2)).unbind(1)
        return self.head(torch.cat([first, second, first * second, (first - second).abs()], dim=1))

    def _encode(self, pairs: Pairs, indices: Rows) -> Tensor:
        batch = pad(indices, [pairs.formulas[i] for i in indices]).to(self.embedding.weight.device)
        return last_state(
            self.encoder(self.dropout(self.embedding(batch.token_ids)))[0], batch.mask
        )


class _Inference(Objective[Rows]):
    def __init__(self, network: PairNetwork, pairs: Pairs) -> None:
        super().__init__(network)
        self._pairs = pairs

    def loss(self, batch: Rows) -> Tensor:
        relations = self._pairs.relations[batch].to(self.device)
        return functional.cross_entropy(self.network(self._pairs, batch), relations)


@torch.no_grad()
def accuracy(network: PairNetwork, pairs: Pairs, rows: Rows) -> float:
    parts = np.array_split(rows, math.ceil(len(rows) / _SCORING_SIZE))
    predicted = torch.cat([network(pairs, part).argmax(dim=1).cpu() for part in parts])
    return float((predicted == pairs.relations[rows]).double().mean())


def _batches(rows: Rows, n_batches: int, seed: int) -> Iterator[Rows]:
    rng = np.random.default_rng(seed)
    while True:
        yield from np.array_split(rng.permutation(rows), n_batches)


def _compute(
    options: argparse.Namespace, cell: str, epochs: int, seed: int, folder: Path
) -> Result:
    train, test = (read_pairs(options.data / "logic" / name) for name in (TRAIN_FILE, TEST_FILE))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(train.n_operators <= MAX_TRAINED))
    valid, rows = np.split(rows, [len(rows) // 10])
    recipe, per_epoch = RECIPES[options.preset], math.ceil(len(rows) / _BATCH_SIZE)
    torch.manual_seed(seed)
    network = PairNetwork(cell, recipe).to(best_device())
    with stage_bars() as reporter:
        clock = Clock(options.time_budget, reporter)
        clock.keep_checkpoints(folder / CHECKPOINTS, "logic")
        with clock.stage(f"Training the {cell}") as stage:
            schedule = Schedule(stage, max_steps=epochs * per_epoch)
            n_steps = minimise(
                _Inference(network, train),
                _batches(rows, per_epoch, seed),
                [torch.optim.Adam(network.parameters(), lr=recipe.rate, fused=True)],
                schedule,
                validate=lambda: accuracy(network, train, valid),
                validate_every=per_epoch,
                stops_early=True,
            )
    groups = (np.flatnonzero(test.n_operators == n) for n in range(1, MAX_OPERATORS + 1))
    return {
        "seconds": clock.elapsed(),
        "epochs": n_steps / per_epoch,
        "ran_out_of_time": n_steps == schedule.n_steps < epochs * per_epoch,
        "validation": accuracy(network, train, valid),
        "test": [accuracy(network, test, rows) if len(rows) else None for rows in groups],
        "hardware": training_hardware(),
    }


def _mean_row(name: str, results: Sequence[Result]) -> list[str]:
    accuracies = zip(*(result["test"] for result in results), strict=True)
    return [
        name,
        *(percent(None if None in seeds else np.mean(seeds)) for seeds in accuracies),
        f"{np.mean([result['epochs'] for result in results]):.1f}",
        f"{np.mean([result['seconds'] for result in results]) / 60:.0f}",
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("papers.logic", __doc__)
    parser.add_argument("--preset", choices=RECIPES, default="published")
    parser.add_argument("--epochs", type=int, help="the most epochs (default: the preset's)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--models", nargs="+", choices=_PUBLISHED, default=list(_PUBLISHED))
    add_budget_option(parser)
    options = parser.parse_args(arguments)
    require_data(options.data / "logic" / name for name in (TRAIN_FILE, TEST_FILE))
    recipe, rows, machines = RECIPES[options.preset], [], set()
    epochs, is_uneven = options.epochs or recipe.epochs, False
    for cell in options.models:
        run = f"{cell}-{options.preset}-{epochs}-{options.time_budget:g}s"
        results = [
            resumed(
                options.work / "logic" / f"{run}-seed{seed}",
                partial(_compute, options, cell, epochs, seed),
            )
            for seed in options.seeds
        ]
        published = [*[MISSING] * MAX_TRAINED, *map(str, _PUBLISHED[cell]), "50", MISSING]
        rows += [_mean_row(cell, results), ["Published", *published]]
        machines |= {result["hardware"] for result in results}
        is_uneven |= any(result.get("ran_out_of_time") for result in results)
    table = make_table(
        ["Operators", *map(str, range(1, MAX_OPERATORS)), f"{MAX_OPERATORS}+", "Epochs", "Minutes"],
        rows,
        f"Test accuracy in %, from {counted(len(options.seeds), 'seed')}, with "
        f"{recipe.hidden_size} units. Trained on at most {MAX_TRAINED} operators until validation "
        f"stalls, for at most {epochs} epochs or {minutes(options.time_budget)}. Published: 400 "
        "units; those figures are not checked against the paper." + _UNEVEN * is_uneven,
        machines,
    )
    publish(options, table)


if __name__ == "__main__":
    main()
