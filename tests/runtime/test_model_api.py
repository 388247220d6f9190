import inspect
import json
import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from students import CORPUS, TEXTS, make_model

import textblend
from textblend.errors import ConfigError, DataError
from textblend.runtime.building import with_training
from textblend.runtime.kernels import available_kernels


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.tblend"
    make_model(labels=["zebra", "apple", "mango"]).save(path)
    return path


@pytest.fixture(scope="module", params=available_kernels())
def model(request, path):
    return textblend.load(path, kernel=request.param)


def test_every_text_gets_probabilities(model):
    found = model.predict_proba(TEXTS)
    assert (found.shape, found.dtype) == ((len(TEXTS), 3), np.float32)
    assert (found >= 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-6)


def test_predict_is_called_and_described_as_a_python_method(model):
    text = "parcel late refund"
    [expected] = model.decide(model.predict_proba([text]))
    assert model.predict(text) == model.predict(np.str_(text)) == expected
    assert model.predict(texts=text) == model.predict(text, threads=2) == expected
    assert model.predict(threads=2, texts=[text]) == [expected]
    for arguments, keywords in ((), {}), ((text, 2), {}), ((text,), {"k": 1}):
        with pytest.raises(TypeError):
            model.predict(*arguments, **keywords)
    assert inspect.getdoc(model.predict) == inspect.getdoc(textblend.Model.predict)
    usual = inspect.signature(textblend.Model.predict).parameters
    assert ["self", *inspect.signature(model.predict).parameters] == list(usual)


def test_a_text_gets_the_same_outputs_whatever_is_next_to_it(model):
    texts = ["", " ", "parcel", "parcel late refund " * 200]
    batch = [text for first in texts for second in texts for text in (first, second)]
    assert_array_equal(model.predict_proba(batch), [model.predict_proba(text) for text in batch])


def test_no_texts(model):
    assert model.predict_proba([]).shape == (0, 3)
    assert model.predict([]) == []


@pytest.mark.parametrize(
    "text", ["parcel late\nrefund", "parcel late\r\nrefund\n", " PARCEL\u00a0late refund"]
)
def test_line_ends_spaces_and_case_make_no_difference(model, text):
    assert_array_equal(model.predict_proba(text), model.predict_proba("parcel late refund"))


def test_a_text_scores_the_same_in_any_company(model):
    texts = [*TEXTS, *["cancel my plan"] * 6, ""]
    assert_array_equal(model.predict_proba(texts), [model.predict_proba(text) for text in texts])


def test_the_end_of_a_long_text_is_read(model):
    start = "my parcel " * 20_000
    changed, unchanged = model.predict_proba([start + "! refund", start + "my parcel"])
    assert np.abs(np.log(changed / unchanged)).max() > 0.1


@pytest.mark.parametrize("container", [tuple, iter, np.array, lambda x: np.array(x, dtype=object)])
def test_any_sequence_of_str(model, container):
    assert model.predict(container(CORPUS)) == model.predict(CORPUS)


@pytest.mark.parametrize("texts", [None, 3.5, b"ok", {"text": ["ok"]}, np.array([["a", "b"]])])
def test_other_arguments_are_refused(model, texts):
    with pytest.raises(DataError, match="Expected a str"):
        model.predict(texts)


@pytest.mark.parametrize("threads", [1, 2])
def test_many_texts_keep_their_order_and_positions(path, threads):
    model = textblend.load(path)
    expected = np.tile(model.predict_proba(CORPUS), (1000, 1))
    assert_array_equal(model.predict_proba(CORPUS * 1000, threads=threads), expected)
    with pytest.raises(DataError, match="position 9000 is None"):
        model.predict([*CORPUS * 1000, None], threads=threads)


@pytest.mark.parametrize("threads", [0, -1, 1.5, None])
def test_a_bad_thread_count_is_refused(model, threads):
    with pytest.raises(ConfigError, match="threads"):
        model.predict_proba(["ok"], threads=threads)


@pytest.mark.parametrize("labels", [["zebra", "apple", "mango"], ["10", "2", "1"], [10, 2, 1]])
def test_labels_keep_their_order_and_type(labels, tmp_path):
    make_model(labels=list(np.array(labels))).save(tmp_path / "model.tblend")
    model = textblend.load(tmp_path / "model.tblend")
    model.labels.sort()  # a copy
    assert model.labels == labels
    assert model.predict(TEXTS) == [labels[i] for i in model.predict_proba(TEXTS).argmax(axis=1)]


def test_eight_threads_share_a_model(model):
    batches = [[" ".join(CORPUS) * 4] * size for size in range(1, 17)]
    with ThreadPoolExecutor(8) as pool:
        for batch, found in zip(batches, pool.map(model.predict_proba, batches), strict=True):
            assert_array_equal(found, model.predict_proba(batch))


def test_pickling(model):
    copy = pickle.loads(pickle.dumps(model))
    assert copy.info() == model.info()
    assert_array_equal(copy.predict_proba(TEXTS), model.predict_proba(TEXTS))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_process_pools(path, method):
    model = textblend.load(path)
    expected = model.predict(CORPUS, threads=2)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(model.predict, CORPUS).get(timeout=120) == expected


def test_numpy_reads_a_long_text_in_chunks(path):
    model, text = textblend.load(path, kernel="numpy"), "refund " * 50_000
    tracemalloc.start()
    model.predict(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000  # the table rows of the whole text would take 19 MB


def test_the_kernel_can_be_forced(path, monkeypatch):
    monkeypatch.delenv("TEXTBLEND_KERNEL", raising=False)
    assert textblend.load(path).info()["kernel"] == available_kernels()[-1]
    monkeypatch.setenv("TEXTBLEND_KERNEL", "numpy")
    assert textblend.load(path).info()["kernel"] == "numpy"
    with pytest.raises(ConfigError, match="Choose from: numpy"):
        textblend.load(path, kernel="quantum")


def test_a_training_record_is_replaced_in_a_copy(model):
    changed = with_training(model, {"loss": float("nan"), "widths": (1, 2)})
    assert json.loads(json.dumps(changed.info()))["training"] == {"loss": None, "widths": [1, 2]}
    assert model.info()["training"] == {"seed": 0}


def test_predicting_needs_neither_the_core_nor_training_libraries(path):
    script = (
        "import sys; sys.modules['textblend.runtime._core'] = None; import textblend; "
        "model = textblend.load(sys.argv[1]); print(model.info()['kernel'], model.predict('ok'), "
        "*{'torch', 'tokenizers', 'sklearn', 'rich', 'typer'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert output.split() == ["numpy", textblend.load(path).predict("ok")]


def test_a_stream_of_long_documents_is_not_held_whole(path):
    model = textblend.load(path)
    tracemalloc.start()
    labels = model.predict(f"refund {n}".ljust(100_000) for n in range(400))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels == model.predict([f"refund {n}" for n in range(400)])
    assert peak < 15e6  # of 40 MB
