import csv
import datetime
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import time
import unicodedata
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from interrupts import interruptible
from running import (
    COMMAND,
    labels_in,
    live_predict,
    posix_only,
    run,
    save_model,
    save_multi_model,
    save_score_model,
)

import textblend
from textblend.data.writers import Destination, open_writer
from textblend.data.writers import columns as layout
from textblend.data.writers.text import defused

FORMATS = ["jsonl", "csv", "tsv", "parquet"]
ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)


def strict_json(line):
    return json.loads(line, parse_constant=pytest.fail)


def read_back(path):
    if path.endswith(".parquet"):
        return pq.read_table(path).to_pylist()
    with pa.input_stream(path) as stream:  # which goes by .gz and .zst
        text = io.StringIO(stream.read().decode(), newline="")
    if ".jsonl" in path:
        return [strict_json(line) for line in text]
    return list(csv.DictReader(text, delimiter="\t" if ".tsv" in path else ",", strict=True))


def predict(output, *arguments, **keywords):
    result = run("predict", "m.tblend", *arguments, "-o", output, **keywords)
    assert result.exit_code == 0, result.stderr
    return read_back(output)


def write_json_lines(rows):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("format", [*FORMATS, "jsonl.gz", "csv.gz", "tsv.zst", "jsonl.zst"])
def test_every_format_holds_the_same_results(format):
    rows = predict(f"out.{format}", "in.csv")
    assert [{**row, "confidence": float(row["confidence"])} for row in rows] == [
        json.loads(line) for line in run("predict", "m.tblend", "in.csv").stdout.splitlines()
    ]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "labels", [["0.5", "=a;=b", 'é "\n\x1b', " c,\td", "\ud800"], [3, -1, 2**40]]
)
def test_best_labels_are_written_as_other_rows_are(format, labels):
    rng, plan = (
        np.random.default_rng(0),
        layout.Layout(fields=("label", "confidence"), labels=labels),
    )
    outputs = []
    for smallest in 1e-4, 3e-5:
        indices = rng.integers(-1, len(labels), 303)
        values = np.concatenate(
            [[smallest, 1, 0.999999], *(rng.uniform(0.1, 1, 50).round(n) for n in range(1, 7))]
        )
        names = [None if index < 0 else labels[index] for index in indices]
        for batch in layout.Best(indices, values), layout.Batch([names, values.tolist()], None, []):
            with open_writer(Destination(Path("out"), format), plan) as write:
                write(batch)
            outputs.append(Path("out").read_bytes())
    assert outputs[0::2] == outputs[1::2]


@pytest.mark.parametrize(
    ("save", "flags"),
    [
        (save_model, ["--threshold=0.7"]),
        (save_model, ["--top-k=2"]),
        (save_multi_model, []),
        (save_score_model, ["--keep-top=30%"]),
    ],
)
def test_a_long_file_is_answered_as_single_rows_are(save, flags, monkeypatch):
    save()
    monkeypatch.setattr("textblend.data.writers.predictions.batch_rows", lambda n_labels: 70)
    monkeypatch.setattr("textblend.data.writers.predictions._FEW_BYTES", 3000)
    texts = ["card", "parcel card", "hello"]
    write_json_lines({"text": texts[n % 3] * bool(n % 200 and n % 290)} for n in range(2000))
    quick = run("predict", "m.tblend", "in.jsonl", *flags)
    monkeypatch.setattr("textblend.data.formats.batches._HAS_CORE", False)
    plain = run("predict", "m.tblend", "in.jsonl", *flags)
    assert (quick.stdout, quick.stderr) == (plain.stdout, plain.stderr)
    assert quick.stdout.count("\n") == 2000


