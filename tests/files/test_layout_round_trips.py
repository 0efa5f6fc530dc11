"""Random examples are written in each layout, and must be read back."""

import csv
import io
import json
from random import Random

import pytest

from tests.files.reading import json_lines, labelled, rows
from wenxin_x.data.examples import Answer

WORDS = (
    "rain",
    "Oslo",
    "#",
    "#tag",
    "007",
    "NA",
    "1/2",
    "it's",
    '"',
    ",",
    "é",
    "😀",
    "𝒳y",
    "\\n",
    "[x]",
    "O",
)
LABELS = ("late", "rude", "1", "C#", "好", "a-b")

pytestmark = pytest.mark.parametrize("seed", range(5))


def words(random):
    return ["so", *random.choices(WORDS, k=random.randint(1, 6))][:: random.choice((1, -1))]


def table(header, body):
    text = io.StringIO()
    csv.writer(text).writerows([header, *body])
    return text.getvalue()


def task(text, kind, values):
    results = [{"from_name": "x", "type": kind, "value": value} for value in values]
    return {"data": {"text": text}, "annotations": [{"result": results}]}


def flat(text, value):
    return {"text": text, "id": 1, "x": value, "annotator": 1, "annotation_id": 1}


def test_labels(write, seed):
    random = Random(seed)
    data = [(" ".join(words(random)), random.sample(LABELS, random.randint(1, 3))) for _ in range(30)]
    files = {
        "doccano.jsonl": json_lines(*({"id": 1, "data": text, "label": labels} for text, labels in data)),
        "doccano.csv": table(
            ["id", "text", "label", "Comments"], [(1, t, "#".join(ls), "") for t, ls in data]
        ),
        "studio.json": json.dumps([task(text, "choices", [{"choices": labels}]) for text, labels in data]),
        "min.json": json.dumps([flat(t, {"choices": ls} if ls[1:] else ls[0]) for t, ls in data]),
        "fasttext.txt": "".join("".join(f"__label__{each} " for each in ls) + f"{t}\n" for t, ls in data),
    }
    for name, content in files.items():
        assert labelled("multilabel", write(name, content)) == [(t, tuple(ls)) for t, ls in data], name


def test_tagged_words(write, seed):
    random = Random(seed)
    data = [[(word, random.choice(("O", "B-X", "I-X"))) for word in words(random)] for _ in range(30)]
    numbered = list(enumerate(data))
    files = {
        "conll.txt": "\n".join(
            f"# id {n}\n" + "".join(f"{w} {t}\n" for w, t in pairs) for n, pairs in numbered
        ),
        "a.conllu": "\n".join(
            "".join(f"1\t{w}\t_\t{t}" + "\t_" * 6 + "\n" for w, t in pairs) for pairs in data
        ),
        "slashes.txt": "".join(" ".join(map("/".join, pairs)) + "\n" for pairs in data),
        "rows.csv": table(
            ["sentence_id", "words", "labels"], [(n, *p) for n, pairs in numbered for p in pairs]
        ),
    }
    expected = [(" ".join(word for word, _ in pairs), tuple(tag for _, tag in pairs)) for pairs in data]
    for name, content in files.items():
        assert labelled("tagging", write(name, content)) == expected, name


def spanned(random):
    text, spans = "", []
    for word in words(random):
        if word == "so" or random.random() < 0.3:
            spans.append((len(text), len(text) + len(word), random.choice(LABELS), word))
        text += f"{word} "
    return text.rstrip(), spans


def spans_of(example):
    found = []
    for (start, end), tag in zip(example.words, example.target, strict=True):
        if tag != "O":
            start = found.pop()[0] if tag[0] == "I" else start
            found.append((start, end, tag[2:], example.text[start:end]))
    return example.text, found


def test_spans(write, seed):
    random = Random(seed)
    data = [spanned(random) for _ in range(30)]

    def each(*keys, last=0):
        for text, spans in data:
            yield text, [dict(zip(keys, (s, e + last, *rest), strict=False)) for s, e, *rest in spans]

    def in_utf16(text, spans):
        units = [len(text[:end].encode("utf-16-le")) // 2 for end in range(len(text) + 1)]
        return [
            {"start": units[s], "end": units[e], "labels": [label], "text": q} for s, e, label, q in spans
        ]

    def as_cluener(spans):
        found = {}
        for start, end, label, quote in spans:
            found.setdefault(label, {}).setdefault(quote, []).append([start, end - 1])
        return found

    files = {
        "doccano": [{"text": t, "entities": s} for t, s in each("start_offset", "end_offset", "label")],
        "cblue": [
            {"text": t, "entities": s} for t, s in each("start_idx", "end_idx", "type", "entity", last=-1)
        ],
        "cluener": [{"text": text, "label": as_cluener(spans)} for text, spans in data],
        "studio": [task(text, "labels", in_utf16(text, spans)) for text, spans in data],
        "min": [flat(text, in_utf16(text, spans)) for text, spans in data],
    }
    paths = [write(f"{name}.json", json.dumps(records)) for name, records in files.items()]
    for number, (text, spans) in enumerate(data):
        write(f"brat/{number:02}.txt", text)
        lines = (
            f"T{n}\t{label} {start} {end}\t{quote}\r\n" for n, (start, end, label, quote) in enumerate(spans)
        )
        folder = write(f"brat/{number:02}.ann", "".join(lines)).parent
    for path in (*paths, folder):
        assert list(map(spans_of, rows("tagging", path))) == data, path.name


def test_texts(write, seed):
    random = Random(seed)
    data = [[" ".join(words(random)) for _ in range(3)] for _ in range(30)]

    def turns(texts, keys, roles):
        return [dict(zip(keys, turn, strict=True)) for turn in zip(roles, texts, strict=True)]

    chats = [turns(texts, ("role", "content"), ("system", "user", "assistant")) for texts in data]
    shared = [turns(texts, ("from", "value"), ("system", "human", "gpt")) for texts in data]
    files = {
        "chat.jsonl": json_lines(*({"messages": chat} for chat in chats)),
        "chat.csv": table(["id", "messages"], enumerate(chats)),
        "shared.json": json.dumps([{"conversations": chat} for chat in shared]),
        "instructions.csv": table(["instruction", "input", "output"], data),
    }
    for name, content in files.items():
        assert labelled("generation", write(name, content)) == [(f"{a}\n{b}", (c,)) for a, b, c in data], name


def test_answers(write, seed):
    random = Random(seed)
    data = [spanned(random) for _ in range(30)]
    paragraphs = [
        {
            "context": text,
            "qas": [{"question": "?", "answers": [{"text": s[3], "answer_start": s[0]}]} for s in spans],
        }
        for text, spans in data
    ]
    expected = [(text, (Answer(span[3], span[0]),)) for text, spans in data for span in spans]
    for content in (paragraphs, {"data": [{"paragraphs": paragraphs}]}):
        assert labelled("reading", write("a.json", json.dumps(content))) == expected
