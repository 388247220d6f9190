"""model2vec: static vectors distilled from textblend's default teacher, then fine-tuned."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.common.cache import Result
from benchmarks.common.datasets import Splits
from benchmarks.peers.tuning import tune

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MODEL_FOLDER = "model"
GRID = [{"learning_rate": rate} for rate in (1e-3, 5e-3)]


@cache
def _distilled() -> Any:
    from model2vec.distill import distill

    return distill(ENCODER, device="cpu")


def train(splits: Splits, folder: Path) -> Result:
    from model2vec.train import StaticModelForClassification

    def fit(**settings: Any) -> Any:
        classifier = StaticModelForClassification.from_static_model(model=_distilled())
        classifier.fit(  # stops early, and keeps the epoch that is best on the validation rows
            splits.train.texts,
            splits.train.labels,
            X_val=splits.valid.texts,
            y_val=splits.valid.labels,
            device="cpu",
            **settings,
        )
        return classifier.to_pipeline()

    pipeline, record = tune(
        GRID, fit, lambda pipeline: splits.valid.accuracy(pipeline.predict(splits.valid.texts))
    )
    pipeline.save_pretrained(str(folder / MODEL_FOLDER))
    accuracy = splits.test.accuracy(pipeline.predict(splits.test.texts))
    return {"accuracy": accuracy, "version": version("model2vec"), **record}
