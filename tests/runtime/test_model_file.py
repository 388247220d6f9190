import json
import os
import random
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from students import SKIPPING, make_model, outputs, random_weights

import textblend
from textblend.errors import ModelFileError
from textblend.inference.ensemble import ensemble_model
from textblend.limits import MAX_HEADER_BYTES, MAX_LABELS
from textblend.runtime import container, tables
from textblend.runtime.building import with_training
from textblend.runtime.kernels import available_kernels

FORMAT_1 = Path(__file__).with_name("format1.tblend")
FORMAT_2 = FORMAT_1.with_stem("format2")  # it has a token table of 32 columns, and hashed bigrams
SPARSE = FORMAT_1.with_stem("format2-sparse")  # its n-gram term is sparse, and damps repeats


@pytest.fixture
def load_bytes(tmp_path):
    def load(data):
        (tmp_path / "model.tblend").write_bytes(data)
        return textblend.load(tmp_path / "model.tblend")

    return load


@pytest.mark.parametrize("kernel", available_kernels())
@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_2, SPARSE], ids=lambda path: path.stem)
def test_a_stored_model_predicts_as_it_always_has(path, kernel):
    """These files are never regenerated: a failure here means that users' models changed."""
    expected = json.loads(path.with_suffix(".json").read_bytes())
    found = textblend.load(path, kernel=kernel).predict_proba(list(expected))
    np.testing.assert_allclose(found, list(expected.values()), atol=1e-5)


@pytest.mark.parametrize("kernel", available_kernels())
@pytest.mark.parametrize("task", ["multi", "score"])
def test_a_format_1_model_of_another_task_does_too(task, kernel):
    path = FORMAT_1.with_stem(f"format1-{task}")
    expected = json.loads(path.with_suffix(".json").read_bytes())
    model = textblend.load(path, kernel=kernel)
    assert model.task == task
    np.testing.assert_allclose(outputs(model, expected["texts"]), expected["outputs"], atol=1e-5)
    if task == "multi":
        assert model.predict(expected["texts"]) == expected["labels"]


def test_the_same_model_gives_the_same_bytes(tmp_path):
    first, second, third = (tmp_path / name for name in "abc")
    make_model().save(first)
    make_model().save(second)
    textblend.load(first).save(third)
    assert first.read_bytes() == second.read_bytes() == third.read_bytes()
    assert make_model().n_bytes == first.stat().st_size
    assert safetensors.numpy.load_file(first)["embeddings"].dtype == np.int8


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "absent.tblend", tmp_path):
        with pytest.raises(ModelFileError, match=f"Cannot load .*{path.name}"):
            textblend.load(path)
        with pytest.raises(ModelFileError, match="Cannot save"):
            make_model().save(path / "absent" / "model.tblend")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"text,label\nok,yes\n", "not a textblend model"),
        (safetensors.numpy.save({"weight": np.zeros(3)}), "not a textblend model"),
        (FORMAT_1.read_bytes()[: FORMAT_1.stat().st_size // 2], "damaged"),
        (FORMAT_1.read_bytes() + b"\0", "damaged"),
        (FORMAT_1.read_bytes().replace(b"zebra", b"cobra"), "damaged"),
        (safetensors.numpy.save({}, {"textblend": '{"format_version": 3}'}), "upgrade textblend"),
        (safetensors.numpy.save({}, {"textblend": "[" * 100_000}), "damaged"),
    ],
    ids=["empty", "csv", "foreign", "half", "longer", "label", "newer", "nested"],
)
def test_bad_files_get_a_clear_error(load_bytes, data, message):
    with pytest.raises(ModelFileError, match=message):
        load_bytes(data)


def test_any_changed_byte_or_cut_is_noticed():
    data, rng = FORMAT_1.read_bytes(), random.Random(0)
    header_end = 8 + int.from_bytes(data[:8], "little")
    for at in [*range(header_end), *rng.sample(range(header_end, len(data)), 500)]:
        changed = data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
        for damaged in (changed, data[:at]):
            with pytest.raises(ModelFileError):
                container.unpack(damaged)


