"""Changes a share of a built-in set's train labels at random, and counts those that `suspects` puts first.

    WENXIN_X_DATA=folder python benchmarks/wrong_labels.py --task banking77

The first draw starts with an empty cache, and later ones reuse its vectors. The reported draws are 0 to 2,
so choose settings with others.
"""

import argparse
import json
import os
import tempfile
import time
from itertools import islice
from pathlib import Path
from random import Random

import wenxin_x
from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.families.tagging.encoding import words_of


def changed(labels, names, family, random):
    """Replace one label by another. In tagging, one type of entity gets another type, or is left untagged."""
    if family != "tagging":
        lost, gained = random.choice(labels), random.choice([name for name in names if name not in labels])
        return [gained if label == lost else label for label in labels]
    lost = random.choice(sorted({tag[2:] for tag in labels if tag != "O"}))
    gained = random.choice(sorted({tag[2:] for tag in names} - {lost}))
    return [tag if tag[2:] != lost else tag[:2] + gained if gained else "O" for tag in labels]


def write_draw(path, examples, family, share, draw):
    """Write the rows as JSON lines, and return the numbers of those that were changed."""
    random, names = Random(draw), sorted({label for each in examples for label in labels_of(each)})
    able = [row for row, each in enumerate(examples) if set(labels_of(each)) - {"O"}]
    wrong = set(random.sample(able, round(share * len(examples))))
    with path.open("w", encoding="utf-8") as file:
        for row, each in enumerate(examples):
            labels = changed(labels_of(each), names, family, random) if row in wrong else labels_of(each)
            if family == "tagging":
                record = {"tokens": words_of(each), "tags": labels}
            else:
                record = {"text": each.text, "label": labels if family == "multilabel" else labels[0]}
            print(json.dumps(record | ({"text_pair": each.text_pair} if each.text_pair else {})), file=file)
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="banking77")
    parser.add_argument("--rows", type=int, help="take only the first rows")
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--draws", type=int, nargs="+", default=[0])
    parser.add_argument("--cache", help="a cache folder to keep, in place of an empty one")
    parser.add_argument("--settings", type=json.loads, default={}, help="more keywords of suspects, as JSON")
    given = parser.parse_args()

    dataset = dataset_class(given.task)()
    family, source = dataset.family, dataset._sources()["train"]
    examples = list(islice((each for each in source if isinstance(each, Example)), given.rows))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WENXIN_X_CACHE"] = given.cache or str(Path(folder, "cache"))
        for draw in given.draws:
            wrong = write_draw(path := Path(folder, f"{draw}.jsonl"), examples, family, given.share, draw)
            wall, cpu = time.perf_counter(), time.process_time()
            found = wenxin_x.suspects(path, task=family, top=len(wrong), **given.settings)
            times = {"wall_seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
            hits = [each for each in found["suspects"] if each["row"] in wrong]
            mended = sum(is_original(each["suggested"], examples[each["row"]]) for each in hits)
            figures = {"precision": len(hits) / len(wrong), "mended": mended / max(len(hits), 1)} | times
            counts = {"draw": draw, "model": found["model"], "rows": len(examples), "changed": len(wrong)}
            print(json.dumps(counts | {name: round(value, 3) for name, value in figures.items()}), flush=True)


def is_original(suggested, example):
    labels = [suggested] if isinstance(suggested, str) else suggested
    return labels == list(labels_of(example)) if example.words else set(labels) == set(labels_of(example))


if __name__ == "__main__":
    main()
