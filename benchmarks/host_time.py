"""Measure what a training step on a GPU asks of the host. No GPU is needed.

    python benchmarks/host_time.py [--against PYTHON] [--rounds 15] [--models bert,bilstm-crf,t5]

Paddle's GPU code path runs on the CPU, with widths so small that arithmetic is nearly free. PYTHON is the
interpreter of an environment that has an older wenxin-x. The two sides take turns, each in its own process.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from itertools import product
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROWS = [
    ("BERT-base: uploads", "bert", "uploads"),
    ("BERT-base: calls into Paddle in clipping and the optimiser", "bert", "calls"),
    ("BERT-base: host time (ms)", "bert", "seconds"),
    ("BERT-base under loss scaling: waits for the device", "bert, scaled", "waits"),
    ("BERT-base under loss scaling: calls in clipping and the optimiser", "bert, scaled", "calls"),
    ("BERT-base under loss scaling: host time (ms)", "bert, scaled", "seconds"),
    ("`bilstm-crf`: uploads", "bilstm-crf", "uploads"),
    ("`bilstm-crf`: host time (ms)", "bilstm-crf", "seconds"),
    ("T5: uploads", "t5", "uploads"),
    ("T5: bytes uploaded", "t5", "bytes"),
]


def start(python, roots):
    """`roots` are the source folders to import from; with none, it is what the environment has installed."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(str, roots))}
    command = [python, str(HERE / "host_steps.py")]
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def measure(side, model):
    print(model, file=side.stdin, flush=True)
    for line in side.stdout:
        if line.startswith("{"):  # Paddle prints too
            return json.loads(line)
    sys.exit(f"{side.args[0]} stopped while it measured {model}.")


def figure(rounds, model, key):
    value = statistics.median(each[key] for each in rounds[model])
    return value * 1000 if key == "seconds" else value


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--models", default="bert,bilstm-crf,t5")
    options = parser.parse_args()
    sides = {"Older": (options.against, [])} if options.against else {}
    sides["This tree"] = sys.executable, [HERE.parent, HERE.parent / "backends"]

    models = dict.fromkeys(name for _, name, _ in ROWS if name.split(",")[0] in options.models.split(","))
    results = {side: {model: [] for model in models} for side in sides}
    with ExitStack() as held:
        running = {side: held.enter_context(start(*how)) for side, how in sides.items()}
        for model, _, side in product(models, range(options.rounds), sides):
            results[side][model].append(measure(running[side], model))

    print(f"Times are the process's CPU time: the median of {options.rounds} rounds' median steps.\n")
    print("| A training step |", " | ".join(sides), "| Ratio |" if options.against else "|")
    print("|---|" + "---:|" * (3 if options.against else 1))
    for title, model, key in ROWS:
        if model in models:
            figures = [figure(rounds, model, key) for rounds in results.values()]
            cells = [f"{each:,.{int(key == 'seconds')}f}" for each in figures]
            if options.against:
                cells.append(f"{figures[1] / figures[0]:.2f}" if figures[0] else "")
            print(f"| {title} | {' | '.join(cells)} |")
    if "t5" in models:
        tokens = figure(results["This tree"], "t5", "tokens")
        print(f"\nT5's token ids, as 64-bit integers, are {8 * tokens:,.0f} bytes.")


if __name__ == "__main__":
    main()
