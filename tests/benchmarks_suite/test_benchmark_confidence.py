import numpy as np
import pytest

from benchmarks.common.cache import MODEL_FILE, textblend_run
from benchmarks.confidence import deletion, read_options, trained_student
from textblend.runtime.building import StudentWeights, build_model
from textblend.text.vocabulary import build_vocabulary


@pytest.fixture
def model():
    vocabulary = build_vocabulary(["card my"] * 2, max_size=500)
    weights = StudentWeights(
        embeddings=np.float32([[word == "card"] for word in vocabulary]),
        filters=[np.ones((1, 1, 1), np.float32)],
        biases=[np.zeros(1, np.float32)],
        head=np.float32([[0, 0], [np.log(9), 0]]),
        head_bias=np.zeros(2, np.float32),
    )
    return build_model(weights, vocabulary=vocabulary, labels=["no", "yes"], training={})


@pytest.mark.parametrize(("budget", "seconds"), [([], 300), (["--time-budget", "30m"], 1800)])
def test_the_finished_model_of_the_budget_is_used(model, tmp_path, budget, seconds):
    (tmp_path / "wiki_toxic").mkdir()
    for name in "train.csv.gz", "test.csv.gz":
        (tmp_path / "wiki_toxic" / name).touch()
    for each in 300, 1800:
        cached = textblend_run(tmp_path, "wiki_toxic", each, 0)
        cached.read_or_compute(lambda _, each=each: {"budget_seconds": each, "seed": 0})
        model.save(cached.folder / MODEL_FILE)
    flags = ["--sets", "wiki_toxic", "--data", str(tmp_path), "--work", str(tmp_path), *budget]
    found, record = trained_student(read_options("confidence", "", flags), "wiki_toxic")
    assert (found.labels, record["budget_seconds"]) == (model.labels, seconds)


def test_deleting_the_top_phrase_costs_more_than_deleting_any(model):
    found = deletion(model, ["my my card my"] * 400)
    assert found == pytest.approx([0.9, 0.5, 0.9 - 0.4 / 4], abs=0.02)
