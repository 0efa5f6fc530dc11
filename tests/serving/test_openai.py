"""OpenAI's routes, through OpenAI's own client."""

import numpy as np
import pytest
from tokenizers import Tokenizer

import wenxin_x
from tests.chat.talk import messages
from tests.serving.servers import VECTORS, Pauses, error_of, serving
from tests.training.tiny_models import tiny_decoder
from wenxin_x.data.tokenizers.loading import load_pretrained
from wenxin_x.networks.search import Search
from wenxin_x.serving.replies import Reply

CHAT = messages("two dogs", "zwei Hunde", "red cats", system="Translate.")
LIMIT = 24
GERMAN = {"messages": messages("green dogs play"), "max_tokens": LIMIT}


@pytest.fixture(scope="module")
def openai():
    import openai

    return openai


def client_of(openai, server, key="none"):
    direct = openai.DefaultHttpxClient(trust_env=False, verify=False)
    return openai.OpenAI(base_url=f"{server.base_url}/v1", api_key=key, max_retries=0, http_client=direct)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny_decoder(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def server(llama, backend_name):
    with serving(llama, backend=backend_name) as client:
        yield client


@pytest.fixture(scope="module")
def complete(openai, server):
    create = client_of(openai, server).chat.completions.create
    return lambda **fields: create(**{"model": "any", "messages": CHAT, "max_tokens": LIMIT, **fields})


@pytest.fixture
def outputs(llama, backend_name):
    def predicted(inputs, **options):
        model = wenxin_x.load(llama, backend=backend_name, **{"max_new_tokens": LIMIT, **options})
        return [each["output"] for each in model.predict(inputs)]

    return predicted


def streamed(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


@pytest.mark.paddle
def test_embeddings_are_those_of_embed(openai, monkeypatch):
    monkeypatch.setenv("WENXIN_X_API_KEY", "sesame")
    texts, model = ["Anna was in Paris", "Monday", "Tokyo " * 900], wenxin_x.load(VECTORS)
    expected = model.embed(texts)
    with serving(VECTORS) as server:
        client = client_of(openai, server, "sesame")
        create, [listed] = client.embeddings.create, client.models.list()
        assert client.models.retrieve(listed.id).id == listed.id == str(VECTORS)
        for how in ({}, {"encoding_format": "float"}):  # the client asks for base64 unless told
            answer = create(model="any", input=texts, **how)
            np.testing.assert_allclose([each.embedding for each in answer.data], expected, atol=1e-5)
        assert [(each.index, each.model_extra) for each in answer.data] == [
            (0, {}),
            (1, {}),
            (2, {"truncated": True}),
        ]
        short = create(model="any", input=texts[0], dimensions=4)
        tokenizer = Tokenizer.from_file(str(VECTORS / "tokenizer.json"))
        tokens = len(tokenizer.encode(texts[0].lower()).ids)  # as this model has it
        assert (short.usage.prompt_tokens, short.usage.total_tokens) == (tokens, tokens)
        scale = np.linalg.norm(expected[0]) / np.linalg.norm(expected[0, :4])
        np.testing.assert_allclose(short.data[0].embedding, expected[0, :4] * scale, atol=1e-5)
        prompted = create(model="any", input="Monday", extra_body={"prompt": "on "}).data[0].embedding
        np.testing.assert_allclose(prompted, model.embed(["Monday"], prompt="on ")[0], atol=1e-5)
        assert not np.allclose(prompted, expected[1], atol=1e-3)

        for bad in ({"input": []}, {"input": [[5, 6]]}, {"input": ["a", None]}, {"dimensions": 999}):
            with pytest.raises(openai.BadRequestError) as raised:
                create(**{"model": "any", "input": "a", **bad})
            assert (raised.value.param, raised.value.type) == (*bad, "invalid_request_error")
        with pytest.raises(openai.AuthenticationError):
            client_of(openai, server).embeddings.create(model="any", input="a")


@pytest.mark.backend
def test_a_reply_is_that_of_predict_whole_or_streamed(complete, outputs, server):
    [expected] = outputs([CHAT])
    whole = complete()
    [choice] = whole.choices
    assert (choice.message.role, choice.message.content) == ("assistant", expected)
    assert (choice.finish_reason, whole.usage.completion_tokens) == ("length", LIMIT)

    *chunks, last = complete(stream=True, stream_options={"include_usage": True})
    assert streamed(chunks) == expected
    assert len(chunks) > 5
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [each.choices[0].finish_reason for each in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert (last.choices, last.usage, last.id) == ([], whole.usage, chunks[0].id)

    inputs = [CHAT, "red", {"id": 1, "messages": CHAT}]
    assert [each["output"] for each in server.predict(inputs)] == outputs(inputs, max_new_tokens=None)


@pytest.mark.paddle
def test_a_chats_fields_have_openais_meaning(complete, outputs, llama):
    [expected] = outputs([CHAT])
    parts = [{**each, "content": [{"type": "text", "text": each["content"]}]} for each in CHAT]
    parts[0]["role"] = "developer"
    assert complete(messages=parts, frequency_penalty=0.0, user="u").choices[0].message.content == expected
    three = complete(max_completion_tokens=3)
    assert [three.choices[0].message.content] == outputs([CHAT], max_new_tokens=3)
    spelt = "".join(f"<|im_start|>{each['role']}\n{each['content']}<|im_end|>\n" for each in CHAT)
    prompt = load_pretrained(str(llama)).ids([spelt + "<|im_start|>assistant\n"]).values
    assert (three.usage.prompt_tokens, three.usage.total_tokens) == (len(prompt), len(prompt) + 3)
    assert complete(max_tokens=10**30).usage.total_tokens <= 256  # the model's positions
    assert complete(messages=messages("red " * 500), max_tokens=1).truncated

    stop = expected[len(expected) // 2 :][:5]
    [stopped] = complete(stop=["never", stop]).choices
    assert (stopped.message.content, stopped.finish_reason) == (expected[: expected.index(stop)], "stop")
    assert streamed(complete(stop=stop, stream=True)) == stopped.message.content

    sampling = {"temperature": 0.9, "top_p": 0.95}
    sampled = [each.message.content for each in complete(n=2, seed=5, **sampling).choices]
    assert sampled == outputs([CHAT, CHAT], seed=5, **sampling)
    assert len({*sampled, *(complete(**sampling).choices[0].message.content for _ in range(2))}) == 4
    assert complete(temperature=1, top_p=0, seed=-1).choices[0].message.content == expected


@pytest.mark.paddle
@pytest.mark.parametrize(
    "bad",
    [
        {"messages": []},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]},
        {"max_tokens": 0},
        {"temperature": -1},
        {"logprobs": True},
        {"response_format": {"type": "json_object"}},
    ],
)
def test_what_a_chat_cannot_do_is_refused_by_name(openai, complete, bad):
    with pytest.raises(openai.BadRequestError) as raised:
        complete(stream=True, **bad)
    assert [raised.value.param] == list(bad)


def test_a_stream_splits_no_character_and_gives_out_no_part_of_a_stop(llama):
    tokenizer, text = load_pretrained(str(llama)), "你好😀 END? no, ENDE"
    ids = tokenizer.ids([text]).values.tolist()
    assert "\ufffd" in tokenizer.decode(ids[:1])
    for stops, expected in (([], text), (["ENDE"], text[:-4]), (["ENDE!"], text)):
        reply = Reply(tokenizer.decode, stops)
        pieces = [reply.advance(ids[:n], ended=False, finished=False) for n in range(1, len(ids) + 1)]
        pieces.append(reply.advance([*ids, 2], ended=True, finished=True))
        assert ("".join(pieces), reply.finish_reason) == (expected, "stop")
        assert list(filter(None, pieces))[:3] == ["你", "好", "😀"]


@pytest.mark.paddle
@pytest.mark.parametrize("stream", [True, False])
def test_chats_join_a_running_search_and_leave_it(server, complete, outputs, clients, monkeypatch, stream):
    expected, written = outputs([CHAT]), server.metric("output_tokens_total")
    steps = Pauses(monkeypatch, Search, "step")
    with server.begin("/v1/chat/completions", GERMAN | {"stream": stream}):
        steps.await_call()
        later = clients.submit(complete)
        server.await_queue(2)
        steps.allow(2)
        steps.await_call(3)
    server.await_queue(1)
    steps.allow()
    assert [later.result().choices[0].message.content] == expected
    assert len(steps.calls) == 1 + LIMIT  # it joined at the second step
    assert server.metric("output_tokens_total") - written == 3 + LIMIT


@pytest.mark.paddle
def test_a_chat_that_breaks_a_step_fails_alone(server, complete, outputs, clients, monkeypatch):
    [expected], begun = outputs([CHAT]), Search._begun

    def fussy(search, request):
        if request.limit == 7:
            raise MemoryError
        return begun(search, request)

    monkeypatch.setattr(Search, "_begun", fussy)
    steps = Pauses(monkeypatch, Search, "step")
    innocent = clients.submit(lambda: streamed(complete(stream=True)))
    steps.allow(10)
    steps.await_call(11)
    breaking = clients.submit(server.post, "/v1/chat/completions", json=GERMAN | {"max_tokens": 7})
    server.await_queue(2)
    steps.allow()
    assert "MemoryError" in error_of(breaking.result(), 500)
    assert innocent.result() == expected
