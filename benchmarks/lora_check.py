"""What LoRA does with published models.

    WENXIN_X_DATA=folder python benchmarks/lora_check.py e2e [--rows 600] [--sources 60] [--precision bf16]
    python benchmarks/lora_check.py checkpoint

The first gives SmolLM2's BLEU before and after one epoch on part of E2E's dev file. It is scored on sources
of which no row was trained on, against all their references, with the same instruction both times. The
second gives the size of a checkpoint of ModernBERT-base at rank 8.
"""

import argparse
import csv
import json
import os
import random
import tempfile
from pathlib import Path

import wenxin_x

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


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", choices=["e2e", "checkpoint"])
    parser.add_argument("--rows", type=int, default=600, help="that are trained on")
    parser.add_argument("--sources", type=int, default=60, help="that are held out")
    parser.add_argument("--precision", default="auto", help="of training; scoring is in fp32")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps({"e2e": e2e, "checkpoint": checkpoint}[options.work](options, Path(folder, "run"))))


if __name__ == "__main__":
    main()
