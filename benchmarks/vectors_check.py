"""Holds the vectors of published sentence models against those of Sentence Transformers.

    WENXIN_X_DATA=folder python benchmarks/vectors_check.py [MODEL ...] [--backend paddle]

It needs a back end and sentence-transformers. The texts are sentences and passages in English and Chinese,
one past every length limit, and some awkward ones.
"""

import argparse
import json
import sys

import numpy as np
import speed_common as common
from sentence_transformers import SentenceTransformer

import wenxin_x

LIMIT = 1e-4
MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
AWKWARD = [
    "",
    " ",
    "  Spaces around\t\n",
    "😀\u200b张三在北京",
    "Ünïcödé ΟΔΟΣ ｆｕｌｌ width",
    "[SEP] is text",
]


def texts():
    passages = [passage for passage, _ in common.questions(6)]
    chinese = json.loads((common.DATA / "cmrc2018/cmrc2018_trial.json").read_bytes())["data"]
    paragraphs = [article["paragraphs"][0] for article in chinese[:8]]
    questions = [each["qas"][0]["question"] for each in paragraphs]
    long = [passages[0], paragraphs[0]["context"][:150], " ".join(passages)]
    return [*common.sentences()[:32], *questions, *long, *AWKWARD]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--backend", default="paddle")
    options, given, worst = parser.parse_args(), texts(), 0.0
    for name in options.models:
        prompt = "query: " if "/e5-" in name else None  # its makers ask for one, but its files name none
        expected = SentenceTransformer(name, device="cpu").encode(given, prompt=prompt, batch_size=4)
        found = wenxin_x.load(name, backend=options.backend, device="cpu").embed(given, prompt=prompt)
        difference = float(np.abs(found - expected).max())
        print(f"{name}: {len(given)} texts, largest difference {difference:.1e}", flush=True)
        worst = max(worst, difference if np.isfinite(difference) else np.inf)
    if worst > LIMIT:
        sys.exit(f"A difference is above {LIMIT}.")


if __name__ == "__main__":
    main()
