"""Measure the perplexity of the AWD-LSTM and the ON-LSTM on the Penn Treebank."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.common.cache import MODEL_FILE, CachedRun, Result
from benchmarks.common.language_models import pretrain_into, read_lines
from benchmarks.common.long_runs import add_budget_option
from benchmarks.common.options import make_parser
from benchmarks.common.tables import MISSING, make_table, percent, publish
from textblend.architectures import PRESETS
from textblend.lm.model import load_language_model
from textblend.lm.perplexity import measure
from textblend.lm.settings import LM_MODELS

# The small preset is sized for minutes, and an hour affords wider layers.
_SMALL = {
    "embedding_size": 384,
    "hidden_sizes": [512, 384],
    "learning_rate": 4e-3,
    "n_sampled": 1536,
}
_LAYERS = "1150/1150/400"
_PUBLISHED = {
    "awd-lstm": ["Merity et al. (2017)", _LAYERS, "24M", "500", MISSING, "60.0", "57.3", MISSING],
    "on-lstm": ["Shen et al. (2019)", _LAYERS, "25M", "≤ 1000", MISSING, "58.3", "56.2", MISSING],
}


def _compute(data: Path, settings: dict[str, object], folder: Path) -> Result:
    texts = {split: read_lines(data / "ptb", split) for split in ("train", "valid", "test")}
    result = pretrain_into(folder, texts["train"], texts["valid"], settings)
    model = load_language_model(folder / MODEL_FILE)
    for split in ("valid", "test"):
        result[split] = dataclasses.asdict(measure(model.network, model.stream(texts[split])))
    return result


def _row(result: Result) -> list[str]:
    record = result["training"]
    return [
        result["cell"],
        "/".join(map(str, result["sizes"]["hidden_sizes"])),
        f"{result['n_parameters'] / 1e6:.1f}M",
        f"{record['epochs']:.1f}",
        f"{record['seconds'] / 60:.0f}",
        *(f"{result[split]['perplexity']:.1f}" for split in ("valid", "test")),
        percent(result["test"]["accuracy"]),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("papers.perplexity", __doc__)
    parser.add_argument("--models", nargs="+", choices=LM_MODELS, default=LM_MODELS)
    add_budget_option(parser)
    parser.add_argument("--preset", choices=PRESETS, default="small")
    options = parser.parse_args(arguments)
    work = options.work if options.preset == "small" else options.work / options.preset
    changes = _SMALL if options.preset == "small" else {}
    rows, machines = [], set()
    for name in options.models:
        settings = {"model": name, "preset": options.preset, "time_budget": options.time_budget}
        result = CachedRun(work / "ptb" / name).read_or_compute(
            partial(_compute, options.data, settings | changes)
        )
        rows += [_row(result), _PUBLISHED[name]]
        machines.add(result["hardware"])
    recipe = f"the {options.preset} preset's recipe"
    if changes:
        recipe += ", but with " + ", ".join(f"`{key}={value}`" for key, value in changes.items())
    table = make_table(
        [
            "Model",
            "Layers",
            "Parameters",
            "Epochs",
            "Minutes",
            "Validation",
            "Test",
            "Next word, %",
        ],
        rows,
        f"Perplexity per word, by {recipe}.",
        machines,
    )
    publish(options, table)


if __name__ == "__main__":
    main()
