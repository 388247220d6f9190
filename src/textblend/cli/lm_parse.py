"""textblend lm parse"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.table import Table

from textblend.cli.inputs import require_train_extra
from textblend.cli.options import AsJson, Encoding, option
from textblend.cli.output import counted, notice, print_json, stdout
from textblend.data.options import ReadOptions
from textblend.data.outputs import check_output
from textblend.data.reader import expand
from textblend.data.schema.names import listed
from textblend.errors import ConfigError, DataError
from textblend.files import replacing
from textblend.lm.drawing import bracketed, draw
from textblend.lm.tree_scores import BUILDERS, SHORT_WORDS, Tree, baselines, score_trees
from textblend.lm.treebank import GoldTree, read_trees
from textblend.text.tokeniser import UNK_ID

if TYPE_CHECKING:
    from textblend.lm.model import LanguageModel

_BEST_LAYER = 2  # in Shen et al. (2019)
_SHOWN_LABELS = ("NP", "VP", "PP", "ADJP")


def parse(
    model_path: Annotated[Path, typer.Argument(metavar="LM", help="An on-lstm language model.")],
    texts: Annotated[
        list[str] | None, option("--text", "TEXT", "A sentence to parse. Repeat it for several.")
    ] = None,
    gold: Annotated[
        list[str] | None,
        option("--gold", "FILE", "Score unlabelled F1 against these Penn Treebank-style trees."),
    ] = None,
    layer: Annotated[
        int | None, option("--layer", "N", "Counted from 1. Default: 2, or the only one.")
    ] = None,
    builder: Annotated[
        str,
        option("--builder", "NAME", "published (default), which leans to the right, or neutral."),
    ] = "published",
    svg: Annotated[Path | None, option("--svg", "FILE", "Draw the trees of --text here.")] = None,
    encoding: Encoding = ReadOptions.encoding,
    as_json: AsJson = False,
) -> None:
    """Print the tree that an ON-LSTM finds in a sentence, or score its trees against gold ones."""
    if bool(texts) == bool(gold):
        raise ConfigError('Give either --text "A sentence" or --gold FILE.')
    if gold and svg:
        raise ConfigError("--svg draws the trees of --text. Leave it out with --gold.")
    if builder not in BUILDERS:
        raise ConfigError(f"--builder must be {' or '.join(BUILDERS)}, not {builder!r:.60}.")
    paths = expand(gold) if gold else []
    for output in {None, svg}:
        check_output(output, {"model": model_path, "gold": paths})
    golds = _read_gold(paths, encoding) if gold else []
    sentences = [tree.words for tree in golds] or [tuple(text.split()) for text in texts or ()]
    if not all(sentences):
        raise DataError("A --text is empty. Give it a sentence.")

    model, layer = _load(model_path, layer)
    from textblend.lm.parsing import word_distances

    distances = [layers[layer - 1] for layers in word_distances(model, sentences)]
    trees = list(map(BUILDERS[builder], distances))
    _report_unknown(model, sentences)
    settings = {"layer": layer, "builder": builder}
    if golds:
        report = settings | _scores(trees, golds)
        (print_json if as_json else _print_scores)(report)
        return
    if svg:
        with replacing(svg) as draft:
            draft.write_text(draw(sentences, trees), encoding="utf-8")
        notice(f"Wrote {svg}.")
    if as_json:
        parses = [
            {
                "tree": bracketed(words, tree),
                "words": words,
                "spans": sorted(tree),
                "distances": [round(height, 6) for height in heights.tolist()],
            }
            for words, tree, heights in zip(sentences, trees, distances, strict=True)
        ]
        print_json(settings | {"trees": parses})
    else:
        print(*map(bracketed, sentences, trees), sep="\n")


def _read_gold(paths: Sequence[str], encoding: str) -> list[GoldTree]:
    golds = [tree for path in paths for tree in read_trees(path, encoding)]
    if all(len(tree.words) < 3 for tree in golds):
        raise DataError("No gold tree has three or more words, so there is nothing to score.")
    return golds


def _load(path: Path, layer: int | None) -> tuple["LanguageModel", int]:
    require_train_extra("torch")
    from textblend.lm.model import load_language_model
    from textblend.lm.parsing import check_parser

    model = load_language_model(path)
    check_parser(model)
    n_layers = len(model.sizes.hidden_sizes)
    if layer is not None and not 1 <= layer <= n_layers:
        raise ConfigError(
            f"There is no --layer {layer}: {path} has {counted(n_layers, 'layer')}, counted from 1."
        )
    return model, layer or min(_BEST_LAYER, n_layers)


def _report_unknown(model: "LanguageModel", sentences: Sequence[Sequence[str]]) -> None:
    from textblend.lm.parsing import encode_word

    distinct = dict.fromkeys(word for words in sentences for word in words)
    if unknown := [word for word in distinct if UNK_ID in encode_word(model.tokeniser, word)]:
        notice(f"The model does not know {listed(unknown, limit=5)}.")


def _scores(trees: Sequence[Tree], golds: Sequence[GoldTree]) -> dict[str, Any]:
    lengths = [len(gold.words) for gold in golds]
    return {
        "n": len(golds),
        "n_short": sum(length <= SHORT_WORDS for length in lengths),
        **asdict(score_trees(trees, golds)),
        "baselines": {
            name: asdict(score_trees(others, golds)) for name, others in baselines(lengths).items()
        },
    }


def _print_scores(report: dict[str, Any]) -> None:
    labels = [label for label in _SHOWN_LABELS if label in report["recall"]]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Trees")
    for heading in ("F1", "F1, short", *labels):
        table.add_column(heading, justify="right")
    rows = {f"layer {report['layer']}, {report['builder']}": report, **report["baselines"]}
    for name, scores in rows.items():
        shares = scores["f1"], scores["short_f1"], *(scores["recall"][label] for label in labels)
        table.add_row(name, *("-" if share is None else f"{share:.1%}" for share in shares))
    stdout.print(table)
    stdout.print(
        f"\nUnlabelled F1 is the mean over {counted(report['n'], 'sentence')}, and over the "
        f"{report['n_short']:,} of at most {SHORT_WORDS} words."
        + (" Under a phrase's label is the share of them found." if labels else "")
    )
