"""The arithmetic and the cutting, which need no framework."""

import threading
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import with_peak_memory
from wenxin_x._support.nearest import BLOCK_ROWS, QUERIES_AT_ONCE, Block, nearest
from wenxin_x.data.tokenizers.loading import load_pretrained
from wenxin_x.inference.search.passages import Cutter


def blocks(vectors, size):
    for start in range(0, len(vectors), size):
        part = vectors[start : start + size]
        yield Block(np.arange(start, start + len(part)), part)


@pytest.mark.parametrize(
    ("passages", "queries", "count", "block", "per_document"),
    [(3000, 5, 10, 300, 1), (2000, 120, 60, 500, 3), (50, 3, 100, 7, 2), (900, 4, 3, 400, 300)],
)
def test_blocks_give_what_one_sort_gives(passages, queries, count, block, per_document):
    random = np.random.default_rng(0)
    # Small whole numbers make the products exact, with many ties.
    known, asked = (random.integers(-3, 4, (size, 8)).astype(np.float32) for size in (passages, queries))
    documents = np.arange(passages) // per_document
    found = nearest(asked, blocks(known, block), documents, count)
    for number, query in enumerate(asked):
        order = np.argsort(-(known @ query), kind="stable")
        best_of_each = order[np.sort(np.unique(documents[order], return_index=True)[1])]
        assert found.passages[found.queries == number].tolist() == best_of_each[:count].tolist()


def test_memory_does_not_grow_with_the_corpus():
    def peak(size):
        known = np.random.default_rng(0).standard_normal((size, 4), np.float32)
        asked = known[:QUERIES_AT_ONCE]
        return with_peak_memory(nearest, asked, blocks(known, BLOCK_ROWS), np.arange(size), 10)[1]

    assert peak(12 * BLOCK_ROWS) < 1.2 * peak(3 * BLOCK_ROWS)


@pytest.fixture(scope="module")
def tokenizer(bert):
    return load_pretrained(str(bert))


_PIECES = ["film ", "great", ". ", "\n", "  ", "好", "。", "😀", "xyzzy" * 3, "é ", "! "]


@given(st.lists(st.sampled_from(_PIECES), max_size=120).map("".join), st.integers(1, 40))
def test_passages_fit_and_leave_nothing_out(tokenizer, text, room):
    spans = [span for _, *span in Cutter(tokenizer, room, threading.Lock()).cut([text])]
    covered = {at for start, end in spans for at in range(start, end)}
    assert covered >= {at for at, letter in enumerate(text) if not letter.isspace()}
    assert all(len(tokenizer.ids([text[start:end]]).values) <= room for start, end in spans)


@pytest.mark.parametrize("sentence", ["The film was great. ", "房间很好。"])
def test_passages_overlap_and_keep_sentences_whole(tokenizer, sentence):
    text = sentence * 30
    spans = [span for _, *span in Cutter(tokenizer, 32, threading.Lock()).cut([text])]
    assert len(spans) > 4
    assert all(start % len(sentence) == 0 and text[end - 1] in ".。" for start, end in spans)
    assert all(later[0] < earlier[1] for earlier, later in pairwise(spans))
