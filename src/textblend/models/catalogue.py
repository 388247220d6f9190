"""The network behind each name in `textblend.architectures`."""

from collections.abc import Callable, Sequence

from textblend.architectures import Sizes
from textblend.models.awd_lstm import AwdLstm
from textblend.models.char_cnn import CharCnn
from textblend.models.cnn import Cnn
from textblend.models.deep_cnn import DeepCnn
from textblend.models.dense_cnn import DenseCnn
from textblend.models.fasttext import FastText
from textblend.models.kim_cnn import KimCnn
from textblend.models.lstm import BiLstm, Lstm
from textblend.models.network import Network
from textblend.models.on_lstm import OnLstm
from textblend.models.vdcnn import Vdcnn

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
