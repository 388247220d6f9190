"""The JSON of requests and responses: its schemas, and reading a request within the limits."""

import asyncio
import json
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import HTTPException, Request, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model
from starlette.requests import ClientDisconnect

from textblend.data.writers.columns import PredictionFields, output_field
from textblend.integrations.server.connection import HAS_ARRIVED
from textblend.integrations.server.settings import ServerSettings
from textblend.runtime.explanation import DEFAULT_TOP, MAX_TOP
from textblend.runtime.model import Label, Model

Schema = TypeVar("Schema", bound=BaseModel)

CLIENT_LEFT = 499  # nginx's status for a client that has gone. Only the metrics ever see it
_N_OTHER_STRINGS = 4  # the most that a valid body has besides its texts: three keys and a label
_EXAMPLE = '{"texts": ["first text", "second text"]}'
_SMALL_BODY = 32_000  # this many characters parse in a few milliseconds, whatever they are


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def _as_integer(value: object) -> object:
    """JSON has one kind of number, so 5.0 is an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


class PredictRequest(_Strict):
    texts: list[str]


class ExplainRequest(PredictRequest):
    label: Annotated[Label | None, BeforeValidator(_as_integer)] = Field(
        None, description="The label to explain. Default: each text's most probable."
    )
    top: Annotated[int, Field(ge=1, le=MAX_TOP), BeforeValidator(_as_integer)] = Field(
        DEFAULT_TOP, description="Phrases in `supporting` and in `opposing`."
    )


class Error(_Strict):
    detail: str = Field(description="What is wrong, and how to fix it.")


class Health(_Strict):
    status: Literal["ok"] = "ok"


class Phrase(_Strict):
    text: str
    start: int = Field(description="In Unicode code points, as is `end`.")
    end: int
    contribution: float = Field(description="To the logit: above 0 is for the label.")


def with_batch_limit(schema: type[PredictRequest], max_batch: int) -> Any:
    """A copy of `schema` that allows at most `max_batch` texts."""
    example = {"texts": ["I was charged twice"]}
    return create_model(
        schema.__name__,
        __base__=schema,
        __cls_kwargs__={"json_schema_extra": {"examples": [example]}},
        texts=(list[str], Field(max_length=max_batch, fail_fast=True)),
    )


def predictions_schema(fields: PredictionFields) -> type[BaseModel]:
    label: Any = type(fields.model.labels[0])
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
    return _list_schema("Prediction", {n: types[n] | None for n in fields.names}, error=error)


def explanations_schema(model: Model) -> type[BaseModel]:
    types = {
        "text": str,
        "label": type(model.labels[0]),
        output_field(model): float,
        "logit": float,
        "base": float,
        **dict.fromkeys(("supporting", "opposing", "phrases"), list[Phrase]),
    }
    return _list_schema("Explanation", types)


def _list_schema(name: str, types: dict[str, Any], **optional: Any) -> type[BaseModel]:
    """The schema of an object with one list of rows, such as {"predictions": [...]}."""
    fields: dict[str, Any] = {key: (kind, ...) for key, kind in types.items()}
    row: Any = create_model(name, __base__=_Strict, **fields, **optional)
    outer: dict[str, Any] = {f"{name.lower()}s": (list[row], ...)}
    return create_model(f"{name}s", __base__=_Strict, **outer)


class _Outline(msgspec.Struct, forbid_unknown_fields=True):
    """The keys and types that any route's body may have. Only `texts` can hold many values."""

    texts: list[str] = []
    label: str | float | None = None
    top: float | None = None


class _Texts(msgspec.Struct, forbid_unknown_fields=True):
    texts: list[str]


_decode_texts = msgspec.json.Decoder(_Texts).decode


class StringCounter:
    """Counts the strings in a JSON body as it arrives, so that too many are refused before it ends.

    Neither json nor msgspec parses a piece at a time, but counting unescaped quotes is enough.
    """

    def __init__(self) -> None:
        self._n_quotes = 0
        self._open_escape = b""

    def add(self, piece: bytes) -> int:
        """Take the next piece of the body, and return how many strings have begun so far."""
        piece = (self._open_escape + piece).replace(b"\\\\", b"")
        self._open_escape = b"\\" if piece.endswith(b"\\") else b""
        self._n_quotes += piece.count(b'"') - piece.count(b'\\"')
        return (self._n_quotes + 1) // 2


def json_response(content: object, status: int = 200, headers: Any = None) -> Response:
    """JSON in ASCII, whose escapes can hold a lone surrogate where UTF-8 cannot."""
    return Response(json.dumps(content), status, headers, "application/json")


def plain_json_response(content: object) -> Response:
    """Like `json_response`, but several times as quick, for content whose strings are all ASCII."""
    encoded = msgspec.json.format(msgspec.json.encode(content), indent=0)
    return Response(encoded, media_type="application/json")


async def read_body(request: Request, schema: type[Schema], settings: ServerSettings) -> Schema:
    """The request's body, checked against `schema` and the limits."""
    return _validate(_parse(await _read_bytes(request, settings)), schema, settings)


async def read_texts(
    request: Request, schema: type[PredictRequest], settings: ServerSettings
) -> list[str]:
    """Like `read_body`, but quicker for a well-formed request to predict."""
    body = await _read_bytes(request, settings)
    with suppress(msgspec.DecodeError, ValueError):
        if len(texts := _decode_texts(body).texts) <= settings.max_batch:
            return texts
    return _validate(_parse(body), schema, settings).texts


async def _read_bytes(request: Request, settings: ServerSettings) -> bytearray:
    headers = dict(reversed(request.scope["headers"]))  # of a repeated one, the first counts
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise HTTPException(415, "Send the body as it is, with no Content-Encoding.")
    try:
        if HAS_ARRIVED in request.scope["state"]:  # as is usual, which saves setting a timer
            return await _receive(request, settings)
        async with asyncio.timeout(settings.body_seconds):
            return await _receive(request, settings)
    except TimeoutError:
        detail = f"The body did not arrive within {settings.body_seconds:g} seconds."
        raise HTTPException(408, detail, {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(CLIENT_LEFT, "The client left.") from None


async def _receive(request: Request, settings: ServerSettings) -> bytearray:
    body, strings = bytearray(), StringCounter()
    async for piece in request.stream():
        if len(body) + len(piece) > settings.max_body:
            raise too_large(settings)
        if strings.add(piece) > settings.max_batch + _N_OTHER_STRINGS:
            raise _too_many(settings)
        body += piece
    return body


def _parse(body: bytearray) -> object:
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


def _validate(value: object, schema: type[Schema], settings: ServerSettings) -> Schema:
    if not isinstance(value, dict):
        raise HTTPException(422, f"The body must be an object like {_EXAMPLE}.")
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        problems = error.errors(include_input=False)
    if problems[0]["type"] == "too_long":
        raise _too_many(settings)
    described = (f"{_place(problem['loc'])}: {problem['msg']}." for problem in problems[:3])
    raise HTTPException(422, f"{' '.join(described)} Send a body like {_EXAMPLE}.")


def _place(path: tuple[int | str, ...]) -> str:
    """Where a wrong value is, such as `texts[1]`."""
    name, *rest = path or ("A key",)
    return f"{name!s:.40}" + "".join(f"[{index}]" for index in rest if isinstance(index, int))


def too_large(settings: ServerSettings) -> HTTPException:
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
