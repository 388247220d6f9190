import pickle
import random
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from adapter_kit import CUES, QUICK, cue_model, cue_rows, shorten_training
from doc_pages import run_example
from numpy.testing import assert_allclose, assert_array_equal

import textblend
from textblend import fasttext
from textblend.errors import ConfigError, DataError, ModelFileError

TEXTS = ["my parcel", "card please", "login again"]
CUTS = [(1, 0.0), (2, 0.0), (-1, 0.0), (9, 0.0), (-1, 0.5), (2, 1.1)]
LINES = [
    *(f"__label__{label} {text}" for text, label in zip(*cue_rows(60), strict=True)),
    *["__label__account login now"] * 2,
    "card today __label__billing",
]


def write(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return str(path)


def train(path, **arguments):
    return fasttext.train_supervised(path, **{"teacher": "none", **QUICK, **arguments})


def plan_of(model, tmp_path):
    model.save_model(tmp_path / "saved.bin")
    return textblend.load(tmp_path / "saved.bin").info()["training"]["plan"]


def wrapped(tmp_path, model):
    model.save(tmp_path / "m.tblend")
    return fasttext.load_model(tmp_path / "m.tblend")


def layout(value):
    """Everything about a result but the probabilities themselves."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape
    if isinstance(value, list | tuple):
        return type(value), [layout(item) for item in value]
    return type(value)


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "rows.train", LINES)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Ours and the real one, trained on the same file."""
    real = pytest.importorskip("fasttext")
    path = write(tmp_path_factory.mktemp("fasttext") / "rows.train", LINES)
    # With fewer than ten threads, fastText leaves part of its matrix uninitialised.
    theirs = real.train_supervised(path, thread=12, bucket=10, dim=10, epoch=50, lr=0.5, verbose=0)
    return train(path, alone_steps=100), theirs


def test_the_labels_are_those_of_fasttext(pair):
    ours, theirs = pair
    assert ours.labels == theirs.labels == ours.get_labels() == theirs.get_labels()
    assert ours.predict(TEXTS)[0] == theirs.predict(TEXTS)[0]


@pytest.mark.parametrize(("k", "threshold"), CUTS)
def test_predictions_have_the_shapes_of_fasttexts(pair, k, threshold, monkeypatch):
    ours, theirs = pair
    for texts in TEXTS, []:
        assert layout(ours.predict(texts, k, threshold)) == layout(
            theirs.predict(texts, k, threshold)
        )
    found = ours.predict(TEXTS[0], k, threshold)
    with monkeypatch.context() as patch:  # fastText relies on what copy=False meant in NumPy 1
        patch.setattr(np, "array", lambda values, copy: np.asarray(values))
        expected = theirs.predict(TEXTS[0], k, threshold)
    assert layout(found) == layout(expected)
    assert found[0][:1] == expected[0][:1]


@pytest.mark.parametrize(("k", "threshold"), [(1, 0.0), (-1, 0.0), (-1, 0.5), (2, 1.1)])
def test_test_counts_as_fasttext_does(pair, k, threshold, tmp_path):
    rng = random.Random(k)
    labels = [f"__label__{name}" for name in (*CUES, "Billing", "unknown")]
    mixed = [" ".join([*rng.sample(labels, rng.randrange(4)), text]) for text in cue_rows(99)[0]]
    for lines in [*mixed, ""], [], ["no label"]:
        path = write(tmp_path / "rows.valid", lines)
        found, expected = (model.test(path, k, threshold) for model in pair)
        assert layout(found) == layout(expected)
        assert_allclose(found, expected)


def test_a_line_with_no_text_is_scored_as_by_fasttext(pair, tmp_path):
    path = write(tmp_path / "rows.valid", ["__label__billing", "__label__account login"])
    assert pair[0].test(path, k=-1) == pair[1].test(path, k=-1) == (2, 1 / 3, 1)


def test_a_file_of_fasttexts_own_is_explained(pair, tmp_path):
    pair[1].save_model(str(tmp_path / "theirs.bin"))
    with pytest.raises(ModelFileError, match=r"fastText's own.*Train again"):
        fasttext.load_model(tmp_path / "theirs.bin")


def test_saving_leaves_a_file_of_fasttexts_own_as_it_is(pair, tmp_path):
    ours, theirs = pair
    path = tmp_path / "theirs.bin"
    theirs.save_model(str(path))
    before = path.read_bytes()
    (tmp_path / "link.bin").symlink_to(path)
    for name in str(path), path, tmp_path / "link.bin":
        with pytest.raises(ModelFileError, match=r"fastText's own.*another name"):
            ours.save_model(name)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "content",
    [
        b"__label__billing my card\n",
        b"2 1\ncard 0.5\nparcel -0.5\n",
        b"\x64\0\0\0\5\0\0\0" * 20,
        safetensors.numpy.save({"weights": np.ones(3)}),
    ],
    ids=["training data", "vectors", "fastText before its files had a mark", "safetensors"],
)
def test_saving_replaces_no_file_but_a_textblend_model_or_an_empty_one(content, tmp_path):
    model, path = wrapped(tmp_path, cue_model()), tmp_path / "model.bin"
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="Will not replace"):
        model.save_model(path)
    assert path.read_bytes() == content
    path.write_bytes(b"")
    for _ in range(2):
        model.save_model(path)
    assert fasttext.load_model(path).labels == model.labels


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shorten_training(monkeypatch)
    write("tickets.train", LINES)
    write("tickets.valid", LINES[:9])
    found = run_example("python.md", "In place of fastText")
    assert (found["n"], found["precision"], found["recall"]) == (9, 1, 1)
    assert found["labels"][0] == "__label__delivery"
    assert found["probabilities"].shape == (2,)


