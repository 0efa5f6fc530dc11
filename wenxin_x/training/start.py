"""Starts a session: from a blueprint's weights, or from a checkpoint that only the leader can read."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from wenxin_x.networks.params import Param, Weights
from wenxin_x.runtime.backend import AdamW, Backend, Execution, Session
from wenxin_x.runtime.host import keep_freed_memory
from wenxin_x.runtime.memory import memory_advice
from wenxin_x.runtime.team import ALONE, Team
from wenxin_x.training.blueprint import Blueprint
from wenxin_x.training.checkpoints import Position, TrainingState
from wenxin_x.training.settings import TrainSettings


def start_session(
    blueprint: Blueprint,
    backend: Backend,
    settings: TrainSettings,
    state: TrainingState | None = None,
    team: Team = ALONE,
) -> tuple[Session, Position]:
    optimizer, execution = AdamW(weight_decay=settings.weight_decay), settings.execution(team)
    return open_session(backend, blueprint.network.params, blueprint.weights, optimizer, execution, state)


def open_session(
    backend: Backend,
    params: Sequence[Param],
    weights: Mapping[str, Weights],
    optimizer: AdamW,
    execution: Execution,
    state: TrainingState | None = None,
) -> tuple[Session, Position]:
    """Start from the leader's `state` if it has one, and otherwise from `weights`."""
    if backend.device == "cpu":
        keep_freed_memory()
    if execution.team.size > 1:
        state = _leaders_state(state, params, execution.team)
    with memory_advice(
        "while the model was loaded", "use a smaller model, or several --workers with --shard"
    ):
        session = backend.session(params, state.weights if state else weights)
        session.configure(execution)
        session.start_training(optimizer, state.optimizer if state else None)
    if state and state.loss_scale and session.loss_scale:
        session.loss_scale = state.loss_scale
    return session, state.position if state else Position()


def _leaders_state(state: TrainingState | None, params: Sequence[Param], team: Team) -> TrainingState | None:
    """Machines need share no disk, so the checkpoint travels from the leader, a tensor at a time."""
    stored = team.gather(state and state.to_json())[0]
    if stored is None:
        return None
    tensors = (state.weights, state.optimizer.means, state.optimizer.variances) if state else ({}, {}, {})
    return TrainingState.from_json(stored, *(_FromLeader(each, params, team) for each in tensors))


class _FromLeader(Mapping[str, Weights]):
    """All workers must ask for the same names in the same order."""

    def __init__(self, own: Mapping[str, Weights], params: Sequence[Param], team: Team) -> None:
        self._own, self._team = own, team
        self._shapes = {param.name: param.shape for param in params}

    def __getitem__(self, name: str) -> Weights:
        leads = self._team.leads
        return self._team.broadcast(self._own[name] if leads else np.empty(self._shapes[name], np.float32))

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)
