"""One model spread over a team: each worker holds some columns of every large matrix.

All workers run the same network on the same rows. Each multiplies by its own columns, and they exchange the
results, so no network needs to know that it is split.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from wenxin_x._support.tensor_files import LazyTensors
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Indices, Ops, Param, Tensor, Weights
from wenxin_x.runtime.backend import Result, Session
from wenxin_x.runtime.team import Team

_FEWEST_VALUES = 1024  # a smaller matrix is not worth an exchange


@dataclass(frozen=True, slots=True)
class _Columns:
    """Stands for a whole matrix. `own` is equally wide in all workers, so the last may end in zeros."""

    own: Tensor
    shape: tuple[int, ...]


def _is_split(param: Param) -> bool:
    of_a_layer = param.name.rpartition(".")[2] in ("weight", "table")  # as `Linear` and `Embedding` name them
    return of_a_layer and len(param.shape) == 2 and math.prod(param.shape) >= _FEWEST_VALUES


class _SplitOps:
    """Wraps a back end's `Ops`."""

    def __init__(self, ops: Ops, team: Team) -> None:
        self._ops, self._team = ops, team

    def __getattr__(self, name: str) -> Any:
        """Any operation that is not written out below borrows the whole matrix for its one call."""
        found = getattr(self._ops, name)
        if not callable(found):
            return found
        return lambda *arguments, **keywords: found(*map(self._whole, arguments), **keywords)

    def _whole(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._whole, value))
        return self._joined(value.own, value) if isinstance(value, _Columns) else value

    def _joined(self, own: Tensor, matrix: _Columns) -> Tensor:
        axis, width = len(own.shape) - 1, matrix.shape[1]
        joined = self._ops.concat(self._team.gather_tensors(own), axis)
        spare = joined.shape[axis] - width
        return self._ops.split(joined, [width, spare], axis)[0] if spare else joined

    def _own_part(self, x: Tensor, matrix: _Columns) -> Tensor:
        """Return the values along the last axis of `x` that go with this worker's columns."""
        axis, each = len(x.shape) - 1, matrix.own.shape[1]
        if spare := each * self._team.size - matrix.shape[1]:
            x = self._ops.concat([x, self._ops.from_numpy(np.zeros((*x.shape[:-1], spare)))], axis)
        return self._ops.split(x, [each] * self._team.size, axis)[self._team.rank]

    def for_steps(self) -> Any:
        return self

    def read(self, param: Param) -> Any:
        own = self._ops.read(param)
        return _Columns(own, param.shape) if _is_split(param) else own

    def read_parts(self, params: Sequence[Param]) -> list[Any]:
        return list(map(self.read, params))

    def linear(self, x: Tensor, weight: Any, bias: Tensor | None = None) -> Tensor:
        if not isinstance(weight, _Columns):
            return self._ops.linear(x, weight, bias)
        own_bias = None if bias is None else self._own_part(bias, weight)
        return self._joined(self._ops.linear(x, weight.own, own_bias), weight)

    def self_attention(self, *arguments: Any, **keywords: Any) -> Tensor:
        """The plain form calls `linear`, where a card's would join the three matrices."""
        return Ops.self_attention(cast(Ops, self), *arguments, **keywords)

    def finish_block(self, *arguments: Any) -> Tensor:
        return Ops.finish_block(cast(Ops, self), *arguments)

    def project(self, *arguments: Any) -> Sequence[Tensor]:
        return Ops.project(cast(Ops, self), *arguments)

    def take(self, x: Any, indices: Indices) -> Tensor:
        if not isinstance(x, _Columns):
            return self._ops.take(x, indices)
        return self._joined(self._ops.take(x.own, indices), x)

    def matmul(self, left: Tensor, right: Any, *, transpose_right: bool = False) -> Tensor:
        if not (isinstance(right, _Columns) and transpose_right):
            return self._ops.matmul(self._whole(left), self._whole(right), transpose_right=transpose_right)
        own = self._ops.matmul(self._own_part(left, right), right.own, transpose_right=True)
        first, *others = self._team.gather_tensors(own)
        return sum(others, first)


class _SplitSession:
    """It only predicts."""

    def __init__(self, session: Session, team: Team) -> None:
        self._session, self._team = session, team

    def run(self, compute: Callable[[Ops], Result]) -> Result:
        return self._session.run(lambda ops: compute(cast(Ops, _SplitOps(ops, self._team))))


def check_split(split_model: bool, workers: int | None) -> None:
    if split_model and workers in (None, 1):
        raise ConfigError(
            "--split-model spreads a model over several workers, but there is only one.\n"
            "Fix: add --workers 2 or more, or leave out --split-model."
        )


def split_session(
    start: Callable[[Sequence[Param], Mapping[str, Weights]], Session],
    params: Sequence[Param],
    weights: Mapping[str, Weights],
    team: Team,
) -> Session:
    """Call `start` with this worker's share. `weights` is read one tensor at a time."""
    widths = {param.name: math.ceil(param.shape[1] / team.size) for param in params if _is_split(param)}

    def share(name: str) -> Weights:
        if name not in widths:
            return weights[name]
        columns = weights[name][:, team.rank * widths[name] : (team.rank + 1) * widths[name]]
        return np.pad(columns, [(0, 0), (0, widths[name] - columns.shape[1])])

    # The largest tensors are read first, while little else is in memory.
    shares = [
        replace(param, shape=(param.shape[0], widths[param.name])) if param.name in widths else param
        for param in sorted(params, key=lambda param: -math.prod(param.shape))
    ]
    with team.apart():
        session = start(shares, LazyTensors([param.name for param in params], share))
    return cast(Session, _SplitSession(session, team))
