import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from students import make_model, random_weights

import textblend
from textblend.errors import ModelFileError
from textblend.runtime import container
from textblend.runtime.kernels import available_kernels

FORMAT_1 = Path(__file__).with_name("format1.tblend")


@pytest.fixture
def load_bytes(tmp_path):
    def load(data):
        (tmp_path / "model.tblend").write_bytes(data)
        return textblend.load(tmp_path / "model.tblend")

    return load


@pytest.mark.parametrize("kernel", available_kernels())
def test_a_format_1_model_predicts_as_it_always_has(kernel):
    """These two files are never regenerated: a failure here means that users' models changed."""
    expected = json.loads(FORMAT_1.with_suffix(".json").read_bytes())
    found = textblend.load(FORMAT_1, kernel=kernel).predict_proba(list(expected))
    np.testing.assert_allclose(found, list(expected.values()), atol=1e-5)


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
        (safetensors.numpy.save({}, {"textblend": '{"format_version": 2}'}), "upgrade textblend"),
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


def test_a_valid_container_with_invalid_tensors_is_refused(load_bytes):
    metadata, tensors = container.unpack(FORMAT_1.read_bytes())
    variants = [{**tensors, "extra": np.zeros(1)}]
    for name, tensor in tensors.items():
        variants.append({other: value for other, value in tensors.items() if other != name})
        wrong = [tensor[1:], tensor[:0], tensor[None], tensor.astype(np.float64)]
        if tensor.dtype == np.float32:
            wrong += [np.full_like(tensor, value) for value in (np.nan, np.inf, -1e30)]
        elif tensor.dtype != np.int8:  # the biases and the vocabulary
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


def test_weights_that_are_not_finite_make_no_model():
    weights = random_weights()
    with pytest.raises(ModelFileError, match="not all finite"):
        make_model(replace(weights, embeddings=weights.embeddings * np.nan))
