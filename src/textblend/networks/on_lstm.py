"""The ON-LSTM (Shen et al. 2019) as a classifier: the AWD-LSTM's, with ordered neurons."""

from torch import nn

from textblend.architectures import Sizes
from textblend.networks.awd_lstm import AwdLstm
from textblend.networks.ordered_neurons import OrderedNeurons


class OnLstm(AwdLstm):
    @staticmethod
    def new_layer(n_inputs: int, n_outputs: int, sizes: Sizes) -> nn.Module:
        return OrderedNeurons(n_inputs, n_outputs, sizes.chunk_size)
