"""Measure what a training step on a GPU asks of the host. No GPU is needed.

    python benchmarks/host_time.py [--against PYTHON] [--rounds 5] [--models bert,bilstm-crf,t5]

Paddle's GPU code path runs on the CPU, with widths so small that arithmetic is nearly free. PYTHON is the
interpreter of an environment that has an older wenxin-x. The two sides take turns, each in its own process.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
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


def measure(python, roots, models):
    """`roots` are the source folders to import from; with none, it is what the environment has installed."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(str, roots))}
    command = [python, str(HERE / "host_steps.py"), *models]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def figure(rounds, model, key):
    value = statistics.median(each[model][key] for each in rounds if model in each)
    return value * 1000 if key == "seconds" else value


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--models", default="bert,bilstm-crf,t5")
    options = parser.parse_args()
    sides = {"Older": (options.against, [])} if options.against else {}
    sides["This tree"] = sys.executable, [HERE.parent, HERE.parent / "backends"]

    results, models = {side: [] for side in sides}, options.models.split(",")
    for _ in range(options.rounds):
        for side, (python, roots) in sides.items():
            results[side].append(measure(python, roots, models))
        models = [name for name in models if name != "t5"]  # it has only counts, which do not vary

    first = results["This tree"][0]
    print(f"Times are the process's CPU time: the median of {options.rounds} rounds' median steps.\n")
    print("| A training step |", " | ".join(sides), "| Ratio |" if options.against else "|")
    print("|---|" + "---:|" * (3 if options.against else 1))
    for title, model, key in ROWS:
        if model in first:
            figures = [figure(rounds, model, key) for rounds in results.values()]
            cells = [f"{each:,.{int(key == 'seconds')}f}" for each in figures]
            if options.against:
                cells.append(f"{figures[1] / figures[0]:.2f}" if figures[0] else "")
            print(f"| {title} | {' | '.join(cells)} |")
    if "t5" in first:
        print(f"\nT5's token ids, as 64-bit integers, are {8 * first['t5']['tokens']:,} bytes.")


if __name__ == "__main__":
    main()
