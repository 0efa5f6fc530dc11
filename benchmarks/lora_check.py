"""What LoRA does with published models.

    WENXIN_X_DATA=folder python benchmarks/lora_check.py e2e [--rows 600] [--sources 60] [--precision bf16]
    python benchmarks/lora_check.py checkpoint
    WENXIN_X_DATA=folder python benchmarks/lora_check.py gradients

The first gives SmolLM2's BLEU before and after one epoch on part of E2E's dev file. It is scored on sources
of which no row was trained on, against all their references, with the same instruction both times. The
second gives the size of a checkpoint of ModernBERT-base at rank 8. The third gives the cosine between the
factors' first gradient with a base in int8 and that in fp32.
"""

import argparse
import csv
import json
import os
import random
import tempfile
from pathlib import Path

import numpy as np

import wenxin_x
from wenxin_x.training.stepper import Stepper

CHAT_MODEL, ENCODER = "HuggingFaceTB/SmolLM2-135M-Instruct", "answerdotai/ModernBERT-base"
INSTRUCTION = "Describe this restaurant in one or two sentences: "


def e2e(options, output):
    with Path(os.environ["WENXIN_X_DATA"], "e2e_nlg", "devset.csv").open(
        encoding="utf-8", newline=""
    ) as file:
        rows = list(csv.DictReader(file))
    draw = random.Random(0)
    unseen = set(draw.sample(sorted({row["mr"] for row in rows}), options.sources))
    held_out = [row for row in rows if row["mr"] in unseen]
    training = draw.sample([row for row in rows if row["mr"] not in unseen], options.rows)

    def scored(model):
        return wenxin_x.load(model, prefix=INSTRUCTION, max_new_tokens=64).evaluate(held_out, task="e2e_nlg")

    before = scored(CHAT_MODEL)
    run = wenxin_x.train(
        training,
        task="e2e_nlg",
        model=CHAT_MODEL,
        prefix=INSTRUCTION,
        dev_fraction=0,
        lora=8,
        epochs=1,
        batch_size=8,
        precision=options.precision,
        output=output,
    )
    rate = json.loads((run.path / "run.json").read_bytes())["settings"]["learning_rate"]
    scores = {"before": before.metrics, "after": scored(run.path).metrics}
    return {"rows": len(training), "sources": before.examples, "learning_rate": rate, **scores}


def checkpoint(_, output):
    rows = [{"text": "It was good.", "label": "good"}, {"text": "It was bad.", "label": "bad"}]
    recipe = {"lora": 8, "max_steps": 1, "save_every": 1, "dev_fraction": 0}
    run = wenxin_x.train(rows, task="classification", model=ENCODER, output=output, **recipe)
    folders = {"checkpoint": run.path / "checkpoints" / "step-1", "merged model": run.path / "model"}
    return {
        f"{name}, MB": sum(file.stat().st_size for file in folder.iterdir()) / 1e6
        for name, folder in folders.items()
    }


class FirstGradientError(Exception):
    """Ends a run before its first update."""


def gradients(_, output):
    def stop(stepper, *_):
        found = stepper.session.gradients()
        raise FirstGradientError(np.concatenate([found[name].ravel() for name in found if ".lora_" in name]))

    def direction(folder, **recipe):
        try:
            wenxin_x.train(lora=8, output=folder, progress=False, **recipe)
        except FirstGradientError as stopped:
            return stopped.args[0] / np.linalg.norm(stopped.args[0])

    Stepper._update, cola = stop, {"task": "cola", "batch_size": 16}
    chats = {
        "task": "e2e_nlg",
        "data": Path(os.environ["WENXIN_X_DATA"], "e2e_nlg/devset.csv"),
        "batch_size": 2,
    }
    cosines = {}
    for model, recipe in {"google-bert/bert-base-cased": cola, CHAT_MODEL: chats, ENCODER: cola}.items():
        exact, rounded = (
            direction(output / model / each, model=model, precision=each, **recipe)
            for each in ("fp32", "int8")
        )
        cosines[model] = float(exact @ rounded)
    return cosines


WORKS = {"e2e": e2e, "checkpoint": checkpoint, "gradients": gradients}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", choices=WORKS)
    parser.add_argument("--rows", type=int, default=600, help="that are trained on")
    parser.add_argument("--sources", type=int, default=60, help="that are held out")
    parser.add_argument("--precision", default="auto", help="of training; scoring is in fp32")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(WORKS[options.work](options, Path(folder, "run"))))


if __name__ == "__main__":
    main()
