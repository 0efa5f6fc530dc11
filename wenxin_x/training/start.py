"""Starts a session: from given weights, or from a checkpoint that only the leader can read."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from wenxin_x._support.tensor_files import LazyTensors, overlaid
from wenxin_x.doctor.start import start_session
from wenxin_x.networks import Param, Weights
from wenxin_x.runtime.backend import AdamW, Backend, Execution, Session
from wenxin_x.runtime.host import keep_freed_memory
from wenxin_x.runtime.memory import memory_advice
from wenxin_x.runtime.team import Team
from wenxin_x.training.checkpoints import Position, TrainingState


def open_session(
    backend: Backend,
    params: Sequence[Param],
    weights: Mapping[str, Weights],
    optimizer: AdamW,
    execution: Execution,
    state: TrainingState | None = None,
) -> tuple[Session, Position]:
    """Start from the leader's `state` if it has one, and from `weights` for all that is not in it."""
    if backend.device == "cpu":
        keep_freed_memory()
    if execution.team.size > 1:
        state = _leaders_state(state, params, execution.team)
    if state:
        weights = overlaid(weights, state.weights) if state.base else state.weights
    with memory_advice(
        "while the model was loaded", "use a smaller model, or several --workers with --shard"
    ):
        session = start_session(backend, params, weights, execution)
        session.start_training(optimizer, state.optimizer if state else None)
    if state and state.loss_scale and session.loss_scale:
        session.loss_scale = state.loss_scale
    return session, state.position if state else Position()


def _leaders_state(state: TrainingState | None, params: Sequence[Param], team: Team) -> TrainingState | None:
    """Machines need share no disk, so the checkpoint travels from the leader, a tensor at a time."""
    stored, names = team.gather((state.to_json(), list(state.weights)) if state else (None, []))[0]
    if stored is None:
        return None
    tensors = (state.weights, state.optimizer.means, state.optimizer.variances) if state else ({}, {}, {})
    shapes = {param.name: param.shape for param in params}

    def from_leader(own: Mapping[str, Weights], name: str) -> Weights:
        """All workers must ask for the same names in the same order."""
        return team.broadcast(own[name] if team.leads else np.empty(shapes[name], np.float32))

    return TrainingState.from_json(
        stored, *(LazyTensors(names, partial(from_leader, each)) for each in tensors)
    )
