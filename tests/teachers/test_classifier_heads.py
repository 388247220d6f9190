"""A teacher that is a classifier already keeps its head, or the user is told why not."""

import json
import random

import numpy as np
import pytest
import safetensors.torch
import torch
import toy
from teacher_folders import SIZES, TEXTS, bert, fitted, open_named, opened, output, reloaded, save
from transformers import AutoModelForSequenceClassification as Classifier
from transformers import BartConfig, DistilBertConfig, GPT2Config, RobertaConfig, XLNetConfig
from typer.testing import CliRunner

import textblend
from textblend.cli.app import app
from textblend.errors import TeacherError

OWN = ["MANGO", "ZEBRA", "OTHER", "APPLE"]
NAMED = {"id2label": dict(enumerate(OWN)), "initializer_range": 0.5}
NARROW = dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 8)
SHALLOW = dict.fromkeys(["encoder_layers", "decoder_layers"], 1)
CONFIGS = {
    "bert": bert(id2label=NAMED["id2label"]),
    "distilbert": DistilBertConfig(**SIZES, **NAMED, hidden_dim=8),
    "roberta": RobertaConfig(**SIZES, **NAMED, intermediate_size=8),
    "gpt2": GPT2Config(**SIZES, **NAMED, pad_token_id=31),
    "bart": BartConfig(
        vocab_size=32, d_model=16, **NARROW, **SHALLOW, **NAMED, eos_token_id=3, init_std=0.5
    ),
}


def logits_of(model, texts):
    return torch.stack([output(model, text) for text in texts])


@pytest.mark.parametrize("family", CONFIGS)
def test_a_head_with_the_datas_labels_is_kept(family, dataset, tmp_path):
    model = save(tmp_path / "classifier", CONFIGS[family], Classifier)
    teacher, notices = opened(tmp_path / "classifier", dataset)
    expected = logits_of(model, TEXTS)[:, [OWN.index(label.upper()) for label in dataset.labels]]
    torch.testing.assert_close(teacher.logits(TEXTS), expected, atol=1e-3, rtol=0)
    assert "ZEBRA as zebra" in notices

    teacher, _ = open_named(tmp_path / "classifier", teacher_steps=2)
    teacher.prepare(dataset, "float32")
    teacher = fitted(teacher, dataset)
    texts = [*TEXTS, "", "a [SEP] in the text"]
    trained = teacher.logits(texts)
    saved = reloaded(teacher, tmp_path / "teacher.tblend")
    np.testing.assert_allclose(saved.predict_proba(texts), trained.softmax(dim=1), atol=1e-4)


def test_a_head_serves_several_labels_a_text(tmp_path):
    model = save(tmp_path, CONFIGS["bert"], Classifier)
    dataset = toy.dataset(toy.tagged(40), toy.tagged(20, seed=1), task="multi")
    expected = logits_of(model, TEXTS)[:, [OWN.index(label.upper()) for label in dataset.labels]]
    torch.testing.assert_close(opened(tmp_path, dataset)[0].logits(TEXTS), expected)


@pytest.mark.parametrize("own", [("NEGATIVE", "POSITIVE"), ("LABEL_0", "LABEL_1")])
def test_labels_under_other_names_are_matched_by_the_heads_answers(own, tmp_path):
    texts = [text for text, _ in toy.examples(60)]
    model = save(tmp_path, bert(id2label=dict(enumerate(own))), Classifier)
    model.classifier.bias.data -= logits_of(model, texts).mean(dim=0)  # so that it gives both
    model.save_pretrained(tmp_path)
    logits = logits_of(model, texts)
    rows = list(zip(texts, logits.argmin(dim=1).tolist(), strict=True))  # 0 is the head's 1
    teacher, notices = opened(tmp_path, toy.dataset(rows, rows))
    torch.testing.assert_close(teacher.logits(texts), logits.flip(1), atol=1e-4, rtol=0)
    assert f"{own[1]} as 0" in notices

    rng = random.Random(0)
    rows = [(text, rng.randrange(2)) for text in texts]
    assert "head is not used" in opened(tmp_path, toy.dataset(rows, rows))[1]


def test_a_head_with_one_output_serves_a_score_that_it_predicts(tmp_path):
    model = save(tmp_path / "scorer", bert(num_labels=1), Classifier)
    texts = [text for text, _ in toy.examples(40)]
    scores = (100 - 7 * logits_of(model, texts)[:, 0]).tolist()
    rows = list(zip(texts, scores, strict=True))
    dataset = toy.dataset(rows, rows, task="score")
    saved = reloaded(opened(tmp_path / "scorer", dataset)[0], tmp_path / "teacher.tblend")
    assert saved.predict(texts) == pytest.approx(scores, abs=1e-2)


@pytest.mark.parametrize("family", ["bert", "roberta", "bart"])
def test_a_head_with_other_labels_is_replaced_and_the_user_is_told(family, tmp_path):
    model = save(tmp_path / "classifier", CONFIGS[family], Classifier)
    rows = toy.examples(30, cues={"billing": ["refund"], "zebra": ["parcel"]})
    dataset = toy.dataset(rows, rows)
    teacher, notices = opened(tmp_path / "classifier", dataset)
    assert "head is not used" in notices and "MANGO" in notices and "billing" in notices
    body = model.model.encoder if family == "bart" else model.base_model
    [found] = teacher.word_vectors(TEXTS[:1])
    torch.testing.assert_close(found, output(body, TEXTS[0]).mean(dim=0), atol=1e-4, rtol=0)
    assert reloaded(teacher, tmp_path / "teacher.tblend").info()["format_version"] == 1


@pytest.mark.parametrize(
    "config",
    [
        GPT2Config(**SIZES, **NAMED),
        XLNetConfig(vocab_size=32, d_model=16, n_head=2, n_layer=1, d_inner=8, **NAMED),
    ],
    ids=["no pad token", "pads on the left"],
)
def test_a_head_that_padding_would_mislead_is_not_used(config, dataset, tmp_path):
    save(tmp_path, config, Classifier)
    teacher, notices = opened(tmp_path, dataset)
    assert "head is not used" in notices
    alone = torch.cat([teacher.logits([text]) for text in TEXTS])
    torch.testing.assert_close(teacher.logits(TEXTS), alone, atol=1e-4, rtol=0)


def test_a_classifier_without_the_weights_of_its_head_is_an_error(tmp_path):
    save(tmp_path, CONFIGS["bert"], Classifier)
    weights = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    del weights["classifier.weight"]
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(TeacherError, match=r"lacks 1 of the weights.*classifier\.weight"):
        opened(tmp_path)


def test_the_command_teaches_with_the_head_and_saves_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = save(tmp_path / "classifier", CONFIGS["bert"], Classifier)
    rows = "".join(f"{text},{label}\n" for text, label in toy.examples(90))
    (tmp_path / "data.csv").write_text(f"text,label\n{rows}")
    plan = toy.QUICK | {"teacher_steps": 1, "student_steps": 10, "precision": "float32"}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    line = "train data.csv -o m.tblend --config plan.json --teacher classifier --save-teacher t"
    done = CliRunner().invoke(app, line.split())
    assert done.exit_code == 0, done.stderr
    assert "starts from its trained head" in done.stderr
    teacher, texts = textblend.load("t"), [text for text, _ in toy.examples(40, seed=1)]
    best = logits_of(model, texts)[:, [OWN.index(label.upper()) for label in teacher.labels]]
    expected = [teacher.labels[column] for column in best.argmax(dim=1)]
    assert np.mean(np.equal(teacher.predict(texts), expected)) >= 0.9  # one step moves it little
