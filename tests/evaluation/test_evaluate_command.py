"""`textblend evaluate` and `info` on a stored model of each task."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import textblend
from textblend.cli import main
from textblend.evaluation import tallies
from textblend.runtime.building import with_training

STORED = Path(__file__).parent.parent / "runtime"
SINGLE, MULTI, SCORE = (STORED / f"format1{task}.tblend" for task in ("", "-multi", "-score"))
TEXTS = [text for text in json.loads(MULTI.with_suffix(".json").read_bytes())["texts"] if text]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["textblend", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        assert (exit.value.code or 0) == code, err
        return json.loads(out) if "--json" in arguments else out, err

    return run


def write(path, header, *columns):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([*([header] if header else []), *zip(*columns, strict=True)])


def test_several_files_and_other_spellings_of_the_models_labels(run):
    labels = textblend.load(SINGLE).predict(TEXTS)
    write("a.csv", ["text", "label"], TEXTS, labels)
    write("b.csv", ["text", "label"], TEXTS, [label.upper() for label in labels])
    found, _ = run("evaluate", SINGLE, "a.csv", "b.csv", "--json")
    assert (found["n"], found["accuracy"]) == (2 * len(TEXTS), 1)
    found, notices = run("evaluate", SINGLE, "*.csv", "--json", "--keep-label-spellings")
    assert (found["accuracy"], found["unseen_rows"]) == (0.5, len(TEXTS))
    assert "never saw" in notices


def test_soft_labels_in_columns_named_after_the_models(run):
    model = textblend.load(SINGLE)
    shares = model.predict_proba(TEXTS).astype(float)
    write("in.csv", ["text", *model.labels], TEXTS, *shares.T)
    found, _ = run("evaluate", SINGLE, "in.csv", "--soft", "--json")
    assert found["accuracy"] == 1
    assert found["cross_entropy"] == pytest.approx(-(shares * np.log(shares)).sum(1).mean())


def test_multi_label_lists_and_columns_score_the_same(run):
    model = textblend.load(MULTI)
    lists = model.predict(TEXTS)
    write("lists.csv", None, TEXTS, map(";".join, lists))
    flags = [[int(label in found) for found in lists] for label in model.labels]
    write("columns.csv", ["text", *model.labels], TEXTS, *flags)
    found, _ = run("evaluate", MULTI, "columns.csv", "--json")
    assert (found["n"], found["accuracy"], found["roc_auc"]) == (len(TEXTS), 1, 1)
    columns = ["--no-header", "--text-column", "1", "--label-column", "2"]
    assert run("evaluate", MULTI, "lists.csv", *columns, "--json")[0] == found

    write("two.csv", ["text", *model.labels[:2]], TEXTS, *flags[:2])
    shown, notices = run("evaluate", MULTI, "two.csv")
    assert "no column: 'mango'" in notices
    assert shown.splitlines()[-1].split() == ["mango", "0", "0.170", "0.0%", "n/a", "0.0%", "n/a"]


def test_a_score_is_read_from_the_column_it_was_trained_on(run, monkeypatch):
    ratings = np.array(textblend.load(SCORE).predict(TEXTS)) + 2
    write("in.csv", ["id", "text", "rating"], range(len(TEXTS)), TEXTS, ratings)
    found, _ = run("evaluate", SCORE, "in.csv", "--json")
    expected = {"spearman": 1, "top_overlap": 1, "rmse": 2, "mae": 2, "approximate": False}
    assert found == pytest.approx(
        {"n": len(TEXTS), **expected, "skipped": 0, "training_overlap": None}
    )
    assert "Leave out --soft" in run("evaluate", SCORE, "in.csv", "--soft", code=1)[1]

    monkeypatch.setattr(tallies, "SAMPLE_ROWS", 5)
    shown, notices = run("evaluate", SCORE, "in.csv")
    assert "Spearman correlation" in shown
    assert "estimated" in notices


def test_info_shows_thresholds_only_where_there_are_some(run):
    assert "0.56, 0.22, 0.17" in run("info", MULTI)[0]
    assert "Thresholds" not in run("info", SCORE)[0]


@pytest.mark.parametrize(
    ("path", "metric", "heading"),
    [(SINGLE, "accuracy", "with the teacher"), (MULTI, "roc_auc", "with the teacher (ROC-AUC)")],
)
@pytest.mark.parametrize("is_agreement", [True, False])
def test_agreement_with_a_teacher_is_not_called_accuracy(run, path, metric, heading, is_agreement):
    result = {"name": "student", metric: 0.9, "bytes": 1000, "microseconds": 2.0}
    record = {"metric": metric, "kept": "student", "weighted": False, "results": [result]}
    model = with_training(textblend.load(path), record | {"is_agreement": is_agreement})
    model.save("m.tblend")
    for shown in " ".join(run("info", "m.tblend")[0].split()), model._repr_html_():
        assert (f"Agreement {heading}" in shown) == is_agreement == ("Validation" not in shown)
        assert ("with the teacher, not accuracy" in shown) == is_agreement