@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_2, SPARSE], ids=lambda path: path.stem)
def test_a_valid_container_with_invalid_tensors_is_refused(load_bytes, path):
    metadata, tensors = container.unpack(path.read_bytes())
    variants = [{**tensors, "extra": np.zeros(1)}]
    for name, tensor in tensors.items():
        variants.append({other: value for other, value in tensors.items() if other != name})
        wrong = [tensor[1:], tensor[:0], tensor[None], tensor.astype(np.float64)]
        if tensor.dtype == np.float32:
            wrong += [np.full_like(tensor, value) for value in (np.nan, np.inf, -1e30)]
        elif tensor.dtype != np.int8:  # the biases, the vocabulary and the entries' labels
            wrong.append(np.full_like(tensor, np.iinfo(tensor.dtype).max))
        variants += [{**tensors, name: value} for value in wrong]
    for variant in variants:
        with pytest.raises(ModelFileError):
            load_bytes(container.pack(metadata, variant))


@pytest.mark.parametrize("value", [None, "other", 7, [], [9], [[1]], [1, 1, 1], [True, 2, "3"]])
def test_a_valid_container_with_invalid_metadata_is_refused(load_bytes, value):
    metadata, tensors = container.unpack(FORMAT_1.read_bytes())
    variants = [{key: value} for key in metadata if key != "format_version"]
    variants += [{"student": metadata["student"] | {key: value}} for key in metadata["student"]]
    for variant in variants:
        with pytest.raises(ModelFileError):
            load_bytes(container.pack(metadata | variant, tensors))


@pytest.mark.parametrize(
    "change",
    [
        *({"thresholds": [0.5, 0.5, last]} for last in (-0.1, 1.1, "0.5", True, None)),
        *({"thresholds": value} for value in (None, 0.5, [], [0.5] * 4)),
        {"task": "single"},
        {"task": "score", "thresholds": None},
    ],
    ids=str,
)
def test_task_labels_and_thresholds_must_agree(load_bytes, change):
    metadata, tensors = container.unpack(FORMAT_1.with_stem("format1-multi").read_bytes())
    with pytest.raises(ModelFileError, match=r"threshold|one label"):
        load_bytes(container.pack(metadata | change, tensors))


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
def test_metadata_that_json_cannot_spell_is_refused(tmp_path, number):
    text = f'{{"format_version": 1, "training": {{"loss": {number}}}}}'
    safetensors.numpy.save_file({}, tmp_path / "model", {"textblend": text})
    with pytest.raises(ModelFileError, match="damaged"):
        container.read(tmp_path / "model")


def test_too_many_labels_are_refused(load_bytes):
    metadata, tensors = container.unpack(FORMAT_1.read_bytes())
    metadata["labels"] = list(map(str, range(MAX_LABELS + 1)))
    with pytest.raises(ModelFileError, match="20,001 labels and the limit is 20,000"):
        load_bytes(container.pack(metadata, tensors))


def test_a_long_header_is_refused_by_its_size_alone(load_bytes):
    with pytest.raises(ModelFileError, match="16,000,001 bytes and the limit is 16,000,000"):
        load_bytes((MAX_HEADER_BYTES + 1).to_bytes(8, "little") + b'{"')


