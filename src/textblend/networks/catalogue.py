"""The network behind each name in `textblend.architectures`."""

from collections.abc import Callable, Sequence

from textblend.architectures import Sizes
from textblend.networks.awd_lstm import AwdLstm
from textblend.networks.char_cnn import CharCnn
from textblend.networks.cnn import Cnn
from textblend.networks.deep_cnn import DeepCnn
from textblend.networks.dense_cnn import DenseCnn
from textblend.networks.fasttext import FastText
from textblend.networks.kim_cnn import KimCnn
from textblend.networks.lstm import BiLstm, Lstm
from textblend.networks.network import Network
from textblend.networks.on_lstm import OnLstm
from textblend.networks.vdcnn import Vdcnn

NETWORKS: dict[str, Callable[[Sizes, Sequence[str], int], Network]] = {
    "cnn": Cnn,
    "kim-cnn": KimCnn,
    "deep-cnn": DeepCnn,
    "char-cnn": CharCnn,
    "vdcnn": Vdcnn,
    "dense-cnn": DenseCnn,
    "fasttext": FastText,
    "lstm": Lstm,
    "bilstm": BiLstm,
    "awd-lstm": AwdLstm,
    "on-lstm": OnLstm,
}


def build_network(
    architecture: str, sizes: Sizes, vocabulary: Sequence[str], n_classes: int
) -> Network:
    return NETWORKS[architecture](sizes, vocabulary, n_classes)
