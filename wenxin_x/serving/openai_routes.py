"""OpenAI's routes for embeddings and chats, so that existing clients work."""

import base64
import time
import uuid
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import numpy as np
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from wenxin_x.data.preprocessor import truncated_examples
from wenxin_x.families.base import Prediction
from wenxin_x.serving.callers import Client
from wenxin_x.serving.desk import Desk
from wenxin_x.serving.refusals import Refusal, bad_request
from wenxin_x.serving.replies import Chat, Piece
from wenxin_x.serving.responses import event, json_response
from wenxin_x.serving.schemas import (
    ChatRequest,
    Completion,
    EmbeddingRequest,
    Embeddings,
    read_json,
    validated,
)

# Fields that we cannot honour, each with the values, beside null, that ask for nothing. To ignore one
# would give a client another answer than it relies on.
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "tools": ([],),
    "functions": ([],),
    "tool_choice": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "audio": (),
}


def add_openai_routes(desk: Desk) -> None:
    _add_embeddings(desk)
    _add_chat(desk)
    model = {"id": desk.service.name, "object": "model", "created": int(time.time()), "owned_by": "wenxin-x"}

    @desk.app.get("/v1/models")
    async def models() -> Response:
        """The one model, in OpenAI's list."""
        return json_response({"object": "list", "data": [model]})

    @desk.app.get("/v1/models/{name:path}", include_in_schema=False)
    async def one_model() -> Response:
        return json_response(model)


def _add_embeddings(desk: Desk) -> None:
    service, lacking = desk.service, None
    if not service.vector_width:
        lacking = "This model gives no vectors.\nFix: serve a sentence model, or an encoder's run folder."
    example = {"input": ["Hello."]}

    @desk.post("/v1/embeddings", EmbeddingRequest, Embeddings, example, lacking)
    async def embeddings(request: Request) -> Response:
        """What `wenxin-x embed` gives, as OpenAI's embeddings."""
        body = read_json(await request.body())
        _refuse_token_ids(body.get("input"))
        asked = validated(EmbeddingRequest, body, example)
        texts = [asked.input] if isinstance(asked.input, str) else asked.input
        desk.limits.check_inputs(len(texts), "input")
        if (asked.dimensions or 0) > service.vector_width:
            message = f"This model's vectors have {service.vector_width} values.\nFix: ask for no more."
            raise bad_request(message, "dimensions")
        done = await desk.submit(request, partial(service.embed, texts, asked.prompt)).hear()
        data = [_embedding(index, answer, asked) for index, answer in enumerate(done.answers)]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(done.tokens))
        return json_response({"object": "list", "data": data, "model": service.name, "usage": usage})


def _refuse_token_ids(given: Any) -> None:
    first = given[0] if isinstance(given, list) and given else None
    if isinstance(first[0] if isinstance(first, list) and first else first, int):
        raise bad_request(
            "input holds token ids, which mean nothing outside their own tokenizer.\n"
            "Fix: send texts. In LangChain, set check_embedding_ctx_length=False.",
            "input",
        )


def _embedding(index: int, answer: Prediction, asked: EmbeddingRequest) -> dict[str, Any]:
    vector = whole = np.array(answer["vector"], "<f4")
    if asked.dimensions and asked.dimensions < len(whole):
        vector = whole[: asked.dimensions]
        vector = vector * (np.linalg.norm(whole) / (np.linalg.norm(vector) or np.float32(1)))
    packed = asked.encoding_format == "base64"
    values = base64.b64encode(vector.tobytes()).decode() if packed else vector.tolist()
    cut = {"truncated": True} if "truncated" in answer else {}
    return {"object": "embedding", "index": index, "embedding": values, **cut}


def _add_chat(desk: Desk) -> None:
    service, lacking = desk.service, None
    if not service.chats:
        lacking = (
            "This is no chat model.\nFix: use one of the routes that /docs lists, or serve a chat model."
        )
    example = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 32}

    @desk.post("/v1/chat/completions", ChatRequest, Completion, example, lacking)
    async def chat(request: Request) -> Response:
        """The next reply in a conversation, as OpenAI's chat completion."""
        asked = validated(ChatRequest, read_json(await request.body()), example)
        for name, neutral in _UNSUPPORTED.items():
            if (asked.model_extra or {}).get(name) not in (None, *neutral):
                raise bad_request(f"{name} is not supported.\nFix: leave it out.", name)
        desk.limits.check_inputs(len(asked.messages), "messages")
        desk.limits.check_inputs(asked.n or 1, "n")
        client = desk.submit(request, partial(service.chat, asked))
        news = await client.hear()  # before the headers, so that a bad request gets its status
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": service.name}
        if asked.stream:
            unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            events = _events(client, news, asked, {**head, "object": "chat.completion.chunk"})
            return StreamingResponse(events, media_type="text/event-stream", headers=unbuffered)
        choices = [
            _choice(index, reply.finish_reason, message={"role": "assistant", "content": reply.text})
            for index, reply in enumerate(news.replies)
        ]
        return json_response({**head, "object": "chat.completion", "choices": choices, **_totals(news)})


def _choice(index: int, finish_reason: str | None = None, **content: Any) -> dict[str, Any]:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish_reason}


def _totals(chat: Chat) -> dict[str, Any]:
    read, written = len(chat.requests[0].ids), sum(reply.tokens for reply in chat.replies)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"usage": usage} | ({"truncated": True} if len(truncated_examples(chat.encoded.rows)) else {})


async def _events(
    client: Client, news: Piece | Chat, asked: ChatRequest, head: dict[str, Any]
) -> AsyncIterator[str]:
    with_usage = bool(asked.stream_options and asked.stream_options.include_usage)

    def chunk(index: int, finish_reason: str | None = None, **delta: str) -> str:
        choices = [_choice(index, finish_reason, delta=delta)]
        return event({**head, "choices": choices} | ({"usage": None} if with_usage else {}))

    yield "".join(chunk(index, role="assistant", content="") for index in range(asked.n or 1))
    try:
        while isinstance(news, Piece):
            if news.text:
                yield chunk(news.choice, content=news.text)
            if news.finish_reason:
                yield chunk(news.choice, news.finish_reason)
            news = await client.hear()
    except Refusal as refusal:
        yield event(refusal.to_json())
        return
    if with_usage:
        yield event({**head, "choices": [], **_totals(news)})
    yield "data: [DONE]\n\n"
