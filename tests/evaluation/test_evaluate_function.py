"""`textblend.evaluate` and its result."""

import dataclasses
import json
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from reporting import MARKUP, WORDS, Page, evaluate, make_case, make_model, report, write
from sklearn.metrics import precision_recall_fscore_support

import textblend
from textblend.errors import ConfigError, DataError, TextBlendWarning
from textblend.progress import Reporter

LABELS = ["billing", "delivery", "other"]
TASKS = [(LABELS, "single"), (LABELS, "multi"), (["label"], "score")]


@pytest.fixture(autouse=True)
def blank_pictures(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


@pytest.mark.parametrize(("labels", "task"), TASKS)
def test_every_kind_of_data_gives_the_commands_figures(labels, task):
    model, texts, truths = make_case(labels, task)
    columns, expected = {"text": texts, "label": truths}, evaluate()
    frames = pd.DataFrame, pl.DataFrame, pa.table, datasets.Dataset.from_dict
    for data in "in.csv", Path("in.csv"), "i*.csv", (texts, truths), *(f(columns) for f in frames):
        assert textblend.evaluate(model, data).to_dict() == expected
    result = textblend.evaluate("m.tblend", "in.csv")
    assert {key: getattr(result, key) for key in expected} == expected
    assert set(expected) < set(dir(result))


def test_a_figure_of_another_task_lists_those_that_there_are():
    result = textblend.evaluate(make_case(["label"], "score")[0], "in.csv")
    with pytest.raises(AttributeError, match=r"no 'accuracy'.* score.* spearman, top_overlap"):
        _ = result.accuracy
    assert result.per_label == {}
    assert repr(result).startswith(f"<textblend.Evaluation spearman {result.spearman:.4f}, ")


def test_a_result_does_not_change():
    result = textblend.evaluate(make_case(LABELS, "multi")[0], "in.csv")
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.accuracy = 1
    result.to_dict()["labels"].clear()
    assert list(result.labels) == LABELS


def test_per_label_figures_keep_integer_labels_and_list_unseen_ones():
    model, texts, truths = make_case([3, 1, 2])
    truths[0] = 9
    with pytest.warns(TextBlendWarning, match="never saw: '9'") as caught:
        result = textblend.evaluate(model, (texts, truths))
    assert caught[0].filename == __file__
    table = pd.DataFrame(result.per_label).T.astype(float)
    assert list(table.index) == [3, 1, 2, "9"]
    expected = precision_recall_fscore_support(
        truths, model.predict(texts), labels=[3, 1, 2, 9], zero_division=np.nan
    )
    np.testing.assert_allclose(table[["precision", "recall", "f1", "n"]].T, expected)
    assert table.f1.mean() == pytest.approx(result.macro_f1)
    assert {error["predicted"] for error in result.errors} <= {1, 2, 3}


def test_errors_are_all_the_wrong_rows_and_lead_back_to_them():
    model, texts, truths = make_case(LABELS, n_rows=5000)  # more than one batch
    frame = pd.DataFrame({"text": ["", *texts], "label": ["other", *truths]})
    with pytest.warns(TextBlendWarning, match="skipped 1 row"):
        result = textblend.evaluate(model, frame)
    errors = pd.DataFrame(result.errors)
    assert list(errors) == ["row", "text", "label", "predicted", "confidence"]
    assert (
        sorted(errors.row - 1) == np.flatnonzero(np.array(truths) != model.predict(texts)).tolist()
    )
    assert frame.iloc[errors.row].to_numpy().tolist() == errors[list(frame)].to_numpy().tolist()
    assert list(errors.predicted) == model.predict(errors.text)
    assert list(errors.confidence) == model.predict_proba(errors.text).max(axis=1).tolist()
    assert errors.confidence.is_monotonic_decreasing


def test_an_error_in_one_of_several_files_has_its_file_and_line():
    model, texts, truths = make_case(LABELS)
    write("more.csv", text=texts[::-1], label=truths[::-1])
    errors = textblend.evaluate(model, "*.csv").errors
    assert {error["file"] for error in errors} == {"in.csv", "more.csv"}
    for error in errors:
        line = Path(error["file"]).read_text().splitlines()[error["row"] - 1]
        assert line.startswith(f"{error['text']},{error['label']}")


def test_multi_label_errors_hold_lists():
    model, texts, truths = make_case(LABELS, "multi")
    result = textblend.evaluate(model, (texts, truths))
    assert len(result.errors) == round(result.n * (1 - result.accuracy)) > 0
    assert result.per_label == result.labels
    for error in json.loads(json.dumps(result.errors)):
        assert error["label"] == sorted(truths[error["row"]]) != error["predicted"]
        assert error["predicted"] == sorted(model.predict(error["text"]))


def test_a_scores_errors_start_with_the_row_furthest_off():
    model, texts, truths = make_case(["label"], "score")
    gaps = np.abs(np.array(truths) - model.predict(texts))
    errors = textblend.evaluate(model, (texts, truths)).errors
    assert errors[0]["row"] == gaps.argmax()
    assert [error["error"] for error in errors] == sorted(gaps[gaps > 0], reverse=True)


@pytest.mark.parametrize(("labels", "task"), TASKS)
def test_a_pickled_result_of_a_generator_writes_the_commands_report(labels, task):
    model, texts, truths = make_case(labels, task, n_rows=40)
    rows = ({"text": text, "label": truth} for text, truth in zip(texts, truths, strict=True))
    original = textblend.evaluate(model, rows, against="other.tblend")
    pickled = pickle.dumps(original)
    assert len(pickled) < 50_000 and b"TableModel" not in pickled
    result = pickle.loads(pickled)
    assert result == original

    result.to_html("bare.html", texts=False)
    assert not any(word in Path("bare.html").read_text(encoding="utf-8") for word in WORDS)
    result.to_html("full.html")
    page = Page(Path("full.html").read_text(encoding="utf-8"))
    expected = report("--against", "other.tblend")[1]
    assert (page.figures, page.rows, page.marks) == (
        expected.figures,
        expected.rows,
        expected.marks,
    )
    assert f"position {result.errors[0]['row']} {result.errors[0]['text']}" in page.text["mistakes"]


def test_bias_figures_from_a_frame():
    model = make_case([0, 1])[0]
    frame = pd.read_csv("in.csv")
    result = textblend.evaluate(model, frame, identity_column="male", positive_label=1)
    assert result.bias == evaluate("--identity-column", "male")["bias"]


def test_mistakes_are_named_as_python_spells_them():
    model, score_model = make_case(LABELS)[0], make_model(["label"], "score")
    with pytest.raises(ConfigError, match=r"positive_label is for .* identity_column"):
        textblend.evaluate(model, "in.csv", positive_label="other")
    with pytest.raises(ConfigError, match="Leave out soft=True"):
        textblend.evaluate(score_model, "in.csv", soft=True)
    with pytest.raises(ConfigError, match="same task"):
        textblend.evaluate(model, "in.csv", against=score_model)
    with pytest.raises(ConfigError, match=r"model must be a textblend\.Model .* not list"):
        textblend.evaluate(["a text"], "in.csv")


@pytest.mark.parametrize(("labels", "task"), TASKS)
def test_no_rows_is_an_error(labels, task):
    with pytest.raises(DataError, match="empty"):
        textblend.evaluate(make_model(labels, task), ([], []))


def test_without_rows_memory_is_flat_and_the_result_says_what_it_lacks(monkeypatch):
    monkeypatch.setattr("textblend.evaluation.measure.batch_rows", lambda _: 250)
    model = make_model(LABELS)

    def run(n):
        write(text=[f"kabat {'loden ' * 20}{row}" for row in range(n)], label=LABELS * (n // 3))
        tracemalloc.start()
        result = textblend.evaluate(model, "in.csv", keep_errors=False, keep_report=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result, peak

    (result, small), (_, large) = run(9000), run(27_000)
    assert large - small < 200_000  # the extra rows' texts alone take 3 MB
    with pytest.raises(ConfigError, match="keep_errors"):
        _ = result.errors
    with pytest.raises(ConfigError, match="keep_report"):
        result.to_html("out.html")
    assert "Accuracy" in result._repr_html_()


@pytest.mark.parametrize("is_file", [False, True])
def test_progress_rises_from_start_to_end(is_file, monkeypatch):
    monkeypatch.setattr("textblend.evaluation.measure.batch_rows", lambda _: 30)
    model, texts, truths = make_case(LABELS)
    shares = []

    class Recorder(Reporter):
        def progress(self, stage, done, total):
            shares.append(done / total)

    textblend.evaluate(model, "in.csv" if is_file else (texts, truths), progress=Recorder())
    assert shares == sorted(set(shares)) and (shares[0], shares[-1]) == (0, 1) and len(shares) >= 5


def test_a_notebook_shows_a_short_escaped_summary():
    model = make_model([MARKUP, *(f"label{n}" for n in range(9999))])
    texts = [f"{MARKUP} {word} {'x' * 9999}" for word in WORDS]
    html = textblend.evaluate(model, (texts, [MARKUP, *model.labels[1:24]]))._repr_html_()
    assert len(html) < 12_000 and "10 of 10,000" in html
    assert "&lt;script&gt;" in html and "<script" not in html and "<img" not in html


def test_all_but_the_report_works_in_the_base_install():
    make_case(LABELS)
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "jinja2", "matplotlib", "scipy", "sklearn", "pandas"]))
import textblend
result = textblend.evaluate("m.tblend", "in.csv", against="other.tblend")
assert result.errors and result.per_label and result._repr_html_()
try:
    result.to_html("out.html")
except ImportError as error:
    print(error)
"""
    assert b".[train]" in subprocess.check_output([sys.executable, "-c", script])
