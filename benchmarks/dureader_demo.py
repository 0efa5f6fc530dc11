"""Trains on DuReader 2.0's 100 demo questions, and scores its 100 dev questions on whole search results.

    WENXIN_X_DATA=folder python benchmarks/dureader_demo.py

The model is fit_spans.py's two-layer BERT, which knows no Chinese. Two answers that need no model are
scored beside it: the passage's opening, and the span closest to a reference, which shows what is in reach.
"""

import json
import shutil
import tempfile
from pathlib import Path

from fit_spans import MODEL_FILES
from huggingface_hub import hf_hub_download

import wenxin_x
from wenxin_x.data.examples import Example
from wenxin_x.dataset.reading_comprehension.dureader import DuReaderDataset, _closest_span
from wenxin_x.families.reading.yes_no import passage_start
from wenxin_x.families.scoring import make_scorer


def opening(example):
    return example.text[passage_start(example) :][:150]


def closest(example):
    _, start, end = max(_closest_span(answer.text, example.text) for answer in example.target)
    return example.text[start:end]


def main():
    data = DuReaderDataset()
    dev = [row for row in data._sources()["dev"] if isinstance(row, Example)]
    for answer in (opening, closest):
        scorer = make_scorer(data._task_info(), ())
        for example in dev:
            scorer.add(example, {"answer": answer(example)})
        print(answer.__name__, json.dumps(scorer.result()))
    with tempfile.TemporaryDirectory() as folder:
        for model, names in MODEL_FILES.items():
            for name in names:
                shutil.copy(hf_hub_download(model, name), folder)
        # Scored only at the end, so that dev chooses nothing.
        recipe = {
            "epochs": 3,
            "batch_size": 8,
            "learning_rate": 1e-3,
            "doc_stride": 384,
            "eval_every": 10_000,
        }
        run = wenxin_x.train(task="dureader", model=folder, output=Path(folder, "run"), **recipe)
    print("model", json.dumps(run.metrics["dev"]))


if __name__ == "__main__":
    main()
