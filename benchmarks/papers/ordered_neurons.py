"""Time an ON-LSTM training step against a plain implementation and against the AWD-LSTM."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.common.measuring import median_seconds, training_hardware
from benchmarks.common.options import make_parser
from benchmarks.common.tables import make_table, publish
from textblend.architectures import ARCHITECTURES, Sizes
from textblend.networks.awd_lstm import AwdLstm
from textblend.networks.batches import autocast
from textblend.networks.on_lstm import LayerState, OnLstm, OrderedNeurons
from textblend.training.device import best_device, best_precision, network_precision
from textblend.training.loop import sparse_adam

_ON_LSTM = ARCHITECTURES["on-lstm"]
SHAPES = {
    "small": _ON_LSTM.small,
    "published": _ON_LSTM.published,
    "ptb": Sizes(embedding_size=400, hidden_sizes=(1150, 1150, 400), chunk_size=10),
}
N_ROWS, N_TOKENS, N_WORDS, N_ROUNDS = 20, 70, 10_000, 9


def cumax(scores: Tensor) -> Tensor:
    return scores.softmax(dim=1).cumsum(dim=1)


class PlainOrderedNeurons(OrderedNeurons):
    """The equations of Shen et al. (2019), one token at a time, with autograd for the gradients.

    It has the same weights as the fast layer, so the tests also use it as their reference.
    """

    def forward(
        self, sequence: Tensor, state: LayerState | None = None
    ) -> tuple[Tensor, LayerState]:
        size = self.hidden_size
        n_chunks = (len(self.bias) - 4 * size) // 2
        zeros = sequence.new_zeros(1, len(sequence), size)
        h, c = (part[0] for part in state or (zeros, zeros))
        outputs = []
        for x in sequence.unbind(1):
            gates = functional.linear(x, self.weight_ih_l0, self.bias)
            gates = gates + functional.linear(h, self.weight_hh_l0)
            master_f, master_i, f, i, g, o = gates.split([n_chunks] * 2 + [size] * 4, dim=1)
            master_f = cumax(master_f).repeat(1, size // n_chunks)
            master_i = 1 - cumax(master_i).repeat(1, size // n_chunks)
            overlap = master_f * master_i
            f = f.sigmoid() * overlap + (master_f - overlap)
            i = i.sigmoid() * overlap + (master_i - overlap)
            c = f * c + i * g.tanh()
            h = o.sigmoid() * c.tanh()
            outputs.append(h)
        return torch.stack(outputs, dim=1), (h[None], c[None])


class PlainOnLstm(OnLstm):
    @staticmethod
    def new_layer(n_inputs: int, n_outputs: int, sizes: Sizes) -> nn.Module:
        return PlainOrderedNeurons(n_inputs, n_outputs, sizes.chunk_size)


def training_step(kind: type[AwdLstm], sizes: Sizes, precision: str) -> Callable[[], None]:
    torch.manual_seed(0)
    device = best_device()
    network = kind(sizes, [""] * N_WORDS, 2).to(device).train()
    optimisers = sparse_adam(network, rate=1e-3, embedding_rate=1e-3, weight_decay=0.01)
    token_ids = torch.randint(N_WORDS, (N_ROWS, N_TOKENS), device=device)
    labels = torch.arange(N_ROWS, device=device) % 2
    mask = torch.ones_like(token_ids, dtype=torch.bool)

    def step() -> None:
        with autocast(device, precision):
            logits = network(token_ids, mask)
        torch.autograd.backward(functional.cross_entropy(logits.float(), labels))
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return step


def _row(name: str, precision: str) -> list[str]:
    sizes = SHAPES[name]
    steps = [training_step(kind, sizes, precision) for kind in (OnLstm, PlainOnLstm, AwdLstm)]
    ours, plain, awd = seconds = median_seconds(steps, N_ROUNDS)
    return [
        f"{name}: {', '.join(map(str, sizes.hidden_sizes))}",
        *(f"{1e3 * value:,.0f}" for value in seconds),
        *(f"{plain / ours:.2f}×", f"{ours / awd:.2f}"),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("papers.ordered_neurons", __doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args(arguments)
    device = best_device()
    precision = network_precision(device, best_precision(device))
    table = make_table(
        ["Layers", "ON-LSTM, ms", "Plain, ms", "AWD-LSTM, ms", "Speed-up", "Time ÷ AWD-LSTM"],
        (_row(name, precision) for name in options.shapes),
        f"A classifier's step on {N_ROWS} texts of {N_TOKENS} tokens: forward, backward and Adam, "
        f"in {precision}, which training chooses on this machine. Median of {N_ROUNDS} rounds.",
        [training_hardware()],
    )
    publish(options, table)


if __name__ == "__main__":
    main()
