"""An explanation as the JSON that `explain` prints and the server sends."""

from collections.abc import Iterable
from typing import Any

from textblend.runtime.explanation import Phrase
from textblend.runtime.model import Label, Model


def explained(model: Model, text: str, label: Label | None, top: int) -> dict[str, Any]:
    explanation = model.explain(text, label)
    output = model.outputs([text])[0, model.labels.index(explanation.label)]
    return {
        "text": text,
        "label": explanation.label,
        "score" if model.task == "score" else "probability": float(output),
        "logit": explanation.logit,
        "base": explanation.base,
        "supporting": _listed(explanation.supporting(top)),
        "opposing": _listed(explanation.opposing(top)),
        "phrases": _listed(explanation.phrases),
    }


def _listed(phrases: Iterable[Phrase]) -> list[dict[str, Any]]:
    return list(map(vars, phrases))
