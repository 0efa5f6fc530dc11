"""Runs a model over a reader's rows: for training, for scoring, and for its results."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from wenxin_x.data.rows import Rows
from wenxin_x.networks.batch import Batch, Indices
from wenxin_x.networks.generator import Generator
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.search import beam_search, greedy_search
from wenxin_x.runtime.backend import Session
from wenxin_x.wenxin.constants import InstanceName
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.heads import read_out
from wenxin_x.wenxin.label_fields import END_ID
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.scoring import score

BatchResults: TypeAlias = list[list[list[Any]]]  # by head, then by row

_CHECKED_TOGETHER = 8192


class ModelRows:
    """A reader's cached rows, under the names that networks read. Opening them checks every one."""

    def __init__(self, design: Design, reader: BasicDataSetReader) -> None:
        self._design, self._stored, self.batch_size = design, reader.stored, reader.config.batch_size
        label = reader.fields.get(design.heads[0].field)
        triples = design.heads[0].kind == "ranking" and not (label and label.role == "label")
        self._texts = reader.texts[: 3 if triples else len(design.texts)]
        for indices in self.in_order(_CHECKED_TOGETHER):
            design.check(self.take(indices), partial(self._place, indices))

    def _place(self, indices: Indices, row: int) -> str:
        return self._stored.place(int(indices[row]))

    def take(self, indices: Indices) -> Rows:
        return self._design.rows(self._stored.take(indices), self._texts)

    def in_order(self, size: int) -> Iterator[Indices]:
        rows = len(self._stored)
        return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))


def generate(ops: Ops, network: Generator[Any], batch: Batch, settings: Mapping[str, Any]) -> BatchResults:
    """Return the best beam's ids, without the end."""
    beams = settings["beam_size"]
    search = greedy_search if beams == 1 else partial(beam_search, beams=beams)
    texts = search(ops, network, batch.inputs, end_id=END_ID, limit=settings["max_dec_len"])
    return [[ids[ids != END_ID].tolist() for ids in texts]]


def run_batch(model: WenxinNetwork, batch: Batch, ops: Ops, *, with_loss: bool) -> tuple[BatchResults, float]:
    """Return the results, and the summed loss."""
    if isinstance(model, Generator):
        results = generate(ops, model, batch, model.settings)
        logits = model.logits(ops, batch) if with_loss else None
    else:
        logits = model.logits(ops, batch)
        outputs = zip(model.design.heads, model.outputs(ops, logits), strict=True)
        results = [read_out(head, ops, ops.to_numpy(output), batch.inputs.layout) for head, output in outputs]
    if logits is None or not with_loss:
        return results, 0.0
    return results, ops.to_numpy(model.loss(ops, logits, batch)).item()


def evaluate(model: WenxinNetwork, session: Session, rows: ModelRows) -> dict[str, float]:
    """With several heads, each metric's name starts with its field's."""
    heads = model.design.heads
    gold: BatchResults = [[] for _ in heads]
    predicted: BatchResults = [[] for _ in heads]
    loss = weight = 0.0
    for indices in rows.in_order(rows.batch_size):
        batch = Batch(rows.take(indices))
        scored = model.has_loss(batch)
        results, batch_loss = session.run(partial(run_batch, model, batch, with_loss=scored))
        loss, weight = loss + batch_loss, weight + scored * model.loss_weight(batch)
        for number, head in enumerate(heads):
            predicted[number] += results[number]
            if head.column in batch.rows:
                gold[number] += [batch.rows[head.column].row(row).tolist() for row in range(len(batch))]
    metrics = {
        f"{head.field}/{name}" if len(heads) > 1 else name: float(value)
        for head, *results in zip(heads, gold, predicted, strict=True)
        for name, value in score(head, *results).items()
    }
    return metrics | ({InstanceName.LOSS: loss / weight} if weight else {})
