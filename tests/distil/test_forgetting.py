"""A model that is trained further keeps what it knew, or the command says what it needs."""

from pathlib import Path

import pytest
from support_desk import ALONE, TOPICS, evaluate, messages, mislabelled, run, save, save_texts

import textblend

FURTHER = "train new.csv -o m.tblend --from m.tblend"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    save(folder / "old.csv", mislabelled(messages(1500), 0.1))
    run(f"train {folder}/old.csv -o {folder}/m.tblend {ALONE}")
    return (folder / "m.tblend").read_bytes()


@pytest.fixture(autouse=True)
def folder(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.tblend").write_bytes(trained)
    save("old-test.csv", messages(600, seed=1))
    save("new-test.csv", messages(200, TOPICS[3:], seed=2))


@pytest.mark.parametrize("topics", [TOPICS[3:], TOPICS[:1], TOPICS[1:]])
def test_rows_that_lack_an_old_label_are_refused(topics, trained):
    save("new.csv", messages(300, topics, seed=3))
    output = run(FURTHER, code=1)
    assert "would forget" in output
    assert "--unlabelled" in output
    assert Path("m.tblend").read_bytes() == trained


@pytest.mark.parametrize("is_labelled", [False, True])
def test_with_older_texts_a_label_is_added_and_the_others_hold(is_labelled):
    before, older = evaluate("m.tblend old-test.csv")["accuracy"], messages(900, seed=4)
    save("new.csv", messages(300, TOPICS[3:], seed=3) + older * is_labelled)
    save_texts("older.txt", older)
    run(FURTHER + " --unlabelled older.txt" * (not is_labelled))
    assert evaluate("m.tblend old-test.csv")["accuracy"] > before - 0.03
    assert evaluate("m.tblend new-test.csv")["accuracy"] > 0.8


def test_a_few_corrections_add_to_the_calibration_and_do_not_replace_it():
    before = textblend.load("m.tblend")
    save("new.csv", messages(60, seed=3))
    run(FURTHER)
    after = textblend.load("m.tblend")
    assert after.info()["calibration"]["n"] == before.info()["calibration"]["n"] + 6
    assert after.abstaining(min_precision=0.8).abstention.coverage > 0.5


def test_rows_that_would_undo_the_model_leave_it_as_it_was(trained):
    """The older texts show it: the new rows give their subjects another label."""
    save("new.csv", [(text, "returns") for text, _ in messages(900, seed=3)])
    save_texts("older.txt", messages(300, seed=4))
    run(f"{FURTHER} --unlabelled older.txt", code=1)
    assert Path("m.tblend").read_bytes() == trained
    assert Path("m.rejected.tblend").exists()


def test_scores_from_one_end_of_the_range_are_refused():
    scores = dict(zip(TOPICS, range(4), strict=True))
    save("old.csv", [(text, scores[topic]) for text, topic in messages(600, TOPICS)])
    run(f"train old.csv -o m.tblend --task score {ALONE}")
    save("new.csv", [(text, 3) for text, _ in messages(200, TOPICS[3:], seed=3)])
    assert "or less, which the model would forget" in run(FURTHER, code=1)
