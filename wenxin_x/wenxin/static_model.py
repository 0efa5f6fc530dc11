"""A model as Paddle Inference files, with Wenxin's input names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wenxin_x.graphs.generation import GraphGenerator, trace_generator
from wenxin_x.graphs.paddle_files import open_static, save_static
from wenxin_x.graphs.tracing import Feed, Graph, Runner, trace
from wenxin_x.networks import Batch, Generator, Network, Ops, Scope, Weights
from wenxin_x.wenxin.constants import InstanceName
from wenxin_x.wenxin.design import Design, HeadDesign
from wenxin_x.wenxin.heads import results_by_row
from wenxin_x.wenxin.label_fields import START_ID
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.readers import column_name

_MODEL, _DECODER = "wenxin", "wenxin_decoder"


def _feed(design: Design) -> Feed:
    return Feed(design.inputs(), pad_id=design.pad_id)


def _output_name(head: HeadDesign) -> str:
    return column_name(
        head.field, InstanceName.CRF_EMISSION if head.kind == "crf" else InstanceName.PREDICT_RESULT
    )


def _by_row(head: HeadDesign) -> bool:
    """Extraction's output stays [rows * longest, tags], which is what Wenxin's parser of it takes."""
    return head.by_token and head.kind != "triples"


def trace_model(model: WenxinNetwork) -> dict[str, Graph]:
    """Return the graphs by the names of their files. It needs no framework."""
    if isinstance(model, Generator):
        return dict(zip((_MODEL, _DECODER), trace_generator(model, _feed(model.design)), strict=True))

    def forward(ops: Any, batch: Batch) -> dict[str, Any]:
        outputs = zip(model.design.heads, model.outputs(ops, model.logits(ops, batch)), strict=True)
        return {
            _output_name(head): ops.by_row(output, batch.inputs.layout) if _by_row(head) else output
            for head, output in outputs
        }

    return {_MODEL: trace(forward, _feed(model.design))}


def save_graphs(graphs: Mapping[str, Graph], weights: Mapping[str, Weights], folder: Path) -> None:
    for name, graph in graphs.items():
        save_static(graph, weights, folder / name)


def has_static_model(folder: Path) -> bool:
    return (folder / f"{_MODEL}.pdmodel").is_file()


class _StaticModel(Network):
    def __init__(self, design: Design, run: Runner) -> None:
        super().__init__(Scope())
        self._design, self._run = design, run

    def logits(self, ops: Ops, batch: Batch) -> Any:
        return self._run(_feed(self._design).arrays(batch.rows))

    def loss(self, ops: Ops, logits: Any, batch: Batch) -> Any:
        raise NotImplementedError("a static model gives probabilities, and is used only to predict")

    def row_outputs(self, ops: Ops, logits: Any, batch: Batch) -> list[Any]:
        heads, layout = self._design.heads, batch.inputs.layout
        tables = ((head, logits[_output_name(head)].reshape(-1, head.outputs)) for head in heads)
        outputs = (table[layout.real.ravel()] if head.by_token else table for head, table in tables)
        return results_by_row(heads, ops, outputs, layout)


def open_static_model(folder: Path, design: Design, *, device: str, threads: int) -> Network:
    """Return a network for `HostOps`, where a CRF's decoding and a generator's search run."""
    run = open_static(folder / _MODEL, device=device, threads=threads)
    if not design.heads[0].writes_text:
        return _StaticModel(design, run)
    decoder = open_static(folder / _DECODER, device=device, threads=threads)
    return GraphGenerator(design.settings.get("start_id", START_ID), _feed(design), run, decoder)
