"""The graphs of a Paddle or ONNX export, and the network that runs them again."""

from collections.abc import Callable, Mapping
from typing import Any

from wenxin_x.graphs.continuing import GraphContinuer, trace_continuer
from wenxin_x.graphs.generation import GraphGenerator, trace_generator
from wenxin_x.graphs.padded import PaddedOps
from wenxin_x.graphs.tracing import Feed, Graph, Runner, trace
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.networks import Batch, Generator, Network
from wenxin_x.networks.continuer import Continuer


def _feed(model: SavedModel) -> Feed:
    config, tokenizer = model.network, model.preprocessor.tokenizer
    columns, masks = ["input_ids"], {"attention_mask": "input_ids"}
    if config.architecture.segments(config.body) and tokenizer.gives_type_ids:
        columns.append("token_type_ids")
    if (prompts := model.preprocessor.prompts) and not prompts.pooled:
        columns.append("prompt_mask")
    if config.towers:
        columns.append("pair_ids")
        masks["pair_attention_mask"] = "pair_ids"
    return Feed(dict(zip(columns, columns, strict=True)), tokenizer.pad_id, masks)


def trace_model(model: SavedModel, recorder: PaddedOps | None = None) -> dict[str, Graph]:
    """Return each graph by the stem of its file's name."""
    network, feed = model.build_network(), _feed(model)
    if isinstance(network, Generator):
        return dict(zip(("encoder", "decoder"), trace_generator(network, feed, recorder), strict=True))
    if isinstance(network, Continuer):
        return {"model": trace_continuer(network, recorder)}

    def forward(ops: PaddedOps, batch: Batch) -> dict[str, Any]:
        logits = network.logits(ops, batch)
        return {"logits": ops.by_row(logits, batch.inputs.layout) if network.by_token else logits}

    return {"model": trace(forward, feed, recorder)}


def describe_graphs(model: SavedModel, graphs: Mapping[str, Graph]) -> dict[str, Any]:
    """Return the graphs' inputs and outputs, and the weights that are needed outside them: a CRF's."""
    inside = {name for graph in graphs.values() for name in graph.weight_names()}
    outside = [param.name for param in model.build_network().params if param.name not in inside]
    return {
        "graphs": {
            stem: {"inputs": list(graph.inputs), "outputs": list(graph.outputs)}
            for stem, graph in graphs.items()
        },
        "weights": {name: model.weights[name].tolist() for name in outside},
    }


def network_on_graphs(model: SavedModel, open_graph: Callable[[str], Runner]) -> Network:
    """Return a network for `HostOps` whose logits come from the saved graphs."""
    network, feed = model.build_network(), _feed(model)
    if isinstance(network, Generator):
        return GraphGenerator(network.start_id, feed, open_graph("encoder"), open_graph("decoder")).but(
            habits=network.habits
        )
    run = open_graph("model")
    if isinstance(network, Continuer):
        return GraphContinuer(network, run)

    return network.but(
        logits=lambda _, batch: network.logits_from_graph(
            lambda rows: run(feed.arrays(rows))["logits"], batch
        )
    )
