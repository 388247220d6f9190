"""The public functions, and the only way in. The command line and the integrations call these."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from textblend.data.options import ColumnNames, ReadOptions
from textblend.errors import ConfigError
from textblend.evaluation.result import Evaluation
from textblend.inference.loading import load
from textblend.progress import Reporter, reporting
from textblend.runtime.model import Label, Model

__all__ = ["evaluate", "load"]

ModelOrPath = Model | str | os.PathLike[str]


def evaluate(
    model: ModelOrPath,
    data: Any,
    *,
    against: ModelOrPath | None = None,
    positive_label: Label | None = None,
    identity_column: str | Iterable[str] | None = None,
    text_column: ColumnNames = None,
    label_column: ColumnNames = None,
    soft: bool = False,
    no_header: bool = False,
    keep_label_spellings: bool = False,
    encoding: str | None = None,
    format: str | None = None,
    keep_errors: bool = True,
    keep_report: bool = True,
    progress: bool | Reporter | None = None,
) -> Evaluation:
    """Measure a model on labelled texts, with the metrics that suit its task.

    Args:
        model: A model, or the path of its file.
        data: A path or pattern, a pandas or Polars frame, an Arrow table, a Hugging Face dataset,
            or `(texts, labels)`.
        against: Another model of the same task, which `to_html` compares with the first.
        positive_label: The label to detect, for the bias figures. It can be left out if the labels
            are a pair such as "no" and "yes".
        identity_column: One or more columns that each mark a subgroup of the rows. They add
            Jigsaw's measures of unintended bias, as `result.bias`.
        text_column, label_column: One name or several. By default they are inferred.
        soft: The label columns hold probabilities.
        no_header: The file's first row is data. Its columns are then named 1, 2, ...
        keep_label_spellings: Do not merge labels such as "Spam" and "spam".
        encoding, format: Of files. The defaults are UTF-8, and what the extension says.
        keep_errors: Keep every wrong row, for `result.errors`. Turn it off for data that does not
            fit in memory.
        keep_report: Keep a sample of bounded size, for `result.to_html`. Turning it off is quicker.
        progress: Whether to show progress. By default, only in a terminal or a notebook.
    """
    # Imported here, so that a program that only predicts does not wait for the data readers.
    from textblend.evaluation.measure import measure

    with reporting(progress) as reporter:
        names = [_name(model, "model")]
        if against is not None:
            names.append(_name(against, "other model"))
        model = _as_model(model, "model")
        if soft and model.task == "score":
            raise ConfigError("This model gives a score, not probabilities. Leave out --soft.")
        options = ReadOptions.from_arguments(
            text_column=text_column,
            label_column=label_column,
            task=model.task,
            soft=soft,
            no_header=no_header,
            keep_label_spellings=keep_label_spellings,
            encoding=encoding,
            format=format,
            known_labels=model.labels,
        )
        if isinstance(identity_column, str):
            identity_column = [identity_column]
        return measure(
            model,
            data,
            options,
            reporter,
            against=None if against is None else _as_model(against, "against"),
            names=names,
            identities=list(dict.fromkeys(identity_column or ())),
            positive_label=None if positive_label is None else str(positive_label),
            keep_errors=keep_errors,
            keep_report=keep_report,
        )


def _as_model(model: ModelOrPath, argument: str) -> Model:
    if isinstance(model, str | os.PathLike):
        return load(model)
    if not isinstance(model, Model):
        kind = type(model).__name__
        raise ConfigError(f"{argument} must be a textblend.Model or its file's path, not {kind}.")
    return model


def _name(model: ModelOrPath, default: str) -> str:
    return Path(model).name if isinstance(model, str | os.PathLike) else default
