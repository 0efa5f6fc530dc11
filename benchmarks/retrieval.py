"""Whether fine-tuning on questions and their passages raises recall on passages that it never saw.

    WENXIN_X_DATA=folder python benchmarks/retrieval.py [--only en zh] [--precision bf16]

English trains on every other article of XQuAD and is scored on the rest. Chinese trains on CMRC2018's trial
file and is scored on the first 200 passages of its dev file. A run is scored once before it and once at its
end, so the scored passages choose nothing.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import wenxin_x

DATA = Path(os.environ["WENXIN_X_DATA"])
RUNS = {
    "zh": ("zh", {}),
    "en": ("en", {}),
    "en-plain": ("en", {"model": "google/bert_uncased_L-2_H-128_A-2", "learning_rate": 1e-4}),
}


def articles(name):
    return json.loads((DATA / name).read_bytes())["data"]


def splits(language):
    if language == "en":
        return articles("xquad/xquad.en.json")[::2], articles("xquad/xquad.en.json")[1::2]
    return articles("cmrc2018/cmrc2018_trial.json"), articles("cmrc2018/cmrc2018_dev.json")[:200]


def passages(split):
    return {paragraph["context"] for article in split for paragraph in article["paragraphs"]}


def measure(name, options, folder):
    language, recipe = RUNS[name]
    train, unseen = splits(language)
    assert not passages(train) & passages(unseen)
    for split, content in (("train", train), ("dev", unseen)):
        (folder / f"{split}.json").write_text(json.dumps({"data": content}))
    started = time.process_time()
    run = wenxin_x.train(
        folder,
        task="embedding",
        output=folder / "run",
        epochs=options.epochs,
        eval_every=10**9,
        precision=options.precision,
        skip_bad_rows=True,  # two of the Chinese questions are empty
        progress=False,
        **recipe,
    )
    described = json.loads((run.path / "run.json").read_bytes())
    pairs = described["data"]["splits"]["train"]["examples"]
    print(f"{name}: {described['settings']['model']}, {pairs:,} pairs. {run.metrics['notes'][0]}")
    for metric, after in run.metrics["dev"].items():
        print(f"  {metric}: {run.metrics['before'][metric]:.3f} -> {after:.3f}")
    print(f"  {time.process_time() - started:.0f} CPU seconds", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--precision", default="fp32")
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, options, Path(folder))


if __name__ == "__main__":
    main()
