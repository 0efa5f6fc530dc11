"""Helpers for the data set tests."""

import json
import os
import subprocess
import sys
from functools import cache

import numpy as np

from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.tokenizers.loading import load_pretrained

HAN = "张三在北京去上海好差中很大我住哪"


@cache
def reference(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


@cache
def preprocessor(family, name, **settings):
    return Preprocessor(family=family, tokenizer=load_pretrained(name), **settings)


def lists(ragged):
    return [ragged.row(index).tolist() for index in range(len(ragged))]


def whole(split):
    """Join a split's batches into one array for each column."""
    batches = list(split.create_dict_iterator())
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def tsv(*rows, header=("text", "label")):
    return "".join("\t".join(map(str, row)) + "\n" for row in (header, *rows))


def squad(*questions):
    """Each question is (passage, question, answer, start)."""
    paragraphs = [
        {
            "context": passage,
            "qas": [{"id": f"q{n}", "question": asked, "answers": [{"text": answer, "answer_start": start}]}],
        }
        for n, (passage, asked, answer, start) in enumerate(questions)
    ]
    return json.dumps({"data": [{"paragraphs": paragraphs}]})


def in_new_process(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env={**os.environ, **environment}
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
