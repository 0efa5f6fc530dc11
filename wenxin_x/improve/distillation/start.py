"""Where a student that is cut from its teacher starts: with that one's head, in the data's terms."""

import logging

import numpy as np

from wenxin_x._support.tensor_files import overlaid
from wenxin_x.families.teaching import Terms
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.stored import StartingWeights
from wenxin_x.networks import Weights
from wenxin_x.training.blueprint import Blueprint

logger = logging.getLogger("wenxin_x")

_BY_LABEL = ("head.output.", "head.crf.")  # their last axis has a place for each output


def with_teachers_head(blueprint: Blueprint, teacher: SavedModel, terms: Terms) -> Blueprint:
    """A plain run keeps a head only if its labels have the data's names, in the data's order."""
    ours, theirs, start = blueprint.config, teacher.network, blueprint.weights
    if (ours.head, ours.towers) != (theirs.head, theirs.towers):
        return blueprint
    head = {
        name: _in_terms(name, teacher.weights[name], terms)
        for name in start
        if name.startswith(_BY_LABEL) and name in teacher.weights
    }
    if not head.keys().isdisjoint(start.new):
        logger.info("The new head starts as the teacher's, with the data's labels.")
    weights, new = overlaid(start, head), [name for name in start.new if name not in head]
    return blueprint._replace(weights=StartingWeights(weights, weights.__getitem__, new, start.unused))


def _in_terms(name: str, value: Weights, terms: Terms) -> Weights:
    if terms.labels:
        value = value[..., terms.columns]
        value = value[terms.columns] if name.endswith(".transitions") else value
    return np.ascontiguousarray(value * terms.scale + terms.shift * name.endswith(".bias"), np.float32)
