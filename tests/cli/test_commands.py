import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from interrupts import interruptible
from running import COMMAND, labels_in, live_predict, posix_only, run, save_model

import textblend


def test_predict_agrees_with_the_library():
    result = run("predict", "m.tblend", "--text", "card", "--text", "hello")
    confidences = textblend.load("m.tblend").predict_proba(["card", "hello"]).max(axis=1)
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        {"label": label, "confidence": pytest.approx(confidence, abs=1e-6)}
        for label, confidence in zip(["billing", "other"], confidences, strict=True)
    ]


def test_predict_keeps_every_line_in_order_across_batches():
    result = run("predict", "m.tblend", input="card\n\nhello\nparcel\n" * 2000)
    assert labels_in(result.stdout) == ["billing", None, "other", "delivery"] * 2000


def test_predict_keeps_the_place_of_an_unreadable_row():
    result = run("predict", "m.tblend", "-", "--format", "csv", input="id,text\n1,a,b\n2,card\n")
    assert labels_in(result.stdout) == [None, "billing"]
    assert "line 2" in result.stderr


def test_predict_writes_a_file():
    result = run("predict", "m.tblend", "in.csv", "-o", "out.jsonl")
    assert labels_in(Path("out.jsonl").read_text()) == ["billing", "delivery", "other"]
    assert result.stdout == ""
    assert "column 'text'" in result.stderr


def test_a_failure_leaves_the_old_output():
    Path("bad.csv").write_text("text\n" + "card\n" * 3000 + '"never closed\n')
    Path("out.jsonl").write_text("old")
    before = set(Path().iterdir())
    assert run("predict", "m.tblend", "bad.csv", "-o", "out.jsonl").exit_code == 1
    assert Path("out.jsonl").read_text() == "old"
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict m.tblend in.csv -o ./in.csv", "is the input file"),
        ("predict m.tblend in.csv -o m.tblend", "is the model file"),
        ("predict m.tblend in.csv -o out.xlsx", "cannot be written as .xlsx"),
        ("predict m.tblend in.csv -o out.parquet.gz", "Drop .gz"),
        ("predict m.tblend in.csv --output-format xml", "jsonl, csv"),
        ("predict m.tblend in.csv -o .", "folder"),
        ("predict m.tblend in.csv -o absent/out.jsonl", "out.jsonl: No such file"),
        ("predict m.tblend in.csv --text x", "not both"),
        ("predict m.tblend - --format lines --text-column x", "--format"),
        ("predict m.tblend [red]absent.csv", "Cannot read [red]absent.csv"),
        ("evaluate m.tblend in.csv --label-column team", "'text', 'label'"),
        ("predict m.tblend --text x --format csv", "--output-format"),
        ("explain m.tblend --text x --text-column body", "do not go with --text"),
        ("evaluate m.tblend in.csv --report out.pdf", "End its name in .html"),
        ("export m.tblend -o model.onnx", "An export is several files"),
        ("info in.csv", "Cannot load in.csv"),
        ("info absent.tblend", "absent.tblend"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*arguments.split())
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["train", "predict", "inspect", "ensemble", "lm train"])
def test_help_shows_each_switch_and_list_as_it_is_typed(command):
    shown = run(*command.split(), "--help").stdout
    assert "--no-header" in shown and "...]..." not in shown and "...}..." not in shown
    assert "<bool>" not in shown


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_a_text_in_place_of_a_file_gets_a_hint(command):
    assert "put --text before it" in run(command, "m.tblend", "my card was refused").stderr
    assert "--text" not in run(command, "m.tblend", "absent.csv").stderr


def test_a_threshold_can_be_a_percentage():
    result = run("predict", "m.tblend", "--threshold", "80%", input="card\nhello\n")
    assert labels_in(result.stdout) == ["billing", None]
    assert "0.8 or 80%" in run("predict", "m.tblend", "--threshold", "high").stderr


def test_predict_will_not_append_to_the_file_it_is_reading():
    with Path("in.csv").open("rb") as source, Path("in.csv").open("ab") as sink:
        command = [*COMMAND, "predict", "m.tblend"]
        result = subprocess.run(command, stdin=source, stdout=sink, stderr=subprocess.PIPE)
    assert b"is the input file" in result.stderr


