import base64
import hashlib

import numpy as np
import pytest
from students import make_model, random_weights

import textblend
from textblend.runtime import container
from textblend.runtime.building import with_training
from textblend.runtime.overlap import TextSketch

TRAINED = [f"text {i}" for i in range(3000)]


def model_of(texts):
    return with_training(make_model(random_weights()), {"sketches": [TextSketch(texts).stored()]})


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_share_of_training_texts_is_estimated(share):
    n_seen = int(1000 * share)
    sketch = TextSketch(TRAINED[:n_seen] + [f"other {i}" for i in range(1000 - n_seen)])
    error = np.sqrt((len(TRAINED) / 1024 + 2) / 1000)  # the other texts' variance, and the noise's
    assert sketch.share_seen_by(model_of(TRAINED)) == pytest.approx(share, abs=3 * error)


def test_a_guessed_text_cannot_be_confirmed():
    """Even for a model of ten texts, the best guess from a text's counter is right under 74%.

    That is e / (1 + e), the limit under differential privacy with ε = 1.
    """

    def votes_present(texts, guess):
        counters = np.frombuffer(base64.b64decode(TextSketch(texts).stored()), np.int8)
        digest = int.from_bytes(hashlib.blake2b(guess.encode(), digest_size=8).digest(), "little")
        return counters[digest % 1024] * (1 if digest >> 63 else -1) > 0

    right = []
    for trial in range(1000):
        guess, *others = (f"trial {trial} text {i}" for i in range(11))
        right += [votes_present([guess, *others], guess), not votes_present(others, guess)]
    assert np.mean(right) < np.e / (1 + np.e) + 3 * (0.25 / len(right)) ** 0.5


def test_knowing_every_text_does_not_give_the_sketch(real_noise):
    """Or whoever knew all the texts but one could try guesses until the sketch came out."""
    assert TextSketch(TRAINED).stored() != TextSketch(TRAINED).stored()


def test_digests_in_an_older_file_become_a_sketch_and_are_not_saved_again(tmp_path):
    digests = [hashlib.blake2b(text.encode(), digest_size=8).digest() for text in TRAINED]
    metadata, tensors = container.unpack(make_model(random_weights()).file.to_bytes())
    listed = {"trained_on": np.frombuffer(b"".join(digests), "<u8")}
    container.write(tmp_path / "old.tblend", metadata, tensors | listed)
    textblend.load(tmp_path / "old.tblend").save(tmp_path / "new.tblend")
    assert digests[0] not in (tmp_path / "new.tblend").read_bytes()
    assert TextSketch(TRAINED).share_seen_by(textblend.load(tmp_path / "new.tblend")) > 0.85