@pytest.mark.parametrize(
    "record",
    [
        {"note": "x" * MAX_HEADER_BYTES},
        {"note": '"' * (MAX_HEADER_BYTES // 3)},  # too long only once it is escaped twice
        {"note": json.loads("[" * 40 + "]" * 40)},
    ],
    ids=["long", "escaped", "deep"],
)
def test_what_could_not_be_loaded_is_not_saved(tmp_path, record):
    path, model = tmp_path / "model.tblend", with_training(textblend.load(FORMAT_1), record)
    path.write_text("old")
    with pytest.raises(ModelFileError, match=r"Cannot save .*(the limit is|nested more than)"):
        model.save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_small_file_cannot_ask_for_huge_tables():
    weights = random_weights(widths=(1,) * 300, n_filters=1, dim=1, n_labels=15_000, orders=())
    with pytest.raises(ModelFileError, match="exceed 2 GB"):
        make_model(weights)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize("kernel", sorted({"numpy", available_kernels()[-1]}))
def test_tables_that_do_not_fit_in_memory_get_a_clear_error(kernel, tmp_path):
    file = make_model(random_weights(widths=(8,) * 290, n_filters=1, dim=1, orders=())).file
    pieces = ["[PAD]", "[UNK]", *map(chr, range(0x4E00, 0x4E00 + 14_000))]
    tokens = {
        "vocabulary": container.pack_vocabulary(pieces),
        "embeddings": np.ones((len(pieces), 1), np.int8),
        "embedding_scales": np.ones(len(pieces), np.float32),
    }
    container.write(tmp_path / "wide.tblend", file.metadata, file.tensors | tokens)
    script = (
        "import resource, sys, textblend; load = textblend.load\n"
        "resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))\n"
        "load(sys.argv[1], kernel=sys.argv[2])"
    )
    command = [sys.executable, "-c", script, tmp_path / "wide.tblend", kernel]
    last = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1]
    assert "ModelFileError: Cannot load" in last and last.endswith("not enough memory.")


def test_the_limit_on_tables_counts_the_token_table_and_the_hashed_one(monkeypatch):
    weights = random_weights(widths=(1,), dim=1, token_table=True, ngram_dim=256, orders=(2,))
    both = weights.token_table.size + weights.ngram_table.size
    student = make_model(weights).student
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", both)
    with pytest.raises(ModelFileError, match="exceed 2 GB"):
        tables.build_tables(student)
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 2 * both)
    assert tables.build_tables(student).ngram_dim == 256


@pytest.mark.parametrize("token_table", [False, True])
def test_only_a_model_with_a_token_table_needs_format_2(load_bytes, token_table):
    model = make_model(random_weights(token_table=token_table, orders=(2, 3)))
    for built in (model, ensemble_model([make_model(), model], [1, 1])):
        loaded = load_bytes(built.file.to_bytes())
        assert loaded.info()["format_version"] == (2 if token_table else 1)
        np.testing.assert_array_equal(loaded.predict_proba("ok"), built.predict_proba("ok"))
    assert model.info()["sizes"]["token_table"] is token_table


def test_text_rules_are_stored_and_need_format_2(load_bytes):
    model, wrapped = make_model(rules=SKIPPING), "<p>late</p>"
    for built in (model, ensemble_model([model, model], [1, 1])):
        loaded = load_bytes(built.file.to_bytes())
        assert loaded.info()["format_version"] == 2
        np.testing.assert_array_equal(loaded.predict_proba(wrapped), built.predict_proba("late"))
    # Format 1 ignores keys that it does not know.
    old = load_bytes(model.file.changed(format_version=1).to_bytes())
    np.testing.assert_array_equal(old.predict_proba(wrapped), make_model().predict_proba(wrapped))


@pytest.mark.parametrize("change", [{"folding": 3}, {"skips": ["emoji"]}, {"stems": True}])
def test_unknown_text_rules_are_refused(load_bytes, change):
    file = make_model(rules=SKIPPING).file
    with pytest.raises(ModelFileError, match="text_rules is invalid"):
        load_bytes(file.changed(text_rules=file.metadata["text_rules"] | change).to_bytes())


