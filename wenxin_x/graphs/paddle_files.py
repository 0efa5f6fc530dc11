"""Saves and opens graphs as Paddle Inference models: PREFIX.pdmodel and PREFIX.pdiparams."""

import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from wenxin_x._support.processes import call_apart
from wenxin_x._support.tensor_files import TensorFile, write_tensors
from wenxin_x.errors import ConfigError
from wenxin_x.graphs.nodes import Dims
from wenxin_x.graphs.tracing import Graph, Runner
from wenxin_x.networks import Ops, Weights
from wenxin_x.runtime.arithmetic import check_arithmetic
from wenxin_x.runtime.backend import open_backend

Compiled: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]  # takes tensors and arrays; gives tensors


class StaticGraphs(Protocol):
    """What the Paddle back end adds to a `Backend`."""

    def save_program(self, graph: Graph, weights: Mapping[str, Weights], prefix: Path) -> None: ...

    def open_program(self, model: Path, parameters: Path, device: str, threads: int | None) -> Runner: ...

    def to_static(
        self, function: Callable[[Ops, Sequence[Any]], Sequence[Any]], shapes: Sequence[Dims]
    ) -> Compiled: ...


def paddle_installed() -> bool:
    return find_spec("paddle") is not None


def paddle_graphs() -> StaticGraphs:
    backend: Any = open_backend("paddle", "cpu")
    graphs: StaticGraphs = backend.graphs()
    return graphs


def save_static(graph: Graph, weights: Mapping[str, Weights], prefix: Path) -> None:
    """Unless this process has imported Paddle, another does the writing, so any back end may call this."""
    if "paddle" in sys.modules:
        paddle_graphs().save_program(graph, weights, prefix)
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".", suffix=".partial") as folder:
        handover = Path(folder, "weights.safetensors")
        write_tensors(handover, {name: weights[name] for name in graph.weight_names()})
        call_apart(save_handed_over, graph=graph.to_json(), weights=str(handover), prefix=str(prefix))


def save_handed_over(graph: Mapping[str, Any], weights: str, prefix: str) -> None:
    paddle_graphs().save_program(Graph.from_json(graph), TensorFile(Path(weights)), Path(prefix))


def open_static(prefix: Path, *, device: str = "cpu", threads: int | None = None) -> Runner:
    """`threads` is for the CPU's matrix products; None means as many as training would use."""
    model, parameters = (prefix.with_name(prefix.name + suffix) for suffix in (".pdmodel", ".pdiparams"))
    for path in (model, parameters):
        if not path.is_file():
            raise ConfigError(f"{path} is missing.\nFix: copy the whole model folder again.")
    check_arithmetic(backend := open_backend("paddle", device))
    return paddle_graphs().open_program(model, parameters, backend.device, threads)
