"""Pretrained language models, kept so that several benchmarks can share them."""

import argparse
import gzip
import re
from pathlib import Path
from typing import Any

from benchmarks.cells import MODEL_FILE, Cell, Result
from benchmarks.options import require_data
from benchmarks.report import notice, training_hardware
from textblend.lm.model import load_language_model
from textblend.lm.pretraining import pretrain
from textblend.lm.settings import LmConfig
from textblend.training.checkpoints import remove_checkpoints
from textblend.units import parse_duration

WIKITEXT_SIZES = {"embedding_size": 256, "hidden_sizes": [400, 256]}  # Aggarwal et al. (2019)


def read_lines(folder: Path, split: str) -> list[str]:
    require_data([path := folder / f"{split}.txt.gz"])
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [line for line in file if line.strip()]


def pretrain_into(
    folder: Path, texts: list[str], valid: list[str], settings: dict[str, Any]
) -> Result:
    """Saves the model in `folder`, resuming if an earlier attempt was cut off."""
    checkpoints = folder / "checkpoints"
    config = LmConfig.from_dict(settings | {"min_rows": 1})  # these corpora are public
    if not (folder / MODEL_FILE).exists():
        notice(f"Pretraining into {folder}")
        pretrain(texts, config, valid=valid, checkpoints=checkpoints).save(folder / MODEL_FILE)
    remove_checkpoints(checkpoints)
    return load_language_model(folder / MODEL_FILE).info() | {"hardware": training_hardware()}


def as_prose(line: str) -> str:
    """Undoes WikiText's own marks. A rare word's would otherwise be three tokens."""
    return re.sub(r" @([-.,])@ ", r"\1", line).replace("<unk>", "unk")


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pretraining",
        type=parse_duration,
        default="1h",
        help="for a language model on wikitext2; a finished one is kept, whatever time it had",
    )


def wikitext_cell(work: Path, cell: str) -> Cell:
    return Cell(work / "wikitext2" / cell)


def wikitext_model(options: argparse.Namespace, cell: str) -> tuple[Path, Result]:
    def compute(folder: Path) -> Result:
        data = options.data / "wikitext2"
        texts, valid = ([*map(as_prose, read_lines(data, split))] for split in ("train", "valid"))
        settings = {"model": cell, "time_budget": options.pretraining, **WIKITEXT_SIZES}
        return pretrain_into(folder, texts, valid, settings)

    kept = wikitext_cell(options.work, cell)
    return kept.folder / MODEL_FILE, kept.fill(compute)


def describe(result: Result) -> str:
    record = result["training"]
    return (
        f"{result['cell']}, {result['n_parameters'] / 1e6:.1f}M parameters, "
        f"{record['seconds'] / 60:.0f} minutes and {record['epochs']:.1f} epochs on wikitext2"
    )
