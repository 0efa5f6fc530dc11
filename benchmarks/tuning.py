"""Sets `tune` against the default recipe on held-out rows, in CPU time, and kills a second search.

    WENXIN_X_DATA=folder OMP_NUM_THREADS=1 python benchmarks/tuning.py --kill

Train and dev are drawn from a built-in set's train split. The held-out rows are its own dev or test split.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import wenxin_x
from wenxin_x.dataset.registry import dataset_class


def write_splits(folder, task, rows, dev_rows):
    sources = dataset_class(task)()._sources()
    drawn = Random(0).sample(list(sources["train"]), rows + dev_rows)
    splits = {"train": drawn[:rows], "dev": drawn[rows:], "test": sources.get("dev") or sources["test"]}
    folder.mkdir()
    for name, examples in splits.items():
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *((each.text, each.target) for each in examples)])


def timed(function, **keywords):
    start = time.process_time()
    return function(**keywords), time.process_time() - start


def kill_a_search(options, output, trial):
    """Kill it once that trial has logged a step."""
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    command = [sys.executable, "-m", "wenxin_x_cli", "tune", *flags, "--output", output]
    log = output / f"trial-{trial}" / "steps.jsonl"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.05)
        process.kill()
    assert process.returncode < 0, "the search ended before it could be killed"


def outcome(result):
    trials = [[each[name] for name in ("settings", "state", "dev")] for each in result["trials"]]
    weights = Path(result["best"]["path"], "model", "model.safetensors").read_bytes()
    return result["best"]["number"], trials, result["test"], weights


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="banking77")
    parser.add_argument("--model", default="bow")
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--dev-rows", type=int, default=500)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--backend", default="paddle")
    parser.add_argument("--kill", action="store_true", help="also kill a search half-way, and resume it")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # So that the first run always builds the entry, and imports the tokenizer.
        os.environ["WENXIN_X_CACHE"] = str(folder / "cache")
        write_splits(folder / "data", given.task, given.rows, given.dev_rows)
        shared = {"data": str(folder / "data"), "task": "classification", "model": given.model}
        shared |= {"backend": given.backend, "seed": given.seed}
        options = shared | {"progress": False}
        # Imports, kernels and the cache entry are paid for once, however many runs follow.
        wenxin_x.train(output=folder / "warm", max_steps=2, **options)
        default, one_run = timed(wenxin_x.train, output=folder / "default", **options)
        result, search = timed(wenxin_x.tune, trials=given.trials, output=folder / "search", **options)
        held_out = wenxin_x.load(default.path, backend=given.backend).evaluate(split="test")
        metric = result["metric"]
        figures = {
            "default": {"dev": default.metrics["dev"][metric], "held_out": held_out.metrics[metric]},
            "winner": {"dev": result["best"]["metrics"][metric], "held_out": result["test"][metric]},
            "settings": result["best"]["settings"],
            "gain": result["gain"],
            "trials": [
                [each["state"], each["dev"].get(metric), each["settings"]] for each in result["trials"]
            ],
            "cpu_seconds": {"one_run": round(one_run, 1), "search": round(search, 1)},
            "share_of_full_runs": round(search / (given.trials * one_run), 3),
        }
        print(json.dumps(figures), flush=True)
        if given.kill:
            kill_a_search(shared | {"trials": given.trials}, folder / "killed", given.trials // 2)
            again = wenxin_x.tune(trials=given.trials, output=folder / "killed", resume=True, **options)
            print(json.dumps({"killed_search_ends_the_same": outcome(again) == outcome(result)}))


if __name__ == "__main__":
    main()
