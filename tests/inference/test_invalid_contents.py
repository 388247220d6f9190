"""Files whose checksum is right but whose contents are not a model."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tiny_models
from tiny_models import TEXTS, model_of

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.errors import ModelFileError
from textblend.inference.loading import open_model
from textblend.runtime import container
from textblend.runtime.container import under
from textblend.runtime.model_file import ModelFile

GONE = object()
ODD_VALUES = [GONE, None, True, -1, 0, 1, 3, 10**400, 0.5, "x", [], [1], [3] * 8, [[]], {}]


def contents(model):
    return container.unpack(model.file.to_bytes())


def changed(tree, path, value):
    tree = branch = copy.deepcopy(tree)
    for key in path[:-1]:
        branch = branch[key]
    if value is GONE:
        del branch[path[-1]]
    else:
        branch[path[-1]] = value
    return tree


def paths_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield (key,)
        if isinstance(value, dict | list):
            yield from ((key, *path) for path in paths_in(value))


def check_refused_or_sound(metadata, tensors):
    try:
        model = open_model(ModelFile(metadata, tensors))
    except ModelFileError as error:
        assert len(str(error)) < 1000
        return
    assert np.isfinite(model.outputs(TEXTS)).all()
    json.dumps(model.info())


@pytest.fixture
def refuse(tmp_path):
    def check(metadata, tensors, message):
        container.write(tmp_path / "m.tblend", metadata, tensors)
        with pytest.raises(ModelFileError, match=rf"Cannot load .*m\.tblend: .*{message}"):
            textblend.load(tmp_path / "m.tblend")

    return check


@pytest.mark.parametrize("kind", ["bilstm", "vdcnn", "transformer", "ensemble"])
def test_an_empty_cut_or_changed_file_is_refused(kind, tmp_path):
    data = Path(__file__).with_name(f"format1-{kind}.tblend").read_bytes()
    for wrong in (b"", data[: len(data) // 2], data[:-99] + bytes([data[-99] ^ 1]) + data[-98:]):
        (tmp_path / "model").write_bytes(wrong)
        with pytest.raises(ModelFileError, match=r"empty|damaged"):
            textblend.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("kind", "path", "value", "message"),
    [
        ("bilstm", ["architecture"], "gru", "upgrade"),
        ("bilstm", ["architecture"], "lstm", "tensor"),
        ("bilstm", ["labels"], ["a", "b"], "wrong shape"),
        ("bilstm", ["network"], GONE, "settings are missing"),
        ("bilstm", ["network", "scale"], "1", "scale"),
        ("bilstm", ["network", "shift"], 1e300, "shift"),
        ("bilstm", ["network", "sizes", "pooling"], GONE, "incomplete"),
        ("bilstm", ["network", "sizes", "depth"], 2, "no size 'depth'"),
        ("bilstm", ["network", "sizes", "hidden_sizes"], [4096] * 8, "wrong shape"),
        ("vdcnn", ["network", "sizes", "n_layers"], 10, "9, 17, 29 or 49"),
        ("transformer", ["transformer"], [], "settings are missing"),
        ("transformer", ["transformer", "name"], GONE, "no name"),
        ("transformer", ["transformer", "max_tokens"], 31, "max_tokens"),
        ("transformer", ["labels"], ["a", "b"], "wrong shape"),
        ("ensemble", ["members"], [], "from 1 to 64"),
        ("ensemble", ["weights"], [0.5, 0.5], "weight for each"),
        ("ensemble", ["weights"], [0.5, 0.5, 0.5], "sum to 1"),
        ("ensemble", ["weights"], [1, 0.5, -0.5], "positive"),
        ("ensemble", ["members", 0, "architecture"], "ensemble", "cannot be an ensemble"),
        ("ensemble", ["members", 1, "labels", 0], "pear", "labels"),
    ],
)
def test_wrong_metadata_is_named(refuse, kind, path, value, message):
    metadata, tensors = contents(model_of(kind))
    refuse(changed(metadata, path, value), tensors, message)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_any_sizes_are_refused_or_work(name):
    metadata, tensors = contents(tiny_models.network(name))
    for key in metadata["network"]["sizes"]:
        for value in ODD_VALUES:
            check_refused_or_sound(changed(metadata, ("network", "sizes", key), value), tensors)


def test_any_metadata_of_an_ensemble_is_refused_or_works():
    members = [tiny_models.table("multi"), tiny_models.network("fasttext", "multi")]
    metadata, tensors = contents(tiny_models.ensemble_model(members, [1, 1]))
    for path in paths_in(metadata):
        for value in ODD_VALUES:
            check_refused_or_sound(changed(metadata, path, value), tensors)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("bilstm", "network.head.weight"),
        ("vdcnn", "network.embedding.weight"),
        ("transformer", "head"),
        ("ensemble", "members.1.network.head.weight"),
    ],
)
def test_a_wrong_tensor_is_named(refuse, kind, name):
    metadata, tensors = contents(model_of(kind))
    good = tensors.pop(name)
    refuse(metadata, tensors, "is missing")
    for wrong, message in [
        (good[1:], "wrong shape"),
        (good.astype(np.float64), "wrong type"),
        (good * np.nan, "out of range"),
        (good + 1e30, "out of range"),
    ]:
        refuse(metadata, tensors | {name: wrong}, message)
    for stray in ("extra", "members.3.head", name + "2"):
        refuse(metadata, tensors | {name: good, stray: good}, "unknown tensors")
    refuse(metadata, tensors | {name: good, "trained_on": good}, "trained_on")


def test_a_network_needs_its_own_kind_of_vocabulary_and_real_variances(refuse):
    metadata, tensors = contents(model_of("vdcnn"))
    words = contents(model_of("bilstm"))[1]["vocabulary"]
    refuse(metadata, tensors | {"vocabulary": words}, "vocabulary is invalid")
    name = next(name for name in tensors if name.endswith("running_var"))
    refuse(metadata, tensors | {name: -tensors[name]}, "out of range")


@pytest.mark.parametrize("member", [0, 1])
def test_any_settings_of_an_encoder_are_refused_or_work(member):
    metadata, tensors = container.read(Path(__file__).with_name("format2-ensemble.tblend"))
    metadata, tensors = metadata["members"][member], under(f"members.{member}.", tensors)
    for path in [(), *paths_in(metadata["transformer"]["encoder"])]:
        for value in [GONE, None, True, False, "x", "\ud800", [], ["max"] * 9]:
            wrong = changed(metadata, ("transformer", "encoder", *path), value)
            check_refused_or_sound(wrong, tensors)


def as_tensor(data):
    return np.frombuffer(data, np.uint8)


@pytest.mark.parametrize(
    ("file", "path", "value", "message"),
    [
        ("config.json", ["num_hidden_layers"], 10**6, "too many layers"),
        ("config.json", ["num_hidden_layers"], 2, "lacks some weights"),
        ("config.json", ["vocab_size"], 10**10, "lacks some weights"),
        ("config.json", ["hidden_size"], 4, "invalid"),
        ("config.json", ["model_type"], "unheard-of", "invalid"),
        ("tokenizer.json", ["model", "vocab", "parcel"], 16, "invalid"),
        ("tokenizer.json", ["model"], GONE, "invalid"),
    ],
)
def test_an_encoder_must_match_its_settings(refuse, file, path, value, message):
    metadata, tensors = contents(model_of("transformer"))
    settings = changed(json.loads(tensors[f"encoder.{file}"].tobytes()), path, value)
    tensors[f"encoder.{file}"] = as_tensor(json.dumps(settings).encode())
    refuse(metadata, tensors, message)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_an_encoder_needs_its_files(refuse, file):
    metadata, tensors = contents(model_of("transformer"))
    whole = tensors.pop(f"encoder.{file}")
    refuse(metadata, tensors, "encoder")
    refuse(metadata, tensors | {f"encoder.{file}": whole[:-20]}, "encoder")


@pytest.mark.parametrize(
    "file",
    ["../up.json", "model.py", "pytorch_model.bin", "adapter_config.json", "n" * 300 + ".txt"],
)
def test_an_encoder_holds_only_data_files(refuse, file):
    metadata, tensors = contents(model_of("transformer"))
    refuse(metadata, tensors | {f"encoder.{file}": as_tensor(b"{}")}, "cannot hold a file")


def test_an_encoder_needs_finite_weights(refuse):
    metadata, tensors = contents(model_of("transformer"))
    weights = safetensors.numpy.load(tensors["encoder.model.safetensors"].tobytes())
    weights[min(weights)] = weights[min(weights)] * np.nan
    tensors["encoder.model.safetensors"] = as_tensor(safetensors.numpy.save(weights))
    refuse(metadata, tensors, "out of range")