@pytest.mark.parametrize(
    ("format", "header", "row"),
    [("lines", b"", b"%b\n"), ("csv", b"id,text\n", b"1,%b\n"), ("jsonl", b"", b'{"text":"%b"}\n')],
)
def test_a_live_pipe_is_answered_line_by_line(format, header, row):
    with live_predict("--format", format) as (process, ask):
        assert ask(header + row % b"card") == ["billing"]
        assert ask(row % b"parcel" + (row % b"card")[:3]) == ["delivery"]
        assert ask((row % b"card")[3:]) == ["billing"]
        process.stdin.close()
        assert process.wait(60) == 0


@posix_only
def test_a_closed_pipe_is_quiet():
    with live_predict() as (process, ask):
        ask(b"card\n")
        process.stdout.close()
        process.stdin.write(b"card\n")
        assert (process.wait(60), process.stderr.read()) == (141, b"")


@posix_only
def test_ctrl_c_is_quiet():
    with interruptible(), live_predict() as (process, ask):
        ask(b"card\n")
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read().strip()) == (130, b"")


def test_evaluate_reports_scores_and_what_it_could_not_use():
    rows = Path("in.csv").read_text() + "card,refunds\nunlabelled,\n"
    result = run("evaluate", "m.tblend", "-", "--json", input=rows)
    scores = json.loads(result.stdout)
    assert (scores["n"], scores["accuracy"], scores["skipped"]) == (4, 0.5, 1)
    assert scores["macro_f1"] == pytest.approx((0.5 + 1) / 4)
    assert "never saw: 'refunds'" in result.stderr
    assert "(line 7): no label" in result.stderr
    assert "66.67%" in run("evaluate", "m.tblend", "in.csv").stdout


def test_integer_labels_stay_integers_and_match_a_file():
    save_model(labels=[0, 10, 2])
    assert labels_in(run("predict", "m.tblend", "--text", "card").stdout) == [10]
    result = run("evaluate", "m.tblend", "-", "--json", input="text,label\ncard,10\nparcel,2\n")
    assert json.loads(result.stdout)["accuracy"] == 1


def test_labels_are_neither_markup_nor_terminal_codes():
    labels = ["[/bold] :smile:", "\x1b[2J\x9b", '退款 "100%"']
    save_model(labels=labels)
    shown = run("info", "m.tblend").stdout
    predicted = run("predict", "m.tblend", input="hello\ncard\nparcel\n").stdout
    assert labels_in(predicted) == labels
    assert "[/bold] :smile:" in shown
    assert not {"\x1b", "\x9b"} & set(shown + predicted)


def test_info_names_the_kernel(monkeypatch):
    monkeypatch.setenv("TEXTBLEND_KERNEL", "numpy")
    assert json.loads(run("info", "m.tblend", "--json").stdout) == textblend.load("m.tblend").info()
    assert "numpy" in run("info", "m.tblend").stdout


def test_info_shows_the_training_record():
    result = {"name": "blended student", "accuracy": 0.875, "bytes": 9000, "microseconds": 2.0}
    record = {"metric": "accuracy", "weighted": False, "results": [result], "kept": result["name"]}
    save_model(training=record)
    assert "87.5" in run("info", "m.tblend").stdout
    save_model(training={"origin": "imported"})
    assert "origin imported" in run("info", "m.tblend").stdout


def test_version():
    assert run("--version").stdout == f"textblend {textblend.__version__}\n"


def test_commands_import_nothing_from_the_train_extra():
    script = """
import sys
from textblend.cli.app import app
for command in ["predict m.tblend -o out.csv.gz", "evaluate m.tblend", "inspect"]:
    assert not app([*command.split(), "in.csv"], standalone_mode=False)
assert not app(["info", "m.tblend"], standalone_mode=False)
extras = {"pyarrow", "scipy", "sklearn", "tokenizers", "torch", "transformers"}
assert not extras & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
