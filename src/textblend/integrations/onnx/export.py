"""Writing a model as ONNX, with all else that a browser or a phone needs to run it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, cast

from textblend.errors import ConfigError
from textblend.files import replacing
from textblend.inference.ensemble import members_of
from textblend.integrations.onnx.check import check_export
from textblend.integrations.onnx.tokeniser import tokeniser_json
from textblend.integrations.onnx.whole import onnx_model
from textblend.runtime.metadata import TRANSFORMER
from textblend.runtime.model import Model
from textblend.runtime.table_model import TableModel
from textblend.text.alphabet import Alphabet
from textblend.text.tokeniser import Tokeniser

if TYPE_CHECKING:
    from textblend.inference.network import NetworkModel

FILES = GRAPH, TOKENISER, LABELS, DECISION = (
    "model.onnx",
    "tokenizer.json",
    "labels.json",
    "decision.json",
)
MAX_WEIGHT_BYTES = 2_000_000_000  # an ONNX file is one protobuf message, of at most 2 GiB


def export_model(model: Model, folder: Path) -> float:
    """Write FILES in `folder`, or leave it as it was.

    Returns the largest difference that the check found between their outputs and the model's.
    """
    tokeniser = _tokeniser_of(model)
    if sum(tensor.nbytes for tensor in model._tensors.values()) > MAX_WEIGHT_BYTES:
        raise ConfigError("This model's weights pass 2 GB, which is all that an ONNX file holds.")
    pieces = tokeniser.vocabulary
    texts = {
        TOKENISER: tokeniser_json(tokeniser),
        LABELS: json.dumps(model.labels),
        DECISION: json.dumps({"task": model.task, "thresholds": _thresholds(model)}),
    }
    with _made(folder), ExitStack() as stack:
        drafts = {name: stack.enter_context(replacing(folder / name)) for name in FILES}
        drafts[GRAPH].write_bytes(onnx_model(model).SerializeToString())
        for name, text in texts.items():
            drafts[name].write_bytes(f"{text}\n".encode())
        return check_export(model, pieces, drafts[GRAPH], drafts[TOKENISER])


def _tokeniser_of(model: Model) -> Tokeniser | Alphabet:
    found: list[Tokeniser | Alphabet] = []
    for member in (member.model for member in members_of(model)):
        if member.architecture == TRANSFORMER:
            raise ConfigError(
                "A transformer cannot be exported, alone or in an ensemble: its network is the "
                "encoder's own. Train a student with this model as --teacher, and export that."
            )
        if isinstance(member, TableModel):
            found.append(member._student.tokeniser)
        else:
            found.append(cast("NetworkModel", member).inputs.tokeniser)
    if any(other.vocabulary != found[0].vocabulary for other in found):
        raise ConfigError(
            "This ensemble cannot be exported: its members have different vocabularies, and an "
            "export has one tokeniser. Train a student with it as --teacher, and export that."
        )
    return found[0]


def _thresholds(model: Model) -> list[float] | None:
    """The least probability at which each label is given."""
    if model.task != "single":
        return model.thresholds
    return [model.abstention.threshold if model.abstention else 0.0] * len(model.labels)


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make the folder, and remove what was made if the block fails."""
    missing = list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
        raise