def test_output_format_outranks_the_extension_and_works_on_standard_output():
    shown = run("predict", "m.tblend", "--text", "card", "--output-format", "TSV").stdout
    assert shown.startswith("label\tconfidence\nbilling\t0.9")
    run("predict", "m.tblend", "--text", "card", "--output-format", "tsv", "-o", "out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == shown
    piped = run("predict", "m.tblend", "in.csv", "--output-format", "parquet").stdout_bytes
    assert pq.read_table(pa.BufferReader(piped)).num_rows == 3


@pytest.mark.parametrize("format", FORMATS)
def test_several_labels_are_listed_most_probable_first(format):
    save_multi_model()
    texts = ["card parcel", "hello", "card"]
    rows = predict(f"out.{format}", input="\n".join(texts))
    if format in ("csv", "tsv"):
        rows = [{name: json.loads(cell) for name, cell in row.items()} for row in rows]
    model = textblend.load("m.tblend")
    assert model.predict(texts) == [["delivery", "billing"], [], ["billing"]]
    assert [row["labels"] for row in rows] == model.predict(texts)
    assert rows[0]["confidences"] == pytest.approx(model.predict_proba(texts[0])[::-1], abs=1e-6)
    assert rows[1] == {"labels": [], "confidences": []}


@pytest.mark.parametrize("format", FORMATS)
def test_scores_are_numbers_even_when_negative(format):
    save_score_model()
    rows = predict(f"out.{format}", input="card\nhello\n")
    assert [list(row) for row in rows] == [["score"]] * 2
    assert [float(row["score"]) for row in rows] == pytest.approx([4, -1.5], abs=0.05)


@pytest.mark.parametrize("save", [save_model, save_multi_model, save_score_model])
@pytest.mark.parametrize("format", FORMATS)
def test_an_unreadable_row_keeps_its_place(format, save):
    save()
    Path("in.jsonl").write_text('{"text": "card"}\n{"text": oops\n{"text": "card"}\n')
    first, unreadable, last = predict(f"out.{format}", "in.jsonl")
    assert first == last
    assert {unreadable[name] for name in first} <= {None, ""}


@pytest.mark.parametrize("format", FORMATS)
def test_kept_columns_give_way_to_the_prediction_and_lose_nothing(format):
    Path("in.csv").write_text("Label,text,input_label,confidence\n007,card,NA,high\n")
    (row,) = predict(f"out.{format}", "in.csv", "--keep-columns")
    assert list(row.items())[:-1] == [
        ("input_input_Label", "007"),
        ("text", "card"),
        ("input_label", "NA"),
        ("input_confidence", "high"),
        ("label", "billing"),
    ]


def test_a_renamed_column_is_announced():
    assert (
        "'label' is kept as 'input_label'"
        in run("predict", "m.tblend", "in.csv", "--keep-columns").stderr
    )


@seeded
@given(st.lists(st.sets(st.sampled_from(["a", "label", "Label", "input_label", "error"]))))
def test_no_two_columns_ever_share_a_name(rows):
    kept = layout.KeptColumns([], reserved=["label", "error"], is_table=True)
    for names in map(sorted, rows):
        assert list(kept.rename({name: name for name in names}).values()) == names
    assert len({"label", "error", *kept.names.values()}) == len(kept.names) + 2


@pytest.mark.parametrize("format", FORMATS)
def test_several_files_go_in_order_with_all_their_columns(format):
    Path("a.csv").write_text("id,text\n1,parcel\n")
    Path("b.csv").write_text("text,note\ncard,late\n")
    rows = predict(f"out.{format}", "b.csv", "a.csv", "--keep-columns")
    assert [(row["label"], row.get("id") or None, row.get("note") or None) for row in rows] == [
        ("billing", None, "late"),
        ("delivery", "1", None),
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_key_that_first_comes_after_many_batches_is_kept(format):
    write_json_lines([*[{"text": "card"}] * 2500, {"text": "parcel", "late": "yes"}])
    rows = predict(f"out.{format}", "in.jsonl", "--keep-columns")
    assert (len(rows), rows[-1]["late"], rows[-1]["label"]) == (2501, "yes", "delivery")


def test_keys_without_end_are_refused_for_a_table_only(monkeypatch):
    monkeypatch.setattr(layout, "MAX_COLUMNS", 5)
    write_json_lines({"text": "card", "label": n, f"key{n}": n} for n in range(20))
    result = run("predict", "m.tblend", "in.jsonl", "--keep-columns", "-o", "out.csv")
    assert "more than 5 different columns" in result.stderr
    rows = predict("out.jsonl", "in.jsonl", "--keep-columns")
    assert all(row[f"key{n}"] == row["input_label"] == n for n, row in enumerate(rows))


def write_cells(path, rows):
    """Give the writer cells directly, whatever the reader would make of them."""
    kept = layout.KeptColumns([], reserved=["score"], is_table=True)
    plan = layout.Layout(fields=("score",), labels=["s"], kept=kept, columns_can_grow=True)
    with open_writer(Destination(Path(path), path.split(".")[1]), plan) as write:
        for row in rows:
            write(layout.Batch([[0.5]], [kept.rename(row)], []))
    return read_back(path)


@pytest.mark.parametrize(
    ("values", "type", "expected"),
    [
        ([None, 1], pa.int64(), [None, 1]),
        ([1, 2.5], pa.float64(), [1, 2.5]),
        ([True, False], pa.bool_(), [True, False]),
        ([[], ["a"]], pa.list_(pa.string()), [[], ["a"]]),
        ([None, None], pa.string(), [None, None]),
        ([1, "a"], pa.string(), ["1", "a"]),
        ([True, 2], pa.string(), ["true", "2"]),
        ([0.5, 2**53 + 1], pa.string(), ["0.5", "9007199254740993"]),
        ([1, 2**64], pa.string(), ["1", "18446744073709551616"]),
        ([{}, {"a": [1]}], pa.string(), ["{}", '{"a": [1]}']),
        ([[1], ["a"]], pa.string(), ["[1]", '["a"]']),
        (["\ud800", "é"], pa.string(), ["\\ud800", "é"]),
        ([["\ud800", None], None], pa.list_(pa.string()), [["\\ud800", None], None]),
    ],
)
def test_a_parquet_column_has_one_type_that_suits_every_batch(values, type, expected):
    rows = write_cells("out.parquet", [{"x": value} for value in values])
    assert pq.read_schema("out.parquet").field("x").type == type
    assert [row["x"] for row in rows] == expected


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=3,
)


@seeded
@given(st.lists(st.dictionaries(st.sampled_from(["a", "=b", "\ud800"]), JSON_VALUES), max_size=4))
def test_any_json_rows_can_be_written_in_any_format(rows):
    for format in FORMATS:
        assert [float(row["score"]) for row in write_cells(f"out.{format}", rows)] == [0.5] * len(
            rows
        )


def test_parquet_columns_keep_their_types_or_become_text():
    table = pa.table(
        {
            "text": ["card"],
            "small": pa.array([7], pa.uint8()),
            "when": pa.array([datetime.datetime(2020, 1, 2, 3)], pa.timestamp("ms", "UTC")),
            "price": [Decimal("-1.50")],
            "raw": [b"\xff"],
            "meta": [{"a": float("inf")}],
        }
    )
    pq.write_table(table, "in.parquet")
    predict("out.parquet", "in.parquet", "--keep-columns")
    assert pq.read_table("out.parquet", columns=table.column_names) == table
    (row,) = predict("out.jsonl", "in.parquet", "--keep-columns")
    expected = [7, "2020-01-02T03:00:00+00:00", "-1.50", "/w==", {"a": None}]
    assert list(row.values())[1:6] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("none.csv", "text,label\n", "none.csv has no rows"),
        ("none.txt", "", "none.txt has no rows"),
        ("none.jsonl", "", "none.jsonl is empty"),
        ("-", "", "standard input has no rows"),
    ],
)
def test_an_input_with_no_rows_is_reported_and_is_no_failure(name, content, message):
    Path(name).write_text(content)
    result = run("predict", "m.tblend", name, input=content)
    assert (result.exit_code, result.stdout) == (0, "")
    assert message in result.stderr.splitlines()[-1]


