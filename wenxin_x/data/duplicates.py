"""Repeated inputs, conflicting targets and overlap between splits, from 64-bit hashes alone."""

import hashlib
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.examples import Example


class Fingerprints:
    """Sixteen bytes for each example of a split. Hashes are comparable within one process."""

    def __init__(self, size: int, target_key: Callable[[Example], Hashable]) -> None:
        self._target_key = target_key
        self._inputs = np.empty(size, np.int64)
        self._targets = np.empty(size, np.int64)
        self._filled = 0

    def add(self, examples: Sequence[Example]) -> None:
        these = slice(self._filled, self._filled + len(examples))
        self._inputs[these] = [hash((item.text, item.text_pair, item.text_negative)) for item in examples]
        self._targets[these] = [hash(self._target_key(item)) for item in examples]
        self._filled = these.stop

    def repeats(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the examples that repeat an input, and one example for each input with two targets."""
        order = np.argsort(self._inputs, kind="stable")
        same = _equals_previous(self._inputs[order])
        clashes = order[1:][same & ~_equals_previous(self._targets[order])]
        _, first_of_each = np.unique(self._inputs[clashes], return_index=True)
        return np.sort(order[1:][same]), np.sort(clashes[first_of_each])

    def sorted_inputs(self) -> NDArray[np.int64]:
        return np.sort(self._inputs)

    def among(self, sorted_inputs: NDArray[np.int64]) -> NDArray[Any]:
        """Return the examples whose input is one of those."""
        places = np.searchsorted(sorted_inputs, self._inputs)
        return np.flatnonzero(sorted_inputs.take(places, mode="clip") == self._inputs)


def _equals_previous(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.equal(values[1:], values[:-1])


def text_key(text: str) -> int:
    """Equal for texts that differ only in case, spacing or the width of their characters. It is stored."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    digest = hashlib.blake2b(plain.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def clusters(firsts: NDArray[Any], seconds: NDArray[Any]) -> NDArray[Any]:
    """Number the examples, each of which has two keys, so that two which share a key have one number."""
    from scipy import sparse

    keys, ends = np.unique(np.concatenate([firsts, seconds]), return_inverse=True)
    links = sparse.coo_matrix((np.ones(len(firsts), bool), tuple(np.split(ends, 2))), (len(keys), len(keys)))
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1][ends[: len(firsts)]])
