"""The calls that are timed, for textblend and for each peer, and how they are timed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.common.measuring import median_seconds
from benchmarks.peers import fasttext_peer, model2vec_peer

BATCH_SIZE = 1000

Run = Callable[[Sequence[Any]], object]  # calls a library on each input, and gives the last answer


@dataclass(frozen=True, eq=False)
class Call:
    """One way to call a library on every text."""

    run: Run
    texts: Sequence[str]
    batch_size: int | None = None  # None: each text alone, and not in a list

    def inputs(self) -> Sequence[Any]:
        texts, size = fresh_strings(self.texts), self.batch_size
        return [texts[i : i + size] for i in range(0, len(texts), size)] if size else texts


def fresh_strings(texts: Sequence[str]) -> list[str]:
    """Copies, as if just read. A string that has been used may have cached its UTF-8 form."""
    return [text.encode().decode() for text in texts]


def on_each(predict: Callable[[Any], object], inputs: Sequence[Any]) -> object:
    for one in inputs:
        answer = predict(one)
    return answer


def seconds_per_text(calls: Sequence[Call], n_rounds: int) -> list[float]:
    inputs: list[Any] = []

    def prepare(index: int) -> None:
        inputs[:] = calls[index].inputs()

    seconds = median_seconds([partial(call.run, inputs) for call in calls], n_rounds, prepare)
    return [total / len(call.texts) for call, total in zip(calls, seconds, strict=True)]


def texts_lasting(seconds: float, predict: Callable[[Any], object], sample: list[str]) -> list[str]:
    """The sample, repeated until one call of `predict` on it all takes about so long."""
    [each] = seconds_per_text([Call(partial(on_each, predict), sample, len(sample))], 1)
    return list(islice(cycle(sample), int(round(seconds / each, -3)) or len(sample)))


def both_ways(predict: Callable[[Any], object], texts: list[str]) -> list[Call]:
    """For a function that takes either a list or one text."""
    return [Call(partial(on_each, predict), texts, size) for size in (BATCH_SIZE, None)]


def _fasttext_run(predict: Callable[..., object], is_multi_label: bool) -> Run:
    k, threshold = (-1, 0.5) if is_multi_label else (1, 0.0)

    def run(inputs: Sequence[Any]) -> object:
        for one in inputs:
            answer = predict(one, k, threshold, "strict")
        return answer

    return run


def fasttext_calls(folder: Path, texts: list[str], is_multi_label: bool) -> Iterator[Call]:
    """The C++ binding itself, on text tokenised beforehand.

    That skips the Python wrapper, which is slower and, under NumPy 2, fails on a single string.
    """
    import fasttext

    binding = fasttext.load_model(str(folder / fasttext_peer.MODEL_FILE)).f
    lines = [line + "\n" for line in fasttext_peer.tokenise(texts)]
    yield Call(_fasttext_run(binding.multilinePredict, is_multi_label), lines, BATCH_SIZE)
    yield Call(_fasttext_run(binding.predict, is_multi_label), lines)


def fasttext_new_calls(folder: Path, texts: list[str], is_multi_label: bool) -> Iterator[Call]:
    """The Rust binding itself, on the same file and text. Its wrapper makes an array a text."""
    import fasttext_new

    binding = fasttext_new.load_model(folder / fasttext_peer.MODEL_FILE).f
    lines = fasttext_peer.tokenise(texts)

    def predict_batch(threads: int | None, batch: list[str], *arguments: Any) -> object:
        k, threshold, errors = arguments
        return binding.predict_batch(batch, k, threshold, threads, errors)

    for threads in (1, None):  # None is its shared pool, which `use_one_core` limits to one thread
        run = _fasttext_run(partial(predict_batch, threads), is_multi_label)
        yield Call(run, lines, BATCH_SIZE)
    yield Call(_fasttext_run(binding.predict, is_multi_label), lines)


def model2vec_calls(folder: Path, texts: list[str], is_multi_label: bool) -> Iterator[Call]:
    """The Rust encoder and the NumPy head, on raw strings, with float32 and with int8 vectors.

    It stops at the best logit's column, or at which logits are positive. The library's own
    `predict` goes on to names and, with several labels a text, to sigmoids.
    """
    import model2vec_rs
    from model2vec.inference import StaticModelPipeline
    from model2vec.model import quantize_model

    pipeline = StaticModelPipeline.from_pretrained(folder / model2vec_peer.MODEL_FOLDER)
    logits = pipeline.head.predict_regression

    def run(encode: Callable[[Any], Any], inputs: Sequence[Any]) -> object:
        for one in inputs:
            found = logits(encode(one))
            answer = found > 0 if is_multi_label else found.argmax(-1)
        return answer

    for vectors in (pipeline.model, quantize_model(pipeline.model, quantize_to="int8")):
        encode = model2vec_rs.StaticModel.from_arrays(
            vectors.tokenizer.to_str(),
            vectors.embedding,
            normalize=vectors.normalize,
            max_length=vectors.max_length,
        ).encode
        for size in (BATCH_SIZE, None):
            yield Call(partial(run, encode), texts, size)
