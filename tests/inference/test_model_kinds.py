"""Networks, transformers and ensembles are models like any other."""

import json
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tiny_models
import torch
from tiny_models import KINDS, LABELS, TASKS, TEXTS, model_of

import textblend
from textblend.errors import DataError
from textblend.inference.ensemble import ensemble_model
from textblend.inference.network import network_model
from textblend.inference.transformer import transformer_model
from textblend.runtime.building import with_thresholds, with_training

FOLDER = Path(__file__).parent
STORED = ("bilstm", "vdcnn", "transformer", "ensemble")
EXPECTED = json.loads((FOLDER / "format1-outputs.json").read_bytes())


@pytest.mark.parametrize("kind", STORED)
def test_a_format_1_model_predicts_as_it_always_has(kind):
    """These files are never regenerated: a failure here means that users' models changed."""
    model, expected = textblend.load(FOLDER / f"format1-{kind}.tblend"), EXPECTED[kind]
    texts = [text * copies for text, copies in EXPECTED["texts"]]
    np.testing.assert_allclose(model.outputs(texts), expected["outputs"], rtol=1e-5, atol=1e-5)
    assert (model.architecture, model.labels) == (kind, expected["labels"])
    assert model.thresholds == expected["thresholds"]


def test_a_format_2_model_predicts_as_it_always_has(tmp_path):
    """An ensemble of a classifier with its own head and an encoder with every other setting."""
    model = textblend.load(FOLDER / "format2-ensemble.tblend")
    expected = json.loads((FOLDER / "format2-outputs.json").read_bytes())
    texts = [text * copies for text, copies in expected["texts"]]
    np.testing.assert_allclose(model.outputs(texts), expected["outputs"], rtol=1e-5, atol=1e-5)
    ensemble_model([tiny_models.table(), model], [1, 1]).save(tmp_path / "larger")
    assert textblend.load(tmp_path / "larger").info()["format_version"] == 2


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("kind", STORED)
def test_a_model_survives_a_file_and_a_pickle(kind, task, tmp_path):
    model = with_training(model_of(kind, task), {"seed": 3})
    model.save(tmp_path / "first")
    for copy in (textblend.load(tmp_path / "first"), pickle.loads(pickle.dumps(model))):
        assert isinstance(copy, textblend.Model)
        np.testing.assert_allclose(copy.outputs(TEXTS), model.outputs(TEXTS), rtol=1e-6, atol=1e-6)
        assert copy.info() == json.loads(json.dumps(model.info()))
        copy.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "first").read_bytes()
    assert model.n_bytes == (tmp_path / "first").stat().st_size


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("kind", STORED)
def test_every_way_of_asking_gives_one_answer(kind, task):
    model = model_of(kind, task)
    together = model.outputs(TEXTS)
    assert np.ptp(together, axis=0).min() > 1e-3
    for found in (
        np.concatenate([model.outputs([text]) for text in TEXTS]),
        model.outputs(iter(TEXTS), threads=2),
    ):
        np.testing.assert_allclose(found, together, rtol=1e-5, atol=1e-5)
    alone = [model.predict(text) for text in TEXTS]
    assert model.predict(TEXTS) == (pytest.approx(alone) if task == "score" else alone)
    assert (model.predict([]), model.outputs([]).shape) == ([], (0, len(model.labels)))
    with pytest.raises(DataError, match="position 1 is None"):
        model.predict(["ok", None])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("kind", STORED)
def test_a_column_gives_what_a_list_does(kind, task):
    model, texts = model_of(kind, task), TEXTS[:6]
    expected, outputs = model.predict(texts), model.outputs(texts)
    plain = pa.array([None, *texts, texts[0]])
    for column, threads in (plain, 1), (plain.dictionary_encode(), 2):
        null, *found = model.predict(column, threads=threads)
        rows = [*expected, expected[0]]
        assert (null, found) == (None, pytest.approx(rows) if task == "score" else rows)
        rows = np.vstack([outputs[0] * np.nan, outputs, outputs[0]])
        np.testing.assert_allclose(model.outputs(column, threads=threads), rows, 1e-5, 1e-5)


