"""Measures `wenxin-x serve` on loopback.

python benchmarks/serving.py speed [--texts 192] [--rounds 2] [--no-peer]
python benchmarks/serving.py soak [--requests 20000] [--model FOLDER]

`speed` sends SST-2's dev texts, one a request, to our server and to a plain FastAPI app around a Transformers
pipeline, and compares both with `predict`. It needs an idle machine. `soak` mixes good requests with
malformed and oversized ones and dropped connections, checks each answer, and follows the server's memory.
"""

import argparse
import asyncio
import json
import random
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
from speed_common import sentences

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SMALL_MODEL = Path(__file__).parents[1] / "tests/exporting/version1/hf"
CLIENTS, BLOCK = 16, 16


class Connection:
    """As little HTTP as will do, because the clients share the server's cores."""

    def __init__(self, port):
        self._port = port

    async def __aenter__(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def send(self, body, *, line="POST /predict", length=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self._writer.write(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
        await self._writer.drain()

    async def ask(self, body, **how):
        await self.send(body, **how)
        head = await self._reader.readuntil(b"\r\n\r\n")
        return int(head[9:12]), await self._reader.readexactly(
            int(re.search(rb"content-length: (\d+)", head)[1])
        )


async def get(port, path):
    async with Connection(port) as connection:
        return await connection.ask(b"", line=f"GET {path}")


async def metric(port, name):
    return float(re.search(rf"^{name} (.*)", (await get(port, "/metrics"))[1].decode(), re.MULTILINE)[1])


@contextmanager
def server(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, *map(str, arguments), "--port", str(port)], stdout=sys.stderr
    ) as process:
        try:
            while process.poll() is None:
                with suppress(OSError):
                    if asyncio.run(get(port, "/health"))[0] == 200:
                        break
                time.sleep(0.2)
            yield port
        finally:
            process.terminate()


def peer(options):
    """What a team would write in ten minutes."""
    import uvicorn
    from fastapi import FastAPI
    from transformers import pipeline

    app, classify = FastAPI(), pipeline("text-classification", options.model, device="cpu")
    app.get("/health")(lambda: {})

    @app.post("/predict")
    def predict(body: dict):
        return {"predictions": classify(body["inputs"])}

    uvicorn.run(app, port=options.port, log_level="warning")


async def send_texts(port, texts, clients, labels):
    """Return each request's seconds. Each client sends its next text as soon as it has an answer."""
    left, seconds = iter(texts), []

    async def client():
        async with Connection(port) as connection:
            for text in left:
                started = time.perf_counter()
                _, answer = await connection.ask({"inputs": [text]})
                label = json.loads(answer)["predictions"][0]["label"]
                seconds.append(time.perf_counter() - started)
                assert label == labels[text], text

    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def speed(options):
    import wenxin_x
    from wenxin_x.runtime.host import keep_freed_memory

    texts = sentences()[: options.texts]
    with (
        server("-m", "wenxin_x_cli", "serve", options.model) as ours,
        server(__file__, "peer", "--model", options.model) if options.peer else nullcontext() as theirs,
    ):
        keep_freed_memory()  # as the commands do
        model = wenxin_x.load(options.model)
        labels = {text: each["label"] for text, each in zip(texts, model.predict(texts), strict=True)}
        waits, spent, counts = {}, Counter(), Counter()

        def measure(name, some, work):
            time.sleep(0.05)  # the last one's threads spin for a while
            started = time.perf_counter()
            waits.setdefault(name, []).extend(work(some))
            spent[name] += time.perf_counter() - started
            counts[name] += len(some)

        def through(port, clients):
            return lambda some: asyncio.run(send_texts(port, some, clients, labels))

        alone = {"Python, one text a call": lambda some: [timed(model.predict, [text]) for text in some]}
        together = {"predict, all texts at once": lambda some: model.predict(some) and []}
        for name, port in {"serve": ours, **({"FastAPI + pipeline": theirs} if theirs else {})}.items():
            through(port, 2)(texts[:4])
            alone[f"{name}, 1 client"], together[f"{name}, 16 clients"] = (
                through(port, 1),
                through(port, CLIENTS),
            )
        # The sides take short turns, so that a change in the machine's speed falls on all alike.
        for start in range(0, len(texts), BLOCK):
            for name, work in alone.items():
                measure(name, texts[start : start + BLOCK], work)
        for number in range(options.rounds):
            for name, work in together.items():
                if number == 0 or "pipeline" not in name:
                    measure(name, texts, work)

    rates = {name: counts[name] / spent[name] for name in spent}
    for name, seconds in waits.items():
        tail = (
            "p50 {:7.1f} ms  p99 {:7.1f} ms".format(*np.percentile(seconds, [50, 99]) * 1e3)
            if seconds
            else ""
        )
        print(f"{name:32}{rates[name]:7.1f} texts/s  {tail}")
    many, added = (
        rates["serve, 16 clients"],
        np.subtract(waits["serve, 1 client"], waits["Python, one text a call"]),
    )
    print(f"16 clients against one: {many / rates['serve, 1 client']:.2f} (target 1.5)")
    print(f"16 clients against predict: {many / rates['predict, all texts at once']:.2f} (target 0.70)")
    print(f"Added wait, the median over the texts: {np.median(added) * 1e3:.2f} ms (target 3)")


MALFORMED = (
    b"",
    b'{"inputs": ["a"',
    b'{"inputs": [NaN]}',
    b'{"inputs": ["\\ud83d"]}',
    b"[" * 5000,
    b"\xff\xfe",
)
KINDS = {"good": 70, "malformed": 10, "bad input": 5, "too many": 3, "too large": 2, "left": 5, "cut off": 5}
TOO_MANY, TOO_LARGE = {"inputs": ["a"] * 2000}, b" " * (2**20 + 1)


async def mixed_requests(port, numbers, texts, expected, outcomes):
    async def client():
        async with Connection(port) as connection:
            for number in numbers:
                draw = random.Random(number)
                [kind] = draw.choices(list(KINDS), list(KINDS.values()))
                chosen = draw.sample(range(len(texts)), draw.randint(1, 3))
                inputs = [{"id": f"{number}.{at}", "text": texts[at]} for at in chosen]
                if kind in ("left", "cut off"):
                    async with Connection(port) as brief:
                        await brief.send({"inputs": inputs * 10}, length=10**5 if kind == "cut off" else None)
                    right = True
                elif kind == "good":
                    status, answer = await connection.ask({"inputs": inputs})
                    wanted = [{"id": f"{number}.{at}", **expected[at]} for at in chosen]
                    right = status == 200 and same(json.loads(answer)["predictions"], wanted)
                else:
                    body, status = {
                        "malformed": (draw.choice(MALFORMED), 400),
                        "bad input": ({"inputs": [*inputs, None]}, 400),
                        "too many": (TOO_MANY, 413),
                        "too large": (TOO_LARGE, 413),
                    }[kind]
                    right = (await connection.ask(body))[0] == status
                outcomes[kind if right else f"WRONG: {kind}"] += 1

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


def same(found, wanted):
    return len(found) == len(wanted) and all(
        (a["id"], a["label"]) == (b["id"], b["label"])
        and all(abs(a["scores"][label] - score) < 1e-5 for label, score in b["scores"].items())
        for a, b in zip(found, wanted, strict=True)
    )


def soak(options):
    import wenxin_x

    texts, outcomes, memory = sentences(), Counter(), []
    expected = wenxin_x.load(options.model).predict(texts)
    with server("-m", "wenxin_x_cli", "serve", options.model) as port:
        for tenth in np.array_split(np.arange(options.requests), 10):
            asyncio.run(mixed_requests(port, iter(tenth.tolist()), texts, expected, outcomes))
            memory.append(asyncio.run(metric(port, "process_resident_memory_bytes")) / 2**20)
        time.sleep(1)
        queued, files = (
            asyncio.run(metric(port, name)) for name in ("wenxin_x_queue_length", "process_open_fds")
        )
    print(dict(outcomes.most_common()))
    print("MiB after each tenth:", ", ".join(f"{each:.1f}" for each in memory))
    print(f"At the end: {queued:.0f} queued, {files:.0f} open files")
    sys.exit(any(kind.startswith("WRONG") for kind in outcomes) or queued > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=("speed", "soak", "peer"))
    parser.add_argument("--model", help="a classifier; DistilBERT for speed, and a small one for soak")
    parser.add_argument("--texts", type=int, default=192)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--no-peer", dest="peer", action="store_false")
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    given.model = given.model or (SMALL_MODEL if given.job == "soak" else DISTILBERT)
    {"speed": speed, "soak": soak, "peer": peer}[given.job](given)
