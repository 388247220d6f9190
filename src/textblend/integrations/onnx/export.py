"""Writing a model as ONNX, with all else that a browser or a phone needs to run it."""

import json
import os
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from tokenizers import Tokenizer

from textblend.errors import ConfigError, TextBlendError
from textblend.files import replacing
from textblend.inference.ensemble import members_of
from textblend.integrations.onnx.tokeniser import tokeniser_json
from textblend.integrations.onnx.whole import INPUTS, OUTPUT, onnx_model
from textblend.runtime.container import Float32
from textblend.runtime.model import Model
from textblend.runtime.model_file import TRANSFORMER
from textblend.runtime.table_model import TableModel
from textblend.text.tokeniser import CONTINUATION, UNK_ID, Alphabet, Tokeniser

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
    if sum(tensor.nbytes for tensor in model.file.tensors.values()) > MAX_WEIGHT_BYTES:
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
            found.append(member.student.tokeniser)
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


TOLERANCE = 1e-3  # of the range of the model's outputs
_ROUNDING = 1e-5  # of their size
# A vdcnn keeps each channel's largest values in order, so rounding that settles a near tie the
# other way moves its output. At the published size that happens to about one text in a hundred.
_N_TIES, _TIE_TOLERANCE = 2, 0.1
_LENGTHS = (1, 3, 50, 1000)  # in pieces
_AWKWARD = (
    *("", " \t", "?", "  Parcel late,\r\nREFUND please!  [PAD] [UNK] ", "x" * 70),
    "Straße İade ΟΔΟΣ ﬁn ① Tôi muốn hủy достопримечательности",
    "包裹迟到了，请退款 환불해 주세요 मेरा पार्सल พัสดุมาช้า طرد متأخر 👍🏽",
)


class ExportRunner:
    """Texts to outputs, through the `tokenizers` library and ONNX Runtime alone."""

    def __init__(self, graph: Path, tokeniser: Path) -> None:
        # Its official builds report their use to Microsoft, unless told otherwise before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            graph.read_bytes(), options, providers=["CPUExecutionProvider"]
        )
        self._tokeniser = Tokenizer.from_buffer(tokeniser.read_bytes())

    def outputs(self, texts: Sequence[str]) -> Float32:
        """One batch: (n_texts, n_labels)."""
        encoded = self._tokeniser.encode_batch(list(texts))
        arrays = [row.ids for row in encoded], [row.attention_mask for row in encoded]
        feed = {name: np.array(rows, np.int64) for name, rows in zip(INPUTS, arrays, strict=True)}
        outputs: Float32 = self._session.run([OUTPUT], feed)[0]
        return outputs


def check_export(model: Model, vocabulary: Sequence[str], graph: Path, tokeniser: Path) -> float:
    """The largest difference from the model's outputs, if that is within the tolerance."""
    batches = _batches(vocabulary, _longest_read(model))
    try:
        runner = ExportRunner(graph, tokeniser)
        found = np.concatenate([runner.outputs(batch) for batch in batches])
    except Exception as error:  # neither library has a base class for its errors
        raise _failure(f"it does not run ({error})") from error
    texts = [text for batch in batches for text in batch]
    expected = model.outputs(texts)
    differences = np.abs(found - expected).max(axis=1)
    allowed = np.full(len(texts), TOLERANCE)
    if any(member.model.architecture == "vdcnn" for member in members_of(model)):
        allowed[differences.argsort()[-_N_TIES:]] = _TIE_TOLERANCE
    allowed = allowed * np.ptp(expected) + _ROUNDING * np.abs(expected).max()
    for text, difference, most in zip(texts, differences, allowed, strict=True):
        if not difference <= most:  # or it is not a number
            raise _failure(f"it differs from the model by {difference:.2g} on {text!r:.60}")
    return float(differences.max())


def _failure(reason: str) -> TextBlendError:
    return TextBlendError(
        f"The export failed its check, so nothing was written: {reason}. "
        "Upgrading onnxruntime and tokenizers may help; otherwise this is a fault in textblend."
    )


def _longest_read(model: Model) -> int:
    """The length from which every network in it cuts a text, or 0."""
    return max(int(m.model.info()["sizes"].get("max_length", 0)) for m in members_of(model))


def _batches(vocabulary: Sequence[str], longest_read: int) -> list[list[str]]:
    """Texts made of the model's own pieces and awkward ones, alone and padded together."""
    rng, pieces = random.Random(0), vocabulary[UNK_ID + 1 :] or ["?"]

    def text(length: int) -> str:
        return " ".join(rng.choices(pieces, k=length)).replace(f" {CONTINUATION}", "")

    alone = ["", *map(text, (*_LENGTHS, longest_read + 50))]
    return [*([one] for one in alone), [*_AWKWARD], [text(n) for n in (2, 0, 200, 5, 8, 13, 21)]]
