"""The peak memory of a `relations` run at the default batch, with rows of 512 tokens and 50 relation types.

    python benchmarks/relation_memory.py

Each generated row has 100 entities of 10 types, and 100 relations. The figure is the process's peak resident
memory, through training steps, an evaluation and saving the model. It needs Linux.
"""

import argparse
import random
import re
import tempfile
from pathlib import Path

import wenxin_x

WORDS = ("the", "city", "bank", "of", "river", "met", "and", "north", "king", "house")
TOKENS, ENTITIES, TYPES, RELATIONS = 510, 100, 10, 50


def row(draw):
    starts = sorted(draw.sample(range(TOKENS - 8), ENTITIES))
    entities = [
        {"start": start, "end": start + draw.randint(1, 8), "type": f"type{draw.randrange(TYPES)}"}
        for start in starts
    ]
    pairs = (draw.sample(range(ENTITIES), 2) for _ in range(ENTITIES))
    relations = [{"head": a, "tail": b, "type": f"relation{draw.randrange(RELATIONS)}"} for a, b in pairs]
    return {"tokens": draw.choices(WORDS, k=TOKENS), "entities": entities, "relations": relations}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="google-bert/bert-base-cased")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--steps", type=int, default=2)
    options = parser.parse_args()
    draw = random.Random(0)
    data = {"train": [row(draw) for _ in range(32)], "dev": [row(draw) for _ in range(4)]}
    with tempfile.TemporaryDirectory() as folder:
        recipe = {"model": options.model, "precision": options.precision, "max_steps": options.steps}
        wenxin_x.train(data, task="relations", max_length=TOKENS + 2, output=Path(folder, "run"), **recipe)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    print(f"Peak memory: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
