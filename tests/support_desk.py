"""Made-up messages with a realistic spread of words, and the command run on them."""

import csv
import json
import random
import string
from pathlib import Path

from typer.testing import CliRunner

from textblend.cli.app import app

ALONE = "--teacher none --set alone_steps=150 --set embedding_size=16 --set n_filters=16"
TOPICS = ("billing", "delivery", "account", "returns")

_RNG = random.Random(0)


def _words(n_words):
    return ["".join(_RNG.choices(string.ascii_lowercase, k=6)) for _ in range(n_words)]


SHARED = _words(150)
OWN = {topic: _words(25) for topic in TOPICS}


def messages(n_rows, topics=TOPICS[:3], seed=0):
    """Each has ten words that say nothing and three of its topic."""
    rng, rows = random.Random(seed), []
    for row in range(n_rows):
        topic = topics[row % len(topics)]
        words = rng.choices(SHARED, k=10) + rng.choices(OWN[topic], k=3)
        rows.append((" ".join(rng.sample(words, len(words))), topic))
    return rows


def mislabelled(rows, share, seed=0):
    """That share of the rows get a label at random."""
    rng, labels = random.Random(seed), sorted({label for _, label in rows})
    return [(text, rng.choice(labels) if rng.random() < share else label) for text, label in rows]


def save(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def save_texts(name, rows):
    Path(name).write_text("".join(f"{text}\n" for text, _ in rows))


def run(line, code=0):
    """What the command printed, on one line. With `code=None` it may succeed or fail."""
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert code in (None, done.exit_code), done.output
    return " ".join(done.output.split())


def evaluate(line):
    done = CliRunner().invoke(app, ["evaluate", *line.split(), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)
