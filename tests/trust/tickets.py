"""Generated tickets, some of which are too vague to route."""

import random

import wenxin_x

WORDS = {
    "billing": ["invoice", "charge", "refund", "price"],
    "delivery": ["parcel", "van", "late", "courier"],
    "login": ["password", "locked", "account", "code"],
    "fraud": ["stolen", "scam", "thief", "fake"],
}
OLD = ("billing", "delivery", "login")
FILLERS = [f"w{number}" for number in range(40)]


def tickets(count, labels=OLD, seed=0, vague=0.25):
    draw, rows = random.Random(seed), []
    for _ in range(count):
        label = draw.choice(labels)
        words = draw.sample(FILLERS, 5) + ([] if draw.random() < vague else draw.sample(WORDS[label], 2))
        rows.append({"text": " ".join(words), "label": label})
    return rows


def texts_of(rows):
    return [row["text"] for row in rows]


def train(data, output, task="classification", model="bow", **options):
    if model in ("bow", "cnn", "seq2seq"):
        options = {"tokenizer": "raw", "learning_rate": 0.02, "epochs": 1} | options
    return wenxin_x.train(data, task=task, model=model, output=output, progress=False, **options).path


def unmoved(data, output, model, task="classification", **options):
    """Return a run whose weights are those that it started from."""
    return train(data, output, task, model, **{"learning_rate": 1e-20, "max_steps": 1} | options)
