"""Print the time of an ON-LSTM training step, beside the plain equations and the AWD-LSTM."""

import argparse
from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from benchmarks.plain_on_lstm import PlainOnLstm
from benchmarks.report import print_table, training_hardware
from benchmarks.turns import median_seconds
from textblend.architectures import ARCHITECTURES, Sizes
from textblend.networks.awd_lstm import AwdLstm
from textblend.networks.on_lstm import OnLstm
from textblend.training.device import best_device
from textblend.training.loop import sparse_adam

_ON_LSTM = ARCHITECTURES["on-lstm"]
SHAPES = {
    "small": _ON_LSTM.small,
    "published": _ON_LSTM.published,
    "ptb": Sizes(embedding_size=400, hidden_sizes=(1150, 1150, 400), chunk_size=10),
}
N_ROWS, N_TOKENS, N_WORDS, N_ROUNDS = 20, 70, 10_000, 9


def training_step(kind: type[AwdLstm], sizes: Sizes) -> Callable[[], None]:
    torch.manual_seed(0)
    device = best_device()
    network = kind(sizes, [""] * N_WORDS, 2).to(device).train()
    optimisers = sparse_adam(network, rate=1e-3, embedding_rate=1e-3, weight_decay=0.01)
    token_ids = torch.randint(N_WORDS, (N_ROWS, N_TOKENS), device=device)
    labels = torch.arange(N_ROWS, device=device) % 2
    mask = torch.ones_like(token_ids, dtype=torch.bool)

    def step() -> None:
        torch.autograd.backward(functional.cross_entropy(network(token_ids, mask), labels))
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return step


def _row(name: str) -> list[str]:
    sizes = SHAPES[name]
    steps = [training_step(kind, sizes) for kind in (OnLstm, PlainOnLstm, AwdLstm)]
    ours, plain, awd = seconds = median_seconds(steps, N_ROUNDS)
    return [
        f"{name}: {', '.join(map(str, sizes.hidden_sizes))}",
        *(f"{1e3 * value:,.0f}" for value in seconds),
        *(f"{plain / ours:.2f}×", f"{ours / awd:.2f}"),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ordered_neurons", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    print_table(
        ["Layers", "ON-LSTM, ms", "Plain, ms", "AWD-LSTM, ms", "Speed-up", "Time ÷ AWD-LSTM"],
        map(_row, parser.parse_args(arguments).shapes),
        f"A classifier's step on {N_ROWS} texts of {N_TOKENS} tokens: forward, backward and Adam, "
        f"in float32 on {torch.get_num_threads()} threads. Median of {N_ROUNDS} rounds. "
        f"Hardware: {training_hardware()}.",
    )


if __name__ == "__main__":
    main()
