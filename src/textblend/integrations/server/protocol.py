"""What a server accepts, and from whom."""

import asyncio
import json
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import HTTPException, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model
from starlette.requests import ClientDisconnect

from textblend.data.writers.columns import Answers
from textblend.integrations.server.settings import ServerSettings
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


Shape = TypeVar("Shape", bound=BaseModel)

CLIENT_LEFT = 499  # as nginx logs it. Only the metrics ever see it
_OTHER_STRINGS = 4  # in a valid body, beside its texts: three keys and a label
_EXAMPLE = '{"texts": ["first text", "second text"]}'
_SMALL_BODY = 32_000  # characters that parse in a few milliseconds, whatever they are


class _Outline(msgspec.Struct, forbid_unknown_fields=True):
    """What any route's body may hold. It has no room for a great many values but strings."""

    texts: list[str] = []
    label: str | float | None = None
    top: float | None = None


class StringCounter:
    """Counts the strings that have begun in JSON that arrives in pieces."""

    def __init__(self) -> None:
        self._n_quotes = 0
        self._open_escape = b""

    def add(self, piece: bytes) -> int:
        piece = (self._open_escape + piece).replace(b"\\\\", b"")
        self._open_escape = b"\\" if piece.endswith(b"\\") else b""
        self._n_quotes += piece.count(b'"') - piece.count(b'\\"')
        return (self._n_quotes + 1) // 2


async def read_body(request: Request, shape: type[Shape], settings: ServerSettings) -> Shape:
    headers = request.headers
    if int(headers.get("content-length", 0)) > settings.max_body:
        raise _too_large(settings)
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "Send the body as it is, with no Content-Encoding.")
    try:
        async with asyncio.timeout(settings.body_seconds):
            body = await _receive(request, settings)
    except TimeoutError:
        detail = f"The body did not arrive within {settings.body_seconds:g} seconds."
        raise HTTPException(408, detail, {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(CLIENT_LEFT, "The client left.") from None
    return _checked(_parsed(body), shape, settings)


async def _receive(request: Request, settings: ServerSettings) -> bytearray:
    body, strings = bytearray(), StringCounter()
    async for piece in request.stream():
        if len(body) + len(piece) > settings.max_body:
            raise _too_large(settings)
        if strings.add(piece) > settings.max_batch + _OTHER_STRINGS:
            raise _too_many(settings)
        body += piece
    return body


def _parsed(body: bytearray) -> object:
    try:
        text = body.decode().removeprefix("\ufeff")
        if len(text) > _SMALL_BODY:
            _check_outline(text)
        return json.loads(text)
    except UnicodeDecodeError as error:
        problem = f"is not UTF-8, at byte {error.start:,}"
    except (json.JSONDecodeError, msgspec.DecodeError) as error:
        problem = f"is not JSON: {error}"
    except (RecursionError, ValueError):
        problem = "is nested too deeply, or has a number that is too long"
    raise HTTPException(400, f"The body {problem}. Send one like {_EXAMPLE}.")


def _check_outline(text: str) -> None:
    """Refuse a body at its first misplaced value, before the rest are built.

    `json.loads` builds them all, and half a million lists hold up every other request for a second.
    msgspec cannot replace it, since msgspec refuses half of a surrogate pair, which a client sends
    when it has cut a text in the middle of an emoji. For this check, those become other characters.
    """
    try:
        msgspec.json.decode(text.replace("\\ud", "\\u0").replace("\\uD", "\\u0"), type=_Outline)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"{error!s:.120}. Send a body like {_EXAMPLE}.") from None


def _checked(value: object, shape: type[Shape], settings: ServerSettings) -> Shape:
    if not isinstance(value, dict):
        raise HTTPException(422, f"The body must be an object like {_EXAMPLE}.")
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        problems = error.errors(include_input=False)
    if problems[0]["type"] == "too_long":
        raise _too_many(settings)
    described = (f"{_place(problem['loc'])}: {problem['msg']}." for problem in problems[:3])
    raise HTTPException(422, f"{' '.join(described)} Send a body like {_EXAMPLE}.")


def _place(path: tuple[int | str, ...]) -> str:
    name, *rest = path or ("A key",)
    return f"{name!s:.40}" + "".join(f"[{index}]" for index in rest if isinstance(index, int))


def _too_large(settings: ServerSettings) -> HTTPException:
    return HTTPException(
        413,
        f"The body may have at most {settings.max_body:,} bytes. "
        "Send less at once, or serve with a larger --max-body.",
    )


def _too_many(settings: ServerSettings) -> HTTPException:
    return HTTPException(
        413,
        f"A request may have at most {settings.max_batch:,} texts. "
        "Send fewer at once, or serve with a larger --max-batch.",
    )
