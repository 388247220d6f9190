"""Fuzz targets: each takes any bytes, and raises only if it has found a fault.

test_fuzzing.py gives them seeded random input, and scripts/fuzz.py gives them libFuzzer's.
"""

import json
import pickle
import string
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from students import CORPUS, FRAGMENTS, VOCABULARY, make_model, outputs, random_weights

import textblend
from textblend.errors import ModelFileError
from textblend.runtime import container
from textblend.runtime.building import dequantise
from textblend.runtime.kernels import available_kernels, encode_texts
from textblend.runtime.table_model import TableModel

STORED = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.tblend"))]
NO_MODEL = container.pack({"architecture": "ensemble"}, {"weight": np.ones((2, 2), np.float32)})
PROBES = ["", " ".join(CORPUS), "refund ! " * 200]
TEXT_SEEDS = [*CORPUS, " ".join(CORPUS), "ab 1! " * 120]  # some longer than a kernel reads at once
N_TWINS = 6
SEEDS = {
    "model_bytes": [*STORED, NO_MODEL],
    "model_structure": [
        bytes([base, 0, change]) for base in range(2 * len(STORED) + 1) for change in range(4)
    ],
    "text": [bytes([index]) + text.encode() for index in range(N_TWINS) for text in TEXT_SEEDS],
}

KEYS = ["members", "task", "thresholds", "labels", "label_type", "student", "training", "widths"]
VALUES = [  # as JSON, since Python cannot write them all
    *map(json.dumps, [None, True, -1, 0, 1, 2, 3, 8, 9, 0.5, 1.0, np.nan]),
    *["1e999", "[]", "{}", "[1]", "[1,2,3]", "[0.5,0,1]", "[[]]"],
    *(f'"{word}"' for word in ["", "single", "multi", "score", "ensemble", "int", r"\ud800"]),
    *(f"[{digits}]" for digits in ["9" * 400, "9" * 5000]),
    *("[" * depth + "]" * depth for depth in (25, 600, 5000)),
]
TYPES = [np.int8, np.uint8, np.int16, np.int64, np.float16, np.float32, np.float64, bool]
STORED_TYPES = [b"I8", b"U8", b"F32", b"F16", b"BF16", b"F8_E4M3", b"F8_E8M0", b"F4", b"C64"]
NUMBERS = [0, 1, -1, 127, -128, 1024, -1024, 1025, 1e9, -1e9, 1e10, 1e-45, np.nan, np.inf]
PIECES = ["", "#", "##", "###", "####", "[PAD]", "-", "##-", "é" * 99, "a" * 13, "\0", "\u0301"]


class Choices:
    """Reads decisions off bytes, so that a small change of input changes the test little."""

    def __init__(self, data):
        self.data = bytearray(data[::-1])

    def byte(self):
        return self.data.pop() if self.data else 0

    def among(self, options):
        options = list(options)
        return options[self.byte() % len(options)]


def model_bytes(data):
    """Any bytes as a file, and again with the checksum that they would need."""
    _load_and_use(data)
    if repaired := resealed(data):
        _load_and_use(repaired)


def resealed(data):
    """The file with the checksum that it needs, or None if it cannot be taken apart."""
    with suppress(ModelFileError), container._parsing():
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return sealed(header["__metadata__"]["textblend"], safetensors.numpy.load(data))
    return None


def model_structure(data):
    """A stored file with some of its parts changed, under a valid checksum."""
    _load_and_use(changed_file(data, [*STORED, *STORED, NO_MODEL]))


def changed_file(data, files):
    """One of `files`, with the changes that `data` chooses and a valid checksum."""
    choose = Choices(data)
    metadata, tensors = container.unpack(choose.among(files))
    retype = [choose.among(STORED_TYPES) for _ in range(2)] if choose.byte() > 230 else None
    while choose.data:
        change = choose.among([_change_value, _change_tensor, _change_piece, _resize])
        with (
            np.errstate(all="ignore"),
            suppress(LookupError, ValueError),
        ):  # after an earlier change
            change(choose, metadata, tensors)
    text = json.dumps(metadata)
    for index, value in enumerate(VALUES):
        text = text.replace(f'"value {index}"', value)
    data = sealed(text, tensors)
    if retype:
        end = 8 + int.from_bytes(data[:8], "little")
        header = data[8:end].replace(*(b'"%s"' % name for name in retype))
        data = len(header).to_bytes(8, "little") + header + data[end:]
    return data


def text(data):
    """Every C kernel tokenises and predicts as Python and NumPy do."""
    reference, *natives = twins(Choices(data[:1]).among(range(N_TWINS)))
    # A byte that is not UTF-8 stands for an awkward fragment.
    texts = [data[1:].decode(errors="surrogateescape").translate(_FRAGMENT_OF_BYTE)]
    tokeniser = reference.student.tokeniser
    ids = tokeniser.encode(texts[0])
    # NumPy is by far the slowest, so for most inputs the kernels are compared with each other.
    expected = outputs(natives[0] if natives and sum(data) % 16 else reference, texts)
    for kernel, model in zip(available_kernels()[1:], natives, strict=True):
        assert encode_texts(tokeniser, texts, kernel=kernel)[0].tolist() == ids, kernel
        assert (abs(outputs(model, texts) - expected) < 1e-4 * (1 + abs(expected))).all(), kernel


