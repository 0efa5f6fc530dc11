"""Real servers on loopback, each in a thread of the test's process, and ways to watch them."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import wenxin_x

TESTS = Path(__file__).parents[1]
RELEASED = TESTS / "released/version1/models"
RECORDED = json.loads((RELEASED.parent / "models.json").read_bytes())
RELATIONS, CALIBRATED = TESTS / "extraction/version1/model", TESTS / "trust/version1/run"
VECTORS, ONNX_TAGGER = TESTS / "embedding/version1/model", TESTS / "exporting/version1/onnx"


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Client(httpx.Client):
    def __init__(self, port):
        super().__init__(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=120)
        self.port = port

    def health(self):
        with suppress(httpx.TransportError):
            return self.get("/health").status_code

    def predict(self, inputs, **fields):
        response = self.post("/predict", json={"inputs": inputs, **fields})
        assert response.status_code == 200, response.text
        return response.json()["predictions"]

    def metric(self, name, **labels):
        samples = (
            s for each in text_string_to_metric_families(self.get("/metrics").text) for s in each.samples
        )
        return sum(
            s.value for s in samples if s.name == f"wenxin_x_{name}" and labels.items() <= s.labels.items()
        )

    def await_queue(self, length):
        until(lambda: self.metric("queue_length") == length)

    def begin(self, path, body=b"", headers=None):
        """Send a request by hand, and return its connection without reading from it."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=120)
        head = f"POST {path} HTTP/1.1\r\nHost: test\r\n{headers or f'Content-Length: {len(body)}'}\r\n\r\n"
        connection.sendall(head.encode() + body)
        return connection


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(model, *, wait=True, **options):
    port, stop = free_port(), threading.Event()
    with ThreadPoolExecutor(1) as pool, Client(port) as client:
        running = pool.submit(wenxin_x.serve, model, port=port, stop=stop, **options)
        try:
            until(lambda: running.done() or client.health() in ([200] if wait else [200, 503]))
            if not running.done():
                yield client
        finally:
            stop.set()
            running.result()


class Pauses:
    """Makes each call of a method wait for leave, and records its arguments."""

    def __init__(self, monkeypatch, owner, name):
        self.calls, self._leave, method = [], threading.Semaphore(0), getattr(owner, name)

        def paused(*arguments, **keywords):
            self.calls.append(arguments)
            assert self._leave.acquire(timeout=120)
            return method(*arguments, **keywords)

        monkeypatch.setattr(owner, name, paused)

    def await_call(self, number=1):
        until(lambda: len(self.calls) >= number)

    def allow(self, calls=10_000):
        self._leave.release(calls)


def nearly(value):
    """Equal to `value`, apart from float32's rounding."""
    if isinstance(value, dict):
        return {key: nearly(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(nearly, value))
    return pytest.approx(value, abs=1e-5) if isinstance(value, float) else value


def error_of(response, status):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    assert "Fix: " in error["message"]
    return error["message"]
