"""Where a live model came from and how it runs. What is cached for a model is keyed by this."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from datasets_cache.manifest import canonical, file_sha256
from wenxin_x._support.checksums import CHECKSUMS
from wenxin_x._support.tensor_files import LazyTensors
from wenxin_x.networks import Param, Weights


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    name: str
    backend: str
    device: str
    precision: str
    weights_digest: Callable[[], str]


class DigestedWeights(LazyTensors):
    """Hashes each tensor as a back end reads it.

    So the digest is that of the live weights, even if their file is replaced later, as a running training
    does. XXH3 takes a twentieth of SHA-256's time, which every `load` would pay.
    """

    def __init__(self, weights: Mapping[str, Weights]) -> None:
        digests: dict[str, str] = {}

        def read(name: str) -> Weights:
            tensor = weights[name]
            digests[name] = xxhash.xxh3_128_hexdigest(np.ascontiguousarray(tensor).data)
            return tensor

        super().__init__(weights, read)
        self._digests = digests

    def digest(self, params: Sequence[Param]) -> str:
        for param in params:
            if param.name not in self._digests:
                self._read(param.name)
        return hashlib.sha256(canonical(self._digests).encode()).hexdigest()


def export_digest(folder: Path) -> str:
    """An export's checksums cover its graphs, and were verified when it was opened."""
    files = [folder / CHECKSUMS] if (folder / CHECKSUMS).is_file() else sorted(folder.rglob("*"))
    return hashlib.sha256(
        canonical([file_sha256(each) for each in files if each.is_file()]).encode()
    ).hexdigest()
