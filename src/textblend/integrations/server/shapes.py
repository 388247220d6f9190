"""The JSON of requests and responses, as it is checked and as OpenAPI describes it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from textblend.data.writers.answers import Answers
from textblend.runtime.explanation import DEFAULT_TOP, MAX_TOP
from textblend.runtime.model import Label, Model


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def _whole(value: object) -> object:
    """JSON has one kind of number, so 5.0 is an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


class PredictRequest(_Closed):
    texts: list[str]


class ExplainRequest(PredictRequest):
    label: Annotated[Label | None, BeforeValidator(_whole)] = Field(
        None, description="The label to explain. Default: each text's most probable."
    )
    top: Annotated[int, Field(ge=1, le=MAX_TOP), BeforeValidator(_whole)] = Field(
        DEFAULT_TOP, description="Phrases in `supporting` and in `opposing`."
    )


class Error(_Closed):
    detail: str = Field(description="What is wrong, and how to mend it.")


class Health(_Closed):
    status: Literal["ok"] = "ok"


class Phrase(_Closed):
    text: str
    start: int = Field(description="In Unicode code points, as is `end`.")
    end: int
    contribution: float = Field(description="To the logit: above 0 is for the label.")


def limited(shape: type[PredictRequest], max_batch: int) -> Any:
    """`shape`, with at most `max_batch` texts."""
    example = {"texts": ["I was charged twice"]}
    return create_model(
        shape.__name__,
        __base__=shape,
        __cls_kwargs__={"json_schema_extra": {"examples": [example]}},
        texts=(list[str], Field(max_length=max_batch, fail_fast=True)),
    )


def predictions(answers: Answers) -> type[BaseModel]:
    label: Any = type(answers.model.labels[0])
    types: dict[str, Any] = {
        "label": label,
        "confidence": float,
        "labels": list[label],
        "confidences": list[float],
        "suggestions": list[label],
        "suggestion_confidences": list[float],
        "score": float,
        "keep": bool,
    }
    error = (str, Field(None, description="Only for a blank text, whose other fields are null."))
    return _listing("Prediction", {n: types[n] | None for n in answers.fields}, error=error)


def explanations(model: Model) -> type[BaseModel]:
    types = {
        "text": str,
        "label": type(model.labels[0]),
        "score" if model.task == "score" else "probability": float,
        "logit": float,
        "base": float,
        **dict.fromkeys(("supporting", "opposing", "phrases"), list[Phrase]),
    }
    return _listing("Explanation", types)


def _listing(name: str, types: dict[str, Any], **optional: Any) -> type[BaseModel]:
    """An object with one list, such as {"predictions": [...]}."""
    fields: dict[str, Any] = {key: (kind, ...) for key, kind in types.items()}
    row: Any = create_model(name, __base__=_Closed, **fields, **optional)
    outer: dict[str, Any] = {f"{name.lower()}s": (list[row], ...)}
    return create_model(f"{name}s", __base__=_Closed, **outer)
