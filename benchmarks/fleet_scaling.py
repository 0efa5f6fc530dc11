"""Training speed with one worker and with two, one thread each, on the same global batches.

    python benchmarks/fleet_scaling.py

The whole rate is the run's own `examples_per_second`: the loop, exchanges and optimiser included, without
start-up, evaluation and saving. The other is that of the median step, which leaves out the first step's
taking of memory and a shared machine's hiccups. The texts are generated, and long enough that compute
dominates.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import wenxin_x

WORDS = ("the", "film", "was", "a", "long", "story", "about", "two", "good", "people", "in", "town")
SETUPS = {"1 worker": {}, "2 workers": {"workers": 2}}
SHARDED = {"2 workers, sharded": {"workers": 2, "shard": True}}


def write_data(folder: Path, rows: int, tokens: int) -> None:
    chance = random.Random(0)
    for split, count in {"train": rows, "dev": 2}.items():
        with (folder / f"{split}.jsonl").open("w", encoding="utf-8") as lines:
            for row in range(count):
                text = " ".join(chance.choices(WORDS, k=chance.randint(tokens // 2, tokens - 2)))
                print(json.dumps({"text": text, "label": "ab"[row % 2]}), file=lines)


class Clock(wenxin_x.Callback):
    def __init__(self) -> None:
        self.times = []

    def on_step(self, event) -> None:
        self.times.append(time.perf_counter())


def rates_of(**settings) -> tuple[float, float]:
    clock = Clock()
    run = wenxin_x.train(
        task="classification", epochs=1, device="cpu", progress=False, callbacks=[clock], **settings
    )
    step = statistics.median(after - before for before, after in itertools.pairwise(clock.times))
    return run.metrics["train"]["examples_per_second"], settings["batch_size"] / step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=14)
    parser.add_argument("--repeats", type=int, default=3, help="the setups take turns; medians are shown")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--tokens", type=int, default=128, help="texts have from half this many to this many")
    parser.add_argument("--shard", action="store_true", help="also time two workers with --shard")
    options = parser.parse_args()
    setups = SETUPS | SHARDED if options.shard else SETUPS

    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        data.mkdir()
        write_data(data, options.steps * options.batch_size, options.tokens)
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        os.environ.update(threads, WENXIN_X_CACHE=str(Path(scratch, "cache")))
        usual = {
            "data": data,
            "model": options.model,
            "max_length": options.tokens,
            "batch_size": options.batch_size,
        }
        rates = {name: [] for name in setups}
        for repeat, (name, own) in itertools.product(range(options.repeats), setups.items()):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                output = Path(scratch, f"{name} {repeat}")
                rates[name].append(process.submit(rates_of, output=output, **usual, **own).result())
    for place, measure in enumerate(("Whole runs", "Median steps")):
        print(measure)
        alone = statistics.median(each[place] for each in rates["1 worker"])
        for name, pairs in rates.items():
            runs = [each[place] for each in pairs]
            rate, spread = statistics.median(runs), f"{min(runs):.1f} to {max(runs):.1f}"
            print(f"  {name:20} {rate:8.1f} examples/s ({spread}) {rate / alone:6.2f} times")


if __name__ == "__main__":
    main()