def test_format_1_cannot_have_a_token_table(load_bytes):
    metadata, tensors = container.unpack(FORMAT_2.read_bytes())
    with pytest.raises(ModelFileError, match="format 1 has no token table"):
        load_bytes(container.pack(metadata | {"format_version": 1}, tensors))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        *(({"ngram_dim": dim}, "multiple of 16 up to 256") for dim in (3, 24, 272)),
        ({"orders": (1, 2)}, "order 1"),
        ({"token_table": False, "ngram_dim": 32}, "a length among"),
    ],
    ids=str,
)
def test_an_ngram_term_of_the_wrong_shape_is_refused(shape, message):
    with pytest.raises(ModelFileError, match=message):
        make_model(random_weights(**{"token_table": True, "orders": (2,)} | shape))


def test_the_two_tables_must_be_equally_wide(load_bytes):
    weights = random_weights(token_table=True, orders=(2,))
    with pytest.raises(ModelFileError, match="same number of columns"):
        make_model(replace(weights, ngram_table=weights.ngram_table[:, :2]))
    metadata, tensors = container.unpack(FORMAT_2.read_bytes())
    tensors["ngram_table"] = tensors["ngram_table"][:, :16]
    with pytest.raises(ModelFileError, match="ngram_table has the wrong shape"):
        load_bytes(container.pack(metadata, tensors))


def test_linear_dim_is_the_smallest_size_that_fits():
    wanted = {1: 1, 2: 2, 3: 4, 5: 8, 9: 16, 16: 16, 17: 32, 150: 160, 256: 256, 1000: 256}
    assert {n_columns: tables.linear_dim(n_columns) for n_columns in wanted} == wanted


def test_a_large_file_is_written_and_read_without_copies(tmp_path):
    path, tensors = tmp_path / "large.tblend", {"weight": np.arange(10**6), "step": np.array(7)}
    tracemalloc.start()
    try:
        container.write(path, {}, tensors)
        assert tracemalloc.get_traced_memory()[1] < 1e6  # of 8 MB
        with mock.patch.object(container, "_MAPPED_BYTES", 0):
            found = container.read(path)[1]
        assert tracemalloc.get_traced_memory()[1] < 9e6
    finally:
        tracemalloc.stop()
    np.testing.assert_equal(found, tensors)


@pytest.mark.parametrize("mapped_bytes", [0, 10**9])
def test_only_a_whole_file_is_read_whether_mapped_or_not(tmp_path, monkeypatch, mapped_bytes):
    monkeypatch.setattr(container, "_MAPPED_BYTES", mapped_bytes)
    data = container.pack({}, {"weight": np.zeros(100)})
    end = 8 + int.from_bytes(data[:8], "little")
    retyped = data[8:end].replace(b'"U8"', b'"F8_E4M3"')
    for wrong in [
        data[:-1],
        len(retyped).to_bytes(8, "little") + retyped + data[end:],
        data[:-99] + b"x" + data[-98:],
    ]:
        (tmp_path / "file").write_bytes(wrong)
        with pytest.raises(ModelFileError, match="damaged"):
            container.read(tmp_path / "file")


@pytest.mark.skipif(sys.platform != "linux", reason="needs pipes, modes and any bytes in a name")
def test_a_model_goes_wherever_a_file_can(tmp_path):
    model, pipe, plain = textblend.load(FORMAT_1), tmp_path / "pipe", tmp_path / "plain"
    os.mkfifo(pipe)
    threading.Thread(target=model.save, args=[pipe], daemon=True).start()
    assert textblend.load(pipe).info() == model.info()
    assert pipe.is_fifo()

    path = tmp_path / os.fsdecode(b"caf\xe9.tblend")
    model.save(path)
    plain.touch()
    assert (path.read_bytes(), path.stat().st_mode) == (FORMAT_1.read_bytes(), plain.stat().st_mode)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_old_model(tmp_path):
    import resource

    path, model = tmp_path / "model.tblend", textblend.load(FORMAT_1)
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(ModelFileError, match=r"Cannot save .*File too large"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_weights_that_are_not_finite_make_no_model():
    weights = random_weights()
    with pytest.raises(ModelFileError, match="not all finite"):
        make_model(replace(weights, embeddings=weights.embeddings * np.nan))
