"""Distils a published SST-2 model, with train's first rows labelled and the next ones not.

    WENXIN_X_DATA=folder python benchmarks/distillation.py --settings '{"model": "cnn"}'

`--split train` scores later training rows in place of dev. Choose settings by those, and never by dev.
"""

import argparse
import json
import tempfile
import time
from itertools import islice
from pathlib import Path

import wenxin_x
from wenxin_x.dataset.registry import dataset_class

TEACHER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
HELD_OUT_ROWS, HELD_OUT_WORDS = 800, 12
TIMED_ROWS = 256


def cpu_seconds(model, texts):
    """CPU time, unlike the run's own measure, holds on a busy machine. Use one thread."""
    model.predict(texts[:32])
    started = time.process_time()
    model.predict(texts)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher", default=TEACHER)
    parser.add_argument("--labelled", type=int, default=2000)
    parser.add_argument("--unlabelled", type=int, default=20_000)
    parser.add_argument("--split", choices=("dev", "train"), default="dev")
    parser.add_argument("--output", help="keeps the run folder")
    parser.add_argument("--settings", type=json.loads, default={"model": "cnn"}, help="keywords of distill")
    given = parser.parse_args()

    dataset = dataset_class("sst2")()
    sources = dataset._sources()

    def as_rows(examples):
        return [{"text": each.text, "label": dataset.label_meanings[each.target]} for each in examples]

    train = iter(sources["train"])
    labelled = as_rows(islice(train, given.labelled))
    unlabelled = [each.text for each in islice(train, given.unlabelled)]
    # Most training rows are short phrases, and dev has whole sentences.
    sentences = (each for each in train if len(each.text.split()) >= HELD_OUT_WORDS)
    scored = as_rows(sources["dev"] if given.split == "dev" else islice(sentences, HELD_OUT_ROWS))
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        run = wenxin_x.distill(
            given.teacher,
            labelled,
            task="classification",
            dev=scored,
            unlabelled=unlabelled or None,
            output=given.output or Path(folder, "run"),
            progress=False,
            **given.settings,
        )
        spent = time.process_time() - started
        texts = [row["text"] for row in scored[:TIMED_ROWS]]
        theirs, own = (cpu_seconds(wenxin_x.load(each), texts) for each in (given.teacher, run.path))
    found = run.metrics["distillation"]
    teacher, student = found["teacher"], found["student"]
    figures = {
        "teacher": teacher["metrics"]["accuracy"],
        "student": student["metrics"]["accuracy"],
        "student_at_last_step": run.metrics["evaluations"][-1]["metrics"]["accuracy"],
        "teacher_parameters": teacher["parameters"],
        "student_parameters": student["parameters"],
        "teacher_texts_per_cpu_second": len(texts) / theirs,
        "student_texts_per_cpu_second": len(texts) / own,
        "speed_ratio": theirs / own,
        "cpu_seconds": spent,
    }
    print(json.dumps({name: round(value, 4) for name, value in figures.items()} | {"rows": found["rows"]}))


if __name__ == "__main__":
    main()
