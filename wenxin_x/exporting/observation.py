"""What a model folder makes of some texts: its logits, and its answers at several batch sizes."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, TypeVar

import numpy as np

from datasets_cache import Ragged
from wenxin_x._support.processes import call_apart
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Rows, take_rows
from wenxin_x.inference.loading import load
from wenxin_x.inference.model import Model
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.networks import Batch, Network, Ops, Weights, Writer

Inputs = Sequence[Mapping[str, Any]]
Result = TypeVar("Result")

_CLASHES = {"paddle": "mindspore", "mindspore": "paddle"}
_LOGIT_ROWS, _LOGIT_COLUMNS = 7, 256
_TARGET_TOKENS = 3
_REPLY_TOKENS = 16  # a chat model would answer the random texts at full length


class Observation(TypedDict):
    """It is JSON, so that another process can make it."""

    labels: list[str]
    logits: list[float]
    answers: list[list[dict[str, Any]]]  # for each batch size, then each input


def on_engine(function: Callable[..., Result], folder: str, engine: str, **arguments: Any) -> Result:
    """`engine` is the back end or the format that will run `folder`: in another process, if it must."""
    call = partial(call_apart, function) if _CLASHES.get(engine) in sys.modules else function
    result: Result = call(folder=folder, engine=engine, **arguments)
    return result


def observe(folder: str, engine: str, inputs: Inputs, batch_sizes: Sequence[int]) -> Observation:
    return on_engine(_observe, folder, engine, inputs=inputs, batch_sizes=batch_sizes)


def _observe(folder: str, engine: str, inputs: Inputs, batch_sizes: Sequence[int]) -> Observation:
    model = load(folder, backend=engine, device="cpu", calibrated=False)
    saved, predictor = model._saved, model._predictor
    if saved.preprocessor.chat:
        predictor = replace(predictor, decoding=replace(predictor.decoding, max_new_tokens=_REPLY_TOKENS))
    logits = [
        predictor.session.run(partial(_logits, predictor.network, Batch(rows)))
        for rows in probe_batches(saved, inputs)
    ]
    answers = [
        Model(saved, replace(predictor, decoding=replace(predictor.decoding, batch_size=size))).predict(
            inputs
        )
        for size in batch_sizes
    ]
    return {"labels": list(model.labels), "logits": flattened(logits), "answers": answers}


def _logits(network: Network, batch: Batch, ops: Ops) -> Weights:
    return ops.to_numpy(network.logits(ops, batch))


def probe_batches(model: SavedModel, inputs: Inputs) -> Iterator[Rows]:
    """Yield rows in input order, so that lengths are mixed. A generator's get a short, arbitrary target."""
    rows = dict(model.preprocessor.encode([Example(**each) for each in inputs], targets=False).rows)
    count = len(rows["example"])
    if isinstance(model.build_network(), Writer):
        ids = np.arange(count * _TARGET_TOKENS) % (
            model.network.outputs or model.preprocessor.target_tokenizer.vocab_size
        )
        rows["target_ids"] = Ragged.from_lengths(ids, np.full(count, _TARGET_TOKENS))
    for start in range(0, count, _LOGIT_ROWS):
        yield take_rows(rows, np.arange(start, min(start + _LOGIT_ROWS, count)))


def flattened(logits: Sequence[Weights]) -> list[float]:
    """Of a whole vocabulary's logits, evenly spaced columns are kept."""
    table = np.concatenate(logits)
    values: list[float] = table[:, :: max(1, table.shape[1] // _LOGIT_COLUMNS)].ravel().tolist()
    return values
