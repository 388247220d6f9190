"""Ordered neurons as the equations of Shen et al. (2019) have them, one step at a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from textblend.architectures import Sizes
from textblend.networks.on_lstm import LayerState, OnLstm, OrderedNeurons


def cumax(scores: Tensor) -> Tensor:
    return scores.softmax(dim=1).cumsum(dim=1)


class PlainOrderedNeurons(OrderedNeurons):
    """The same weights, with autograd for the backward pass."""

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
