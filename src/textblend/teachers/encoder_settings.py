"""Read a pretrained encoder's pooling and prefix from the files in its folder."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from textblend.networks.transformer import EncoderSettings

# Before version 6, sentence-transformers had a switch for each kind of pooling.
_POOLING_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# The E5 models (Wang et al. 2022) need a prefix, but say so only in their model cards, which
# recommend this one for classification.
_E5_PREFIX = "query: "
_E5_NAME = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_E5_CARD = b'Each input text should start with "query: "'


def read_encoder_settings(folder: Path, name: str) -> EncoderSettings:
    """Read config.json and any sentence-transformers files. Raises if one is invalid."""
    architectures = _read(folder / "config.json").get("architectures") or ()
    pooling = _pooling_config(folder)
    kinds = pooling.get("pooling_mode") or [
        kind for switch, kind in _POOLING_SWITCHES.items() if pooling.get(switch)
    ]
    prefix = _prompt(folder) or (_E5_PREFIX if _is_e5(folder, name) else "")
    settings = {
        "pooling": [kinds] if isinstance(kinds, str) else kinds or ["mean"],
        "prefix": prefix,
        "pool_prefix": pooling.get("include_prompt", True) or not prefix,
        "lower_case": bool(_read(folder / "sentence_bert_config.json").get("do_lower_case")),
        "is_classifier": any(kind.endswith("ForSequenceClassification") for kind in architectures),
    }
    return msgspec.convert(settings, EncoderSettings)


def describe_settings(settings: EncoderSettings) -> str:
    """Say how they differ from mean pooling of the plain text. Empty if they do not."""
    parts = []
    if settings.pooling != EncoderSettings().pooling:
        parts.append(f"with {' and '.join(settings.pooling)} pooling")
    if settings.prefix:
        parts.append(f"with {settings.prefix!r} before each text")
    return ", and ".join(parts)


def _pooling_config(folder: Path) -> Any:
    for module in _read(folder / "modules.json"):
        if module["type"].endswith(".Pooling"):
            file = Path(module["path"], "config.json")
            if not (folder / file).is_file():
                raise FileNotFoundError(f"it lacks {file}, which its modules.json names.")
            return _read(folder / file)
    return _read(folder / "1_Pooling" / "config.json")


def _prompt(folder: Path) -> Any:
    config = _read(folder / "config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    names = [name for name in prompts if name.lower() == "classification"]
    names.append(config.get("default_prompt_name"))
    # A prompt for queries alone is for searching. With one for documents too, the model has
    # never read a bare text.
    if prompts.get("document") or prompts.get("passage"):
        names.append("query")
    return next(filter(None, map(prompts.get, names)), "")


def _is_e5(folder: Path, name: str) -> bool:
    card = folder / "README.md"
    has_name = _E5_NAME.fullmatch(Path(name).name)
    return bool(has_name or (card.is_file() and _E5_CARD in card.read_bytes()))


def _read(file: Path) -> Any:
    """A missing file is empty."""
    try:
        return json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise ValueError(f"{file} is not valid JSON: {error}.") from error
