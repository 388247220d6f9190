import math

import pytest
import torch
import toy
from transformers import (
    AlbertConfig,
    AutoModel,
    AutoTokenizer,
    BertConfig,
    DistilBertConfig,
    T5Config,
)

from textblend.distil import recipe
from textblend.networks.transformer import Encoder
from textblend.progress import Reporter
from textblend.settings import Settings
from textblend.teachers.transformer import TransformerTeacher
from textblend.training import clock

ROWS = toy.table(toy.examples(90))
SIZES = {"vocab_size": 40, "hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
BERT = BertConfig(**SIZES, intermediate_size=8)


@pytest.fixture(scope="module")
def two_layers(encoder_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_layers")
    AutoTokenizer.from_pretrained(encoder_folder).save_pretrained(folder)
    AutoModel.from_config(BERT).save_pretrained(folder)
    return str(folder)


def trained(name, examples=ROWS, *, spent=0.0, checkpoints=None, reporter=None, **settings):
    config = Settings.of(**{"teacher": name, "precision": "float32", **settings})
    options = {"spent": spent, "checkpoints": checkpoints, "reporter": reporter}
    return recipe.train(examples, config, teacher_only=True, **options)


@pytest.mark.parametrize(
    ("config", "frozen", "learning"),
    [
        (BERT, ("embeddings.", "encoder.layer.0."), "encoder.layer.1."),
        (
            DistilBertConfig(**SIZES, hidden_dim=8),
            ("embeddings.", "transformer.layer.0."),
            "transformer.layer.1.",
        ),
        (T5Config(**SIZES, d_kv=4, d_ff=8), ("embed_tokens.", "block.0."), "block.1."),
        (AlbertConfig(**SIZES, intermediate_size=8), ("embeddings.word",), "encoder."),
    ],
    ids=["bert", "distilbert", "t5", "albert shares its layers"],
)
def test_only_the_upper_layers_learn(encoder_folder, dataset, config, frozen, learning):
    tokeniser = AutoTokenizer.from_pretrained(encoder_folder)
    given = Encoder(AutoModel.from_config(config), tokeniser)
    settings, encoder = Settings.of(n_frozen_layers=1, teacher_steps=2), given.body
    teacher = TransformerTeacher("t", given, settings, torch.device("cpu"), Reporter())
    teacher.prepare(dataset, "float32")
    before = {name: weight.clone() for name, weight in encoder.named_parameters()}
    with toy.stage() as stage:
        teacher.fit(dataset, stage, 30)
    changed = {n for n, weight in encoder.named_parameters() if not weight.equal(before[n])}
    assert changed >= {name for name in before if name.startswith(learning) and "weight" in name}
    assert changed and not any(name.startswith(frozen) for name in changed)


@pytest.mark.parametrize(
    ("settings", "n_frozen"),
    [
        ({}, 0),
        ({"n_frozen_layers": 1}, 1),
        ({"n_frozen_layers": 9}, 2),
    ],
)
def test_layers_are_frozen_only_if_the_plan_says(two_layers, settings, n_frozen):
    model = trained(two_layers, spent=1e3, **settings)
    assert model.info()["training"]["plan"]["n_frozen_layers"] == n_frozen


@pytest.mark.parametrize(
    ("rows", "task"), [(toy.examples, "single"), (toy.tagged, "multi"), (toy.scored, "score")]
)
def test_a_rushed_plan_replays_with_time_to_spare(two_layers, rows, task, tmp_path):
    examples = toy.table(rows(90), task=task)
    first = trained(two_layers, examples, spent=1e3, n_frozen_layers=1)
    plan = first.info()["training"]["plan"] | {"teacher": two_layers}
    again = trained(two_layers, examples, **plan)
    assert toy.weights(again, tmp_path) == toy.weights(first, tmp_path)


def test_a_teacher_with_frozen_layers_resumes(two_layers, tmp_path, monkeypatch):
    class Stop(Reporter):
        def progress(self, stage, done, total):
            if (stage, done) == ("Training the teacher", 2):
                raise KeyboardInterrupt

    monkeypatch.setattr(clock, "_MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(clock, "_CHECKPOINT_SHARE", math.inf)
    plan, notices = {"teacher_steps": 4, "n_frozen_layers": 1}, toy.Notices()
    with pytest.raises(KeyboardInterrupt):
        trained(two_layers, checkpoints=tmp_path / "c", reporter=Stop(), **plan)
    resumed = trained(two_layers, checkpoints=tmp_path / "c", reporter=notices, **plan)
    assert "Resuming" in notices.text
    assert toy.weights(resumed, tmp_path) == toy.weights(trained(two_layers, **plan), tmp_path)
