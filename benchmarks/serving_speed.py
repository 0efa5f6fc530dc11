"""Times `wenxin-x serve` beside `predict`, and beside a plain FastAPI app around a Transformers pipeline.

python benchmarks/serving_speed.py [--texts 384] [--rounds 3] [--no-peer]

It sends SST-2's dev texts, one a request, and checks each label. It needs an idle machine.
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from contextlib import nullcontext

import numpy as np
from serving_common import CLIENTS, Connection, server
from speed_common import sentences

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BLOCK = 32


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
    from wenxin_x.runtime.host import keep_freed_memory, usual_threads

    texts = sentences()[: options.texts]
    with (
        server("-m", "wenxin_x_cli", "serve", options.model) as ours,
        server(__file__, "--model", options.model) if options.peer else nullcontext() as theirs,
    ):
        keep_freed_memory()  # as the commands do
        model = wenxin_x.load(options.model)
        labels = {text: each["label"] for text, each in zip(texts, model.predict(texts), strict=True)}
        waits, spent, counts = {}, Counter(), Counter()

        def measure(name, some, work):
            time.sleep(0.25)  # the last one's OpenMP threads may spin for 0.2 s
            started = time.perf_counter()
            waits.setdefault(name, []).extend(work(some))
            spent[name] += time.perf_counter() - started
            counts[name] += len(some)

        def through(port, clients):
            return lambda some: asyncio.run(send_texts(port, some, clients, labels))

        alone = {"Python, one text a call": lambda some: [timed(model.predict, [text]) for text in some]}
        together = {"predict, all texts at once": lambda some: model.predict(some) and []}
        for name, port in {"serve": ours, **({"FastAPI + pipeline": theirs} if theirs else {})}.items():
            through(port, 1)(texts[:4])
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

    print(f"{options.model}; {len(texts)} texts; threads: {usual_threads()}")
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=DISTILBERT, help="a Hugging Face classifier")
    parser.add_argument("--texts", type=int, default=384)
    parser.add_argument("--rounds", type=int, default=3, help="of 16 clients and of predict")
    parser.add_argument("--no-peer", dest="peer", action="store_false")
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)  # this process is then the peer
    given = parser.parse_args()
    (peer if given.port else speed)(given)
