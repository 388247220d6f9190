"""A pretrained teacher pools and reads its texts as its own files say."""

import numpy as np
import pytest
import safetensors.torch
import torch
import toy
from teacher_folders import (
    TEXTS,
    bert,
    fitted,
    open_named,
    opened,
    output,
    pooling_files,
    reloaded,
    save,
)
from transformers import AutoModelForMaskedLM, T5Config, T5EncoderModel

from textblend.distil.word_vectors import open_vectors
from textblend.errors import DataError, TeacherError
from textblend.progress import Reporter
from textblend.runtime import container
from textblend.teachers.encoder_loading import load_encoder
from textblend.teachers.transformer import EncoderReader
from textblend.training.clock import Clock


def mean(states):
    return states.mean(dim=0)


def by_position(states):
    weights = torch.arange(1.0, len(states) + 1)
    return weights @ states / weights.sum()


def prompts(default=None, **named):
    return {"config_sentence_transformers.json": {"prompts": named, "default_prompt_name": default}}


CLS = pooling_files(pooling_mode_cls_token=True, pooling_mode_mean_tokens=False)
QUERY = prompts("query", query="query: ")
USAGES = {
    "cls": (CLS, "", lambda states: states[0]),
    "max": (pooling_files(pooling_mode_max_tokens=True), "", lambda states: states.amax(dim=0)),
    "last": (pooling_files(pooling_mode="lasttoken"), "", lambda states: states[-1]),
    "weighted": (pooling_files(pooling_mode_weightedmean_tokens=True), "", by_position),
    "root": (
        pooling_files(pooling_mode_mean_sqrt_len_tokens=True),
        "",
        lambda states: states.sum(dim=0) / len(states) ** 0.5,
    ),
    "two poolings": (
        pooling_files(pooling_mode=["mean", "cls"]),
        "",
        lambda states: torch.cat([mean(states), states[0]]),
    ),
    "default prompt": (QUERY, "query: ", mean),
    "prompt for the task": (prompts("q", q="query: ", Classification="topic: "), "topic: ", mean),
    "prompts for all texts": (prompts(query="query: ", passage="topic: "), "query: ", mean),
    "prompt only for search": (prompts(query="query: ", document=""), "", mean),
    "unpooled prompt": (
        QUERY | pooling_files(pooling_mode_mean_tokens=True, include_prompt=False),
        "query: ",
        lambda states: mean(states[3:]),
    ),
    "e5's card": ({"README.md": '# Each input text should start with "query: "'}, "query: ", mean),
}


