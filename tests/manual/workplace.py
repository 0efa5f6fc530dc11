"""A reader's folder: generated files and tiny models, under the names that the manual uses."""

import csv
import json
from itertools import product
from pathlib import Path

from openpyxl import Workbook

import wenxin_x
from tests.embedding.sentence_models import sentence_model
from tests.training.tiny_models import tiny_decoder, tiny_encoder, tiny_modernbert
from wenxin_x.data.language import CHINESE_MODEL

PEOPLE, TOWNS = ["Anna", "Omar", "Mei", "Lena", "Tom", "Ravi"], ["Paris", "Oslo", "Cairo", "Lima", "Rome"]
PAIRS = list(product(PEOPLE, TOWNS))
LAYERS = 7  # the examples freeze six
MOODS = {"good": "great", "bad": "boring"}
REVIEWS = [
    {"text": f"{person} said that the film in {town} was {word}", "label": mood}
    for (person, town), (mood, word) in product(PAIRS, MOODS.items())
]
FAQ = [
    {"question": f"Was {person} in {town}?", "answer": f"{person} was in {town}."} for person, town in PAIRS
]


def write_models(folder):
    """A folder comes before a name, so these stand in for the published models."""
    for name in ("google-bert/bert-base-cased", "bert-base-cased", "bert-base-chinese"):
        encoder = tiny_encoder(folder / name, num_hidden_layers=LAYERS)
    for name in ("all-MiniLM-L6-v2", "all-mpnet-base-v2"):
        sentence_model(folder / "sentence-transformers" / name, encoder)
    classifier = {"architectures": ["BertForSequenceClassification"]}
    tiny_encoder(folder / "cross-encoder/ms-marco-MiniLM-L6-v2", labels=["LABEL_0"], **classifier)
    teacher = folder / "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tiny_encoder(teacher, labels=["NEGATIVE", "POSITIVE"], num_hidden_layers=4, **classifier)
    tiny_encoder(folder / CHINESE_MODEL)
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
    return {
        "text": text,
        "entities": [dict(zip(("start", "end", "label"), each, strict=True)) for each in places],
    }


def _chat(question, answer):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def write_files():
    for name in (
        "reviews",
        "contracts",
        "intents",
        "more-intents",
        "checked",
        "all-tickets",
        "tickets/train",
    ):
        write_rows(f"{name}.csv", REVIEWS)
    write_rows("tickets.xlsx", REVIEWS)
    write_rows("tickets/dev.csv", [row | {"text": f"{row['text']}!"} for row in REVIEWS[:8]])
    for name in ("new.csv", "new-tickets.csv", "new-reviews.csv", "news.txt", "questions.txt", "wiki.jsonl"):
        write_rows(name, [{"text": f"Then {row['text']}"} for row in REVIEWS[:8]])
    write_rows("faq.csv", FAQ)
    write_rows("chats.jsonl", [_chat(**row) for row in FAQ])
    write_rows("entities.jsonl", [_entities(*pair) for pair in PAIRS])
    triples = [{"text": f"{a} lives in {b}", "triples": [[a, "lives in", b]]} for a, b in PAIRS]
    write_rows("triples.jsonl", triples)
    for name in ("vectors.txt", "glove.6B.100d.txt"):
        Path(name).write_text("film 1 0 0.1\nmovie 1 0.1 0\ngreat 0 1 0\ngood 0.1 1 0\n")


def adapt_to(page):
    """Some pages name their own columns, or need a file that no other does."""
    columns = {"own-data": ("body", "stars"), "suspects": ("review", "mood"), "training": ("review", "mood")}
    if page in columns:
        rows = [dict(zip(columns[page], row.values(), strict=True)) for row in REVIEWS]
        for name in ("reviews.csv", "new-reviews.csv", "new-reviews.xlsx"):
            write_rows(name, rows)
    if page == "own-data":
        Path("ner").mkdir()
        Path("ner/train.txt").write_text("".join(f"{each} B-LOC\n市 O\n\n" for each in "京津沪渝" * 5), "gbk")
    if page == "layouts":
        found = {"type": "labels", "value": {"start": 0, "end": 4, "labels": ["LOC"]}}
        tasks = [
            {"data": {"text": f"Oslo saw {each}"}, "annotations": [{"result": [found]}]} for each in PEOPLE
        ]
        Path("project-7.json").write_text(json.dumps(tasks))
    if page == "lora":
        base = "google-bert/bert-base-cased"
        run = wenxin_x.train("reviews.csv", task="classification", model=base, lora=8, max_steps=1)
        wenxin_x.export(run.path, format="peft", output="their-adapter")
