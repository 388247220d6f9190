"""Score the parse trees that an ON-LSTM induces, by unlabelled F1 on the WSJ sample."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.common.cache import MODEL_FILE
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import MISSING, make_table, percent, publish
from textblend.errors import TextBlendError
from textblend.lm.model import load_language_model
from textblend.lm.parsing import word_distances
from textblend.lm.treebank import SHORT_WORDS, read_trees, score_trees
from textblend.lm.trees import BUILDERS, baselines

_LABELS = ("NP", "PP", "ADJP")
# F1 on WSJ and on WSJ10, then recall. The caption gives the sources.
_PUBLISHED: dict[str, tuple[float | None, ...]] = {
    "layer 1, published builder": (20.0, 35.2, 23.8, 18.3, 38.1),
    "layer 2, published builder": (47.7, 65.1, 61.4, 55.4, 46.2),
    "layer 3, published builder": (36.6, 54.0, 57.5, 47.2, 44.8),
    "right-branching": (39.9, 56.6, None, None, None),
    "left-branching": (8.7, 19.6, None, None, None),
    "random": (19.2, 31.7, 22.3, 16.0, 17.4),
}


def _row(name: str, shares: Sequence[float | None]) -> list[str]:
    published_row = _PUBLISHED.get(name, [None] * len(shares))
    cells = (
        percent(share) + ("" if published is None else f" ({published})")
        for share, published in zip(shares, published_row, strict=True)
    )
    return [name, *cells]


def _describe(info: dict[str, Any]) -> str:
    record = info["training"]
    layers = "/".join(map(str, info["sizes"]["hidden_sizes"]))
    trained = (
        f"{record['epochs']:.1f} epochs in {record['seconds'] / 60:.0f} minutes"
        if {"epochs", "seconds"} <= record.keys()
        else "with no record of its training"
    )
    return f"layers of {layers}, {info['n_parameters'] / 1e6:.1f}M parameters, {trained}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("papers.trees", __doc__)
    parser.add_argument(
        "--model", type=Path, help=f"an on-lstm (default: WORK/ptb/on-lstm/{MODEL_FILE})"
    )
    options = parser.parse_args(arguments)
    gold_path = options.data / "wsj_sample" / "trees.txt.gz"
    require_data([gold_path])
    path = options.model or options.work / "ptb" / "on-lstm" / MODEL_FILE
    if not path.is_file():
        raise SystemExit(
            f"{path} does not exist. Run python -m benchmarks.papers.perplexity first."
        )
    try:
        golds, model = read_trees(str(gold_path)), load_language_model(path)
        distances = word_distances(model, [gold.words for gold in golds])
    except TextBlendError as error:
        raise SystemExit(str(error)) from None

    lengths = [len(gold.words) for gold in golds]
    contenders = {
        f"layer {layer + 1}, {name} builder": [build(each[layer]) for each in distances]
        for name, build in BUILDERS.items()
        for layer in range(len(model.sizes.hidden_sizes))
    }
    contenders |= baselines(lengths)
    rows = []
    for name, trees in contenders.items():
        scores = score_trees(trees, golds)
        rows.append(_row(name, [scores.f1, scores.short_f1, *map(scores.recall.get, _LABELS)]))
    rows += [
        _row(name, [None] * len(row)) for name, row in _PUBLISHED.items() if name not in contenders
    ]
    table = make_table(
        ["Trees", "F1", f"F1, ≤ {SHORT_WORDS} words", *(f"{label} recall" for label in _LABELS)],
        rows,
        f"Per cent, with the published figure in brackets; {MISSING} is not measured here. F1 is "
        f"the mean over the sample's {len(golds):,} sentences, and over the "
        f"{sum(n <= SHORT_WORDS for n in lengths):,} short ones. They are part of the ptb training "
        "text, so a model trained there has read them, though never their trees. "
        f"Ours: {_describe(model.info())}. Shen et al. (2019): layers of 1150/1150/400, 25M "
        "parameters, up to 1000 epochs. Their F1 is the mean of five runs, on section 23 and on "
        "WSJ10, and their recall is the best run's. The baselines' published F1 is second-hand: on "
        "section 23 from Kim et al. (2019) and a rerun of the authors' scorer, and on WSJ10 not "
        "checked against a source.",
    )
    publish(options, table)


if __name__ == "__main__":
    main()
