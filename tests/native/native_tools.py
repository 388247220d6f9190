"""What the tests of the C library, and scripts/fuzz.py, build and feed it with."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from fuzzing import STORED
from students import SKIPPING, make_model, random_weights

from textblend.runtime.abstention import Scope
from textblend.runtime.building import with_scope

ROOT = Path(__file__).parents[2]
CORE = ROOT / "native/src"
LETTERS = "adeflnrtué"
VOCABULARY = ["[PAD]", "[UNK]", "refund", "late", "!", *LETTERS, *(f"##{c}" for c in LETTERS)]
# Words that libFuzzer would be slow to find by itself.
DICTIONARY = [
    *["null", "true", "false", "[]", "{}", "-0", "1e-320", "1e308", "0.5", r"\ud83d", r"\ude00"],
    *[r"\u0000", r"\n", "single", "multi", "score", "int", "str", "network", "kim-cnn", "##"],
]


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs {' and '.join(missing)}")


def run(*command, **options):
    """The standard output of a command that must succeed."""
    result = subprocess.run(command, capture_output=True, check=False, **options)
    assert result.returncode == 0, result.stderr[-5000:].decode(errors="replace")
    return result.stdout


def small_model(task="single", labels=None, **shape):
    shape = {"widths": (2,), "n_filters": 5, "dim": 7, "bits": 2, "orders": (2, 3)} | shape
    weights = random_weights(n_tokens=len(VOCABULARY), **shape)
    return make_model(weights, labels, task=task, vocabulary=VOCABULARY, rules=SKIPPING)


@cache
def seed_files():
    """The stored files of every format, and small ones with all that those lack."""
    scope = Scope(np.linspace(-3, 3, len(VOCABULARY), dtype=np.float32), 0.5, 0.1)
    cuts = {"n": 9, "cuts": [[0.9, 4, 0], [0.4, 9, 2]]}
    plain = {"threshold": 0.5, "min_precision": None, "coverage": None}
    chosen = {"threshold": 0.45, "min_precision": 0.9, "coverage": 0.5}
    wide = {"token_table": True, "ngram_dim": 32}
    files = [
        with_scope(small_model(), scope).file.changed(out_of_scope="other", calibration=cuts),
        with_scope(small_model(n_labels=40, orders=()), scope).file.changed(abstention=plain),
        small_model(labels=[-7, 0, 10**30], orders=(1,)).file.changed(abstention=chosen),
        small_model(labels=['"\\\0\n', "é語🦆", "\ud800"], is_diagonal=True, **wide).file,
        small_model("multi", **wide).file.changed(abstention=plain, thresholds=[0.9, 0, 1]),
        small_model("multi", n_labels=40, entries=(6, 2), damps_repeats=True).file,
        small_model("multi").file.changed(abstention=chosen, thresholds=[0.9, 0, 0.5]),
        small_model("score", n_labels=1, widths=(8, 1), n_filters=66).file.changed(
            calibration={"quantiles": [-1.5, 2e20]}
        ),
    ]
    return [*STORED, *(file.to_bytes() for file in files)]


def write_dictionary(path):
    spelt = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in DICTIONARY)
    path.write_text("".join(f'"{word}"\n' for word in spelt))
    return path
