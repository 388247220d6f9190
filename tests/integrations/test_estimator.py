import logging
import pickle

import numpy as np
import pytest
from adapter_kit import CUES, QUICK, ROOT, cue_model, cue_rows, shorten_training
from doc_pages import run_example
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

import textblend
from textblend import TextBlendClassifier
from textblend.errors import ConfigError, DataError

pd = pytest.importorskip("pandas")

TEXTS, LABELS = cue_rows(60)
NEW = ["my parcel", "card please", "login again"]
NUMBERS = [{"delivery": 10, "billing": 2, "account": -1}[label] for label in LABELS]
ABOUT_NUMERIC_ARRAYS = (
    *("check_complex_data", "check_dtype_object", "check_estimators_dtypes", "check_fit1d"),
    *("check_estimators_nan_inf", "check_estimators_empty_data_messages", "check_n_features_in"),
    *("check_fit2d_predict1d", "check_fit2d_1feature", "check_f_contiguous", "check_array_api"),
    *("check_positive_only", "check_readonly_memmap_input"),
)


def quick(**parameters):
    return TextBlendClassifier(**{"teacher": "none", "settings": QUICK, **parameters})


class OnNumbers(TextBlendClassifier):
    """scikit-learn skips estimators of text, so this one writes each row of numbers as words."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(self._words(X, reset=True), y, sample_weight)

    def predict_proba(self, X):
        return super().predict_proba(self._words(X, reset=False))

    def _words(self, X, reset):
        if sparse.issparse(X):
            return X
        rows = validate_data(self, X, reset=reset)
        texts = [" ".join(f"x{i}y{int(2 * x + 99)}" for i, x in enumerate(row)) for row in rows]
        # Texts that differ only in their digits would be near copies.
        return [text.translate(str.maketrans("0123456789", "abcdefghij")) for text in texts]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.non_deterministic = False
        tags.input_tags.two_d_array = True
        return tags


@parametrize_with_checks([OnNumbers(teacher="none", settings=QUICK)])
def test_the_checks_of_scikit_learn(estimator, check):
    name = check.func.__name__
    if name.startswith(ABOUT_NUMERIC_ARRAYS) or check.keywords.get("readonly_memmap"):
        pytest.skip("it would test only how OnNumbers reads its input")
    if name.startswith("check_sample_weight_equivalence"):
        pytest.skip("copies of a row change the batches and the validation split")
    check(estimator)


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shorten_training(monkeypatch)
    (tmp_path / "examples").mkdir()
    pd.read_csv(ROOT / "examples" / "tickets.csv").head(60).to_csv("examples/tickets.csv")
    found = run_example("python.md", "scikit-learn")
    saved = textblend.load("best.tblend")
    assert saved.architecture == found["search"].best_params_["model"]
    assert saved.predict(["My parcel never came", "I was charged twice"]) == list(found["labels"])
    assert np.isfinite(found["search"].cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize("library", ["builtins", "numpy", "pandas", "polars"])
def test_cross_validation_and_integer_labels_on_each_kind_of_column(library, tmp_path):
    module = pytest.importorskip(library)
    column = getattr(module, {"builtins": "list", "numpy": "array"}.get(library, "Series"))
    texts, labels = column(TEXTS), column(NUMBERS)
    one_split = [(np.arange(15, 60), np.arange(15))]
    assert cross_val_score(quick(), texts, labels, cv=one_split, error_score="raise") > 0.9
    fitted = quick().fit(texts, labels)
    predicted = fitted.predict(column(NEW))
    assert predicted.dtype.kind == "i"
    assert predicted.tolist() == [10, 2, -1]
    assert fitted.classes_.tolist() == [-1, 2, 10]
    fitted.save(tmp_path / "m.tblend")
    loaded = textblend.load(tmp_path / "m.tblend")
    assert repr(loaded.predict(NEW)) == "[10, 2, -1]"
    assert_array_equal(loaded.predict_proba(NEW), fitted.predict_proba(NEW))


def test_a_search_over_a_pipeline_that_picks_a_column():
    texts, labels = cue_rows(180)
    table = pd.DataFrame({"id": range(180), "body": texts}, index=range(200, 20, -1))
    steps = make_pipeline(ColumnTransformer([("text", "passthrough", ["body"])]), quick())
    grid = {
        "textblendclassifier__seed": np.arange(3, 4),
        "textblendclassifier__settings": [QUICK | {"widths": (np.int64(2),)}],
    }
    search = GridSearchCV(steps, grid, cv=2, scoring="roc_auc_ovr", error_score="raise")
    search.fit(table, pd.Series(labels, table.index, "category"))
    assert search.best_score_ > 0.9
    plan = search.best_estimator_[-1].model_.info()["training"]["plan"]
    assert (plan["seed"], plan["widths"]) == (3, [2])
    copy = pickle.loads(pickle.dumps(search))
    assert copy.predict(pd.DataFrame({"id": 0, "body": NEW})).tolist() == list(CUES)


@pytest.mark.parametrize("kind", [bool, float])
def test_labels_that_a_file_lacks_come_back_as_given(kind):
    labels = [kind(label == "billing") for label in LABELS]
    fitted = quick(class_weight={kind(1): 2}).fit(iter(TEXTS), labels)
    assert repr(fitted.predict(NEW).tolist()) == repr([kind(0), kind(1), kind(0)])
    assert repr(fitted.model_.labels) == "[0, 1]"
    assert fitted.model_.info()["training"]["plan"]["class_weight"] == {"1": 2}


def test_a_matrix_trains_a_multi_label_model_named_by_its_columns():
    texts = [*TEXTS, *(f"{text} card" for text in TEXTS)]
    y = pd.DataFrame({cue: [cue in text for text in texts] for cue in ("parcel", "card")})
    fitted = quick().fit(texts, y.assign(never=False))
    assert fitted.model_.task == "multi"
    assert fitted.classes_.tolist() == fitted.model_.labels == ["parcel", "card", "never"]
    assert fitted.predict([texts[60], texts[2]]).tolist() == [[1, 1, 0], [0, 0, 0]]


def test_a_class_with_no_weight_keeps_its_column(caplog):
    with caplog.at_level(logging.INFO, "textblend"):
        fitted = quick().fit(TEXTS, LABELS, [label != "account" for label in LABELS])
    assert "Left out 20 rows" in caplog.text
    assert fitted.classes_.tolist() == fitted.model_.labels == sorted(CUES)
    assert fitted.predict(NEW[:2]).tolist() == ["delivery", "billing"]


@pytest.mark.filterwarnings("error:Ignoring")
def test_a_teacher_unlabelled_texts_abstention_and_a_replay(tmp_path):
    cue_model(labels=["account", "billing", "delivery"]).save(tmp_path / "teacher.tblend")
    settings = QUICK | {"student_steps": 2, "n_scored": 80, "threshold": 1.0}
    fitted = quick(teacher=tmp_path / "teacher.tblend", time_budget="5m", settings=settings)
    record = fitted.fit(TEXTS, LABELS, unlabelled=NEW).model_.info()["training"]
    assert (record["n_unlabelled"], record["plan"]["time_budget"]) == (3, 300)
    assert len(record["results"]) == 4
    assert fitted.model_.predict(NEW) == [None] * 3
    assert fitted.predict(NEW).tolist() == list(CUES)
    again = TextBlendClassifier(teacher=fitted.teacher, settings=record["plan"])
    again.fit(TEXTS, LABELS, unlabelled=NEW)
    assert_array_equal(again.predict_proba(TEXTS), fitted.predict_proba(TEXTS))

    assert fitted.predict(pd.Series(NEW, dtype="string[pyarrow]")).tolist() == list(CUES)
    for dtype in object, "string[pyarrow]":
        with pytest.raises(DataError, match="text at position 1 is None"):
            fitted.predict(pd.Series(["card", None], dtype=dtype))
    assert fitted.predict([]).shape == (0,)
    assert fitted.predict_proba([]).shape == (0, 3)
    with pytest.raises(NotFittedError):
        clone(fitted).save(tmp_path / "unfitted.tblend")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("one text", "a"), "X must be a list or column of texts, not str"),
        (({"a": 1, "b": 2}, [0, 1]), "not dict"),
        ((["a", None], [0, 1]), "text at position 1 is None"),
        ((pd.Series(["a", None]), [0, 1]), "text at position 1"),
        ((np.eye(2), [0, 1]), r"shape \(2, 2\). Pick one column"),
        (([], []), "no labelled rows"),
        ((NEW, [0, 1]), "3 texts but 2 labels"),
        ((NEW, ["a", "b", None]), "label at position 2 is None"),
        ((NEW, pd.Series([0, 1, None], dtype="Int64")), "label at position 2"),
        ((NEW, ["a", 1, "b"]), "mixes strings and numbers"),
        ((NEW, [0.5, 1, 2]), 'task="score"'),
        ((NEW, [["a", "b"], ["a"], []]), "MultiLabelBinarizer"),
        ((NEW, [["a", "b"]] * 3), "MultiLabelBinarizer"),
        ((NEW, pd.DataFrame([[1, None]] * 3, dtype="boolean")), "not all 0 and 1"),
        ((NEW, pd.DataFrame(np.eye(3), columns=["a", "b", "a"])), "distinct names"),
        ((NEW, [0, 1, 1], [1, -1, 1]), "sample_weight needs"),
        ((NEW, [0, 1, 1], ["a", 1, 1]), "sample_weight needs"),
    ],
)
def test_bad_data_is_named(arguments, message):
    with pytest.raises(DataError, match=message):
        quick().fit(*arguments)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"settings": {"filters": 3}}, "Unknown setting 'filters'"),
        ({"settings": "config.toml"}, "settings must be a dict"),
        ({"time_budget": "soon"}, "Cannot read the duration"),
        ({"class_weight": {"other": 2}}, "class weight names 'other'"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ConfigError, match=message):
        quick(**parameters).fit(TEXTS, LABELS)
