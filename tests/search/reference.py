"""Texts to search, and search by brute force."""

from random import Random

import numpy as np

WORDS = ("film", "room", "great", "awful", "really", "was", "The", "food", "good", "bad", "very", "and")
QUERIES = ["great food", "The room was awful", "very bad film"]


def texts(count, seed=0):
    random = Random(seed)
    return [f"{' '.join(random.choices(WORDS, k=4))} {seed}{number}" for number in range(count)]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def cosines(model, queries, documents, query_prompt="query", document_prompt="document"):
    asked, known = model.embed(queries, prompt=query_prompt), model.embed(documents, prompt=document_prompt)
    lengths = np.outer(np.linalg.norm(asked, axis=1), np.linalg.norm(known, axis=1))
    return asked.astype(np.float64) @ known.T / lengths


def assert_best(results, scores, count):
    """`scores` is [queries, rows]. Rows whose scores differ only by rounding may change places."""
    for result, row_scores in zip(results, scores, strict=True):
        rows, found = ([hit[name] for hit in result["hits"]] for name in ("row", "score"))
        assert len(set(rows)) == len(rows) == count
        np.testing.assert_allclose(found, np.sort(row_scores)[::-1][:count], rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(found, row_scores[rows], rtol=1e-5, atol=1e-5)
