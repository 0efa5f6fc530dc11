"""Checks that a span model can fit 200 real Chinese questions: it is scored on those it trained on.

    WENXIN_X_DATA=folder python benchmarks/fit_spans.py

Wrong offsets or windows would make that impossible. So that a CPU does it in minutes, the model is a
two-layer BERT that is given bert-base-chinese's tokenizer, and so must learn the characters afresh.
"""

import json
import os
import shutil
import tempfile
from itertools import islice
from pathlib import Path

from huggingface_hub import hf_hub_download

import wenxin_x

MODEL_FILES = {
    "google/bert_uncased_L-2_H-128_A-2": ("config.json", "model.safetensors"),
    "google-bert/bert-base-chinese": ("vocab.txt", "tokenizer_config.json"),
}


def questions(path):
    for article in json.loads(path.read_bytes())["data"]:
        for paragraph in article["paragraphs"]:
            yield from ({"context": paragraph["context"], **question} for question in paragraph["qas"])


def main():
    trial = Path(os.environ["WENXIN_X_DATA"], "cmrc2018", "cmrc2018_trial.json")
    rows = list(islice(questions(trial), 200))
    with tempfile.TemporaryDirectory() as folder:
        for model, names in MODEL_FILES.items():
            for name in names:
                shutil.copy(hf_hub_download(model, name), folder)
        recipe = {"epochs": 20, "batch_size": 8, "learning_rate": 2e-3, "dropout": 0.0, "doc_stride": 384}
        run = wenxin_x.train(
            rows, task="cmrc2018", model=folder, dev_fraction=0, output=Path(folder, "run"), **recipe
        )
        # Many of these answers are whole clauses, and each character is a token.
        result = wenxin_x.load(run.path, max_answer_tokens=100).evaluate(rows)
    print(json.dumps(result.to_json()))


if __name__ == "__main__":
    main()
