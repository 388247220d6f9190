"""Which class opens a model that is not an ensemble."""

from importlib.util import find_spec

from textblend.architectures import ARCHITECTURES
from textblend.extras import where_to_get
from textblend.runtime.container import Metadata, Tensors, require
from textblend.runtime.metadata import ENSEMBLE, TRANSFORMER, check_metadata
from textblend.runtime.model import Model
from textblend.runtime.table_model import TableModel


def lone_model(metadata: Metadata, tensors: Tensors, *, kernel: str | None = None) -> Model:
    check_metadata(metadata)
    name = metadata["architecture"]
    require(name != ENSEMBLE, "a member of an ensemble cannot be an ensemble")
    if name == TRANSFORMER:
        _require_packages(name, "torch", "transformers")
        from textblend.inference.transformer import TransformerModel

        return TransformerModel(metadata, tensors, kernel=kernel)
    if ARCHITECTURES[name].has_tables and "network" not in metadata:
        return TableModel(metadata, tensors, kernel=kernel)
    _require_packages(name, "torch")
    from textblend.inference.network import NetworkModel

    return NetworkModel(metadata, tensors, kernel=kernel)


def _require_packages(architecture: str, *packages: str) -> None:
    for package in packages:
        source = where_to_get("train", package)
        require(find_spec(package), f"{architecture} models need {package}, {source}")
