import json
from pathlib import Path

import pytest
from running import run, save_model, save_multi_model, save_score_model


def figures(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.jsonl", "out.parquet"])
def test_exported_labels_are_the_models_own(name):
    save_model(labels=("-", "+billing", "@delivery"))
    Path("new.csv").write_text("text\ncard\nparcel\nhello\n")
    run("predict", "m.tblend", "new.csv", "--keep-columns", "-o", name)
    assert figures("evaluate", "m.tblend", name)["accuracy"] == 1
    assert "may hold predictions" in run("inspect", name).stderr


@pytest.mark.parametrize("save", [save_multi_model, save_score_model])
def test_a_row_with_no_prediction_is_not_an_example(save):
    save()
    Path("new.csv").write_text("id,text\n1,card\n2,hello\n3,a,b\n")
    run("predict", "m.tblend", "new.csv", "--keep-columns", "-o", "out.csv")
    found = figures("evaluate", "m.tblend", "out.csv")
    assert (found["n"], found["skipped"]) == (2, 1)


def test_predictions_are_not_taken_for_the_true_labels_beside_them():
    run("predict", "m.tblend", "in.csv", "--keep-columns", "-o", "out.csv")
    assert "('input_label', 'label')" in run("evaluate", "m.tblend", "out.csv").stderr
    found = figures("evaluate", "m.tblend", "out.csv", "--label-column", "input_label")
    assert found == figures("evaluate", "m.tblend", "in.csv")


def test_bare_texts_are_inspected_as_advised():
    Path("new.csv").write_text("Where is my parcel?\nStill waiting for it\n")
    assert "pass --no-header." in run("inspect", "new.csv").stderr
    assert figures("inspect", "new.csv", "--no-header")["rows"] == 2
