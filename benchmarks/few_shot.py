"""Trains with --few-shot on each label's first rows of a built-in set, and scores the model.

    WENXIN_X_DATA=folder python benchmarks/few_shot.py --model sentence-transformers/all-MiniLM-L6-v2

`--split train` scores each label's next 25 training rows. Choose settings by those, and never by test.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import wenxin_x
from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.dataset.registry import dataset_class

NEXT_ROWS = 25


def first_rows(examples, shots):
    """Return the examples that bring one of their labels up to `shots` uses, and the others."""
    uses, chosen, others = Counter(), [], []
    for example in examples:
        wanted = any(uses[label] < shots for label in labels_of(example))
        (chosen if wanted else others).append(example)
        uses.update(labels_of(example) if wanted else ())
    return chosen, others


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="banking77")
    parser.add_argument("--shots", type=int, default=10)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", help="by default, the one that --few-shot picks")
    parser.add_argument("--backend", default="paddle")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--settings", type=json.loads, default={}, help="more keywords of train, as JSON")
    given = parser.parse_args()

    dataset = dataset_class(given.task)()
    sources, meanings = dataset._sources(), dataset.label_meanings

    def as_rows(examples):
        """As a user's own table has them, with the labels in words."""
        named = ([meanings.get(label, label) for label in labels_of(each)] for each in examples)
        return [
            {"text": each.text, "label": labels if dataset.family == "multilabel" else labels[0]}
            for each, labels in zip(examples, named, strict=True)
        ]

    train, others = first_rows(sources["train"], given.shots)
    scored = first_rows(others, NEXT_ROWS)[0] if given.split == "train" else list(sources[given.split])
    running = {"backend": given.backend, "precision": given.precision}
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        run = wenxin_x.train(
            as_rows(train),
            task=dataset.family,
            few_shot=True,
            model=given.model,
            output=Path(folder, "run"),
            progress=False,
            **running | given.settings,
        )
        times = {"wall_seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
        model = json.loads((run.path / "run.json").read_bytes())["settings"]["model"]
        result = wenxin_x.load(run.path, **running).evaluate(as_rows(scored))
    figures = {name: round(value, 4) for name, value in (result.metrics | times).items()}
    print(json.dumps({"model": model, "trained_on": len(train), "scored": len(scored), **figures}))


if __name__ == "__main__":
    main()
