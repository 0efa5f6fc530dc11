"""A reader's folder: generated files under the names that the manual uses, and tiny models under the hub's."""

import csv
import json
from itertools import product
from pathlib import Path

from openpyxl import Workbook

from tests.embedding.sentence_models import sentence_model
from tests.training.tiny_models import tiny_decoder, tiny_encoder, tiny_modernbert

PEOPLE, TOWNS = ["Anna", "Omar", "Mei", "Lena", "Tom", "Ravi"], ["Paris", "Oslo", "Cairo", "Lima", "Rome"]
PAIRS = list(product(PEOPLE, TOWNS))
MOODS = {"good": "great", "bad": "boring"}
REVIEWS = [
    {"text": f"{person} said that the film in {town} was {word}", "label": mood}
    for (person, town), (mood, word) in product(PAIRS, MOODS.items())
]
FAQ = [{"question": f"Was {person} in {town}?", "answer": f"{person} was in {town}."} for person, town in PAIRS]


def write_models(folder):
    """A folder comes before a name, so these stand in for the published models."""
    for name in ("google-bert/bert-base-cased", "bert-base-cased", "bert-base-chinese"):
        encoder = tiny_encoder(folder / name)
    for name in ("all-MiniLM-L6-v2", "all-mpnet-base-v2"):
        sentence_model(folder / "sentence-transformers" / name, encoder)
    classifier = {"architectures": ["BertForSequenceClassification"]}
    tiny_encoder(folder / "cross-encoder/ms-marco-MiniLM-L6-v2", labels=["LABEL_0"], **classifier)
    teacher = folder / "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tiny_encoder(teacher, labels=["NEGATIVE", "POSITIVE"], num_hidden_layers=4, **classifier)
    tiny_modernbert(folder / "answerdotai/ModernBERT-base", max_position_embeddings=8192)
    tiny_decoder(folder / "HuggingFaceTB/SmolLM2-135M-Instruct", architectures=["LlamaForCausalLM"])


def write_rows(name, rows):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".xlsx":
        book = Workbook()
        book.active.title = "March"
        for row in table:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(table)
    elif path.suffix == ".txt":
        path.write_text("".join(f"{row[0]}\n" for row in table[1:]), "utf-8")
    else:
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")


def _entities(person, town):
    text = f"{person} lives in {town}"
    places = [(0, len(person), "PER"), (len(text) - len(town), len(text), "LOC")]
    return {"text": text, "entities": [dict(zip(("start", "end", "label"), each, strict=True)) for each in places]}


def _chat(question, answer):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def write_files():
    labelled = "reviews.csv contracts.csv intents.csv more-intents.csv tickets.xlsx tickets/train.csv"
    for name in labelled.split():
        write_rows(name, REVIEWS)
    write_rows("tickets/dev.csv", [row | {"text": f"{row['text']}!"} for row in REVIEWS[:8]])
    for name in ("new.csv", "news.txt", "questions.txt", "wiki.jsonl"):
        write_rows(name, [{"text": f"Then {row['text']}"} for row in REVIEWS[:8]])
    write_rows("faq.csv", FAQ)
    write_rows("chats.jsonl", [_chat(**row) for row in FAQ])
    write_rows("entities.jsonl", [_entities(*pair) for pair in PAIRS])
    triples = [{"text": f"{a} lives in {b}", "triples": [[a, "lives in", b]]} for a, b in PAIRS]
    write_rows("triples.jsonl", triples)
    for name in ("vectors.txt", "glove.6B.100d.txt"):
        Path(name).write_text("film 1 0 0.1\nmovie 1 0.1 0\ngreat 0 1 0\ngood 0.1 1 0\n")
