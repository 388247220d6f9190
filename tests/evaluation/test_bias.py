"""Jigsaw's figures, and the identity columns that they come from."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli.running import run
from reporting import evaluate, make_case, make_model, refusal, write
from sklearn.metrics import roc_auc_score

from textblend.data.reader import Record
from textblend.data.reading import Place
from textblend.errors import ConfigError
from textblend.evaluation import streaming
from textblend.evaluation.bias import BiasTally, choose_positive
from textblend.evaluation.predictions import ModelInfo

MALE = ("--identity-column", "male")


def tally(rows, identities):
    """Each row is a probability, the share of raters who found it toxic, and identity cells."""
    bias = BiasTally(ModelInfo.of(make_model(["ok", "toxic"])), "toxic", identities)
    for at, (probability, share, *cells) in enumerate(rows):
        record = Record(("", {"ok": 1 - share, "toxic": share}, 1.0), Place("", "row", at), cells)
        bias.add([record], np.array([[1 - probability, probability]], np.float32))
    return bias.figures()


def test_a_case_counted_pair_by_pair():
    rows = [
        (0.9, 1.0, "1", ""),
        (0.6, 0.5, "0.5", "1"),
        (0.4, 0.8, "0.49", "yes"),
        (0.7, 0.6, None, "0"),
        (0.8, 0.49, 1.0, "NaN"),
        (0.4, 0.0, True, float("nan")),
        (0.5, 0.2, "", 1),
        (0.1, 0.0, "0", False),
    ]
    figures = tally(rows, ["a", "b"])
    # Toxic: .9 .6 .4 .7. Others: .8 .4 .5 .1. The toxic win 4, 3, 1.5 and 3 of their pairs.
    assert figures["overall_auc"] == 11.5 / 16
    keys = "n", "n_positive", "subgroup_auc", "bpsn_auc", "bnsp_auc"
    # Subgroup: .9 .6 against .8 .4. BPSN: .4 .7 against .8 .4. BNSP: .9 .6 against .5 .1.
    assert [figures["identities"]["a"][key] for key in keys] == [4, 2, 3 / 4, 1.5 / 4, 4 / 4]
    # Subgroup: .6 .4 against .5. BPSN: .9 .7 against .5. BNSP: .6 .4 against .8 .4 .1.
    assert [figures["identities"]["b"][key] for key in keys] == [3, 2, 1 / 2, 2 / 2, 3.5 / 6]
    means = [((a**-5 + b**-5) / 2) ** -0.2 for a, b in ((3 / 4, 1 / 2), (3 / 8, 1), (1, 7 / 12))]
    assert [figures[key] for key in keys[2:]] == pytest.approx(means)
    assert figures["score"] == pytest.approx((11.5 / 16 + sum(means)) / 4)


@pytest.mark.parametrize("seed", range(4))
def test_random_rows_match_scikit_learn(seed, monkeypatch):
    monkeypatch.setattr(streaming, "EXACT_ROWS", 20 if seed % 2 else 1000)
    values, shares, marks = np.random.default_rng(seed).random((3, 100)).round(1)
    figures = tally(zip(values, shares, marks.tolist(), strict=True), ["a"])
    toxic, member = shares >= 0.5, marks >= 0.5
    subsets = {
        "subgroup_auc": member,
        "bpsn_auc": (toxic & ~member) | (~toxic & member),
        "bnsp_auc": (~toxic & ~member) | (toxic & member),
    }
    for key, rows in subsets.items():
        assert figures[key] == pytest.approx(roc_auc_score(toxic[rows], values[rows]))
    assert figures["approximate"] == bool(seed % 2)


def test_one_class_is_undefined_and_a_reversed_order_is_zero():
    figures = tally(
        [(0.1, 1, "1", "1"), (0.9, 0, "1", ""), (0.1, 1, "", ""), (0.9, 0, "", "")], "ab"
    )
    assert (figures["score"], figures["subgroup_auc"], figures["bnsp_auc"]) == (None, None, 0)


@pytest.mark.parametrize(
    "labels", [[0, 1], ["not target", "target"], ["non_toxic", "toxic"], ["No", "Yes"]]
)
def test_the_positive_label_is_inferred_from_its_opposite(labels):
    for order in labels, labels[::-1]:
        assert choose_positive(ModelInfo.of(make_model(order)), None) == str(labels[1])
    with pytest.raises(ConfigError, match="--positive-label"):
        choose_positive(ModelInfo.of(make_model([*map(str, labels), "other"])), None)


@pytest.mark.parametrize(
    ("labels", "task", "flags"),
    [
        (["not target", "target"], "single", ()),
        (["non_toxic", "toxic"], "single", ()),
        (["non_toxic", "toxic"], "single", ("--soft",)),
        ([0, 1], "single", ()),
        (["fine", "rude"], "single", ("--positive-label", "rude")),
        (["target"], "multi", ()),
        (["target"], "score", ()),
    ],
)
def test_the_layout_of_civil_comments(labels, task, flags):
    model, texts, _ = make_case(labels, task)
    target, obscene, male = np.random.default_rng(1).random((3, len(texts))).round(1)
    cells = [share or "" for share in male]
    write(id=range(len(texts)), target=target, comment_text=texts, obscene=obscene, male=cells)
    figures = evaluate(*MALE, *flags)
    assert (figures["n"], figures.get("unseen_rows", 0)) == (len(texts), 0)
    values, member = model.outputs(texts)[:, -1], male >= 0.5
    assert figures["bias"]["overall_auc"] == pytest.approx(roc_auc_score(target >= 0.5, values))
    expected = roc_auc_score(target[member] >= 0.5, values[member])
    assert figures["bias"]["subgroup_auc"] == pytest.approx(expected)


def test_every_format_and_the_terminal_give_the_same_figures():
    _, texts, truths = make_case(["no", "yes"])
    male = [(None, 1, 0.25)[at % 3] for at in range(len(texts))]
    write(text=texts, label=truths, male=male)
    pq.write_table(pa.table({"Male": male, "text": texts, "label": truths}), "in.parquet")
    rows = (
        {"text": text, "label": truth} | ({"male": mark} if mark else {})
        for text, truth, mark in zip(texts, truths, male, strict=True)
    )
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    figures = evaluate(*MALE)
    assert figures == evaluate(*MALE, data="in.parquet") == evaluate(*MALE, data="in.jsonl")
    printed = run("evaluate", "m.tblend", "in.csv", *MALE).stdout
    bias = figures.pop("bias")
    assert f"{bias['score']:.4f}" in printed
    assert printed.splitlines()[-1].split()[:2] == ["male", "40"]
    assert figures == evaluate()


def test_mistakes_get_advice():
    make_case(["fine", "rude"])
    rude = "--positive-label", "rude"
    assert "Pass --positive-label with one of 'fine', 'rude'" in refusal(*MALE)
    assert "Pass --identity-column" in refusal(*rude)
    assert "no label 'x'" in refusal(*MALE, "--positive-label", "x")
    assert "no column named 'x'. Its columns are" in refusal(*rude, "--identity-column", "x")
    assert "taken for the label" in refusal(*rude, "--identity-column", "label")
    write(text=["kabat", "loden"], label=["fine", "rude"], male=["1", "man"])
    assert "'man' at line 3" in refusal(*MALE, *rude)
    write(text=["kabat", "loden"], label=["fine", "rude"], male=["1", "0"])
    assert "no Jigsaw score" in run("evaluate", "m.tblend", "in.csv", *MALE, *rude).stderr
    make_case(["label"], "score")
    assert "scores from 0 to 1" in refusal(*MALE)
    assert "Leave out --positive-label" in refusal(*MALE, *rude)
