"""Abstaining, ranking, cutting and explaining on the command line."""

import csv
import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from rich.console import Console
from running import run, save_model, save_multi_model, save_score_model

import textblend
from textblend.cli import explain
from textblend.runtime.building import with_calibration


def rows(done):
    assert done.exit_code == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def calibrate(record):
    with_calibration(textblend.load("m.tblend"), record).save("m.tblend")


def test_a_row_with_no_label_keeps_its_place_in_every_format():
    save_model()
    calibrate({"cuts": [[0.9, 1000, 2], [0.0, 2000, 400]]})
    Path("in.csv").write_text("text,label\ncard,billing\nhello,other\nparcel,other\n")
    done = run("predict", "m.tblend", "in.csv", "--min-precision", "98%")
    assert [row["label"] for row in rows(done)] == ["billing", None, "delivery"]
    assert rows(done)[1]["confidence"] == pytest.approx(0.576, abs=1e-3)
    assert "50% of the validation rows" in done.stderr and "Labelled 2 of 3 rows" in done.stderr
    run("predict", "m.tblend", "in.csv", "--threshold", "0.9", "--top-k", "2", "-o", "out.parquet")
    table = pq.read_table("out.parquet")
    assert table["label"].to_pylist() == ["billing", None, "delivery"]
    assert [row[0] for row in table["labels"].to_pylist()] == ["billing", "other", "delivery"]
    done = run("predict", "m.tblend", "in.csv", "--threshold", "0.9", "--output-format", "csv")
    assert done.stdout.splitlines()[2].startswith(",0.576")
    done = run("evaluate", "m.tblend", "in.csv", "--min-precision", "0.98", "--json")
    figures = json.loads(done.stdout)
    assert [figures[key] for key in ("accuracy", "coverage", "precision")] == [2 / 3, 2 / 3, 0.5]


def test_top_k_adds_lists_or_shortens_them():
    save_model()
    [row] = rows(run("predict", "m.tblend", "--text", "card", "--top-k", "2"))
    assert (row["label"], row["labels"]) == ("billing", ["billing", "other"])
    assert row["confidences"][0] == row["confidence"]
    save_multi_model()
    [row] = rows(run("predict", "m.tblend", "--text", "card parcel", "--top-k", "1"))
    assert row["labels"] == ["delivery"]
    Path("in.jsonl").write_text('{"text": "card parcel", "labels": ["delivery"]}\n')
    figures = json.loads(
        run("evaluate", "m.tblend", "in.jsonl", "--threshold", "0.9", "--json").stdout
    )
    assert (figures["coverage"], figures["precision"]) == (0.5, 1)


@pytest.mark.parametrize("rule", [("--threshold", "0.8"), ("--min-precision", "0.98")])
def test_top_k_lists_suggestions_whatever_the_threshold(rule):
    save_model()
    calibrate({"cuts": [[0.9, 1000, 2], [0.0, 2000, 400]]})
    command = "predict", "m.tblend", "--text", "hello", "--text", "card", "--top-k", "3"
    done = run(*command, *rule)
    unsure, sure = rows(run(*command))
    assert rows(done) == [unsure | {"label": None}, sure] and len(unsure["labels"]) == 3
    assert "Labelled 1 of 2 rows" in done.stderr


