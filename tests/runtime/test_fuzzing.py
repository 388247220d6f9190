"""A short run of each fuzz target. test_sanitisers.py runs this file again, instrumented."""

import random

import fuzzing
import pytest

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_a_file_with_changed_bytes_is_refused_or_works():
    rng = random.Random(0)
    for _ in range(150):
        data = bytearray(rng.choice([*fuzzing.STORED, fuzzing.NO_MODEL]))
        end = rng.choice([len(data), 8 + int.from_bytes(data[:8], "little")])
        for _ in range(rng.choice([1, 1, 5])):
            data[rng.randrange(end)] = rng.choice([rng.randrange(256), *b'0129"[{'])
        fuzzing.model_bytes(bytes(data))


def test_a_file_with_changed_parts_is_refused_or_works():
    rng = random.Random(0)
    for _ in range(400):
        fuzzing.model_structure(rng.randbytes(rng.choice([8, 8, 16, 32])))


def test_kernels_agree_on_any_text():
    rng = random.Random(0)
    alphabets = [bytes(range(256)), bytes(range(128)), b"ab1 ", b"ab-'\xcc\x81"]
    for _ in range(400):
        body = rng.choices(rng.choice(alphabets), k=rng.choice([3, 64, 400]))
        fuzzing.text(rng.randbytes(1) + bytes(body))