_FRAGMENT_OF_BYTE = dict(zip(range(0xDC80, 0xDD00), ["\ud800", *FRAGMENTS * 2], strict=False))


@cache
def twins(index):
    """One model in each kernel, NumPy's first. The second's ASCII is not what the kernels scan."""
    unusual = ["[PAD]", "[UNK]", *(start + c for c in "ab-'\u0301" for start in ("", "##"))]
    unusual += [f"##{c * n}" for c in "ab" for n in (11, 12, 13, 31)] + list(string.digits)
    task, vocabulary, shape = [
        ("single", VOCABULARY, {}),
        ("multi", unusual, {"widths": (8, 1), "n_filters": 5, "ngram_dim": 16, "bits": 1}),
        ("score", VOCABULARY, {"widths": (4, 5), "n_filters": 65, "orders": (), "n_labels": 1}),
        ("single", VOCABULARY, {"token_table": True, "ngram_dim": 112, "orders": (2, 3)}),
        ("multi", VOCABULARY, {"token_table": True, "orders": (2, 3), "damps_repeats": True}),
        ("single", VOCABULARY, {"entries": (9, 2), "orders": (2, 3), "n_labels": 21}),
    ][index]
    weights = random_weights(n_tokens=len(vocabulary), **shape)
    file = make_model(weights, task=task, vocabulary=vocabulary).file
    return [TableModel(file, kernel=kernel) for kernel in available_kernels()]


def _load_and_use(data):
    """A file is refused with our own error, or else everything about it works."""
    with tempfile.NamedTemporaryFile(delete=False) as file:
        file.write(data)
    path = Path(file.name)
    try:
        kernels = available_kernels()
        model = textblend.load(path, kernel=kernels[sum(data[-32:]) % len(kernels)])
    except ModelFileError as error:
        assert len(str(error)) < 1000
        return
    finally:
        path.unlink()
    found = outputs(model, PROBES)
    assert np.isfinite(found).all()
    assert model.task == "score" or 0 <= found.min() <= found.max() <= 1
    assert model.predict(PROBES) == [model.predict(probe) for probe in PROBES]
    json.dumps(model.info(), allow_nan=False)
    pickle.dumps(model)
    dequantise(model)


def sealed(text, tensors):
    tensors = {name: np.asarray(t, order="C") for name, t in tensors.items() if name != "checksum"}
    tensors["checksum"] = np.frombuffer(container._checksum(text, tensors), np.uint8)
    return safetensors.numpy.save(tensors, {"textblend": text})


def _change_value(choose, metadata, _):
    parent = metadata
    while True:
        keys = [*parent, *KEYS] if isinstance(parent, dict) else range(len(parent))
        key = choose.among(keys)
        child = parent.get(key) if isinstance(parent, dict) else parent[key]
        if not (child and isinstance(child, dict | list) and choose.byte() % 4):
            break
        parent = child
    if choose.byte() % 8:
        parent[key] = f"value {choose.among(range(len(VALUES)))}"
    else:
        del parent[key]


def _change_tensor(choose, _, tensors):
    name = choose.among([*sorted(tensors), "ngram_table", "token_table"])
    tensor = tensors[name] = tensors[name].copy()
    match choose.byte() % 12:
        case 0:
            del tensors[name]
        case 1:
            tensors[choose.among(["filters.9", "head", "x" * 2000])] = tensor
        case 2:
            tensors[name] = tensor.astype(choose.among(TYPES))
        case 3:
            tensors[name] = choose.among([tensor[None], tensor.T, tensor[:0], tensor.flat[0]])
            tensors[name] = np.asarray(tensors[name])
        case kind:
            places = slice(None) if kind % 2 else slice(choose.byte(), None, choose.byte() + 1)
            tensor.reshape(-1)[places] = np.array(choose.among(NUMBERS)).astype(tensor.dtype)


def _change_piece(choose, _, tensors):
    pieces = tensors["vocabulary"].tobytes().split(b"\n")
    drawn = bytes(choose.byte() for _ in range(choose.byte() % 4))
    pieces[choose.byte() % len(pieces)] = choose.among(PIECES).encode() + drawn
    tensors["vocabulary"] = np.frombuffer(b"\n".join(pieces), np.uint8)


def _resize(choose, metadata, tensors):
    """Changes a size everywhere that it occurs, so that the file often stays valid."""
    sizes = {size for tensor in tensors.values() for size in tensor.shape}
    old, new = choose.among([1, *sorted(sizes)]), choose.among([0, 1, 2, 3, 8, 9, 16, 17, 64, 65])
    for name, tensor in tensors.items():
        shape = [new if size == old else size for size in tensor.shape]
        tensors[name] = np.resize(tensor, shape)
    if isinstance(metadata["student"], dict):
        groups = [tensor for name, tensor in sorted(tensors.items()) if "filters" in name]
        metadata["student"]["widths"] = [group.shape[1] for group in groups]
    if len(tensors["head"].shape) and tensors["head"].shape[0] == new:
        metadata["labels"] = list(map(str, range(new)))
