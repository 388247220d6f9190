"""What a report gives away to those whom it is sent to."""

import json
from pathlib import Path

import pytest
from cli.running import run
from matplotlib.figure import Figure
from reporting import WORDS, Page, make_case, make_model, refusal, write

LABELS = ["billing", "delivery", "other"]


@pytest.fixture(autouse=True)
def blank_pictures(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


def page_and_notices(*arguments):
    done = run("evaluate", *map(str, arguments), "--report", "out.html")
    assert done.exit_code == 0, done.stderr
    return Path("out.html").read_text(encoding="utf-8"), done.stderr


def test_the_command_and_the_top_of_the_page_say_that_rows_are_quoted():
    make_case(LABELS)
    html, notices = page_and_notices("m.tblend", "in.csv")
    for said in notices, html.split("<main>")[0].split("<body>")[1]:
        assert "quotes rows of the data" in said and "--no-texts" in said
    assert "Pass --report" in refusal("--no-texts")


@pytest.mark.parametrize(
    ("labels", "task"), [(LABELS, "single"), (LABELS, "multi"), (["label"], "score")]
)
def test_without_texts_the_page_has_its_figures_and_no_word_of_the_data(labels, task):
    _, texts, truths = make_case(labels, task, n_rows=40)
    rows = [{"text": f"{a} secret", "label": b} for a, b in zip(texts, truths, strict=True)]
    rows.append({"text": "kabat", "label": "a secret in the wrong column"})
    Path("in.json").write_text(json.dumps({"secret rows": rows}))
    arguments = "m.tblend", "in.json", "--against", "other.tblend"
    full, _ = page_and_notices(*arguments)
    bare, notices = page_and_notices(*arguments, "--no-texts")
    assert "secret" in full and "<mark" in full
    assert [word for word in (*WORDS, "secret", "<mark") if word in bare] == []
    assert "quotes no" in notices and "quotes no" in bare
    assert Page(bare).figures == Page(full).figures
    assert Page(bare).text["mistakes"].count("Data ") == Page(full).text["mistakes"].count("Data ")


def test_without_texts_the_files_in_a_folder_of_texts_are_not_named():
    make_model(LABELS).save("m.tblend")
    for label in LABELS:
        Path("letters", label).mkdir(parents=True)
        Path("letters", label, "secret.txt").write_text("kabat")
        Path("letters", label, "secret-empty.txt").write_text("")
    assert "secret" in page_and_notices("m.tblend", "letters")[0]
    html, _ = page_and_notices("m.tblend", "letters", "--no-texts")
    assert "secret" not in html and "Skipped 3 rows" in html


@pytest.mark.parametrize("is_absolute", [True, False])
def test_the_page_names_files_and_none_of_their_folders(is_absolute, tmp_path):
    _, texts, truths = make_case(LABELS, n_rows=40)
    old, new = ((tmp_path if is_absolute else Path()) / f"private{n}" for n in (1, 2))
    for folder, model in (old, "other.tblend"), (new, "m.tblend"):
        folder.mkdir()
        Path(model).rename(folder / "m.tblend")
        write(folder / "test.csv", text=[*texts, "kabat"], label=[*truths, ""])
    (new / "blank.csv").write_text("")
    data = old / "test.csv", new / "*.csv"
    html, _ = page_and_notices(new / "m.tblend", *data, "--against", old / "m.tblend")
    html = html.replace("<wbr>", "")
    assert "private" not in html and tmp_path.name not in html
    assert "blank.csv is empty" in html
    assert "test.csv (file 1) line 42, test.csv (file 3) line 42" in html
