"""Random models with data that they mostly agree with, and a way to read the page."""

import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from cli.running import run

from textblend.runtime.building import StudentWeights, build_model
from textblend.text.vocabulary import build_vocabulary

WORDS = [a + b for a in ("ka", "lo", "mi", "nu", "pe", "ro") for b in ("bat", "den", "fig", "sol")]
VOCABULARY = list(build_vocabulary([" ".join(WORDS)] * 5, pieces=[], max_size=500))
MARKUP = '</p></table><script>alert(1)</script><img src="http://a.invalid/b" onerror=alert(2)>'
ODD_LABELS = [MARKUP, "$x^{$ {{ 7*7 }}", "返品と交換", "إرجاع", "long" * 200, "a&amp;b\x1b"]


def make_model(labels, task="single", noise=0.0):
    """Models that differ only in `noise` mostly agree."""
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(len(VOCABULARY), 8)) * (rng.random((len(VOCABULARY), 8)) < 0.3)
    head = rng.normal(size=(len(labels), 16)) * 3
    head += noise * rng.normal(size=head.shape) - head.mean(axis=1, keepdims=True)
    weights = StudentWeights(
        embeddings=embeddings.astype(np.float32),
        filters=[np.eye(8, dtype=np.float32)[:, None]],
        biases=[np.zeros(8, np.float32)],
        head=head.astype(np.float32),
        head_bias=np.full(len(labels), -2, np.float32),
    )
    thresholds = [0.5] * len(labels) if task == "multi" else None
    return build_model(
        weights, vocabulary=VOCABULARY, labels=labels, task=task, thresholds=thresholds, training={}
    )


def make_case(labels, task="single", n_rows=120, seed=0, more_texts=()):
    """Writes m.tblend, other.tblend and in.csv, and returns the model, texts and truths."""
    rng = np.random.default_rng(seed)
    texts = [" ".join(rng.choice(WORDS, rng.integers(1, 12))) for _ in range(n_rows)]
    texts += more_texts
    model = make_model(labels, task)
    model.save("m.tblend")
    make_model(labels, task, noise=1).save("other.tblend")
    truths = make_model(labels, task, noise=0.7).predict(texts)
    cells = map(json.dumps, truths) if task == "multi" else truths
    write(text=texts, label=cells, male=rng.integers(2, size=len(texts)))
    return model, texts, truths


def write(path="in.csv", **columns):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def evaluate(*flags, data="in.csv"):
    result = run("evaluate", "m.tblend", data, "--json", *flags)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*flags, data="in.csv"):
    result = run("evaluate", "m.tblend", data, *flags)
    assert result.exit_code == 1
    return result.stderr.splitlines()[-1]


def report(*flags):
    figures = evaluate("--report", "out.html", *flags)
    return figures, Page(Path("out.html").read_text(encoding="utf-8"))


class Page(HTMLParser):
    """The text of each section, the cells of its tables, and the figures in tiles."""

    def __init__(self, html):
        super().__init__()
        self.text, self.rows, self.figures, self.marks = {}, {}, {}, []
        self._section = self._figure = self._tag = None
        self.feed(html)
        self.text = {name: " ".join(text.split()) for name, text in self.text.items()}

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self._figure = attributes.get("data-figure")
        if tag == "section":
            self._section = attributes["id"]
        elif tag == "tr":
            self.rows.setdefault(self._section, []).append([])
        elif tag in ("td", "th"):
            self._tag = "cell"
            self.rows[self._section][-1].append("")
        elif tag == "mark" and "title" in attributes:
            self._tag = tag

    def handle_endtag(self, tag):
        self._figure = None
        if tag in ("td", "th", "mark"):
            self._tag = None

    def handle_data(self, data):
        self.text[self._section] = self.text.get(self._section, "") + data
        if self._figure:
            self.figures[self._figure] = data
        if self._tag == "cell":
            self.rows[self._section][-1][-1] += data
        elif self._tag == "mark":
            self.marks.append(data)
