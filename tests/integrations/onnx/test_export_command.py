"""textblend export: what it writes, what it refuses, and that a failure leaves nothing."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from doc_pages import ROOT, blocks
from exporting import network, student
from typer.testing import CliRunner

import textblend
from textblend.cli.app import app
from textblend.inference.ensemble import ensemble_model
from textblend.integrations.onnx import export, graph
from textblend.integrations.onnx.builder import TokenBatch
from textblend.integrations.onnx.export import ExportRunner
from textblend.runtime.building import with_calibration
from textblend.text.tokeniser import Tokeniser

FILES = ["decision.json", "labels.json", "model.onnx", "tokenizer.json"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(model, *flags, output="out"):
    model.save("m.tblend")
    arguments = ["export", "m.tblend", "-o", output, *flags]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def tree():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(result, reason):
    assert result.exit_code == 1
    assert reason in result.stderr
    assert list(tree()) == ["m.tblend"]


@pytest.mark.parametrize(
    ("model", "flags", "thresholds"),
    [
        (lambda: student(labels=[10, 2, 1]), [], [0, 0, 0]),
        (lambda: student().abstaining(threshold=0.7), [], [0.7] * 3),
        (lambda: student().abstaining(threshold=0.7), ["--threshold", "0.4"], [0.4] * 3),
        (lambda: student("multi", ["退款", '"', "a"], [0.2, 0.9, 0.5]), [], [0.2, 0.9, 0.5]),
        (
            lambda: with_calibration(
                student("multi", thresholds=[0.2, 0.9, 0.5]),
                {"cuts": [[0.6, 500, 0], [0.1, 1000, 400]]},
            ),
            ["--min-precision", "95%"],
            [0.6, 0.9, 0.6],
        ),
        (lambda: student("score", ["rating"]), [], None),
    ],
)
def test_labels_and_thresholds_are_written(model, flags, thresholds):
    result = run(model := model(), *flags, output="new/out")
    assert (result.exit_code, result.stdout) == (0, "")
    assert sorted(path.name for path in Path("new/out").iterdir()) == FILES
    assert json.loads(Path("new/out/labels.json").read_bytes()) == model.labels
    decision = json.loads(Path("new/out/decision.json").read_bytes())
    assert decision == {"task": model.task, "thresholds": thresholds}


def test_the_docs_example_runs_on_an_export_made_without_torch():
    model = student().abstaining(threshold=0.6)
    model.save("tickets.tblend")
    command, example = blocks("shipping.md", "Export to ONNX")
    [[_, *arguments]] = command.commands()
    script = (
        "import json, sys\n"
        "sys.modules['torch'] = None\n"
        "from textblend.cli.app import app\n"
        f"assert not app({arguments}, standalone_mode=False)\n"
        + example.code
        + "print(json.dumps([texts, answers]))"
    )
    texts, answers = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert answers == model.predict(texts)


def test_the_check_turns_off_the_runtimes_telemetry(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    run(student())
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def without_ngrams(monkeypatch):
    real = graph.table_logits

    def logits(student, rows):
        return real(dataclasses.replace(student, ngram_table=student.ngram_table * 0), rows)

    monkeypatch.setattr(graph, "table_logits", logits)
    return student()


def with_capitals_kept(monkeypatch):
    real = Tokeniser.to_json
    monkeypatch.setattr(Tokeniser, "to_json", lambda self: real(self).replace("Lowercase", "NFKD"))
    return student()


def with_the_wrong_cut(monkeypatch):
    real = TokenBatch.truncate
    monkeypatch.setattr(TokenBatch, "truncate", lambda self, length, _: real(self, length, "start"))
    return network("lstm", max_length=1100)


def with_no_number(monkeypatch):
    monkeypatch.setattr(graph, "_activate", lambda logits, _: logits * float("nan"))
    return student()


def with_an_unknown_operator(monkeypatch):
    monkeypatch.setattr(graph, "_activate", lambda logits, _: logits.op("Unknown"))
    return student()


@pytest.mark.parametrize(
    "fault",
    [
        *(without_ngrams, with_capitals_kept, with_the_wrong_cut),
        *(with_no_number, with_an_unknown_operator),
    ],
)
def test_a_mismatch_fails_and_leaves_nothing(fault, monkeypatch):
    assert_refused(run(fault(monkeypatch), output="new/out"), "failed its check")


@pytest.mark.parametrize(
    ("name", "n_texts", "error", "exit_code"),
    [("vdcnn", 2, 0.003, 0), ("vdcnn", 3, 0.003, 1), ("vdcnn", 1, 0.2, 1), ("lstm", 1, 0.003, 1)],
)
def test_only_a_vdcnn_is_allowed_a_few_near_ties(name, n_texts, error, exit_code, monkeypatch):
    real, errors = ExportRunner.outputs, iter([error] * n_texts)
    monkeypatch.setattr(ExportRunner, "outputs", lambda *given: real(*given) + next(errors, 0))
    assert run(network(name)).exit_code == exit_code


def test_an_earlier_export_is_replaced_only_by_one_that_passes(monkeypatch):
    run(student("score"))
    Path("out/index.html").write_text("mine")
    assert run(student()).exit_code == 0
    before = tree()
    assert b"single" in before[str(Path("out/decision.json"))]
    assert run(without_ngrams(monkeypatch), "--threshold", "0.5").exit_code == 1
    assert tree() == before
    assert Path("out/index.html").read_text() == "mine"


def test_a_network_that_torch_cannot_trace_gets_a_message(monkeypatch):
    model = network("deep-cnn")
    monkeypatch.setattr(type(model.network), "forward", lambda _, ids, mask: ids.unfold(1, 2, 1))
    assert_refused(run(model), "cannot export this deep-cnn")


def test_a_transformer_is_refused():
    model = textblend.load(ROOT / "tests/inference/format1-transformer.tblend")
    assert_refused(run(model), "A transformer cannot be exported")


def test_an_ensemble_of_two_vocabularies_is_refused():
    model = ensemble_model([network("lstm"), network("vdcnn")], [1, 1])
    assert_refused(run(model), "different vocabularies")


def test_weights_past_the_formats_limit_are_refused(monkeypatch):
    monkeypatch.setattr(export, "MAX_WEIGHT_BYTES", 1000)
    assert_refused(run(student()), "2 GB")


def test_a_file_is_no_folder():
    assert_refused(run(student(), output="m.tblend"), "is not a folder")
    assert_refused(run(student(), output="m.tblend/out"), "m.tblend")


def test_the_model_is_never_written_over():
    student().save("model.onnx")
    before = tree()
    result = CliRunner().invoke(app, ["export", "model.onnx", "-o", "."])
    assert "The output is the model file" in result.stderr
    assert tree() == before


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert_refused(run(student()), '".[onnx]"')
