"""Where a live model came from and how it runs. What is cached for a model is keyed by this."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from datasets_cache.manifest import canonical, file_sha256
from wenxin_x._support.checksums import CHECKSUMS
from wenxin_x.networks import Param, Weights
from wenxin_x.runtime.backend import Session

if TYPE_CHECKING:
    from wenxin_x.inference.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    name: str
    backend: str
    device: str
    precision: str
    weights_digest: Callable[[], str]  # it may read every weight, so only a search calls it
    reloads: bool = False  # each call reads the weights from their files again
    in_fp32: "Callable[[], Model] | None" = None  # loads the same model unrounded, if this one is in int8


def weights_digest(params: Sequence[Param], read: Callable[[str], Weights]) -> str:
    """Holds one tensor at a time. XXH3 takes a twentieth of SHA-256's time."""
    digests = {
        param.name: xxhash.xxh3_128_hexdigest(np.ascontiguousarray(read(param.name)).data) for param in params
    }
    return hashlib.sha256(canonical(digests).encode()).hexdigest()


def live_digest(params: Sequence[Param], session: Session) -> str:
    """The weights' file may have been replaced since they were loaded, as a running training does."""
    return weights_digest(params, lambda name: session.weights([name])[name])


def export_digest(folder: Path) -> Callable[[], str]:
    """An export's checksums cover its graphs, and were just verified, so they are read at once."""
    if not (folder / CHECKSUMS).is_file():
        return partial(
            _files_digest, [each for each in sorted(folder.absolute().rglob("*")) if each.is_file()]
        )
    digest = _files_digest([folder / CHECKSUMS])
    return lambda: digest


def _files_digest(files: Sequence[Path]) -> str:
    return hashlib.sha256(canonical(list(map(file_sha256, files))).encode()).hexdigest()