def test_a_file_with_no_rows_among_others_changes_nothing():
    Path("none.csv").write_text("text,label\n")
    result = run("predict", "m.tblend", "none.csv", "in.csv", "none.csv")
    assert (result.exit_code, result.stdout) == (0, run("predict", "m.tblend", "in.csv").stdout)
    assert "no rows" not in result.stderr


@pytest.mark.parametrize("n_rows", [3, 9000])
@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("in.txt", "", "my café card\n"),
        ("in.csv", "text,id\n", "my café card,1\n"),
        ("in.jsonl", "", '{"text": "my café card"}\n'),
    ],
)
@pytest.mark.parametrize("fault", ["a bad byte", "a bad byte in a pipe", "a truncated archive"])
def test_every_row_before_a_fatal_error_is_answered(fault, name, header, row, n_rows):
    good, half_a_character = (header + row * n_rows).encode(), row.encode().partition(b"\xa9")[0]
    if fault == "a truncated archive":
        name, content = f"{name}.gz", gzip.compress(good + half_a_character)[:-4]
    else:
        content = good + row.encode("latin-1") + row.encode()
    Path(name).write_bytes(content)
    result = run("predict", "m.tblend", "-" if "pipe" in fault else name, input=content)
    assert (result.exit_code, labels_in(result.stdout)) == (1, ["billing"] * n_rows)
    assert ("not a complete gzip" if name.endswith(".gz") else "not utf-8") in result.stderr


