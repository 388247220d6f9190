"""Each kind of model against its ONNX graph."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from exporting import TEXTS, assert_agrees, exported, network, student
from npm_packages import installed_file

from textblend.architectures import ARCHITECTURES
from textblend.inference.ensemble import ensemble_model
from textblend.integrations.onnx.graph import onnx_model
from textblend.runtime.building import rescaled

# Those that the graphs need of the operators in ONNX Runtime's reduced mobile package at opset 13
# (mobile_package.required_operators.config in its repository). Its other builds have them all.
MOBILE_OPERATORS = {
    *("Add", "AveragePool", "Cast", "Clip", "Concat", "ConstantOfShape", "Conv", "CumSum", "Div"),
    *("Equal", "Exp", "Flatten", "Gather", "GatherND", "Identity", "Less", "Log", "MatMul", "Max"),
    *("MaxPool", "Mul", "Neg", "Pad", "Range", "Reciprocal", "ReduceMax", "ReduceSum", "Relu"),
    *("Reshape", "Round", "Scan", "Shape", "Sigmoid", "Slice", "Softmax", "Split", "Sqrt"),
    *("Squeeze", "Sub", "Tanh", "Tile", "TopK", "Transpose", "Unsqueeze"),
    *("Expand", "Gemm", "Greater", "Not", "ReduceProd", "Where"),
}
RUN_IN_WEBASSEMBLY = """
import { readFileSync } from "node:fs";
const [library, jobs] = JSON.parse(readFileSync(0, "utf8"));
const { env, InferenceSession, Tensor } = await import(library);
env.wasm.numThreads = 1;
const tensor = (rows) => new Tensor("int64", rows.flat(), [rows.length, rows[0].length]);
const outputs = [];
for (const [path, ids, mask] of jobs) {
  const session = await InferenceSession.create(readFileSync(path));
  const found = await session.run({ input_ids: tensor(ids), attention_mask: tensor(mask) });
  outputs.push([...found.probabilities.data]);
}
console.log(JSON.stringify(outputs));
"""


def operators(graph):
    bodies = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    found = {node.domain + node.op_type for node in graph.node}.union(*map(operators, bodies))
    return found - {"Constant"}  # a runtime loads these as weights, and needs no kernel for them


def assert_portable(folder, but=()):
    written = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert [(opset.domain, opset.version) for opset in written.opset_import] == [("", 13)]
    assert operators(written.graph) - MOBILE_OPERATORS == set(but)


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        ("single", {}),
        ("single", {"widths": (1,), "n_filters": 5, "orders": ()}),
        ("single", {"widths": (8, 2, 6), "n_filters": 9, "orders": (3,), "ngram_dim": 1}),
        ("multi", {"widths": (3, 4), "n_filters": 7, "orders": (1, 3), "bits": 20, "ngram_dim": 1}),
        ("score", {"widths": (2,), "n_filters": 7, "ngram_dim": 16, "bits": 1}),
        ("single", {"token_table": True, "ngram_dim": 1, "orders": ()}),
        ("single", {"token_table": True, "ngram_dim": 48, "orders": (3,)}),
        ("multi", {"token_table": True, "ngram_dim": 256, "orders": (2, 3)}),
        ("single", {"token_table": True, "orders": (), "damps_repeats": True}),
        ("score", {"token_table": True, "orders": (2, 3), "damps_repeats": True}),
        ("single", {"entries": (9, 2), "orders": (2, 3), "n_labels": 300, "damps_repeats": True}),
        ("multi", {"entries": (3, 5), "orders": (3,)}),
        ("score", {"entries": (1, 0), "orders": ()}),
    ],
    ids=str,
)
def test_a_table_student_agrees_to_rounding(task, shape, tmp_path):
    assert_agrees(student(task, **shape), tmp_path, 5e-5 if task == "score" else 1e-5)
    assert_portable(tmp_path)


@pytest.mark.parametrize(
    "shape", [{"bits": 16}, {"token_table": True, "ngram_dim": 256, "orders": (2, 3)}], ids=str
)
def test_a_table_student_is_about_as_large_as_its_file(shape):
    model = student(dim=128, **shape)
    assert onnx_model(model).ByteSize() < 1.05 * model.n_bytes


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *((name, {}) for name in ARCHITECTURES),
        ("bilstm", {"pooling": "last", "task": "multi"}),
        ("lstm", {"pooling": "max", "max_length": 9}),
        ("awd-lstm", {"direction": "forward"}),
        ("awd-lstm", {"direction": "backward", "max_length": 9}),
        ("on-lstm", {"direction": "backward"}),
        ("dense-cnn", {"max_length": 21}),
        ("dense-cnn", {"max_length": 16, "n_layers": 5}),
        ("vdcnn", {"max_length": 67, "n_layers": 17}),
    ],
    ids=str,
)
def test_a_network_agrees(name, changes, tmp_path):
    assert_agrees(network(name, **changes), tmp_path)
    assert_portable(tmp_path, but=["LSTM"] * (name in ("lstm", "bilstm", "awd-lstm")))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("char-cnn", {"n_filters": 128}),
        ("fasttext", {"n_buckets": 50_000}),
        ("bilstm", {"hidden_sizes": [256]}),
        ("on-lstm", {"hidden_sizes": [256, 256]}),
    ],
    ids=str,
)
def test_a_network_stores_each_weight_once(name, changes):
    model = network(name, **changes)
    n_bytes = sum(weight.nbytes for weight in model.network.state_dict().values())
    assert onnx_model(model).ByteSize() < 1.05 * n_bytes


def test_exporting_leaves_the_model_as_it_was():
    model = network("on-lstm")
    before = model.outputs(TEXTS)
    onnx_model(model)
    np.testing.assert_array_equal(model.outputs(TEXTS), before)


def test_every_architecture_runs_on_the_browsers_runtime(tmp_path):
    library = installed_file("onnxruntime-web/dist/ort.node.min.mjs")
    jobs, expected = [], []
    models = {name: network(name) for name in ARCHITECTURES}
    models["table"] = student(entries=(4, 2), orders=(2, 3), damps_repeats=True)
    for name, model in models.items():
        rows = exported(model, tmp_path / name)._tokeniser.encode_batch(TEXTS[:9])
        ids, mask = [row.ids for row in rows], [row.attention_mask for row in rows]
        jobs.append([str(tmp_path / name / "model.onnx"), ids, mask])
        expected.append(model.outputs(TEXTS[:9]).ravel())
    command = ["node", "--input-type=module", "--eval", RUN_IN_WEBASSEMBLY]
    printed = subprocess.check_output(command, input=json.dumps([library.as_uri(), jobs]).encode())
    np.testing.assert_allclose(json.loads(printed), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("task", ["single", "multi"])
def test_a_calibrated_ensemble_agrees(task, tmp_path):
    members = [
        student(task, ["apple", "mango", "zebra"]),
        *(network("on-lstm", task, direction=way) for way in ("forward", "backward")),
    ]
    assert_agrees(rescaled(ensemble_model(members, [2, 1, 3]), 0.6, -0.4), tmp_path)
    assert_portable(tmp_path)


def test_an_ensemble_of_scores_agrees(tmp_path):
    members = [student("score"), student("score", widths=(2,))]
    assert_agrees(ensemble_model(members, [1, 3]), tmp_path, 5e-5)


@pytest.mark.parametrize("name", ["table", "bilstm", "on-lstm"])
def test_ids_under_the_mask_are_not_read(name, tmp_path):
    model = student() if name == "table" else network(name)
    session = exported(model, tmp_path)._session
    mask = np.int64([[1, 1, 0, 0], [0, 0, 0, 0]])
    found = [
        session.run(None, {"input_ids": np.where(mask, 7, filler), "attention_mask": mask})[0]
        for filler in np.int64([0, 10**9])
    ]
    np.testing.assert_array_equal(*found)


def test_a_long_text_does_not_drift(tmp_path):
    model, text = student(n_filters=4), " ".join(TEXTS) * 8
    found = exported(model, tmp_path).outputs([text])
    np.testing.assert_allclose(found, model.outputs([text]), atol=1e-4)
