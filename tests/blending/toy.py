"""A task that one word decides, and a plan that learns it in moments."""

import random

from textblend.training.clock import Clock, Reporter

CUES = {"zebra": ["refund", "invoice"], "apple": ["parcel", "courier"], "mango": ["login", "reset"]}
FILLER = ["my", "the", "please", "today", "help", "is", "again", "with", "about", "now"]
QUICK = {
    "embedding_size": 16,
    "n_filters": 16,
    "alone_steps": 120,
    "teacher_steps": 40,
    "n_scored": 1500,
    "student_steps": 150,
}


def examples(n_rows, seed=0, cues=CUES):
    rng, rows = random.Random(seed), []
    for row in range(n_rows):
        label = list(cues)[row % len(cues)]
        words = rng.choices(FILLER, k=rng.randint(2, 6))
        words.insert(rng.randrange(len(words)), rng.choice(cues[label]))
        rows.append((" ".join(words), label))
    return rows


def stage(seconds=1e6):
    return Clock(seconds, Reporter()).stage("test")


class Notices(Reporter):
    def __init__(self):
        self.text = ""

    def notice(self, message):
        self.text += message + "\n"
