"""The calls that the speed benchmark times, for textblend and for each peer."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import textblend
from benchmarks.peers import fasttext_peer, model2vec_peer
from textblend.runtime.kernels import available_kernels

BATCH_SIZE = 1000


@dataclass(frozen=True, eq=False)
class Predictor:
    """One way to call a library on every text. A library can have several, and its best counts."""

    contender: str
    batched: bool
    run: Callable[[Iterable[Any]], object]  # takes the texts, or batches of them
    texts: Sequence[str] = ()


def batches(texts: Sequence[str]) -> list[list[str]]:
    return [list(texts[i : i + BATCH_SIZE]) for i in range(0, len(texts), BATCH_SIZE)]


def call_on_each(predict: Callable[..., object], inputs: Iterable[object]) -> None:
    for one in inputs:
        predict(one)


def textblend_predictors(path: Path, texts: list[str]) -> Iterator[Predictor]:
    """The public `predict_proba`, from raw strings, with each native kernel available."""
    for kernel in available_kernels():
        if kernel == "numpy":
            continue
        predict = textblend.load(path, kernel=kernel).predict_proba
        for batched in True, False:
            yield Predictor(f"textblend {kernel}", batched, partial(call_on_each, predict), texts)


def fasttext_predictors(title: str, folder: Path, texts: list[str]) -> Iterator[Predictor]:
    """The C++ binding itself, on text tokenised beforehand, for the top label only.

    That skips the Python wrapper, which is slower and, under NumPy 2, fails on a single string.
    """
    import fasttext

    binding = fasttext.load_model(os.fspath(folder / fasttext_peer.MODEL_FILE)).f
    lines = [line + "\n" for line in fasttext_peer.tokenise(texts)]

    def batched(inputs: Iterable[list[str]]) -> None:
        for batch in inputs:
            binding.multilinePredict(batch, 1, 0.0, "strict")

    def singly(inputs: Iterable[str]) -> None:
        predict = binding.predict
        for line in inputs:
            predict(line, 1, 0.0, "strict")

    yield Predictor(title, True, batched, lines)
    yield Predictor(title, False, singly, lines)


def model2vec_predictors(
    folder: Path, texts: list[str], change_tokenizer: Callable[[str], str] = str
) -> Iterator[Predictor]:
    """The Rust encoder and the NumPy head, on raw strings, with float32 and int8 vectors."""
    import model2vec_rs
    from model2vec.inference import StaticModelPipeline
    from model2vec.model import quantize_model

    pipeline = StaticModelPipeline.from_pretrained(folder / model2vec_peer.MODEL_FOLDER)
    head = pipeline.head.predict_proba

    def predict_all(encode: Callable[..., Any], inputs: Iterable[object]) -> None:
        for one in inputs:
            head(encode(one))

    for vectors in (pipeline.model, quantize_model(pipeline.model, quantize_to="int8")):
        encode = model2vec_rs.StaticModel.from_arrays(
            change_tokenizer(vectors.tokenizer.to_str()),
            vectors.embedding,
            normalize=vectors.normalize,
            max_length=vectors.max_length,
        ).encode
        for batched in True, False:
            yield Predictor("model2vec", batched, partial(predict_all, encode), texts)
