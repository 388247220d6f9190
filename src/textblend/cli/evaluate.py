"""textblend evaluate"""

from itertools import islice
from typing import Annotated

import typer

import textblend
from textblend.cli.options import AsJson, Encoding, Format, LabelColumn, ModelPath, TextColumn
from textblend.cli.output import counted, notice, print_facts, print_json, report_reading
from textblend.data.options import ReadOptions
from textblend.data.reader import stream_labelled
from textblend.data.source import DEFAULT_ENCODING
from textblend.evaluation import metrics

_MAX_LISTED = 5


def evaluate(
    model_path: ModelPath,
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Labelled texts, or - for standard input.")
    ],
    as_json: AsJson = False,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    format: Format = None,
    encoding: Encoding = DEFAULT_ENCODING,
) -> None:
    """Score a model on labelled texts: accuracy, macro F1 and calibration error."""
    model = textblend.load(model_path)
    options = ReadOptions(
        text_columns=tuple(text_column or ()),
        label_columns=tuple(label_column or ()),
        format=format,
        encoding=encoding,
    )
    reading, rows = stream_labelled([data], options)
    scores = metrics.evaluate(model, ((text, str(label)) for text, label, _ in rows))
    report_reading(reading)
    if unseen := scores["unseen_labels"]:
        names = ", ".join(repr(label[:60]) for label in islice(unseen, _MAX_LISTED))
        more = f" and {len(unseen) - _MAX_LISTED:,} more" if len(unseen) > _MAX_LISTED else ""
        notice(
            f"Counted {counted(sum(unseen.values()), 'row')} as wrong, "
            f"for a label that the model never saw: {names}{more}."
        )
    if as_json:
        print_json({**scores, "skipped": reading.n_skipped})
    else:
        print_facts(
            [
                ("Rows", f"{scores['n']:,}"),
                ("Accuracy", f"{scores['accuracy']:.2%}"),
                ("Macro F1", f"{scores['macro_f1']:.2%}"),
                ("Calibration error", f"{scores['ece']:.2%}"),
            ]
        )
