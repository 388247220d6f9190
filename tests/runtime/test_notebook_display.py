"""What a notebook shows of a model."""

from html.parser import HTMLParser

import pytest
from students import make_model, random_weights

from textblend.runtime.abstention import NEVER, Abstention
from textblend.runtime.building import with_abstention, with_training
from textblend.units import show_size

STUDENT = {"name": "blended student", "accuracy": 0.9, "bytes": 52_000, "microseconds": 1.26}
RECORD = {
    "metric": "accuracy",
    "weighted": False,
    "kept": "blended student",
    "results": [STUDENT | {"name": "teacher", "accuracy": 0.925, "bytes": 9e7}, STUDENT],
}


class Shown(HTMLParser):
    def __init__(self, model):
        super().__init__()
        self.tags, self.text, self.html = set(), "", model._repr_html_()
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.text += "|" if tag == "td" else ""

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("task", "words"),
    [("single", "one of 3 labels"), ("multi", "any of 3 labels"), ("score", "a score")],
)
def test_a_model_says_what_it_is(task, words):
    model = make_model(task=task)
    text = Shown(model).text
    assert f"cnn, predicts {words}" in text and " ".join(model.labels) in text
    assert f"Size|{show_size(model.n_bytes)}" in text and "Training" not in text


def test_training_results_are_shown_with_the_kept_model_marked():
    text = Shown(with_training(make_model(), RECORD)).text
    assert "|teacher|92.5%|90.0 MB|1.3|blended student (kept)|90.0%|52 kB|1.3" in text


@pytest.mark.parametrize("value", [None, "<b>", [], [{}], [7], 10**400], ids=lambda v: str(v)[:9])
def test_a_record_of_another_form_is_left_out(value):
    records = [RECORD | {key: value} for key in (*RECORD, "failure")]
    records += [RECORD | {"results": [STUDENT | {key: value}]} for key in STUDENT]
    for record in records:
        shown = Shown(with_training(make_model(), record))
        assert "label 0" in shown.text and "b" not in shown.tags


def test_labels_and_messages_are_shown_as_text():
    labels = ["<script>alert(1)</script>", "a &amp; b\x1b\ud800", "x" * 5000]
    record = {"failure": {"message": "<img src=x>"}}
    shown = Shown(with_training(make_model(labels=labels), record))
    assert not {"script", "img"} & shown.tags
    assert "<script>alert(1)</script> a &amp; b\\u001b\\ud800 " + "x" * 59 + "…" in shown.text
    assert "Training failed|<img src=x>" in shown.text


def test_only_the_first_of_many_labels_are_listed():
    shown = Shown(make_model(random_weights(n_labels=10_000, n_filters=1)))
    assert "one of 10,000 labels" in shown.text and "label 29 and 9,970 more" in shown.text
    assert len(shown.html) < 10_000


def test_abstention_is_shown():
    model = make_model()
    assert "Abstains" not in Shown(model).text
    assert "below a probability of 0.8|" in Shown(model.abstaining(threshold=0.8)).text
    assert "precision of 98%" in Shown(with_abstention(model, Abstention(0.7, 0.98, 0.5))).text
    assert "Abstains|always" in Shown(with_abstention(model, Abstention(NEVER, 0.98, 0.0))).text
