"""Predictions as JSON Lines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from textblend.data.writers.layout import ERROR_FIELD, Batch, Layout
from textblend.data.writers.values import as_json
from textblend.text.escaping import printable


@contextmanager
def write_json_lines(
    stream: IO[bytes], layout: Layout, scratch: Path | None
) -> Iterator[Callable[[Batch], None]]:
    # Filling in templates is several times quicker than encoding a dict for each row.
    spelt = {label: printable(as_json(label)) for label in [None, *layout.labels]}
    nulls = "".join(f'"{field}": null, ' for field in layout.fields)
    unreadable = f'{{{nulls}"{ERROR_FIELD}": "unreadable row"}}\n'

    def single(labels: list[Any], confidences: list[Any]) -> list[str]:
        return [
            f'{{"label": {spelt[label]}, "confidence": {confidence or 0:.6f}}}\n'
            for label, confidence in zip(labels, confidences, strict=True)
        ]

    def multi(labels: list[Any], confidences: list[Any]) -> list[str]:
        return [
            f'{{"labels": [{", ".join([spelt[label] for label in names or ()])}], '
            f'"confidences": [{", ".join([f"{value:.6f}" for value in values or ()])}]}}\n'
            for names, values in zip(labels, confidences, strict=True)
        ]

    def score(scores: list[Any]) -> list[str]:
        return [f'{{"score": {value}}}\n' for value in scores]

    tasks: dict[str, Callable[..., list[str]]] = {"single": single, "multi": multi, "score": score}

    def write(batch: Batch) -> None:
        lines = tasks[layout.task](*batch.results)
        for index in batch.unreadable:
            lines[index] = unreadable
        for index, cells in enumerate(batch.cells or ()):
            if cells:
                lines[index] = f"{printable(as_json(cells))[:-1]}, {lines[index][1:]}"
        stream.write("".join(lines).encode())
        stream.flush()

    yield write