def test_a_network_model_is_a_copy_of_the_network_in_the_users_units():
    network, inputs = tiny_models.network_parts("bilstm", 1)
    ids = torch.tensor([inputs.tokeniser.encode("refund please")])
    expected = 10 * network(ids, torch.ones_like(ids, dtype=torch.bool)).item() + 100
    model = network_model(network, inputs, labels=["rating"], task="score", scale=10, shift=100)
    torch.nn.init.zeros_(network.head.weight)
    assert model.predict("refund please") == pytest.approx(expected)


def test_a_transformer_model_is_its_head_on_the_mean_state():
    encoder, head = tiny_models.encoder(), torch.nn.Linear(8, 3)
    states = encoder.model(**encoder.tokeniser("refund please", return_tensors="pt"))[0]
    expected = head(states[0].mean(dim=0)).softmax(dim=0).tolist()
    model = transformer_model("tiny", encoder, head, max_tokens=20, labels=LABELS, task="single")
    assert model.predict_proba("refund please") == pytest.approx(expected, abs=1e-5)


def test_loading_and_predicting_draw_no_random_numbers():
    state = torch.get_rng_state()
    for kind in STORED:
        textblend.load(FOLDER / f"format1-{kind}.tblend").predict(TEXTS)
    assert torch.equal(torch.get_rng_state(), state)


def test_threads_can_share_a_model():
    model, batches = model_of("ensemble"), [TEXTS[:n] for n in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        for found, batch in zip(pool.map(model.outputs, batches), batches, strict=True):
            np.testing.assert_allclose(found, model.outputs(batch), atol=1e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_pool_forked_after_a_prediction_does_not_hang():
    model, n_threads = model_of("ensemble"), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        expected = model.predict(TEXTS * 20)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(model.predict, [TEXTS * 20]).get(timeout=60) == expected
    finally:
        torch.set_num_threads(n_threads)


def _python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_without_torch_tables_work_and_networks_say_what_to_install(tmp_path):
    tables = ensemble_model([tiny_models.table(), tiny_models.table(seed=1)], [1, 3])
    tables.save(tmp_path / "tables")
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "tokenizers", "scipy", "sklearn"]))
import textblend
for path in sys.argv[1:]:
    try:
        print(textblend.load(path).predict_proba("refund please").tolist())
    except textblend.TextBlendError as error:
        print(error)
"""
    paths = [FOLDER / f"format1-{kind}.tblend" for kind in STORED]
    found, *errors = _python(code, tmp_path / "tables", *paths).splitlines()
    assert json.loads(found) == tables.predict_proba("refund please").tolist()
    for path, error in zip(paths, errors, strict=True):
        assert error.startswith(f"Cannot load {path}: ")
        assert "need torch" in error
        assert 'pip install ".[train]"' in error


def test_only_a_transformer_needs_transformers(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert textblend.load(FOLDER / "format1-vdcnn.tblend").predict(TEXTS)
    with pytest.raises(textblend.TextBlendError, match="need transformers"):
        textblend.load(FOLDER / "format1-transformer.tblend")


def test_the_kernel_is_for_table_members(tmp_path):
    model_of("ensemble").save(tmp_path / "model")
    model = textblend.load(tmp_path / "model", kernel="numpy")
    assert pickle.loads(pickle.dumps(model)).info()["kernel"] == "numpy+torch"


@pytest.mark.parametrize("kind", KINDS)
def test_changing_the_thresholds_leaves_the_original(kind):
    model = model_of(kind, "multi")
    assert with_thresholds(model, [0, 1, 1]).predict("login") == ["zebra"]
    assert model.thresholds == pytest.approx([0.5] * 3)
