"""A model as Paddle Inference files, with Wenxin's input names."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from wenxin_x.graphs.generation import GraphGenerator, trace_generator
from wenxin_x.graphs.host import HostOps
from wenxin_x.graphs.paddle_files import open_static, save_static
from wenxin_x.graphs.tracing import Feed, Graph, trace
from wenxin_x.networks.batch import Batch
from wenxin_x.networks.generator import Generator
from wenxin_x.networks.params import Weights
from wenxin_x.wenxin.constants import InstanceName
from wenxin_x.wenxin.design import Design, HeadDesign
from wenxin_x.wenxin.heads import read_out
from wenxin_x.wenxin.label_fields import START_ID
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.readers import column_name
from wenxin_x.wenxin.running import BatchResults, generate

_MODEL, _DECODER = "wenxin", "wenxin_decoder"


def _feed(design: Design) -> Feed:
    return Feed(design.inputs(), pad_id=design.pad_id)


def _output_name(head: HeadDesign) -> str:
    return column_name(
        head.field, InstanceName.CRF_EMISSION if head.kind == "crf" else InstanceName.PREDICT_RESULT
    )


def trace_model(model: WenxinNetwork) -> dict[str, Graph]:
    """Return the graphs by the names of their files. It needs no framework."""
    if isinstance(model, Generator):
        return dict(zip((_MODEL, _DECODER), trace_generator(model, _feed(model.design)), strict=True))

    def forward(ops: Any, batch: Batch) -> dict[str, Any]:
        outputs = zip(model.design.heads, model.outputs(ops, model.logits(ops, batch)), strict=True)
        return {
            _output_name(head): ops.by_row(output, batch.inputs.layout) if head.by_token else output
            for head, output in outputs
        }

    return {_MODEL: trace(forward, _feed(model.design))}


def save_graphs(graphs: Mapping[str, Graph], weights: Mapping[str, Weights], folder: Path) -> None:
    for name, graph in graphs.items():
        save_static(graph, weights, folder / name)


def has_static_model(folder: Path) -> bool:
    return (folder / f"{_MODEL}.pdmodel").is_file()


def open_static_model(
    folder: Path, design: Design, weights: Mapping[str, Weights], *, device: str, threads: int
) -> Callable[[Batch], BatchResults]:
    """A CRF's decoding and a generator's search run on the host, so only they read `weights`."""
    feed, host = _feed(design), HostOps(weights)
    run = open_static(folder / _MODEL, device=device, threads=threads)
    if design.heads[0].kind == "text":
        decoder = open_static(folder / _DECODER, device=device, threads=threads)
        generator = GraphGenerator(START_ID, feed, run, decoder)
        return lambda batch: generate(host, generator, batch, design.settings)

    def results(batch: Batch) -> BatchResults:
        outputs, layout = run(feed.arrays(batch.rows)), batch.inputs.layout
        named = ((head, outputs[_output_name(head)]) for head in design.heads)
        return [
            read_out(head, host, each[layout.real] if head.by_token else each, layout) for head, each in named
        ]

    return results
