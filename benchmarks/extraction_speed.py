"""Sentences a second in prediction, with `spans` and `relations` beside `tagging`.

    WENXIN_X_DATA=folder python benchmarks/extraction_speed.py

The work after the encoder grows with what is found, so each model is first trained on CoNLL04. Then they take
turns at all its 1,441 sentences, from raw text to predictions. A smaller encoder is the harder case.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from nested_entities import DATA, tagged

import wenxin_x


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=200, help="of training")
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; use it with one thread")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter

    rows = {
        name: json.loads((DATA / f"conll04/{name}.json").read_bytes()) for name in ("train", "dev", "test")
    }
    texts = [" ".join(row["tokens"]) for split in rows.values() for row in split]
    del rows["test"]
    flat = {
        name: [
            tagged(row["tokens"], [(each["start"], each["end"], each["type"]) for each in row["entities"]])
            for row in split
        ]
        for name, split in rows.items()
    }
    recipe = {"model": options.model, "max_steps": options.steps, "learning_rate": options.learning_rate}
    recipe |= {"eval_every": options.steps, "batch_size": 8, "max_length": 256, "progress": False}
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            task: wenxin_x.train(data, task=task, output=Path(folder, task), **recipe)
            for task, data in (("tagging", flat), ("spans", rows), ("relations", rows))
        }
        models = {task: wenxin_x.load(run.path) for task, run in runs.items()}
        rates = {task: [] for task in models}
        for _ in range(options.repeats):
            for task, model in models.items():
                model.predict(texts[:16])
                started = clock()
                model.predict(texts)
                rates[task].append(len(texts) / (clock() - started))
    print("| Family | Dev F1 | Sentences a second | Of tagging's |\n|---|--:|--:|--:|")
    medians = {task: statistics.median(each) for task, each in rates.items()}
    for task, rate in medians.items():
        f1 = runs[task].metrics["dev"]["f1"]
        print(f"| `{task}` | {f1:.2f} | {rate:,.0f} | {rate / medians['tagging']:.2f} |")


if __name__ == "__main__":
    main()
