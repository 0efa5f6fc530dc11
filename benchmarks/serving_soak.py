"""Sends `wenxin-x serve` good requests, mixed with malformed and oversized ones and dropped connections.

python benchmarks/serving_soak.py [--requests 20000] [--model FOLDER]

It fails if an answer is not `predict`'s, if a request stays queued, or if the server's memory grows by more
than 2 MiB after the first fifth. It needs Linux, but no idle machine.
"""

import argparse
import asyncio
import json
import random
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from serving_common import CLIENTS, Connection, metric, server
from speed_common import sentences

SMALL_MODEL = Path(__file__).parents[1] / "tests/exporting/version1/hf"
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
    print(f"{len(texts)} texts, with {len({str(each) for each in expected})} different predictions")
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
    wrong = any(kind.startswith("WRONG") for kind in outcomes)
    sys.exit(wrong or queued > 0 or memory[-1] - memory[1] > 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=SMALL_MODEL, help="a classifier")
    parser.add_argument("--requests", type=int, default=20_000)
    soak(parser.parse_args())