def test_a_multi_label_models_suggestions_are_kept_apart_from_its_answer():
    save_multi_model()
    command = "predict", "m.tblend", "--text=card", "--text=parcel", "--top-k=2", "--threshold=0.9"
    done = run(*command)
    assert [(row["labels"], row.get("suggestions")) for row in rows(done)] == [
        ([], ["billing", "delivery"]),
        (["delivery"], ["delivery", "billing"]),
    ]
    assert rows(done)[0]["suggestion_confidences"] == pytest.approx([0.881, 0.047], abs=1e-3)
    assert "Labelled 1 of 2 rows" in done.stderr
    run(*command, "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == rows(done)


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.tsv", "out.parquet"])
@pytest.mark.parametrize(
    ("save", "names", "values", "best"),
    [
        (save_model, "labels", "confidences", ["other", "billing", "delivery"]),
        (save_multi_model, "suggestions", "suggestion_confidences", ["billing", "delivery"]),
    ],
)
def test_every_format_carries_the_suggestions(save, names, values, best, name):
    save()
    Path("in.txt").write_text("hello\n\n")
    flags = "--top-k", "3", "--threshold", "0.8", "--keep-columns", "-o", name
    assert run("predict", "m.tblend", "in.txt", *flags).exit_code == 0
    if name.endswith("parquet"):
        table = pq.read_table(name).to_pylist()
    elif name.endswith("jsonl"):
        table = list(map(json.loads, Path(name).read_text().splitlines()))
    else:
        lines = Path(name).read_text().splitlines()
        cells = csv.DictReader(lines, delimiter="," if name.endswith("csv") else "\t")
        table = [{key: json.loads(row[key] or "null") for key in (names, values)} for row in cells]
    unsure, empty = table
    expected = sorted(textblend.load("m.tblend").predict_proba("hello").tolist(), reverse=True)
    assert (unsure[names], unsure[values]) == (best, pytest.approx(expected, abs=1e-6))
    assert (empty[names], empty[values]) == (None, None)


@pytest.mark.parametrize("save", [save_model, save_multi_model])
def test_a_model_that_abstains_still_ranks_its_labels_in_python(save):
    save()
    model = textblend.load("m.tblend").abstaining(threshold=0.999)
    for text in "card", "parcel", "hello":
        pairs = zip(model.labels, model.predict_proba(text).tolist(), strict=True)
        assert not model.predict(text)
        assert model.predict_top(text, 2) == sorted(pairs, key=lambda pair: -pair[1])[:2]


def test_a_multi_label_model_that_does_not_abstain_ranks_only_the_labels_that_it_gives():
    save_multi_model()
    ranked = textblend.load("m.tblend").predict_top(["card", "hello"], 2)
    assert [[label for label, _ in row] for row in ranked] == [["billing"], []]


def test_the_top_share_is_that_of_the_input_and_not_of_the_validation_rows():
    save_score_model()
    calibrate({"quantiles": [-9, -5, 9]})
    Path("in.txt").write_text("a\n" * 7 + "card\n" * 3)

    def kept(*arguments, **options):
        return [row["keep"] for row in rows(run("predict", "m.tblend", *arguments, **options))]

    assert kept("in.txt", "--keep-top", "30%") == [False] * 7 + [True] * 3
    assert kept("in.txt", "--keep-top", "0") == [False] * 10
    assert kept("--keep-top", "0.5", input="a\ncard\n") == [False, True]
    assert kept("--keep-top", "0.5", "--text", "a", "--text", "card") == [False, True]
    Path("notes").mkdir()
    for name, text in ("a", "card\na\na"), ("b", "a\na\na"):
        Path(f"notes/{name}.txt").write_text(text)
    assert kept("notes", "--keep-top", "50%") == [True, False]
    assert kept("in.txt", "in.txt", "--keep-top", "30%") == ([False] * 7 + [True] * 3) * 2
    assert kept("--threshold", "3", input="a\ncard\n") == [False, True]


@pytest.mark.parametrize("n_kept", range(1, 9))
def test_the_printed_cut_keeps_the_same_rows_as_a_threshold(n_kept):
    Path("in.txt").write_text("".join(f"card{' a' * n}\n" for n in range(8)))
    shutil.copy(Path(__file__).parents[1] / "runtime" / "format1-score.tblend", "m.tblend")
    top = run("predict", "m.tblend", "in.txt", "--keep-top", str(n_kept / 8))
    [cut] = re.findall(r"score of (\S+)\.", top.stderr)
    assert sum(row["keep"] for row in rows(top)) == n_kept
    assert rows(run("predict", "m.tblend", "in.txt", "--threshold", cut)) == rows(top)


@pytest.mark.parametrize("flags", [(), ("--keep-columns",), ("--keep-columns", "-o", "out.csv")])
@pytest.mark.parametrize("before", [(), ("a.jsonl",)])
def test_the_top_share_of_a_pipe_is_that_of_the_same_file(before, flags):
    save_score_model()
    calibrate({"quantiles": [-9, -5, 9]})
    texts = ["a"] * 9000 + [""] + ["card"] * 1000
    content = "".join(json.dumps({"n": n, "text": text}) + "\n" for n, text in enumerate(texts))
    Path("a.jsonl").write_text(content)

    def output(name, **options):
        command = "predict", "m.tblend", *before, name, "--format=jsonl", "--keep-top=10%", *flags
        done = run(*command, **options)
        assert f"Marked to keep {1 + len(before)},000 of" in done.stderr
        return Path("out.csv").read_text() if "-o" in flags else done.stdout

    assert output("-", input=content).splitlines() == output("a.jsonl").splitlines()


@pytest.mark.parametrize(
    ("save", "arguments", "message"),
    [
        (save_model, "predict --min-precision 98", "like 0.98 or 98%"),
        (save_model, "predict --min-precision 0.9 --threshold 0.5", "not both"),
        (save_model, "predict --threshold 5", "from 0 to 1"),
        (save_model, "predict --keep-top 10%", "is for scores"),
        (save_score_model, "predict --top-k 2", "gives a score"),
        (save_score_model, "predict --keep-top 10% --threshold 1", "not both"),
        (save_score_model, "predict --threshold nan", "not nan"),
        (save_model, "explain --label nothing", "no label 'nothing'"),
    ],
)
def test_mistakes_get_a_message(save, arguments, message):
    save()
    done = run(*arguments.split(), "m.tblend", "--text", "card")
    assert done.exit_code == 1 and message in done.stderr and not done.stdout


def test_an_explanation_is_json_or_highlighted_text_that_stays_text(monkeypatch):
    save_model()
    text = "[red]My CARD\x1b[2J, no parcel"
    done = run("explain", "m.tblend", "--text", text, "--label", "billing", "--json")
    [found] = json.loads(done.stdout)["explanations"]
    assert [(p["text"], p["start"], p["end"]) for p in found["supporting"]] == [("CARD", 8, 12)]
    assert [phrase["text"] for phrase in found["opposing"]] == ["parcel"]
    assert found["logit"] == pytest.approx(5 - 11 / 3, abs=1e-3)
    terminal = Console(force_terminal=True, color_system="standard", no_color=False)
    monkeypatch.setattr(explain, "stdout", terminal)
    shown = run("explain", "m.tblend", "--text", text, "--label", "billing").stdout
    assert "[red]My \x1b[1;30;42mCARD\x1b[0m\\u001b[2J, no \x1b[1;37;41mparcel" in shown


def test_each_labels_strongest_phrases_come_from_the_vocabulary_or_from_texts():
    save_multi_model()
    Path("in.txt").write_text("My Card\ncard\nthe parcel\n")
    for source in (), ("in.txt",):
        found = json.loads(run("explain", "m.tblend", *source, "--json").stdout)["labels"]
        assert found == {
            "billing": [{"text": "card", "contribution": pytest.approx(5, abs=1e-3)}],
            "delivery": [{"text": "parcel", "contribution": pytest.approx(7, abs=1e-3)}],
        }
    assert run("explain", "m.tblend", "--label", "billing").stdout.split() == [
        "billing",
        "card",
        "(+5)",
    ]


def test_a_long_file_that_is_sorted_by_label_gives_every_label_its_phrases():
    Path("in.txt").write_text("card\n" * 10_000 + "parcel\n" * 1000)
    found = json.loads(run("explain", "m.tblend", "in.txt", "--json").stdout)["labels"]
    assert [phrase["text"] for phrase in found["delivery"]] == ["parcel"]


def test_a_label_that_is_never_the_likeliest_still_has_its_phrases():
    save_multi_model()
    Path("in.txt").write_text("card parcel\n")
    found = json.loads(run("explain", "m.tblend", "in.txt", "--json").stdout)["labels"]
    assert [found[label][0]["text"] for label in ("billing", "delivery")] == ["card", "parcel"]