@pytest.mark.parametrize("keep", [[], ["--keep-columns"]])
def test_no_rows_give_the_same_columns_as_some(keep):
    Path("none.csv").write_text("text,label\n")
    for format in ("csv", "parquet"):
        assert predict(f"none-out.{format}", "none.csv", *keep) == []
        predict(f"out.{format}", "in.csv", *keep)
    assert pq.read_schema("none-out.parquet") == pq.read_schema("out.parquet")
    assert Path("none-out.csv").read_text() == Path("out.csv").read_text().splitlines(True)[0]


@pytest.mark.parametrize(
    "cell",
    [
        *[
            "=1+1",
            "+A1",
            "-A1",
            "@SUM(A1)",
            "\tx",
            "\rx",
            "＝1",
            "＋A1",
            "－A1",
            "＠x",
            "  =1",
            "\n=1",
        ],
        *["\u3000=1", "\xa0+x", "\ufeff=1", "\0=1", "-1+1", "-1\n=x", "-1e", "-", "-inf"],
    ],
)
def test_a_formula_gets_an_apostrophe(cell):
    assert defused(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-1", "+1", "-0.25", "-.5", "-1e-07", "-1,5", "a=b", "", "  x"])
def test_numbers_and_other_text_are_left_alone(cell):
    assert defused(cell) == cell


@pytest.mark.parametrize("format", ["csv", "tsv"])
def test_headers_cells_and_labels_are_all_defused(format):
    save_model(labels=["a", "=cmd()", "-1"])
    Path("in.csv").write_text("text,@who\ncard,+A1\nparcel,-2\n")
    rows = predict(f"out.{format}", "in.csv", "--keep-columns")
    assert [(row["'@who"], row["label"]) for row in rows] == [("'+A1", "'=cmd()"), ("-2", "-1")]


@seeded
@given(st.lists(st.text('=＝@a ,;\t\r\n"\0', max_size=5), min_size=1, max_size=20))
def test_any_text_comes_back_and_starts_no_formula(cells):
    for format in ("csv", "tsv"):
        written = [row["x"] for row in write_cells(f"out.{format}", [{"x": c} for c in cells])]
        assert [cell.removeprefix("'") for cell in written] == cells
        starts = {unicodedata.normalize("NFKC", cell).strip()[:1] for cell in written}
        assert not starts & {"=", "@"}


def test_a_formula_after_another_separator_is_in_quotes():
    write_cells("out.csv", [{"x": "a;=1+1"}])
    assert '"a;=1+1"' in Path("out.csv").read_text()


def test_kept_cells_hold_no_terminal_codes():
    text = "card \x1b[2J\x9b\u2028"
    shown = run("predict", "m.tblend", "--text", text, "--keep-columns").stdout
    assert shown.isascii()
    assert json.loads(shown)["text"] == text


def test_a_live_pipe_is_answered_with_its_columns():
    with live_predict("--format", "jsonl", "--keep-columns") as (_, ask):
        assert ask(b'{"text": "card", "label": "x"}\n') == ["billing"]
        assert ask(b'{"text": "parcel", "id": 2}\n') == ["delivery"]


def test_csv_is_written_as_a_live_pipe_is_read():
    flags = ["--format", "csv", "--keep-columns", "--output-format", "csv"]
    with live_predict(*flags) as (_, ask):
        assert ask(b"id,text\n7,card\n", bytes) == b"id,text,label,confidence\n"
        assert ask(b"", bytes).startswith(b"7,card,billing,")


@posix_only
@pytest.mark.parametrize(("format", "shown"), [("csv", b"card \\u001b[2J,"), ("parquet", b"-o")])
def test_a_terminal_gets_no_codes_and_no_binary(format, shown):
    flags = ["--text", "card \x1b[2J", "--keep-columns", "--output-format", format]
    ours, theirs = os.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "wb") as terminal:
        subprocess.run([*COMMAND, "predict", "m.tblend", *flags], stdout=terminal, stderr=terminal)
        os.write(theirs, b"END")
        seen = b""
        while not seen.endswith(b"END"):
            seen += screen.read(1000)
    assert shown in seen


