"""textblend lm evaluate"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from textblend.cli import options
from textblend.cli.devices import Device
from textblend.cli.inputs import corpus_texts, require_train_extra
from textblend.cli.output import notice, print_facts, print_json
from textblend.data.options import ReadOptions


def evaluate(
    model_path: options.LmPath,
    corpus: options.Corpus,
    as_json: options.AsJson = False,
    device: Device = None,
    text_column: options.TextColumn = None,
    no_header: options.NoHeader = False,
    encoding: options.Encoding = ReadOptions.encoding,
    format: options.Format = None,
) -> None:
    """Measure a language model's perplexity and next-word accuracy."""
    require_train_extra()

    from textblend.lm.model import load_language_model
    from textblend.lm.perplexity import measure
    from textblend.training.device import best_device, gpu_memory

    model = load_language_model(model_path)
    how = ReadOptions(
        format=format, encoding=encoding, text_columns=tuple(text_column or ()), no_header=no_header
    )
    stream = model.stream(corpus_texts(corpus, how))
    with gpu_memory("Stop other work on it"):
        network = model.network.to(best_device(device, notice))
        fluency = dataclasses.asdict(measure(network, stream))
    if as_json:
        print_json(fluency)
    else:
        print_fluency(fluency, "Tokens")


def print_fluency(fluency: Mapping[str, Any], title: str) -> None:
    print_facts(
        [
            (title, f"{fluency['n_tokens']:,}, of which {fluency['unknown']:.1%} unknown"),
            ("Perplexity", f"{fluency['perplexity']:,.1f}"),
            ("Next-word accuracy", f"{fluency['accuracy']:.1%}"),
        ]
    )
