"""A model of every kind that the npm package opens, and Python's answers to compare with."""

import random

import numpy as np
from npm_packages import CHECKOUT
from runtime import students
from runtime.students import make_model, random_weights

import textblend
from textblend.text.vocabulary import build_vocabulary

_rng = random.Random(0)
TEXTS = [
    *students.TEXTS,
    *("".join(_rng.choices(students.FRAGMENTS, k=_rng.randrange(30))) for _ in range(60)),
    *students.cluttered_texts(60)[::4],
    *["\ufffd", "\ud800", "\udc00\ud800", "late\udfff é語🦆\ud83d", "\ufffd \ud800 \ufeffok"],
    "語" * 30_000,  # longer than the first buffer
    "late",
]
STORED = sorted(CHECKOUT.glob("tests/runtime/*.tblend"))

# An expression of a model, in any JavaScript engine.
ANSWERS = """(model, texts) => {
    const { task, labels, thresholds, abstains, predict, predictProba } = model;
    const row = (result) => (task === "score" ? [result] : [...result]);
    const outputs = task === "score" ? predict : predictProba;
    return JSON.stringify({
        task, labels, thresholds, abstains,
        predictions: [predict(texts), texts.map(predict)],
        outputs: [outputs(texts).map(row), texts.map(outputs).map(row)],
    });
}"""


def abstaining_on_half(model, texts):
    """Its threshold lies between two of the confidences, so that rounding decides nothing."""
    confidences = np.unique(model.predict_proba(texts).max(axis=1))
    return model.abstaining(threshold=float(confidences[len(confidences) // 2 - 1 :][:2].mean()))


def _knowing_the_replacement_character():
    vocabulary = build_vocabulary([*students.CORPUS, "\ufffd"] * 3, max_size=500)
    assert "\ufffd" in vocabulary
    return make_model(random_weights(n_tokens=len(vocabulary)), vocabulary=vocabulary)


MODELS = {
    **{path.stem: lambda path=path: textblend.load(path) for path in STORED},
    "abstaining": lambda: abstaining_on_half(make_model(labels=[10, 0, -1]), TEXTS),
    "odd labels": lambda: make_model(labels=["", "\ufeff退款\0🦆", "7\udfff한\ud800"]),
    "multi": lambda: make_model(task="multi", thresholds=[0.5, 0.3, 0.6]),
    "multi abstaining": lambda: make_model(task="multi").abstaining(threshold=0.4),
    "skipping": lambda: make_model(rules=students.SKIPPING),
    "many labels": lambda: make_model(
        random_weights(n_labels=300, entries=(8, 4), orders=(2, 3), damps_repeats=True)
    ),
    "many tags": lambda: make_model(
        random_weights(n_labels=40, ngram_dim=48, token_table=True, orders=(2,), is_diagonal=True),
        task="multi",
        thresholds=[0.8] * 40,
    ),
    "replacement character": _knowing_the_replacement_character,
}


def assert_answers_as_python(found, model):
    described = model.task, model.labels, model.thresholds, model.abstention is not None
    assert (found["task"], found["labels"], found["thresholds"], found["abstains"]) == described
    for outputs, predictions in zip(found["outputs"], found["predictions"], strict=True):
        np.testing.assert_allclose(outputs, model.outputs(TEXTS), rtol=0, atol=1e-5)
        if model.task != "score":
            assert predictions == model.predict(TEXTS)
