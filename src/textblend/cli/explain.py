"""`textblend explain`: show the phrases behind a prediction, or each label's strongest."""

import random
from itertools import zip_longest
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table
from rich.text import Text

import textblend
from textblend.cli.shared import options
from textblend.cli.shared.options import check_given, option
from textblend.cli.shared.output import notice, notices, print_facts, print_json, stdout
from textblend.data.options import ReadOptions
from textblend.data.reader import check_text_column, stream_texts
from textblend.data.writers.columns import explained
from textblend.evaluation.phrases import Ranking, strongest_phrases, strongest_words
from textblend.runtime.explanation import DEFAULT_TOP, MAX_TOP
from textblend.runtime.table_model import TableModel
from textblend.text.escaping import printable

_MAX_TEXTS, _MAX_CHARACTERS = 10_000, 5000  # the most read from the files, and of each text
_FOR, _AGAINST = "bold black on green", "bold white on red"


def explain(
    model_path: options.ModelPath,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="Texts to find each label's phrases in."),
    ] = None,
    text: Annotated[
        list[str] | None, option("--text", "TEXT", "Explain this text. Can be repeated.")
    ] = None,
    label: Annotated[
        str | None, option("--label", "NAME", "Default: a text's likeliest, or every label.")
    ] = None,
    top: Annotated[
        int, typer.Option("--top", metavar="N", min=1, max=MAX_TOP, help="Phrases in each list.")
    ] = DEFAULT_TOP,
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    no_header: options.NoHeader = False,
    format: options.Format = None,
    encoding: options.Encoding = ReadOptions.encoding,
) -> None:
    """Show the phrases for and against a label or, with no --text, each label's strongest."""
    how = ReadOptions.from_arguments(
        text_column=text_column, no_header=no_header, format=format, encoding=encoding
    )
    check_given(text, files, how)
    model = textblend.load(model_path)
    chosen = model.explain("", label).label  # raises if the model or label is unsuitable
    assert isinstance(model, TableModel)
    if text:
        results = [explained(model, given, label, top) for given in text]
        if as_json:
            print_json({"explanations": results})
        for result in () if as_json else results:
            _print_result(result)
        return

    if files:
        ranking = strongest_phrases(model, _sampled_texts(files, how), top)
    else:
        ranking = strongest_words(model, top)
    _print_ranking(ranking if label is None else {chosen: ranking[chosen]}, as_json)


def _sampled_texts(files: list[str], how: ReadOptions) -> list[str]:
    """A random sample of the texts, since the first rows of a sorted file lack most labels."""
    reading, rows = stream_texts(files, how)
    check_text_column(reading, how)
    texts: list[str] = []
    rng, n_texts = random.Random(0), 0
    for n_texts, text in enumerate((text for text, _ in rows if text), 1):
        if n_texts <= _MAX_TEXTS:
            texts.append(text[:_MAX_CHARACTERS])
        elif (slot := rng.randrange(n_texts)) < _MAX_TEXTS:
            texts[slot] = text[:_MAX_CHARACTERS]
    if not texts:
        raise reading.no_text_error()
    reading.report(notices)
    if n_texts > _MAX_TEXTS:
        notice(f"Took a sample of {_MAX_TEXTS:,} of the {n_texts:,} texts.")
    return texts


def _print_result(result: dict[str, Any]) -> None:
    """Print one text with its phrases highlighted, and a table of their contributions."""
    text, shown, position = result["text"], Text(), 0
    for phrase in sorted(result["supporting"] + result["opposing"], key=lambda p: p["start"]):
        shown.append(printable(text[position : phrase["start"]]))
        shown.append(printable(phrase["text"]), _FOR if phrase["contribution"] > 0 else _AGAINST)
        position = phrase["end"]
    stdout.print(shown.append(printable(text[position:])), soft_wrap=True)
    is_score = "score" in result
    answer = f"{result['score']:.4g}" if is_score else f"{result['probability']:.1%}"
    stdout.print(
        f"\n{printable(str(result['label']))}: {answer}. The {'score' if is_score else 'logit'} "
        f"is the base of {result['base']:.3g} and {result['logit'] - result['base']:+.3g} "
        "from the text.\n"
    )
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in ("For", "Against"):
        table.add_column(heading, overflow="fold")
        table.add_column(justify="right")
    for pair in zip_longest(result["supporting"], result["opposing"]):
        cells = (
            (printable(p["text"]), f"{p['contribution']:+.3g}") if p else ("", "") for p in pair
        )
        table.add_row(*(Text(cell) for side in cells for cell in side))
    stdout.print(table, "")


def _print_ranking(ranking: Ranking, as_json: bool) -> None:
    if as_json:
        listed = {
            str(label): [{"text": text, "contribution": value} for text, value in phrases]
            for label, phrases in ranking.items()
        }
        print_json({"labels": listed})
    else:
        print_facts(
            (str(label)[:60], ", ".join(f"{text} ({value:+.3g})" for text, value in phrases))
            for label, phrases in ranking.items()
        )
