"""What can be read out of the files that training writes."""

import hashlib
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support_desk import ALONE, SHARED, evaluate, messages, run, save, save_texts

import textblend

CARD, PASSWORD, NAME, PRODUCT = (
    "4929187304561182",
    "tromboneweasel",
    "okonkwoadeyemi",
    "flurbmaster",
)
TAUGHT = "--set teacher_steps=60 --set n_scored=500 --set student_steps=120 --set baseline=false"


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual, other = messages(300), iter(messages(30, seed=1))

    def adding(words, n_rows):
        return [(f"{text} {words}", x) for (text, x), _ in zip(other, range(n_rows), strict=False)]

    text, label = next(other)
    found = [
        *usual,
        *adding(f"{CARD} again {CARD}", 6),
        *adding(f"{PASSWORD} {PASSWORD}", 2),
        *[(f"ticket {number} {NAME} {text}", label) for number in range(8)],
        *adding(PRODUCT, 6),
    ]
    save("data.csv", found)
    return found


def readable(*paths):
    files = [file for path in map(Path, paths) for file in (path, *path.rglob("*"))]
    data = b"".join(file.read_bytes() for file in files if file.is_file())
    return {word for word in (CARD, PASSWORD, NAME, PRODUCT) if word.encode() in data}


def test_a_model_and_its_export_hold_only_words_that_unrelated_rows_share():
    run(f"train data.csv -o m.tblend {ALONE}")
    assert readable("m.tblend") == {PRODUCT}
    run("export m.tblend -o exported")
    assert readable("exported") == {PRODUCT}


def test_a_saved_teacher_and_an_ensemble_hold_no_more():
    run(f"train data.csv -o m.tblend --teacher bilstm {TAUGHT} --save-teacher t.tblend --ensemble")
    assert readable("t.tblend") == readable("m.tblend") == {PRODUCT}


def test_rows_that_come_again_as_unlabelled_texts_count_once(rows):
    save_texts("more.txt", rows * 3)
    run(f"train data.csv -o m.tblend --unlabelled more.txt {ALONE}")
    assert readable("m.tblend") == {PRODUCT}


@pytest.mark.parametrize("more", ["", "--unlabelled data.csv"])
def test_a_message_that_was_sent_to_many_names_counts_once(rows, more):
    text = " ".join(SHARED[:15])
    sent = [(f"{text} {PASSWORD} {name}", "billing") for name in SHARED]
    save("data.csv", rows[:300] + sent)
    run(f"train data.csv -o m.tblend {more} {ALONE}")
    assert readable("m.tblend") == set()


def test_the_best_model_within_a_size_holds_no_more():
    run(f"train data.csv -o m.tblend {ALONE} --set student_vocabulary_size=500")
    assert readable("m.tblend") == {PRODUCT}


@pytest.mark.parametrize("tokens", ["pieces", "words"])
def test_a_language_model_holds_no_more(tokens):
    sizes = "--set embedding_size=8 --set hidden_sizes=8 --set batch_size=4 --set steps=2"
    run(f"lm train data.csv -o lm.tblend --tokens {tokens} {sizes}")
    assert readable("lm.tblend") == {PRODUCT}


def table_of(model):
    model.save("table.tblend")
    tensors = safetensors.numpy.load_file("table.tblend")
    return next(
        tensors[name] for name in tensors if name.endswith(("ngram_table", "bigrams.weight"))
    )


@pytest.mark.parametrize("model", ["cnn", "fasttext"])
def test_an_ngram_of_one_row_has_no_weight(model):
    """The rows pair common words at random, so nearly every pair and triple is in one row alone."""
    rng = random.Random(0)
    cues = {"yes": "really good", "no": "good really"}
    labels = list(cues) * 100
    save("data.csv", [(f"{cues[x]} {' '.join(rng.sample(SHARED, 8))}", x) for x in labels])
    steps = "--set alone_steps=1" if model == "cnn" else "--set n_buckets=100000"
    run(f"train data.csv -o m.tblend --model {model} --teacher none {steps} --set augment=false")
    table = table_of(textblend.load("m.tblend"))
    # Each word has a weight, as have the cues' n-grams and the few that three rows share by chance.
    # The rows have over 1,400 different pairs.
    assert 0 < np.count_nonzero(table.any(axis=1)) < 2 * len(SHARED)


def test_no_file_names_a_folder_or_confirms_a_guessed_text(encoder_folder, rows, tmp_path):
    vectors = tmp_path / "private-vectors.txt"
    vectors.write_text("".join(f"{word} {' 0.5' * 15} {i}\n" for i, word in enumerate(SHARED)))
    line = f"train data.csv --teacher {encoder_folder} --vectors {vectors} {TAUGHT}"
    run(f"{line} -o m.tblend --save-teacher t.tblend")
    run("train data.csv -o n.tblend --teacher t.tblend --set student_steps=120 --set n_scored=500")
    run("ensemble m.tblend n.tblend t.tblend -o all.tblend")
    run("export m.tblend -o exported")
    digests = [hashlib.blake2b(text.encode(), digest_size=8).digest() for text, _ in rows]
    private = [str(tmp_path), encoder_folder.name, vectors.name, "t.tblend"]
    for path in [*tmp_path.glob("*.tblend"), *Path("exported").iterdir()]:
        data = path.read_bytes()
        assert not [name for name in private if f'{name}\\"'.encode() in data], path
        assert str(tmp_path.parent).encode() not in data, path
        assert not any(digest in data for digest in digests), path

    assert "--teacher again" in run("train data.csv -o again.tblend --config m.tblend", code=1)
    run(f"{line} -o again.tblend --config m.tblend")
    first, again = (textblend.load(name).outputs(SHARED) for name in ("m.tblend", "again.tblend"))
    assert (first == again).all()


def test_training_data_is_recognised_as_a_whole_but_not_text_by_text(rows):
    run(f"train data.csv -o m.tblend {ALONE}")
    save("some.csv", rows[:5])
    save("other.csv", messages(300, seed=2))
    overlaps = [
        evaluate(f"m.tblend {x}.csv")["training_overlap"] for x in ("data", "some", "other")
    ]
    assert overlaps == [pytest.approx(1, abs=0.25), 0, 0]  # three standard errors
