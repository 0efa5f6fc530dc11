"""Limits, malformed requests, the key, the schema, and how a server starts and ends."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from codecs import BOM_UTF8
from http.client import HTTPResponse

import pytest

import wenxin_x
from tests.serving.servers import ONNX_TAGGER, Client, Pauses, error_of, serving, until
from tests.support import cli
from wenxin_x.inference.predictor import Predictor
from wenxin_x.serving import settings


@pytest.fixture(scope="module")
def server():
    with serving(ONNX_TAGGER, max_body_bytes=20_000, max_inputs=3) as client:
        yield client


def answer_on(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "cannot be read"),
        (b'{"inputs": ["a"]', "cannot be read"),
        (b'{"inputs": [{"text": "a", "id": NaN}]}', "cannot be read"),
        (b'{"inputs": ["a\\ud83d"]}', "half a surrogate pair"),
        (b'{"inputs": [{"text": "a", "id": "\\udc00"}]}', "half a surrogate pair"),
        ('{"inputs": ["上海"]}'.encode("gbk"), "UTF-8"),
        (b'{"inputs": ' + b"[" * 9000 + b"]" * 9000 + b"}", "recursion"),
        (b'{"inputs": [' + b"9" * 9000 + b"]}", "cannot be read"),
        (b'["a"]', "not a JSON object"),
        (b'{"input": ["a"]}', "inputs: Field required"),
        (b'{"inputs": "a"}', "inputs: Input should be a valid list"),
        (b'{"text": "a"}', 'as in {"inputs": ["Ann lives in Oslo."]}'),
        (b'{"inputs": ["a"], "top_k": 1}', "top_k"),
        (b'{"inputs": ["a", null]}', "Input 2"),
        (b'{"inputs": [{"body": {}}]}', "Fix"),
        (b'{"inputs": [["a", "b"]]}', "reads one text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_is_told_why(server, body, cause):
    assert cause in error_of(server.post("/predict", content=body), 400)


def test_bodies_as_clients_send_them_are_read(server):
    body, expected = '{"inputs": ["上海"]}'.encode(), server.predict(["上海"])
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # what `curl -d` says
    for content in (BOM_UTF8 + body, iter([body[:14], body[14:]]), body.ljust(20_000)):
        assert server.post("/predict", content=content, headers=form).json()["predictions"] == expected


def test_limits_give_413_before_the_body_has_come(server):
    assert "--max-inputs" in error_of(server.post("/predict", json={"inputs": ["a"] * 4}), 413)
    assert len(server.predict(["a"] * 3)) == 3
    stated = server.begin("/predict", headers="Content-Length: 20001")
    endless = server.begin("/predict", b"ffffff\r\n" + b" " * 20_001, "Transfer-Encoding: chunked")
    for status, answer in map(answer_on, (stated, endless)):
        assert (status, answer["error"]["code"]) == (413, "body_too_large")


def test_headers_without_an_end_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nCookie: " + b"a" * 70_000)
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_a_client_that_reads_only_after_sending_everything_still_gets_its_413(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413"):
        opener.open(f"{server.base_url}/predict", b" " * 20_000_000)


def test_the_schema_has_the_routes_that_the_model_serves_and_the_others_say_why(server):
    schema = server.get("/openapi.json").json()
    assert set(schema["paths"]) == {"/predict", "/v1/models", "/health", "/metrics"}
    assert set(re.findall(r'/schemas/(\w+)"', json.dumps(schema))) <= set(schema["components"]["schemas"])
    [example] = schema["paths"]["/predict"]["post"]["requestBody"]["content"].values()
    assert server.predict(**example["example"])
    assert "--corpus" in error_of(server.post("/search", json={"query": "a"}), 404)
    assert "no chat model" in error_of(server.post("/v1/chat/completions", json={}), 404)
    assert "no vectors" in error_of(server.post("/v1/embeddings", json={}), 404)
    assert "/docs" in error_of(server.get("/predict"), 405)


def test_metrics_count_requests_and_take_no_label_from_a_client(server):
    names = ("batch_inputs_sum", "input_tokens_total", "request_seconds_count")
    before = [server.metric(name) for name in names]
    server.predict(["上海", "北京很大"])
    error_of(server.get("/private-text"), 404)
    inputs, tokens, timed = (server.metric(name) - old for name, old in zip(names, before, strict=True))
    assert (inputs, tokens) == (2, 6)
    assert timed >= 2
    assert server.metric("requests_total", route="other", status="404") >= 1
    assert "private" not in server.get("/metrics").text


def test_it_is_ready_only_after_the_warm_up_and_then_asks_for_its_key(monkeypatch):
    monkeypatch.setenv("WENXIN_X_API_KEY", "sesame\n")
    batches, key = Pauses(monkeypatch, Predictor, "run"), {"Authorization": "bearer sesame"}
    with serving(ONNX_TAGGER, wait=False) as server:
        batches.await_call()
        assert (server.health(), server.get("/health").json()) == (503, {"status": "starting"})
        error_of(server.post("/predict", json={"inputs": ["上海"]}, headers=key), 503)
        batches.allow()
        until(lambda: server.health() == 200)

        for wrong in (b"", b"sesame", b"Bearer", b"Bearer sesam", b"Basic sesame", "Bearer 芝麻".encode()):
            refused = server.post("/predict", json={"inputs": ["上海"]}, headers={"Authorization": wrong})
            error_of(refused, 401)
            assert refused.headers["www-authenticate"] == "Bearer"
        for path in ("/metrics", "/v1/models"):
            assert [server.get(path, headers=each).status_code for each in (None, key)] == [401, 200]
        for path in ("/", "/docs", "/openapi.json", "/health"):
            assert not re.search("LOC|onnx", server.get(path).raise_for_status().text)
        server.headers.update(key)
        assert server.predict(["上海"])


@pytest.mark.parametrize(
    ("options", "key", "warns"),
    [({}, "", False), ({"host": "0.0.0.0"}, "", True), ({"host": "0.0.0.0"}, "sesame", False)],
)
def test_binding_beyond_loopback_without_a_key_warns(monkeypatch, recwarn, options, key, warns):
    def never_bound(_, address):
        raise LookupError(address)

    monkeypatch.setattr(settings, "_bound", never_bound)
    monkeypatch.setenv("WENXIN_X_API_KEY", key)
    with pytest.raises(LookupError, match=rf"{options.get('host', '127.0.0.1')}', 8000"):
        wenxin_x.serve(ONNX_TAGGER, **options)
    assert any("WENXIN_X_API_KEY" in str(each.message) for each in recwarn) is warns


def test_a_server_that_cannot_start_says_why(server, tmp_path):
    for arguments, cause in [
        ((ONNX_TAGGER, "--port", server.port), "another --port"),
        ((ONNX_TAGGER, "--port", 70000), "65535"),
        ((ONNX_TAGGER, "--port", 0, "--max-queue", 0), "max_queue"),
        ((ONNX_TAGGER, "--port", 0, "--approximate"), "--corpus"),
        ((ONNX_TAGGER, "--port", 0, "--workers", 2), "one process"),
        ((ONNX_TAGGER, "--port", 0, "--corpus", tmp_path / "faq.csv"), "no vectors"),
        ((tmp_path, "--port", 0), tmp_path.name),
    ]:
        result = cli("serve", *arguments)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    with pytest.raises(wenxin_x.ConfigError, match="batch_size"):
        wenxin_x.serve(ONNX_TAGGER, port=0, batchsize=3)


def test_sigterm_finishes_the_accepted_requests_and_no_text_is_logged():
    secret = "confidential"
    command = [sys.executable, "-m", "wenxin_x_cli", "serve", ONNX_TAGGER, "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PYTHONWARNINGS": "always"}, **pipes) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving"))
            with Client(int(line.rpartition(":")[2])) as server:
                error_of(server.post(f"/predict?q={secret}", json={"inputs": [[secret] * 3]}), 400)
                error_of(server.get(f"/{secret}"), 404)
                # The HTTP parser quotes a bad chunk in its error.
                with server.begin(
                    "/predict", b"ffffff\r\n" + b" " * 0xFFFFFF, "Transfer-Encoding: chunked"
                ) as c:
                    c.sendall(f"\r\n{secret}\r\n".encode())
                    while c.recv(1000):
                        pass
                body = json.dumps({"inputs": [secret] * 500}).encode()
                slow = server.begin("/predict", body[:9], f"Content-Length: {len(body)}")
                server.health()
                process.send_signal(signal.SIGTERM)
                until(lambda: server.health() is None)
                with pytest.raises(ConnectionRefusedError):
                    socket.create_connection(("127.0.0.1", server.port))
            slow.sendall(body[9:])
            status, answer = answer_on(slow)
            printed, logged = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (status, len(answer["predictions"]), process.returncode) == (200, 500, 0)
    assert json.loads(printed) == {"url": f"http://127.0.0.1:{server.port}", "answered": 1}
    assert secret not in logged
