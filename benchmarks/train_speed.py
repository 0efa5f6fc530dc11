"""Training on CoLA, beside Transformers' `Trainer` in fp32 with each batch padded to its longest row.

    WENXIN_X_DATA=folder python benchmarks/train_speed.py

It needs the extras paddle and torch, and accelerate. Each side runs in its own process, with the same
threads, model, recipe and batches. The peer's warm-up steps are not timed; all of our steps are.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BATCH = 32
TRAIN_FILE = Path(os.environ.get("WENXIN_X_DATA", ""), "cola", "train.tsv")


def ours(options, folder):
    import wenxin_x

    run = wenxin_x.train(
        TRAIN_FILE,
        task="cola",
        dev_fraction=0,
        model=options.model,
        max_steps=options.steps,
        device="cpu",
        output=Path(folder, "run"),
        progress=False,
    )
    return run.metrics["train"]["examples_per_second"]


def trainer(options, folder):
    import transformers

    from wenxin_x.training.settings import Schedule, Settings

    cells = [line.split("\t") for line in TRAIN_FILE.read_text("utf-8").rstrip("\n").split("\n")]
    settings = Settings(model=options.model, epochs=1, batch_size=BATCH, learning_rate=2e-5, metric="mcc")
    schedule, tokenizer = (
        Schedule(settings, len(cells)),
        transformers.AutoTokenizer.from_pretrained(options.model),
    )
    steps = [*range(1, options.warm_up + 1), *range(1, options.steps + 1)]
    rows = [
        {**tokenizer(cells[row][3], truncation=True, max_length=128), "label": int(cells[row][1])}
        for step in steps
        for row in schedule.rows(step)
    ]
    ends = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            ends.append(time.perf_counter())

    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH,
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        max_steps=len(steps),
        train_sampling_strategy="sequential",
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    transformers.Trainer(
        transformers.AutoModelForSequenceClassification.from_pretrained(options.model),
        arguments,
        data_collator=transformers.DataCollatorWithPadding(tokenizer),
        train_dataset=rows,
        callbacks=[Clock()],
    ).train()
    return BATCH * options.steps / (ends[-1] - ends[options.warm_up - 1])


SIDES = {"wenxin-x on Paddle": ours, "Transformers `Trainer`": trainer}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="google-bert/bert-base-cased")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--warm-up", type=int, default=5)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not TRAIN_FILE.is_file():
        parser.error("set WENXIN_X_DATA to a folder that holds cola/train.tsv")
    if options.side:
        with tempfile.TemporaryDirectory() as folder:
            speed = SIDES[options.side](options, folder)
        print(json.dumps([speed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))
        return

    results = {}
    for side in SIDES:
        output = subprocess.check_output(
            [sys.executable, *sys.argv, "--side", side],
            env=os.environ | {"OMP_NUM_THREADS": str(options.threads)},
        )
        results[side] = json.loads(output.splitlines()[-1])
    peer_speed = results["Transformers `Trainer`"][0]
    print("| Side | Examples a second | Against the peer | Peak memory, MiB |\n|---|---|---|---|")
    for side, (speed, memory) in results.items():
        print(f"| {side} | {speed:.1f} | {speed / peer_speed:.2f} | {memory:,.0f} |")


if __name__ == "__main__":
    main()
