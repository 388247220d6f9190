"""Tiny Hugging Face folders, and the teachers that they give."""

import json

import torch
import toy
from tiny_bert import tokeniser_of
from transformers import AutoModel, BertConfig

import textblend
from textblend.settings import Settings
from textblend.teachers.catalogue import open_teacher
from textblend.training.clock import Clock

WORDS = [*toy.FILLER, *(cue for cues in toy.CUES.values() for cue in cues), "query", ":", "topic"]
TEXTS = ["refund my invoice today", "parcel", "please help with the login again now"]
SIZES = {"vocab_size": 32, "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}


def bert(**changes):
    return BertConfig(**SIZES, intermediate_size=16, initializer_range=0.5, **changes)


def save(folder, config=None, kind=AutoModel, files=None):
    """Returns the model that is saved. `files` are further ones, as JSON or as text."""
    torch.manual_seed(0)
    model = kind.from_config(config or bert()).eval()
    model.save_pretrained(folder)
    tokeniser_of(WORDS).save_pretrained(folder)
    for name, content in (files or {}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return model


def pooling_files(**config):
    modules = [
        {"path": "", "type": "sentence_transformers.models.Transformer"},
        {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
    ]
    return {"modules.json": modules, "1_Pooling/config.json": config}


def output(model, text):
    """What transformers itself makes of one text: its states, (time, size), or its logits."""
    with torch.no_grad():
        return model(input_ids=torch.tensor([tokeniser_of(WORDS)(text)["input_ids"]]))[0][0]


def open_named(name, **settings):
    """The teacher that `--teacher name` gives, and a record of what the user is told."""
    notices = toy.Notices()
    settings = Settings.of(teacher=str(name), **settings)
    return open_teacher(str(name), settings, Clock(1e6, notices), torch.device("cpu")), notices


def opened(name, dataset=None):
    """That teacher's labeller before any training, and what the user has been told."""
    teacher, notices = open_named(name)
    dataset = dataset or toy.dataset(toy.examples(6), toy.examples(3))
    return teacher.prepare(dataset, "float32"), notices.text


def fitted(teacher, dataset, max_tokens=30):
    with toy.stage() as stage:
        return teacher.fit(dataset, stage, max_tokens)


def reloaded(labeller, path):
    labeller.export().save(path)
    return textblend.load(path)
