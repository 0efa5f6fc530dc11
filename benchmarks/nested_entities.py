"""GENIA's test F1, and the recall of its nested entities, with `spans` and with a flat tagger.

    WENXIN_X_DATA=folder python benchmarks/nested_entities.py

Both have the same encoder and recipe, and pick their model on dev. The tagger learns the outermost entities,
and is given GENIA's own words. Both are scored here against all gold entities.
"""

import argparse
import json
import os
import tempfile
from itertools import accumulate
from pathlib import Path

import wenxin_x
from wenxin_x.dataset.extraction import GENIADataset

DATA = Path(os.environ["WENXIN_X_DATA"])


def read(split):
    """Return each sentence's words, and its entities as (first word, word after the last, type)."""
    rows = map(json.loads, (DATA / f"genia/{split}.jsonlines").read_bytes().splitlines())
    return [
        (
            row["tokens"],
            {(each["start"], each["end"], each["entity_type"]) for each in row["entity_mentions"]},
        )
        for row in rows
    ]


def tagged(words, entities):
    """Return a row for tagging, which has only the outermost entities."""
    tags = ["O"] * len(words)
    for start, end, kind in sorted(entities, key=lambda entity: (entity[0] - entity[1], entity)):
        if set(tags[start:end]) == {"O"}:
            tags[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
    return {"tokens": words, "tags": tags}


def score(model, sentences):
    predictions = model.predict([{"tokens": words} for words, _ in sentences])
    gold, nested, found = set(), set(), set()
    for number, ((words, entities), prediction) in enumerate(zip(sentences, predictions, strict=True)):
        assert prediction.get("words", words) == words, "the tagger must tag the words that it learnt from"
        starts = list(accumulate((len(word) + 1 for word in words), initial=0))
        for start, end, kind in entities:
            gold.add(entity := (number, starts[start], starts[end] - 1, kind))
            if any(a <= start and end <= b and b - a > end - start for a, b, _ in entities):
                nested.add(entity)
        found |= {(number, each["start"], each["end"], each["label"]) for each in prediction["entities"]}
    right = len(gold & found)
    return {
        "f1": 2 * right / (len(gold) + len(found)),
        "precision": right / max(len(found), 1),
        "recall": right / len(gold),
        "nested_found": len(nested & found),
        "nested": len(nested),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=GENIADataset.defaults.model)
    parser.add_argument("--epochs", type=int, default=GENIADataset.defaults.epochs)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--split", default="test")
    parser.add_argument("--output", type=Path, help="keep the two runs in this folder")
    options = parser.parse_args()
    recipe = {name: getattr(options, name) for name in ("model", "epochs", "precision")}
    recipe |= {
        name: getattr(GENIADataset.defaults, name) for name in ("batch_size", "learning_rate", "max_length")
    }
    flat = {split: [tagged(*sentence) for sentence in read(split)] for split in ("train", "dev")}
    with tempfile.TemporaryDirectory() as scratch:
        for name, task, data in (("spans", "genia", DATA / "genia"), ("tagging", "tagging", flat)):
            output = Path(options.output or scratch, name)
            run = wenxin_x.train(data, task=task, output=output, resume=output.exists(), **recipe)
            print(json.dumps({name: score(wenxin_x.load(run.path), read(options.split))}), flush=True)


if __name__ == "__main__":
    main()
