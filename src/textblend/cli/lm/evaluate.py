"""textblend lm evaluate"""

from dataclasses import asdict

from textblend.cli.lm.shared import Corpus, LmPath, print_metrics
from textblend.cli.shared import options
from textblend.cli.shared.jobs import require_train_extra
from textblend.cli.shared.options import Device
from textblend.cli.shared.output import notice, notices, print_json
from textblend.data.options import ReadOptions
from textblend.data.reader import corpus_texts


def evaluate(
    model_path: LmPath,
    corpus: Corpus,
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
    read_options = ReadOptions.from_arguments(
        format=format, encoding=encoding, text_column=text_column, no_header=no_header
    )
    stream = model.stream(corpus_texts(corpus, read_options, notices))
    with gpu_memory("Stop other work on it"):
        network = model.network.to(best_device(device, notice))
        metrics = asdict(measure(network, stream))
    if as_json:
        print_json(metrics)
    else:
        print_metrics(metrics, "Tokens")
