"""model2vec: static vectors distilled from textblend's English teacher, then fine-tuned."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.common.cache import Result
from benchmarks.common.datasets import Splits
from benchmarks.common.job_sets import Job, Rows
from benchmarks.peers.tuning import tune
from textblend.data.split import split_validation

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MODEL_FOLDER = "model"
GRID = [{"learning_rate": rate} for rate in (1e-3, 5e-3)]


@cache
def _distilled() -> Any:
    from model2vec.distill import distill

    return distill(ENCODER, device="cpu")


def _train(training: Rows, valid: Rows, test: Rows, job: Job, folder: Path) -> tuple[float, Result]:
    """The test score, and a record of the search."""
    from model2vec.train import StaticModelForClassification

    known = {label for _, given in training for label in given}  # it refuses any other

    def columns(rows: Rows) -> tuple[list[str], list[Any]]:
        if job.task == "multi":
            return [text for text, _ in rows], [sorted(known & {*given}) for _, given in rows]
        return [text for text, _ in rows], [label for _, [label] in rows]

    def fit(**settings: Any) -> Any:
        classifier = StaticModelForClassification.from_static_model(model=_distilled())
        texts, labels = columns(valid)  # it stops early, and keeps the epoch that is best on these
        classifier.fit(*columns(training), X_val=texts, y_val=labels, device="cpu", **settings)
        return classifier.to_pipeline()

    def score(pipeline: Any, rows: Rows) -> float:
        best = pipeline.predict_proba([text for text, _ in rows]).argmax(axis=1)
        return job.score(pipeline.classes_[best], rows)

    pipeline, record = tune(GRID, fit, lambda pipeline: score(pipeline, valid))
    pipeline.save_pretrained(str(folder / MODEL_FOLDER))
    return score(pipeline, test), {"version": version("model2vec"), **record}


def train(splits: Splits, folder: Path) -> Result:
    training, valid, test = (
        [(text, [label]) for text, label in zip(rows.texts, rows.labels, strict=True)]
        for rows in (splits.train, splits.valid, splits.test)
    )
    accuracy, record = _train(training, valid, test, Job(""), folder)
    return {"accuracy": accuracy, **record}


def train_for_job(rows: Rows, test: Rows, job: Job, folder: Path) -> Result:
    parts = split_validation([text for text, _ in rows], [given[0] for _, given in rows], seed=0)
    training, valid = ([rows[row] for row in part] for part in parts)
    score, record = _train(training, valid, test, job, folder)
    return {"score": score, **record}
