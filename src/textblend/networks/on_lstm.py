"""The ON-LSTM (Shen et al. 2019): the AWD-LSTM's classifier, with layers of ordered neurons.

A layer's units are grouped in chunks, which share a master forget gate F and a master input gate I.
With sigmoid gates f, i, o, a candidate g, and cumax = cumsum ∘ softmax over the chunks:

    F = cumax(a_F)    I = 1 - cumax(a_I)    ω = F·I
    c = (f·ω + F - ω)·c_before + (i·ω + I - ω)·g    h = o·tanh(c)

The backward pass is written out, because autograd would form the weights' gradient at every step.
Here a step has one matrix product each way, and the input's projection and the weights' gradients
are single products outside the loop. Autocast lowers only these products, since bfloat16 would blur
the running sums.

The weights' rows are a_F, a_I, f, i, g, o. Unit j belongs to chunk j % n_chunks, so that a master
gate is broadcast over contiguous memory.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from textblend.architectures import Sizes
from textblend.networks.awd_lstm import AwdLstm

LayerState = tuple[Tensor, Tensor]  # output and cell: (1, batch, hidden_size)


class OnLstm(AwdLstm):
    @staticmethod
    def new_layer(n_inputs: int, n_outputs: int, sizes: Sizes) -> nn.Module:
        return OrderedNeurons(n_inputs, n_outputs, sizes.chunk_size)


class OrderedNeurons(nn.Module):
    """Called like a one-layer `nn.LSTM` with `batch_first`, whose weights' names it shares."""

    def __init__(self, n_inputs: int, hidden_size: int, chunk_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        n_gates, bound = 4 * hidden_size + 2 * (hidden_size // chunk_size), hidden_size**-0.5
        self.weight_ih_l0 = nn.Parameter(torch.empty(n_gates, n_inputs).uniform_(-bound, bound))
        self.weight_hh_l0 = nn.Parameter(torch.empty(n_gates, hidden_size).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(n_gates))

    def forward(
        self, sequence: Tensor, state: LayerState | None = None
    ) -> tuple[Tensor, LayerState]:
        """(batch, time, n_inputs) -> (batch, time, hidden_size), and the state after it."""
        zeros = self.bias.new_zeros(1, len(sequence), self.hidden_size)
        output, cell = state or (zeros, zeros)
        inputs = sequence.transpose(0, 1).to(self.bias.dtype).contiguous()
        matrices: list[Tensor] = [self.weight_ih_l0, self.weight_hh_l0]
        device = sequence.device.type
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            inputs, matrices = inputs.to(dtype), [matrix.to(dtype) for matrix in matrices]
        with torch.autocast(device, enabled=False):
            outputs, cell = _recur(inputs, output[0], cell[0], *matrices, self.bias)
        return outputs.transpose(0, 1), (outputs[-1:], cell[None])

    def distances(self, sequence: Tensor, outputs: Tensor) -> Tensor:
        """(batch, time): 1 - mean F, the share of the cell that each position erases.

        `outputs` are this layer's for `sequence`, read from a zero state.
        """
        rows = slice((len(self.bias) - 4 * self.hidden_size) // 2)
        before = nn.functional.pad(outputs[:, :-1], (0, 0, 1, 0))
        scores = nn.functional.linear(sequence, self.weight_ih_l0[rows], self.bias[rows])
        scores = scores + nn.functional.linear(before, self.weight_hh_l0[rows])
        return 1 - scores.softmax(dim=2).cumsum(dim=2).mean(dim=2)


def _split(gates: Tensor, hidden_size: int) -> tuple[Tensor, Tensor]:
    """Views of (time, batch, n_gates): masters (…, 2, n_chunks), others (…, 4, chunk, n_chunks)."""
    n_chunks = (gates.shape[2] - 4 * hidden_size) // 2
    masters, others = gates.split([2 * n_chunks, 4 * hidden_size], dim=2)
    return masters.unflatten(2, (2, n_chunks)), others.unflatten(2, (4, -1, n_chunks))


def _add_product(total: Tensor, rows: Tensor, matrix: Tensor) -> None:
    """Add `rows @ matrix` to `total`, multiplying in the matrix's precision."""
    if matrix.dtype == total.dtype:
        total.addmm_(rows, matrix)
    else:
        total.add_(rows.to(matrix.dtype) @ matrix)


class _Recurrence(torch.autograd.Function):
    """Sequences are (time, batch, …) here. Returns every output and the last cell.

    The inputs and the two matrices may have a lower precision than the state and the bias.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        output: Tensor,
        cell: Tensor,
        input_weight: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> tuple[Tensor, Tensor]:
        gates = nn.functional.linear(inputs, input_weight).to(bias.dtype).add_(bias)
        scores, others = _split(gates, weight.shape[1])
        n_steps, n_rows, _, chunk_size, n_chunks = others.shape
        outputs = gates.new_empty(n_steps + 1, *output.shape)
        outputs[0] = output
        cells = gates.new_empty(n_steps + 1, n_rows, chunk_size, n_chunks)
        cells[0] = cell.reshape_as(cells[0])
        shares, masters = gates.new_empty(2, *scores.shape)
        blends = gates.new_empty(n_steps, n_rows, 2, chunk_size, n_chunks)  # what replaces f and i

        # A view costs as much as a small product, so those of every step are taken at once.
        h, h_chunked, c = outputs.unbind(), outputs.view_as(cells).unbind(), cells.unbind()
        views = (
            *(gates, scores, shares, masters, masters[:, :, :, None]),
            *masters[:, :, :, None, None].unbind(2),
            *(others[:, :, :2], *others[:, :, 2:].unbind(2), blends, *blends.unbind(2)),
        )
        transposed = weight.T.contiguous()  # MKL is up to four times slower with a transposed view
        for t, step in enumerate(zip(*views, strict=True)):
            a, score, share, master, both, erases, writes, fi, g, o, blend, keep, write = step
            _add_product(a, h[t], transposed)
            torch.cumsum(torch.softmax(score, 2, out=share), 2, out=master)
            overlap = erases * writes.neg_().add_(1)
            torch.addcmul(both - overlap, fi.sigmoid_(), overlap, out=blend)
            torch.mul(keep, c[t], out=c[t + 1]).addcmul_(write, g.tanh_())
            torch.tanh(c[t + 1], out=h_chunked[t + 1]).mul_(o.sigmoid_())

        ctx.save_for_backward(
            inputs, input_weight, weight, gates, shares, masters, blends, outputs, cells
        )
        return outputs[1:], cells[-1].view(output.shape)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor, d_cell: Tensor) -> tuple[Tensor, ...]:
        inputs, input_weight, weight, gates, shares, masters, blends, outputs, cells = (
            ctx.saved_tensors
        )
        d_gates = torch.empty_like(gates)
        d_scores, d_others = _split(d_gates, weight.shape[1])
        to_cell, to_masters = _slopes(
            _split(gates, weight.shape[1])[1], masters, blends, cells, out=d_others
        )
        later_chunks = gates.new_ones(shares.shape[3], shares.shape[3]).tril()
        d_h = d_outputs.clone(memory_format=torch.contiguous_format)
        d_c = d_cell.reshape_as(cells[0]).clone()
        d_c_each = d_c[:, None]

        d_output = torch.zeros_like(outputs[0])
        d_before = [d_output, *d_h[:-1]]
        views = (
            *(d_gates, d_scores, d_others[:, :, :3], d_others[:, :, 3], d_h.view_as(to_cell)),
            *(to_cell, to_masters, shares, blends[:, :, 0], d_before),
        )
        for step in reversed(list(zip(*views, strict=True))):
            d_a, d_score, d_fig, d_o, d_now, slope, slopes, share, keep, d_earlier = step
            d_c.addcmul_(d_now, slope)
            d_o.mul_(d_now)
            d_fig.mul_(d_c_each)
            d_share = (slopes.mul_(d_c_each).sum(2) @ later_chunks).mul_(share)
            torch.addcmul(d_share, share, d_share.sum(2, keepdim=True), value=-1, out=d_score)
            d_c.mul_(keep)
            _add_product(d_earlier, d_a, weight)

        rows, before = (each.flatten(0, 1).to(weight.dtype) for each in (d_gates, outputs[:-1]))
        return (
            *((rows @ input_weight).view_as(inputs), d_output, d_c.view_as(d_output)),
            *(rows.T @ inputs.flatten(0, 1), rows.T @ before, d_gates.sum((0, 1))),
        )


_recur: Callable[..., tuple[Tensor, Tensor]] = _Recurrence.apply


def _slopes(
    others: Tensor, masters: Tensor, blends: Tensor, cells: Tensor, *, out: Tensor
) -> tuple[Tensor, Tensor]:
    """The derivatives that need no later step, for all steps at once.

    Returns those of h by c, and of c by the two cumax. `out` gets those of c by the inputs of f, i
    and g, and of h by the input of o.
    """
    f, i, g, o = others.unbind(2)
    by_f, by_i, by_g, by_o = out.unbind(2)
    erases, writes = masters[:, :, :, None].unbind(2)
    overlap, before, squashed = erases * writes, cells[:-1], cells[1:].tanh()
    # c = F·c_before + I·g - ω·(lost + withheld)
    lost, withheld = torch.addcmul(before, before, f, value=-1), torch.addcmul(g, g, i, value=-1)
    torch.mul(lost, f, out=by_f).mul_(overlap)
    torch.mul(withheld, i, out=by_i).mul_(overlap)
    torch.ops.aten.tanh_backward(blends[:, :, 1], g, grad_input=by_g)
    torch.ops.aten.sigmoid_backward(squashed, o, grad_input=by_o)
    missing, to_masters = lost.add_(withheld), torch.empty_like(blends)
    torch.addcmul(before, writes, missing, value=-1, out=to_masters[:, :, 0])
    torch.mul(erases, missing, out=to_masters[:, :, 1]).sub_(g)
    return torch.ops.aten.tanh_backward(o, squashed), to_masters