@pytest.mark.parametrize("task", ["single", "multi"])
@pytest.mark.parametrize(("k", "threshold"), CUTS)
def test_only_k_and_the_threshold_cut_the_models_probabilities(task, k, threshold, tmp_path):
    source = cue_model(task).abstaining(threshold=0.999)
    model = pickle.loads(pickle.dumps(wrapped(tmp_path, source)))
    texts = ["card", "parcel\ncard\n", "", "parcel"]
    for text, labels, values in zip(texts, *model.predict(iter(texts), k, threshold), strict=True):
        pairs = zip(source.predict_proba(text).tolist(), model.labels, strict=True)
        expected = [pair for pair in sorted(pairs, reverse=True) if pair[0] >= threshold]
        assert list(zip(values, labels, strict=True)) == expected[: None if k == -1 else k]
        alone = model.predict(text, k, threshold)
        assert list(alone[0]) == labels
        assert_array_equal(alone[1], values)


def test_labels_in_a_text_are_not_read(tmp_path):
    model = wrapped(tmp_path, cue_model())
    assert model.predict("__label__card parcel")[0] == ("__label__delivery",)
    assert model.predict(["parcel __label__card"])[0] == [["__label__delivery"]]


@pytest.mark.parametrize("labels", [[3, 1, 2], ["__label__3", "__label__1", "__label__2"]])
def test_any_label_gets_one_prefix(labels, tmp_path):
    model = wrapped(tmp_path, cue_model(labels=labels))
    assert model.labels == ["__label__3", "__label__1", "__label__2"]
    assert model.test(write(tmp_path / "rows", ["__label__1 card"])) == (1, 1, 1)


def test_mistakes_with_a_model_are_named(tmp_path):
    model = wrapped(tmp_path, cue_model())
    for arguments in {"k": 0}, {"k": -2}, {"k": 1.5}, {"threshold": None}, {"threshold": np.nan}:
        with pytest.raises(ConfigError, match=f"{next(iter(arguments))} must be"):
            model.predict("card", **arguments)
    with pytest.raises(DataError, match="position 5000 is None"):
        model.predict(["card"] * 5000 + [None])
    with pytest.raises(DataError, match="not NoneType"):
        model.predict(None)
    with pytest.raises(DataError, match="Cannot read"):
        model.test(tmp_path / "absent")
    with pytest.raises(ModelFileError, match="No such file"):
        fasttext.load_model(tmp_path / "absent")
    with pytest.raises(ModelFileError, match="gives a score"):
        wrapped(tmp_path, cue_model("score"))


def test_fasttexts_arguments_are_taken_or_named_in_a_warning(data, tmp_path, capsys):
    endings = "arrived broken on friday", "went missing last week", "never worked for anybody"
    held_out = [f"__label__{label} {cue} {end}" for label, cue in CUES.items() for end in endings]
    valid = write(tmp_path / "valid", [*held_out, "__label__unknown card"])
    vectors = write(tmp_path / "words.vec", ["2 8", "card" + " 0.5" * 8, "parcel" + " -0.5" * 8])
    with pytest.warns(UserWarning, match="ignores fastText's|Word vectors cover") as warned:
        model = train(
            data,
            **{"epoch": 25, "word_ngrams": 2, "seed": 7, "verbose": 0, "label": "__label__"},
            **{"autotuneValidationFile": valid, "autotuneDuration": 90},
            pretrainedVectors=vectors,
        )
    assert [warning.filename for warning in warned] == [__file__] * 2
    assert re.search("ignores fastText's epoch, wordNgrams.*is 90 s", str(warned[0].message))
    plan = plan_of(model, tmp_path)
    assert [plan[key] for key in ("seed", "time_budget", "n_valid")] == [7, 90, 9]
    assert "Word vectors cover 2 of" in str(warned[1].message)
    assert plan["vectors"] and tmp_path.name not in plan["vectors"]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("loss", ["softmax", "ova"])
def test_the_loss_decides_whether_labels_compete(loss, tmp_path, capsys):
    both = [f"__label__billing __label__delivery card parcel {text}" for text in cue_rows(30)[0]]
    odd = ["no label", "__label__billing", "__label__rare text"]
    model = train(write(tmp_path / "rows", LINES + both + odd), loss=loss, minCountLabel=2)
    assert "left out 3 of its lines" in capsys.readouterr().err
    labels, values = model.predict(both[0], k=-1)
    assert labels[2:] == ("__label__account",)
    assert values.sum() > 1.2 if loss == "ova" else values.sum() == pytest.approx(1)


def test_labels_are_kept_as_spelt(tmp_path):
    names = ["A", "a", "[a,b]", "0.5", "é"]
    cues, rng = ["card", "parcel", "login", "refund", "crash"], random.Random(0)
    lines = [
        f"__label__{name} {cue} {''.join(rng.choices('abcdefgh', k=8))}"
        for name, cue in zip(names, cues, strict=True)
        for _ in range(12)
    ]
    model = train(write(tmp_path / "rows.csv", lines), alone_steps=20)
    assert model.labels == [f"__label__{x}" for x in names]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"epochs": 5}, ConfigError, "Unknown setting 'epochs'"),
        ({"label_prefix": "#"}, ConfigError, "must start with __label__"),
        ({"loss": "hinge"}, ConfigError, "loss must be"),
        ({"minCountLabel": "2"}, ConfigError, "minCountLabel must be"),
        ({"autotuneModelSize": "2M", "model": "lstm"}, ConfigError, "max_size"),
        ({"minCountLabel": 99}, DataError, "no line with both"),
    ],
)
def test_bad_arguments_are_named(data, arguments, error, message):
    with pytest.raises(error, match=message):
        fasttext.train_supervised(data, **arguments)
