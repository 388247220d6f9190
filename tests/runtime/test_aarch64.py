"""The C core, cross-compiled for 64-bit Arm and emulated, against the NumPy reference."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from students import SKIPPING, TEXTS, cluttered_texts, make_model, random_weights
from test_kernels import BY_LABEL_SHAPES, SHAPES, TOKEN_TABLE_SHAPES, awkward_texts

from textblend.runtime.table_model import TableModel

HERE = Path(__file__).parent
CORE = HERE.parents[1] / "native/src"
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR)):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs {COMPILER} and {EMULATOR}")
    program = tmp_path_factory.mktemp("aarch64") / "driver"
    sources = [HERE / "core_driver.c", *CORE.rglob("*.c")]
    flags = ["-std=c11", "-O3", "-static", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([COMPILER, *flags, "-I", CORE, *sources, "-lm", "-o", program], check=True)
    return program


def assert_matches_numpy(driver, model, texts, folder):
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    model.save(folder / "model")
    (folder / "texts").write_bytes(b"".join(encoded))
    (folder / "lengths").write_bytes(np.uint32(list(map(len, encoded))))
    written = subprocess.check_output([EMULATOR, driver, "neon"], cwd=folder)
    shape = (len(model.labels),)
    fields = [("n_tokens", "<u8"), ("outputs", "<f4", shape), ("labels", "<i4", shape)]
    found = np.frombuffer(written, fields)

    tokeniser = model.student.tokeniser
    expected = TableModel(model.file, kernel="numpy").outputs(texts)
    assert found["n_tokens"].tolist() == [len(tokeniser.encode(text)) for text in texts]
    np.testing.assert_allclose(
        found["outputs"], expected, 1e-4, 1e-5 if model.task == "score" else 1e-7
    )
    if model.task != "score":
        given = [[model.labels[i] for i in row[row >= 0]] for row in found["labels"]]
        decided = model.decide(found["outputs"])
        assert given == (decided if model.task == "multi" else [[label] for label in decided])


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        *(("single", shape) for shape in SHAPES + TOKEN_TABLE_SHAPES[::3] + BY_LABEL_SHAPES),
        *(("multi", {"n_labels": n_labels}) for n_labels in (3, 21)),
        ("multi", BY_LABEL_SHAPES[0]),
        ("score", {"n_labels": 1}),
    ],
    ids=str,
)
def test_every_shape_and_task(driver, task, shape, tmp_path):
    model = make_model(random_weights(**shape), task=task)
    assert_matches_numpy(driver, model, TEXTS + awkward_texts(20), tmp_path)


def test_awkward_texts_at_every_offset(driver, tmp_path):
    texts = [*awkward_texts(300), "a" + "\u0301\u0323\u0345" * 2000]
    texts += [" " * n + "Refund" + end for n in range(330) for end in ("", "é")]
    assert_matches_numpy(driver, make_model(random_weights(widths=(2,))), texts, tmp_path)


def test_clutter_is_skipped(driver, tmp_path):
    assert_matches_numpy(driver, make_model(rules=SKIPPING), cluttered_texts(300), tmp_path)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_values_do_not_overflow(driver, sign, tmp_path):
    weights = random_weights(widths=(8,), dim=1)
    weights = replace(
        weights,
        embeddings=np.ones_like(weights.embeddings),
        filters=[np.full_like(weights.filters[0], sign * 0.127)],
        biases=[np.full_like(weights.biases[0], sign * 1.024)],
        ngram_table=np.full_like(weights.ngram_table, sign * 0.01),
    )
    assert_matches_numpy(driver, make_model(weights), ["!" * 5000 + " refund" * 5000], tmp_path)
