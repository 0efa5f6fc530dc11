"""One side of a comparison: which back end runs where, and what came of it."""

import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wenxin_x.errors import ConfigError

_SPEC = re.compile(r"(?P<name>(?P<backend>[^:@\s]+)(:(?P<device>[^@\s]+))?)(@(?P<python>.+))?")


@dataclass(kw_only=True)
class Side:
    name: str
    backend: str
    device: str
    python: str
    version: str | None = None
    stage: str = "the start"  # what it is doing, or was when it failed
    error: str | None = None
    log: str | None = None  # the end of what its process printed, if it failed
    batches: list[str] = field(default_factory=list)  # a digest for each step
    losses: list[float] = field(default_factory=list)
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    examples_per_second: float | None = None
    peak_memory_bytes: int | None = None
    scores: list[float] = field(default_factory=list)  # one for each seed


def parse_sides(backends: str | Sequence[str], device: str) -> list[Side]:
    """Read entries of the form NAME[:DEVICE][@PYTHON]."""
    specs = backends.split(",") if isinstance(backends, str) else list(backends)
    if len(specs) < 2:
        raise ConfigError(
            f"backends is {backends!r}, but a comparison needs two or more.\n"
            "Fix: separate them by commas, as in --backends paddle,mindspore."
        )
    sides = []
    seen: Counter[str] = Counter()
    for spec in specs:
        parts = _SPEC.fullmatch(spec.strip()) if isinstance(spec, str) else None
        if not parts:
            raise ConfigError(
                f"The back end {spec!r} cannot be read.\nFix: write NAME, NAME:DEVICE or NAME:DEVICE@PYTHON, "
                "as in paddle or torch:gpu@/envs/torch/bin/python."
            )
        name = parts["name"]
        seen[name] += 1
        sides.append(
            Side(
                name=name if seen[name] == 1 else f"{name} ({seen[name]})",
                backend=parts["backend"],
                device=parts["device"] or device,
                python=_find_python(parts["python"]) if parts["python"] else sys.executable,
            )
        )
    return sides


def _find_python(given: str) -> str:
    path = os.path.expanduser(given)  # noqa: PTH111 - Path would drop the "./" that keeps `which` off PATH
    for candidate in (Path(path, "bin", "python"), Path(path, "Scripts", "python.exe"), path):
        if found := shutil.which(candidate):
            # Never resolved: an environment's Python is often a link to one outside it.
            return str(Path(found).absolute())
    raise ConfigError(
        f"{given} is neither a Python nor an environment that has one.\n"
        "Fix: after the @, give the environment's folder or the path of its Python."
    )
