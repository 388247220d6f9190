"""fastText with word bigrams (Joulin et al. 2016)."""

import re
import tempfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.common.cache import Result
from benchmarks.common.datasets import Rows, Splits
from benchmarks.peers.tuning import tune

MODEL_FILE = "model.bin"
GRID = [{"lr": lr, "epoch": epoch} for epoch in (10, 25) for lr in (0.2, 0.5, 1.0)]
# With fewer than ten threads, fastText 0.9.3 leaves part of its input matrix uninitialised.
N_THREADS = 12

_TOKEN = re.compile(r"\w+|[^\w\s]")


def tokenise(texts: Iterable[str]) -> list[str]:
    """Lowercase and put spaces round punctuation, since fastText only splits at spaces."""
    return [" ".join(_TOKEN.findall(text.lower())) for text in texts]


def train(
    splits: Splits, folder: Path, grid: Iterable[Result] = GRID, word_ngrams: int = 2
) -> Result:
    import fasttext

    labels = sorted(set(splits.train.labels))
    tags = {label: f"__label__{i}" for i, label in enumerate(labels)}  # names may hold spaces

    def prepare(rows: Rows) -> Rows:
        return Rows(tokenise(rows.texts), [tags[label] for label in rows.labels])

    def score(model: Any, rows: Rows) -> float:
        return rows.accuracy(top[0] for top in model.predict(rows.texts)[0])

    training, valid = prepare(splits.train), prepare(splits.valid)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "train.txt")
        pairs = zip(training.labels, training.texts, strict=True)
        path.write_text("".join(f"{tag} {text}\n" for tag, text in pairs), encoding="utf-8")
        model, record = tune(
            grid,
            lambda **settings: fasttext.train_supervised(
                str(path), dim=10, wordNgrams=word_ngrams, thread=N_THREADS, verbose=0, **settings
            ),
            lambda model: score(model, valid),
        )
    model.save_model(str(folder / MODEL_FILE))
    accuracy = score(model, prepare(splits.test))
    return {"accuracy": accuracy, "version": version("fasttext"), **record}
