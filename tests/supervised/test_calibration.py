import numpy as np
import pytest
import toy
from scipy import special

import textblend
from textblend.distil import recipe
from textblend.errors import ConfigError
from textblend.inference.ensemble import ensemble_model
from textblend.settings import Settings
from textblend.supervised.calibration import ValidationTargets, calibrate
from textblend.tasks import TASKS


@pytest.mark.parametrize("task", ["single", "multi"])
def test_the_temperature_undoes_overconfidence(task):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 3))
    if task == "single":
        targets = rng.multinomial(1, special.softmax(logits, axis=1))
    else:
        targets = rng.random(logits.shape) < special.expit(logits - 1)
    truth = ValidationTargets(TASKS[task], targets.astype(np.float32), np.ones(4000, np.float32))
    scale, shift = truth.fit(3 * logits)[1]
    assert (scale, shift) == pytest.approx((1 / 3, 0 if task == "single" else -1), abs=0.04)


@pytest.mark.parametrize("rows", [toy.examples, toy.tagged])
def test_every_saved_model_has_counts_that_match_its_own_answers(rows, tmp_path):
    task = "single" if rows is toy.examples else "multi"
    train, valid = toy.table(rows(90), task=task), toy.table(rows(80, seed=1), task=task)
    steps = {"teacher_steps": 8, "student_steps": 10, "n_scored": 100, "baseline": False}
    config = Settings.of(**toy.QUICK | steps, teacher="lstm", ensemble=True, teacher_weight=0.5)
    pair = recipe.train(train, config, valid=valid, teacher_output=tmp_path / "t.tblend")
    pair.save(tmp_path / "pair.tblend")
    saved = [textblend.load(tmp_path / f"{name}.tblend") for name in ("t", "pair")]
    for model in *saved, pair.members[0].model:
        record = model.info()["calibration"]
        assert record["n"] == 80 and record["temperature"] != 1
        answers = [
            (probability, label in ([target] if task == "single" else target))
            for ranked, target in zip(
                model.predict_top(valid.texts, 1 if task == "single" else 3),
                valid.targets,
                strict=True,
            )
            for label, probability in ranked
        ]
        for threshold, n, n_wrong in record["cuts"][::7]:
            passed = [is_right for probability, is_right in answers if probability >= threshold]
            assert (len(passed), passed.count(False)) == pytest.approx((n, n_wrong), abs=2)

    # Calibrating a calibrated model again composes, and says what the result will give.
    targets = np.ones((80, 3), np.float32) / 3
    flat = ValidationTargets(TASKS[task], targets, np.ones(80, np.float32))
    for model in (*saved, ensemble_model(saved, [1, 1])):
        again, outputs = calibrate(model, model.outputs(valid.texts), flat)
        np.testing.assert_allclose(again.outputs(valid.texts), outputs, atol=1e-5)


def test_training_for_a_precision_stores_the_rule_or_says_that_it_cannot():
    config = Settings.of(**toy.QUICK, teacher="none", min_precision=0.9)
    rows = toy.table(toy.examples(300))
    model = recipe.train(rows, config, valid=toy.table(toy.examples(200, seed=1)))
    assert model.abstention.min_precision == 0.9
    assert model.predict(["my refund please", "", "qzx vvkj 88213", "?! ...", "жщы фыва"]) == [
        *["zebra", None, None, None, None]
    ]
    config = Settings.of(teacher="none", alone_steps=2)
    further = recipe.train(rows, config, start=model)
    assert further.abstention.min_precision == 0.9  # the old validation rows still count
    further = recipe.train(rows, config.changed(**{"min_precision": 0.999}), start=model)
    failure = further.info()["training"]["failure"]
    assert "Validation is too small to show a precision of 0.999" in failure["message"]
    assert further.abstaining().predict("my refund please") == "zebra"


def test_a_score_models_cut_is_in_the_users_units():
    rows = toy.table(toy.scored(300), task="score", label_names=("price",))
    config = Settings.of(**toy.QUICK, teacher="none")
    assert recipe.train(rows, config).cut(0.15) == pytest.approx(1200, abs=25)
    with pytest.raises(ConfigError, match="leave out --min-precision"):
        recipe.train(rows, config.changed(**{"min_precision": "90%"}))
