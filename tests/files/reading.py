"""Reads a data set's splits without tokenising them."""

import json

from wenxin_x.dataset.registry import dataset_class


def sources(task, paths, **options):
    kind = dataset_class(task) if isinstance(task, str) else task
    return kind(paths, **options)._sources()


def rows(task, paths, split="train", **options):
    return list(sources(task, paths, **options)[split])


def labelled(task, paths, split="train", **options):
    return [(row.text, row.target) for row in rows(task, paths, split, **options)]


def json_lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def squad(context, *questions):
    paragraph = {"context": context, "qas": list(questions)}
    return json.dumps({"version": "1", "data": [{"title": "t", "paragraphs": [paragraph]}]})
