"""Training speed with one worker and with two, one thread each, on the same global batches.

    python benchmarks/fleet_scaling.py

The rate is the run's own `examples_per_second`: the whole loop, exchanges and optimiser included, without
start-up, evaluation and saving. The texts are generated, and long enough that compute dominates.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORDS = ("the", "film", "was", "a", "long", "story", "about", "two", "good", "people", "in", "town")
SETUPS = {"1 worker": [], "2 workers": ["--workers", "2"]}
SHARDED = {"2 workers, sharded": ["--workers", "2", "--shard"]}


def write_data(folder: Path, rows: int, tokens: int) -> None:
    chance = random.Random(0)
    for split, count in {"train": rows, "dev": 2}.items():
        with (folder / f"{split}.jsonl").open("w", encoding="utf-8") as lines:
            for row in range(count):
                text = " ".join(chance.choices(WORDS, k=chance.randint(tokens // 2, tokens - 2)))
                print(json.dumps({"text": text, "label": "ab"[row % 2]}), file=lines)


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
        environment = os.environ | threads | {"WENXIN_X_CACHE": str(Path(scratch, "cache"))}
        command = [sys.executable, "-m", "wenxin_x_cli", "train", "--task", "classification", "--json"]
        command += ["--data", str(data), "--model", options.model, "--max-length", str(options.tokens)]
        command += ["--epochs", "1", "--batch-size", str(options.batch_size), "--device", "cpu"]
        rates = {name: [] for name in setups}
        for repeat, (name, flags) in itertools.product(range(options.repeats), setups.items()):
            output = ["--output", str(Path(scratch, f"{name} {repeat}"))]
            done = subprocess.run(
                [*command, *flags, *output], env=environment, capture_output=True, text=True
            )
            if done.returncode:
                sys.exit(done.stderr)
            rates[name].append(json.loads(done.stdout)["train"]["examples_per_second"])
    alone = statistics.median(rates["1 worker"])
    for name, runs in rates.items():
        rate, spread = statistics.median(runs), f"{min(runs):.1f} to {max(runs):.1f}"
        print(f"{name:20} {rate:8.1f} examples/s ({spread}) {rate / alone:6.2f} times")


if __name__ == "__main__":
    main()