@pytest.mark.parametrize("usage", USAGES)
def test_pooling_and_prefix_hold_in_training_and_in_the_saved_teacher(usage, dataset, tmp_path):
    files, prefix, pool = USAGES[usage]
    model = save(tmp_path / "encoder", files=files)
    unprepared, _ = open_named(tmp_path / "encoder")
    teacher = unprepared.prepare(dataset, "float32")
    pooled = torch.stack([pool(output(model, prefix + text)) for text in TEXTS])
    torch.testing.assert_close(teacher.word_vectors(TEXTS), pooled, atol=1e-4, rtol=0)
    logits = unprepared._network.head(pooled).detach()
    torch.testing.assert_close(teacher.logits(TEXTS), logits, atol=1e-4, rtol=0)

    saved = reloaded(teacher, tmp_path / "teacher.tblend")
    np.testing.assert_allclose(saved.predict_proba(TEXTS), logits.softmax(dim=1), atol=1e-4)
    again, _ = opened(tmp_path / "teacher.tblend", dataset)
    torch.testing.assert_close(again.logits(TEXTS), logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(again.word_vectors(TEXTS), pooled, atol=1e-4, rtol=0)
    # A release that knows only format 1 must refuse what it would get wrong, and open the rest.
    version = container.read_metadata(tmp_path / "teacher.tblend")["format_version"]
    assert version == (1 if (prefix, pool) == ("", mean) else 2)


def test_training_steps_read_the_prefix_and_pool_the_same_way(dataset, tmp_path):
    """Only the first token is pooled, so the others' last states get no gradient."""
    save(tmp_path, files=CLS | QUERY)
    teacher, notices = open_named(tmp_path, teacher_steps=2)
    teacher.prepare(dataset, "float32")
    seen, gradients = [], []

    def watch(module, arguments, keywords, result):
        seen.extend(keywords["input_ids"][:, :3].tolist())
        result[0].register_hook(gradients.append)

    teacher._network.encoder.register_forward_hook(watch, with_kwargs=True)
    fitted(teacher, dataset)
    assert all(found[:, 0].any() and not found[:, 1:].any() for found in gradients)
    assert len(set(map(tuple, seen))) == 1
    assert "cls pooling" in notices.text and "'query: '" in notices.text


def test_an_e5_model_gets_its_prefix_though_no_file_names_it(tmp_path):
    model = save(tmp_path / "e5-small-v2", files=pooling_files(pooling_mode_mean_tokens=True))
    [found] = opened(tmp_path / "e5-small-v2")[0].word_vectors(["refund"])
    torch.testing.assert_close(found, mean(output(model, "query: refund")))


def test_cutting_a_long_text_keeps_the_prefix_and_both_ends(tmp_path):
    model = save(tmp_path, files=QUERY)
    encoder = load_encoder(str(tmp_path), Clock(1e6, Reporter()))
    reader = EncoderReader(encoder, encoder.network(1).eval(), 8, torch.device("cpu"))
    [found] = reader.word_vectors(["refund my " + "please " * 5000 + "the parcel"])
    torch.testing.assert_close(found, mean(output(model, "query: refund my the parcel")))


def test_word_vectors_come_from_the_encoders_own_pooling_and_prefix(dataset, tmp_path):
    model = save(tmp_path, files=CLS | QUERY)
    with toy.stage() as stage:
        vectors, _ = open_vectors(str(tmp_path), Reporter()).for_dataset(dataset, stage, None)
    found = vectors._vectors[vectors._rows["refund"]]
    torch.testing.assert_close(found, output(model, "query: refund")[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (pooling_files(pooling_mode="attention"), "pooling.*unknown"),
        ({"modules.json": CLS["modules.json"]}, "lacks 1_Pooling"),
        (CLS | {"1_Pooling/config.json": "{"}, "1_Pooling.config.json is not valid JSON"),
        (prompts("query", query=7), "prefix"),
    ],
)
def test_settings_that_cannot_be_followed_are_an_error(files, message, tmp_path):
    save(tmp_path, files=files)
    with pytest.raises(TeacherError, match=message):
        opened(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {f"module.{key}": value for key, value in weights.items()},
        lambda weights: {key: value for key, value in weights.items() if "layer.0" not in key},
        lambda weights: {key: value for key, value in weights.items() if "key.bias" not in key},
    ],
    ids=["other names", "a layer is missing", "one weight is missing"],
)
def test_weights_that_would_be_random_are_an_error(change, tmp_path):
    save(tmp_path)
    file = tmp_path / "model.safetensors"
    safetensors.torch.save_file(change(safetensors.torch.load(file.read_bytes())), file)
    with pytest.raises(TeacherError, match=r"lacks \d+ of the weights"):
        opened(tmp_path)
    with pytest.raises(DataError, match=r"lacks \d+ of the weights"):
        open_vectors(str(tmp_path), Reporter())


class OnlyTheEncoder:
    from_config = T5EncoderModel


@pytest.mark.parametrize(
    ("config", "kind"),
    [
        (bert(), AutoModelForMaskedLM),
        (T5Config(vocab_size=32, d_model=8, d_kv=4, d_ff=8, num_layers=1), OnlyTheEncoder),
    ],
    ids=["no pooler", "no decoder"],
)
def test_weights_that_are_never_used_may_be_missing(config, kind, dataset, tmp_path):
    model = save(tmp_path / "encoder", config, kind)
    teacher, _ = opened(tmp_path / "encoder", dataset)
    [found] = teacher.word_vectors(TEXTS[:1])
    torch.testing.assert_close(found, mean(output(model.base_model, TEXTS[0])), atol=1e-4, rtol=0)
    assert reloaded(teacher, tmp_path / "teacher.tblend").predict(TEXTS)