@pytest.mark.parametrize(
    ("output", "module"), [("out.parquet", "pyarrow.parquet"), ("out.zst", ZSTD)]
)
def test_a_missing_library_is_named_and_nothing_is_written(output, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    result = run("predict", "m.tblend", "in.csv", "-o", output)
    assert (result.exit_code, list(Path().glob("*out*"))) == (1, [])
    assert "[formats]" in result.stderr


def test_no_file_of_a_pattern_can_be_the_output():
    Path("old.csv").write_text("text\ncard\n")
    assert "is the input file" in run("predict", "m.tblend", "*.csv", "-o", "old.csv").stderr
    assert labels_in(run("predict", "m.tblend", "old.csv", "old.csv").stdout) == ["billing"] * 2


@posix_only
@pytest.mark.parametrize(
    "output", ["out.jsonl", "out.csv", "out.tsv.gz", "out.csv.zst", "out.parquet"]
)
def test_a_full_disk_leaves_the_old_output(output):
    import resource

    write_json_lines({"text": "card", "id": n * n} for n in range(3000))
    Path(output).write_text("old")
    predict("warm.parquet", "in.csv")  # so that Python has no compiled module left to write
    before, limits = set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    for keep in ([], ["--keep-columns"]):
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
        try:
            result = run("predict", "m.tblend", "in.jsonl", "-o", output, *keep)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert result.exit_code == 1
        assert result.stderr.endswith(f"Error: {output}: File too large\n")
        assert (Path(output).read_text(), set(Path().iterdir())) == ("old", before)


@posix_only
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_signal_leaves_the_old_output(name, code):
    Path("out.csv").write_text("old")
    command = [*COMMAND, "predict", "m.tblend", "-o", "out.csv"]
    with interruptible(), subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"card\n")
        while process.poll() is None and not any(
            b"billing" in draft.read_bytes() for draft in Path().glob(".*out.csv")
        ):
            time.sleep(0.02)
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == code
    assert Path("out.csv").read_text() == "old"
    assert name == "SIGKILL" or not list(Path().glob(".*out.csv"))
