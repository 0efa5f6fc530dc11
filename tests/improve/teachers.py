"""Tiny teachers of the generated samples, and their rows as a user would have them."""

import json
from functools import cache

import wenxin_x
from wenxin_x.dataset.registry import dataset_class

QUIET = {"progress": False, "device": "cpu"}
FROM_SCRATCH = {"model": "cnn", "tokenizer": "raw"}


@cache
def examples(family, split="train"):
    return list(dataset_class(family)("sample")._sources()[split])


def as_row(example):
    if example.words:
        return {"tokens": [example.text[a:b] for a, b in example.words], "tags": list(example.target)}
    row = {"text": example.text} | ({"text_pair": example.text_pair} if example.text_pair else {})
    return row if example.target is True else row | {"label": example.target}


def rows(family, start=0, end=None, split="train"):
    return list(map(as_row, examples(family, split)[start:end]))


def inputs(family, start=0, end=None, split="train"):
    chosen = examples(family, split)[start:end]
    return [(each.text, each.text_pair) if each.text_pair else each.text for each in chosen]


def teach(output, family, **options):
    options = {"epochs": 2, "learning_rate": 1e-2, **FROM_SCRATCH, **options}
    return wenxin_x.train("sample", task=family, output=output, **QUIET, **options).path


def losses(run):
    return [json.loads(line)["loss"] for line in (run.path / "steps.jsonl").read_text().splitlines()]
