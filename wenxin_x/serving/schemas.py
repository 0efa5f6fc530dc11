"""The bodies of requests and answers. `/docs` is made from these."""

import json
from codecs import BOM_UTF8
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from wenxin_x.serving.refusals import bad_request

Body = TypeVar("Body", bound=BaseModel)

_MODEL = "Any name: the server has one model."


class _Ours(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _OpenAis(BaseModel):
    """Clients send many more fields, most of which do not bear on the answer."""

    model_config = ConfigDict(strict=True, extra="allow")


class PredictRequest(_Ours):
    inputs: list[Any] = Field(
        description="Each is a text, a pair of texts, a list of messages, or an object with text and "
        "text_pair (or context and question, or messages) and, if wanted, an id."
    )
    text: str | None = Field(None, description="The objects' key that holds the text, if it is another.")
    text_pair: str | None = Field(None, description="The same for the second text.")


class Predictions(BaseModel):
    predictions: list[dict[str, Any]] = Field(
        description="One for each input, in order, as `wenxin-x predict` writes it. Offsets count code "
        "points."
    )


class SearchRequest(_Ours):
    query: str | None = Field(None, description="One query. The answer then has hits.")
    queries: list[Any] | None = Field(
        None, description="Or several: texts, or objects with text and id. The answer then has results."
    )
    top_k: int | None = Field(
        None, ge=1, description="Hits for each query; else the server's --top-k, or 10."
    )


class SearchResults(BaseModel):
    hits: list[dict[str, Any]] | None = Field(None, description="Best first: row, id, text and score.")
    results: list[dict[str, Any]] | None = Field(None, description="An object with hits for each query.")


class EmbeddingRequest(_OpenAis):
    input: str | Annotated[list[str], Field(min_length=1)] = Field(description="A text, or a list of them.")
    model: str | None = Field(None, description=_MODEL)
    encoding_format: Literal["float", "base64"] | None = Field(
        None, description="base64 holds little-endian float32 values."
    )
    dimensions: int | None = Field(
        None, ge=1, description="Keep only the first values, scaled to the whole vector's length."
    )
    prompt: str | None = Field(None, description="Put before each text: query, document, or its own text.")


class Embeddings(BaseModel):
    object: Literal["list"]
    data: list[dict[str, Any]] = Field(description="index, embedding, and truncated if the text was cut.")
    model: str
    usage: dict[str, int] = Field(description="prompt_tokens and total_tokens.")


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[TextPart] | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


_Stop = Annotated[str, Field(max_length=1024)]


class ChatRequest(_OpenAis):
    messages: list[Message] = Field(min_length=1, description="Each has a role and a content: text only.")
    model: str | None = Field(None, description=_MODEL)
    max_completion_tokens: int | None = Field(None, ge=1, description="The most tokens in a reply.")
    max_tokens: int | None = Field(None, ge=1, description="Its older name.")
    temperature: float | None = Field(None, ge=0, le=100, description="0 is greedy; else the server's.")
    top_p: float | None = Field(None, ge=0, le=1, description="Draw among the likeliest tokens only.")
    seed: int | None = Field(None, description="The same seed gives the same sampled reply.")
    stop: _Stop | Annotated[list[_Stop], Field(max_length=16)] | None = Field(
        None, description="A reply ends before the first of these texts."
    )
    n: int | None = Field(None, ge=1, le=128, description="The number of replies.")
    stream: bool | None = Field(None, description="Send the reply in pieces, as server-sent events.")
    stream_options: StreamOptions | None = Field(None, description="include_usage adds a last piece with it.")

    @property
    def stops(self) -> list[str]:
        return list(filter(None, self.stop if isinstance(self.stop, list) else [self.stop]))


class Completion(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[dict[str, Any]] = Field(description="index, message, and finish_reason: stop or length.")
    usage: dict[str, int] = Field(description="prompt_tokens, completion_tokens and total_tokens.")
    truncated: bool | None = Field(None, description="The conversation was cut to fit the model.")


class Failure(BaseModel):
    error: dict[str, str | None] = Field(description="message, type, param and code.")


def read_json(body: bytes) -> dict[str, Any]:
    """Unlike Python's own parser, this one refuses NaN, half a surrogate pair and endless nesting."""
    try:
        value = from_json(body.removeprefix(BOM_UTF8), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise bad_request(
            f"The body cannot be read ({error}).\nFix: {_json_fix(body, str(error))}."
        ) from None
    if not isinstance(value, dict):
        raise bad_request("The body is not a JSON object.\nFix: send one with the fields that /docs lists.")
    return value


def _json_fix(body: bytes, fault: str) -> str:
    try:
        body.decode()
    except UnicodeDecodeError:
        return "encode it as UTF-8, uncompressed"
    if "hex escape" in fault or "surrogate" in fault:
        return "a text holds half a surrogate pair; remove it, or restore the character that was cut in two"
    return "send one JSON object, with the fields that /docs lists"


def validated(kind: type[Body], value: dict[str, Any], example: Any) -> Body:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        # Of a union's faults, the deepest is that of the form which the client meant.
        fault = max(error.errors(include_url=False, include_input=False), key=lambda each: len(each["loc"]))
        name, *steps = fault["loc"]
        inner = {*Message.model_fields, *TextPart.model_fields, *StreamOptions.model_fields}
        place = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" if s in inner else "" for s in steps)
        raise bad_request(
            f"{name!s:.80}{place}: {fault['msg']}.\n"
            f"Fix: give the fields as /docs lists them, as in {json.dumps(example)}.",
            f"{name!s:.80}",
        ) from None
