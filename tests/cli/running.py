"""Toy models, and ways to run the command on them."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from textblend.cli.app import app
from textblend.runtime.building import StudentWeights, build_model
from textblend.text.vocabulary import build_vocabulary

COMMAND = [sys.executable, "-m", "textblend"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links or pipes")


def toy_weights(head, head_bias):
    """The first feature is the word "card" and the second "parcel"."""
    vocabulary = list(build_vocabulary(["card parcel"] * 5, pieces=[], max_size=500))
    embeddings = np.zeros((len(vocabulary), 2), np.float32)
    embeddings[[vocabulary.index("card"), vocabulary.index("parcel")]] = np.eye(2)
    weights = StudentWeights(
        embeddings=embeddings,
        filters=[np.eye(2, dtype=np.float32)[:, None]],
        biases=[np.zeros(2, np.float32)],
        head=np.array(head, np.float32),
        head_bias=np.array(head_bias, np.float32),
    )
    return weights, vocabulary


def save_model(labels=("other", "billing", "delivery"), training=None):
    """The word "card" gives the second label, "parcel" the third and any other the first."""
    weights, vocabulary = toy_weights([[0, 0, 0, 0], [5, 0, 0, 0], [0, 5, 0, 0]], [1, 0, 0])
    model = build_model(weights, vocabulary=vocabulary, labels=labels, training=training or {})
    model.save("m.tblend")


def save_multi_model():
    """The word "card" gives billing, and "parcel" gives delivery, more surely."""
    weights, vocabulary = toy_weights([[5, 0, 0, 0], [0, 7, 0, 0]], [-3, -3])
    model = build_model(
        weights,
        vocabulary=vocabulary,
        labels=["billing", "delivery"],
        task="multi",
        thresholds=[0.5, 0.5],
        training={},
    )
    model.save("m.tblend")


def save_score_model():
    """The word "card" scores about 4, and any other -1.5."""
    weights, vocabulary = toy_weights([[5.5, 0, 0, 0]], [-1.5])
    model = build_model(
        weights, vocabulary=vocabulary, labels=["rating"], task="score", training={}
    )
    model.save("m.tblend")


def run(*arguments, input=None):
    return CliRunner().invoke(app, arguments, input=input, catch_exceptions=False)


def labels_in(output):
    return [json.loads(line)["label"] for line in output.splitlines()]


@contextmanager
def live_predict(*arguments):
    """Yields the process, and a function that sends a line and waits for the answer."""
    command = [*COMMAND, "predict", "m.tblend", *arguments]
    with ThreadPoolExecutor(1) as pool, subprocess.Popen(command, bufsize=0, **PIPES) as process:

        def ask(line, parse=labels_in):
            process.stdin.write(line)
            return parse(pool.submit(process.stdout.readline).result(timeout=60))

        try:
            yield process, ask
        finally:
            process.kill()
