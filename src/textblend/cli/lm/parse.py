"""textblend lm parse"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from textblend.cli.shared import options
from textblend.cli.shared.jobs import require_train_extra
from textblend.cli.shared.options import option
from textblend.cli.shared.output import notice, print_json, stdout
from textblend.data.names import listed
from textblend.data.options import ReadOptions
from textblend.data.output_paths import check_output
from textblend.data.sources import expand
from textblend.errors import ConfigError, DataError
from textblend.files import replacing
from textblend.lm.treebank import SHORT_WORDS, GoldTree, read_trees, score_with_baselines
from textblend.lm.trees import BUILDERS, bracketed, draw
from textblend.units import counted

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
    encoding: options.Encoding = ReadOptions.encoding,
    as_json: options.AsJson = False,
) -> None:
    """Print the tree that an ON-LSTM finds in a sentence, or score its trees against gold ones."""
    if bool(texts) == bool(gold):
        raise ConfigError('Give either --text "A sentence" or --gold FILE.')
    if gold and svg:
        raise ConfigError("--svg draws the trees of --text. Leave it out with --gold.")
    if builder not in BUILDERS:
        raise ConfigError(f"--builder must be {' or '.join(BUILDERS)}, not {builder!r:.60}.")
    paths = expand(gold) if gold else []
    for output in {None, svg}:  # None is standard output
        check_output(output, {"model": model_path, "gold": paths})
    golds = _read_gold(paths, encoding) if gold else []
    sentences = [tree.words for tree in golds] or [tuple(text.split()) for text in texts or ()]
    if not all(sentences):
        raise DataError("A --text is empty. Give it a sentence.")
    require_train_extra("torch")

    from textblend.lm.model import load_language_model
    from textblend.lm.parsing import choose_layer, unknown_words, word_distances

    model = load_language_model(model_path)
    layer = choose_layer(model, layer)
    distances = [layers[layer - 1] for layers in word_distances(model, sentences)]
    trees = list(map(BUILDERS[builder], distances))
    if unknown := unknown_words(model, sentences):
        notice(f"The model does not know {listed(unknown, limit=5)}.")
    settings = {"layer": layer, "builder": builder}
    if golds:
        report = settings | score_with_baselines(trees, golds)
        (print_json if as_json else _print_tree_scores)(report)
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
                "distances": [round(distance, 6) for distance in row.tolist()],
            }
            for words, tree, row in zip(sentences, trees, distances, strict=True)
        ]
        print_json(settings | {"trees": parses})
    else:
        print(*map(bracketed, sentences, trees), sep="\n")


def _read_gold(paths: Sequence[str], encoding: str) -> list[GoldTree]:
    golds = [tree for path in paths for tree in read_trees(path, encoding)]
    if all(len(tree.words) < 3 for tree in golds):
        raise DataError("No gold tree has three or more words, so there is nothing to score.")
    return golds


def _print_tree_scores(report: dict[str, Any]) -> None:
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
        + (" The columns of phrase labels give their recall." if labels else "")
    )
