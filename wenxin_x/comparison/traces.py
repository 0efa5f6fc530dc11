"""Tensors on their way between processes: a file each, so that none has to hold them all."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from wenxin_x._support.tensor_files import LazyTensors
from wenxin_x.networks import Weights


class Trace(LazyTensors):
    """Named tensors in the order of their making. What a crashed writer finished can still be read."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._index = folder, folder / "index.jsonl"
        lines = self._index.read_bytes().split(b"\n")[:-1] if self._index.exists() else []
        self.shapes: dict[str, list[int]] = dict(map(json.loads, lines))
        self._numbers = {name: number for number, name in enumerate(self.shapes)}
        super().__init__(self.shapes, lambda name: np.load(self._file(name), mmap_mode="c"))

    def add(self, name: str, tensor: Weights, *, most_values: int | None = None) -> None:
        """With `most_values`, a larger tensor is represented by evenly spaced rows."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._names[name] = None
        self._numbers[name], self.shapes[name] = len(self._numbers), list(tensor.shape)
        if most_values and tensor.size > most_values:
            tensor = tensor.reshape(-1, tensor.shape[-1])[:: -(-tensor.size // most_values)]
        np.save(self._file(name), tensor, allow_pickle=False)
        with self._index.open("a", encoding="utf-8") as index:
            index.write(json.dumps([name, self.shapes[name]]) + "\n")

    def add_all(self, tensors: Mapping[str, Weights]) -> None:
        for name, tensor in tensors.items():
            self.add(name, tensor)

    def _file(self, name: str) -> Path:
        return self._folder / f"{self._numbers[name]}.npy"


class FirstStep:
    """What one back end computed in its first step."""

    def __init__(self, folder: Path) -> None:
        self.layers, self.gradients, self.weights = (
            Trace(folder / name) for name in ("layers", "gradients", "weights")
        )
