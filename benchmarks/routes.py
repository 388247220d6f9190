"""The ways of asking each contender for predictions, ready to be timed."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import textblend
from benchmarks.peers import ngram_vectors, static_vectors
from textblend.runtime.kernels import available_kernels

BATCH_SIZE = 1000


@dataclass(frozen=True)
class Route:
    """One way of predicting every text. A contender is credited with its fastest."""

    contender: str
    batched: bool
    run: Callable[[], object]


def _batches(texts: Sequence[str]) -> list[list[str]]:
    return [list(texts[i : i + BATCH_SIZE]) for i in range(0, len(texts), BATCH_SIZE)]


def _call_on_each(predict: Callable[..., object], inputs: Sequence[object]) -> None:
    for one in inputs:
        predict(one)


def textblend_routes(path: Path, texts: list[str]) -> Iterator[Route]:
    """The public `predict_proba`, from raw strings, with each native kernel available."""
    for kernel in available_kernels():
        if kernel == "numpy":
            continue
        predict = textblend.load(path, kernel=kernel).predict_proba
        yield Route(f"textblend {kernel}", True, partial(_call_on_each, predict, _batches(texts)))
        yield Route(f"textblend {kernel}", False, partial(_call_on_each, predict, texts))


def fasttext_routes(folder: Path, texts: list[str]) -> Iterator[Route]:
    """The C++ binding itself, on text tokenised beforehand, for the top label only.

    That skips the Python wrapper, which is slower and, under NumPy 2, fails on a single string.
    """
    import fasttext

    binding = fasttext.load_model(os.fspath(folder / ngram_vectors.MODEL_FILE)).f
    lines = [line + "\n" for line in ngram_vectors.tokenise(texts)]
    batches = _batches(lines)

    def batched() -> None:
        for batch in batches:
            binding.multilinePredict(batch, 1, 0.0, "strict")

    def singly() -> None:
        predict = binding.predict
        for line in lines:
            predict(line, 1, 0.0, "strict")

    yield Route("fastText", True, batched)
    yield Route("fastText", False, singly)


def model2vec_routes(folder: Path, texts: list[str]) -> Iterator[Route]:
    """The Rust encoder and the NumPy head, on raw strings, with float32 and int8 vectors."""
    import model2vec_rs
    from model2vec.inference import StaticModelPipeline
    from model2vec.model import quantize_model

    pipeline = StaticModelPipeline.from_pretrained(folder / static_vectors.MODEL_FOLDER)
    head, batches = pipeline.head.predict_proba, _batches(texts)

    def predict_all(encode: Callable[..., Any], inputs: Sequence[object]) -> None:
        for one in inputs:
            head(encode(one))

    for vectors in (pipeline.model, quantize_model(pipeline.model, quantize_to="int8")):
        encode = model2vec_rs.StaticModel.from_arrays(
            vectors.tokenizer.to_str(),
            vectors.embedding,
            normalize=vectors.normalize,
            max_length=vectors.max_length,
        ).encode
        yield Route("model2vec", True, partial(predict_all, encode, batches))
        yield Route("model2vec", False, partial(predict_all, encode, texts))
