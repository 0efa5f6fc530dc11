"""Who shares a batch, who pays for a bad input, and what a client that leaves still costs."""

import logging

import pytest

import wenxin_x
from tests.serving.servers import ONNX_TAGGER, Pauses, error_of, nearly, serving
from wenxin_x.inference.predictor import BATCH_TOKENS, Predictor
from wenxin_x.serving import scheduler


@pytest.fixture(scope="module")
def server():
    with serving(ONNX_TAGGER, max_queue=6, max_length=64) as client:
        yield client


@pytest.fixture(scope="module")
def model():
    return wenxin_x.load(ONNX_TAGGER, max_length=64)


@pytest.fixture
def batches(server, clients, monkeypatch):
    """The model is held in a batch of one, so that what the test sends has to wait."""
    pauses = Pauses(monkeypatch, Predictor, "run")
    first = clients.submit(server.predict, ["首"])
    pauses.await_call()
    yield pauses
    pauses.allow()
    first.result()
    server.await_queue(0)


def texts_of(batches):
    return [[example.text for example in encoded.examples] for _, encoded in batches.calls[1:]]


def queue_up(server, clients, *requests):
    answers = []
    for number, inputs in enumerate(requests, 2):
        answers.append(clients.submit(server.post, "/predict", json={"inputs": inputs}))
        server.await_queue(number)
    return answers


def test_waiting_requests_share_a_batch_and_each_gets_its_own_answers(server, clients, batches, model):
    requests = [["我在上海"], ["北京很大", "上海"], ["很大"]]
    answers = queue_up(server, clients, *requests)
    batches.allow()
    found = [answer.result().json()["predictions"] for answer in answers]
    assert texts_of(batches) == [["我在上海", "北京很大", "上海", "很大"]]
    assert found == nearly(list(map(model.predict, requests)))


def test_a_large_request_is_cut_by_tokens_and_a_small_one_gets_past_it(server, clients, batches, model):
    large = ["上海" * 25 + "北京"[number % 2] for number in range(100)]
    answers = queue_up(server, clients, large, ["北京" * 30])
    batches.allow()
    found = answers[0].result().json()["predictions"]
    tokens = [len(encoded.rows["input_ids"].values) for _, encoded in batches.calls[1:]]
    assert len(tokens) == 3
    assert BATCH_TOKENS - 64 < min(tokens[:2]) <= max(tokens) <= BATCH_TOKENS
    assert texts_of(batches)[1][0] == "北京" * 30
    assert found == nearly(model.predict(large))


def test_a_bad_input_fails_only_its_own_request_and_is_not_logged(
    server, clients, batches, monkeypatch, caplog
):
    decided, secret = Predictor.decided, "北京北京"

    def fussy(predictor, drafts):
        if any("".join(each["words"]) == secret for each in drafts.predictions):
            raise ValueError(f"cannot bear {secret}")
        return decided(predictor, drafts)

    monkeypatch.setattr(Predictor, "decided", fussy)
    answers = queue_up(server, clients, ["上海"], ["我", secret], ["我", 5], ["很大"])
    with caplog.at_level(logging.DEBUG, "wenxin_x"):
        batches.allow()
        good, breaking, malformed, other = (answer.result() for answer in answers)
    assert texts_of(batches)[0] == ["上海", "我", secret, "很大"]
    assert [each.json()["predictions"][0]["words"] for each in (good, other)] == [["上", "海"], ["很", "大"]]
    assert "ValueError" in error_of(breaking, 500)
    assert "Input 2 is 5" in error_of(malformed, 400)
    assert "in fussy" in caplog.text
    assert secret not in caplog.text


def test_a_batch_waits_for_a_client_that_was_just_answered_but_a_lone_client_never_waits(
    clients, monkeypatch
):
    monkeypatch.setattr(scheduler, "_GATHERING_SHARE", 10**9)
    monkeypatch.setattr(scheduler, "_LONGEST_GATHERING", 200)  # longer than the client's patience
    with serving(ONNX_TAGGER) as server:
        server.predict(["上海"])
        batches = Pauses(monkeypatch, Predictor, "run")
        first = clients.submit(server.predict, ["首"])
        batches.await_call()
        [waiting] = queue_up(server, clients, ["北京"])
        batches.allow()
        first.result()
        server.predict(["很大"])
        assert waiting.result().status_code == 200
    assert texts_of(batches) == [["北京", "很大"]]


def test_a_full_queue_refuses_at_once_and_recovers(server, clients, batches):
    answers = queue_up(server, clients, *[["上海"]] * 5)
    refused = server.post("/predict", json={"inputs": ["北京"]})
    assert "--max-queue" in error_of(refused, 429)
    assert refused.headers["retry-after"] == "1"
    assert server.health() == 200
    batches.allow()
    assert [answer.result().status_code for answer in answers] == [200] * 5
    assert server.predict(["北京"])


def test_a_client_that_leaves_the_queue_costs_nothing(server, batches):
    before = server.metric("requests_total", route="/predict", status="499")
    with server.begin("/predict", {"inputs": ["北京"]}):
        server.await_queue(2)
    server.await_queue(1)
    batches.allow()
    server.predict(["上海"])
    assert texts_of(batches) == [["上海"]]
    assert server.metric("requests_total", route="/predict", status="499") == before + 1


@pytest.mark.parametrize("inputs", [["上海" * 25] * 400, ["上海" * 10_000]], ids=["many", "long"])
def test_a_client_that_leaves_midway_costs_no_further_pass(server, monkeypatch, inputs):
    passes = Pauses(monkeypatch, Predictor, "_forward")
    with server.begin("/predict", {"inputs": inputs}):
        passes.await_call()
    server.await_queue(0)
    passes.allow()
    server.predict(["北京"])
    assert [len(batch) > 1 for _, batch, *_ in passes.calls] == [True, False]
