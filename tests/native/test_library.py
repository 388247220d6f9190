"""The C library as CMake installs it, its public calls, and the examples that use it."""

import ctypes
import math
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_double, c_size_t, c_void_p

import numpy as np
import pytest
from native_tools import ROOT, require, run, seed_files
from students import CORPUS, TEXTS, make_model, random_weights

import textblend

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's files and tools")

STORED = ROOT / "tests/runtime"


def build(source, folder, *settings):
    run("cmake", "-S", source, "-B", folder, "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror", *settings)
    run("cmake", "--build", folder)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    require("cmake")
    folder = tmp_path_factory.mktemp("library")
    settings = "-DCMAKE_INSTALL_LIBDIR=lib", "-DCMAKE_C_FLAGS_RELEASE=-Og"  # quick to compile
    build(ROOT / "native", folder / "build", *settings)
    run("cmake", "--install", folder / "build", "--prefix", folder / "first")
    assert "CMAKE_BUILD_TYPE:STRING=Release" in (folder / "build/CMakeCache.txt").read_text()
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(installed):
    library = ctypes.CDLL(installed / "lib/libtextblend.so")
    for name, result, *arguments in [
        ("open", c_void_p, c_char_p, c_size_t, c_void_p),
        ("close", None, c_void_p),
        ("label", c_char_p, c_void_p, c_size_t, c_void_p),
        ("threshold", c_double, c_void_p, c_size_t),
        ("predictor_new", c_void_p, c_void_p),
        ("predictor_free", None, c_void_p),
        ("predict_proba", None, c_void_p, c_char_p, c_size_t, c_void_p),
        ("predict_proba_many", None, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p),
        ("predict", c_size_t, c_void_p, c_char_p, c_size_t, c_void_p, c_size_t),
    ]:
        function = getattr(library, f"tb_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def test_the_shared_library_exports_the_header_and_needs_only_the_c_library(installed):
    shared = installed / "lib/libtextblend.so"
    declared = re.findall(r"TB_API .*?(tb_\w+)\(", (installed / "include/textblend.h").read_text())
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", shared).decode().split()
    assert sorted(exported) == sorted(declared)
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", shared).decode())
    assert set(needed) == {"libc", "libm"}
    # These would make it depend on the locale.
    assert not re.search(rb"strto|scanf|printf|ctype|atof", run("nm", "-D", "-u", shared))


def test_the_c_example(installed, tmp_path):
    build(ROOT / "examples/c", tmp_path, f"-DCMAKE_PREFIX_PATH={installed}")
    for name, spell in [
        ("format2", str),
        ("format1-multi", ", ".join),
        ("format1-score", "{:.4f}".format),
    ]:
        path = STORED / f"{name}.tblend"
        lines = run(tmp_path / "classify", path, *CORPUS).decode().splitlines()
        assert lines == list(map(spell, textblend.load(path).predict(CORPUS)))
    refused = subprocess.run(
        [tmp_path / "classify", __file__, "a"], capture_output=True, check=False
    )
    assert (refused.returncode, b"not a textblend model" in refused.stderr) == (1, True)


def test_the_rust_example(installed, tmp_path):
    require("rustc")
    source, path = ROOT / "examples/rust/classify.rs", STORED / "format2-sparse.tblend"
    run("rustc", "--edition=2021", source, "-L", installed / "lib", cwd=tmp_path)
    environment = os.environ | {"LD_LIBRARY_PATH": str(installed / "lib")}
    output = run(tmp_path / "classify", path, "", *CORPUS, env=environment).decode()
    pairs = re.findall(r"(\w[\w ]*) ([\d.]+)[,\n]", output)
    model = textblend.load(path)
    assert [label for label, _ in pairs] == model.labels * (1 + len(CORPUS))
    expected = model.predict_proba(["", *CORPUS]).ravel()
    np.testing.assert_allclose([float(p) for _, p in pairs], expected, atol=6e-5)


def test_null_and_out_of_range_arguments(library):
    error = c_char_p()
    assert library.tb_open(b"no model", 8, None) is None
    assert library.tb_open(None, 0, ctypes.byref(error)) is None
    assert error.value == b"the file is empty"
    library.tb_close(None)
    library.tb_predictor_free(None)

    in_python = make_model(task="multi", thresholds=[0, 0, 0])
    data = in_python.file.to_bytes()
    model, size = library.tb_open(data, len(data), None), c_size_t(9)
    assert library.tb_label(model, 2, None) == b"label 2"
    assert (library.tb_label(model, 3, ctypes.byref(size)), size.value) == (None, 0)
    assert library.tb_threshold(model, 3) == math.inf
    predictor = library.tb_predictor_new(model)
    ranked = list(map(in_python.labels.index, in_python.predict("")))
    for capacity in range(5):
        labels, n = (c_size_t * 4)(9, 9, 9, 9), min(capacity, 3)
        assert library.tb_predict(predictor, None, 0, labels if n else None, capacity) == n
        assert list(labels) == ranked[:n] + [9] * (4 - n)
    library.tb_predictor_free(predictor)
    library.tb_close(model)


def test_many_texts_in_one_call(library):
    in_python, texts = make_model(random_weights(n_labels=21)), TEXTS * 2
    data, encoded = in_python.file.to_bytes(), [t.encode(errors="surrogatepass") for t in texts]
    model = library.tb_open(data, len(data), None)
    predictor, outputs = library.tb_predictor_new(model), np.empty((len(texts), 21), np.float32)
    starts, sizes = (c_char_p * len(texts))(*encoded), (c_size_t * len(texts))(*map(len, encoded))
    library.tb_predict_proba_many(predictor, None, None, 0, None)
    library.tb_predict_proba_many(predictor, starts, sizes, len(texts), outputs.ctypes.data)
    library.tb_predictor_free(predictor)
    library.tb_close(model)
    np.testing.assert_allclose(outputs, in_python.predict_proba(texts), atol=1e-6)


def test_threads_with_small_stacks_open_models_and_share_one(library):
    # Its table is large enough for huge pages.
    in_python = make_model(random_weights(bits=17, ngram_dim=16))
    data = in_python.file.to_bytes()
    model = library.tb_open(data, len(data), None)

    def work(other_file):
        other = library.tb_open(other_file, len(other_file), None)
        assert other
        library.tb_close(other)
        predictor, outputs = library.tb_predictor_new(model), np.empty((len(TEXTS), 3), np.float32)
        for text, row in zip(TEXTS, outputs, strict=True):
            encoded = text.encode(errors="surrogatepass")
            library.tb_predict_proba(predictor, encoded, len(encoded), row.ctypes.data)
        library.tb_predictor_free(predictor)
        return outputs

    usual_size = threading.stack_size(max(64 * 1024, os.sysconf("SC_THREAD_STACK_MIN")))
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(work, seed_files()))
    finally:
        threading.stack_size(usual_size)
    library.tb_close(model)
    for outputs in results:
        np.testing.assert_allclose(outputs, in_python.predict_proba(TEXTS), atol=1e-6)
