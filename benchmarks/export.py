"""Measure the size of the default student's ONNX export, and its agreement with the model."""

import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.common.datasets import TEST_FILE, read_rows
from benchmarks.common.tables import make_table, publish
from benchmarks.confidence import read_options, trained_student
from textblend import Model
from textblend.integrations.onnx.export import GRAPH, TOKENISER, ExportRunner, export_model
from textblend.units import show_size

HEADER = ["Set", "Texts", "Same label, %", "Largest difference", "Model file", "Export"]
_BATCH_TEXTS = 16


def compare(model: Model, texts: Sequence[str]) -> list[str]:
    """Export the model and return its row of the table, without the dataset's name."""
    texts = sorted(texts, key=len)
    with tempfile.TemporaryDirectory() as name:
        export_model(model, folder := Path(name))
        n_bytes = sum(path.stat().st_size for path in folder.iterdir())
        runner = ExportRunner(folder / GRAPH, folder / TOKENISER)
    starts = range(0, len(texts), _BATCH_TEXTS)
    found = np.vstack([runner.outputs(texts[start : start + _BATCH_TEXTS]) for start in starts])
    expected = model.outputs(texts)
    return [
        f"{len(texts):,}",
        f"{100 * np.mean(found.argmax(axis=1) == expected.argmax(axis=1)):.3f}",
        f"{np.abs(found - expected).max():.0e}",
        *map(show_size, (model.n_bytes, n_bytes)),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    options = read_options("export", __doc__, arguments)
    rows = []
    for name in options.sets:
        model = trained_student(options, name)[0]
        texts = read_rows(options.data / name / TEST_FILE).texts
        rows.append([name, *compare(model, texts)])
    table = make_table(
        HEADER,
        rows,
        "On the test split. The difference is the largest in any probability. "
        "The export's size is that of all its files. "
        f"ONNX Runtime {version('onnxruntime')}, tokenizers {version('tokenizers')}.",
    )
    publish(options, table)


if __name__ == "__main__":
    main()
