"""What the workers of one launch run, one scenario after another. A lone process runs the same."""

import contextlib
import os
import socket
import time
from pathlib import Path

import numpy as np
import pytest

import wenxin_x
from datasets_cache import Ragged
from tests.support import read_lines
from wenxin_x.data.rows import take_rows
from wenxin_x.networks.base import Network
from wenxin_x.networks.params import Scope, constant
from wenxin_x.runtime.backend import AdamW, Execution, open_backend
from wenxin_x.runtime.team import launched_workers
from wenxin_x.runtime.workers.joining import by_leader, join_team
from wenxin_x.runtime.workers.shared_memory import share_memory
from wenxin_x.training.checkpoints import Position
from wenxin_x.training.start import open_session
from wenxin_x.training.stepper import Stepper


@contextlib.contextmanager
def sessions(*, of_a_gpu):
    from wenxin_x_paddle import session

    with pytest.MonkeyPatch.context() as patch:
        if of_a_gpu:
            patch.setattr(session, "PaddleSession", session.GpuSession)
        yield


def trained(team, output, inputs=(), *, gpu_session=False, seed_by_rank=False, **options):
    """Train, then predict with the kept model."""

    if seed_by_rank:
        options["seed"] = team.rank
    try:
        with sessions(of_a_gpu=gpu_session):
            run = wenxin_x.train(output=output, progress=False, **options)
    except wenxin_x.WenxinXError as error:
        return {"errors": team.gather(str(error))}
    model = wenxin_x.load(run.path, workers=launched_workers(), max_new_tokens=6)
    return {
        "path": str(run.path),
        "losses": by_leader(team, lambda: [line["loss"] for line in read_lines(run.path / "steps.jsonl")]),
        "dev": run.metrics["dev"],
        "predictions": model.predict(inputs),
    }


def chatted(team, **options):
    """As `trained`, with the loss in pieces of a few tokens, and with sampled answers too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wenxin_x.networks.continuer.MOST_LOGITS", 3000)
        found = trained(team, **options)
    model = wenxin_x.load(found["path"], workers=launched_workers(), max_new_tokens=3, temperature=1.0)
    return found | {"sampled": model.predict(options["inputs"][:3] * 2)}


def split(team, path, inputs, beams=1):
    """Return what a split model answers, and the share of the weights that each worker holds."""
    options = {"workers": team.size, "max_new_tokens": 6, "beams": beams}
    whole, model = wenxin_x.load(path, **options), wenxin_x.load(path, split_model=True, **options)
    sizes = [
        sum(each.size for each in session.weights().values())
        for session in (whole._predictor.session, model._predictor.session._session)
    ]
    return {
        "predictions": [each.predict(inputs) for each in (whole, model)],
        "metrics": [each.evaluate().metrics for each in (whole, model)],
        "held": team.gather(sizes[1] / sizes[0]),
    }


class TokenLoss(Network):
    """Each token's loss is its id times one weight, which starts at 1. Only id 7 reaches the second."""

    def __init__(self):
        scope = Scope()
        self.weight, self.rare = (scope.param(name, (1, 1), constant(1)) for name in ("weight", "rare"))
        super().__init__(scope)

    def logits(self, ops, batch):
        ids = batch.inputs.ids
        logits = ops.from_numpy(ids[:, None]) * ops.read(self.weight)
        if 7 not in ids:
            return logits
        return logits + ops.from_numpy((ids == 7)[:, None]) * (ops.read(self.rare) - 1.0)

    def loss(self, ops, logits, batch):
        return ops.total(logits)

    def loss_weight(self, batch):
        return len(batch.inputs.ids)


class Table:
    """Both the rows and the plan of a `Stepper`: given batches, in order."""

    def __init__(self, rows, batches):
        self._rows, self._batches, self.steps = {"input_ids": Ragged.from_lists(rows)}, batches, len(batches)

    def take(self, indices):
        return take_rows(self._rows, indices)

    def rows(self, step):
        return np.array(self._batches[step - 1])

    def learning_rate(self, step):
        return 0.0

    def dropout(self, step, part):
        return np.random.default_rng(0)


def token_steps(team, rows, batches, accumulate=1, shard=False, gpu_session=False, **_):
    """Return each step's loss and gradients. With beta1 at zero, AdamW's mean is the latest gradient."""
    network, table = TokenLoss(), Table(rows, batches)
    weights = {param.name: param.initial_value(0) for param in network.params}
    execution = Execution(team=team, shard=shard and team.size > 1)
    optimizer = AdamW(beta1=0.0, clip_norm=np.inf)
    with sessions(of_a_gpu=gpu_session):
        session, _ = open_session(
            open_backend("paddle", "cpu"), network.params, weights, optimizer, execution
        )
    stepper, steps = Stepper(table, network, table, session, team=team, accumulate=accumulate), []
    for stepped in stepper.steps(Position(), lambda _: True):
        means = session.optimizer_state().means
        steps.append({"loss": stepped.loss, **{name: value.item() for name, value in means.items()}})
    return steps


def averages(team, **_):
    """Return whether arrays of awkward sizes, some larger than the shared memory, became their means."""

    def of_worker(rank):
        random = np.random.default_rng(rank)
        return [random.standard_normal(shape, np.float32) for shape in (1, (1100, 1000), 7, 2**21 - 3, 2)]

    arrays = of_worker(team.rank)
    share_memory(team).average(arrays)
    means = [np.mean(each, axis=0) for each in zip(*map(of_worker, range(team.size)), strict=True)]
    return team.gather(all(np.allclose(*pair, atol=1e-6) for pair in zip(arrays, means, strict=True)))


def on_other_machines(team, **options):
    """The last worker cannot see the leader's memory, so all exchange over Gloo."""
    with pytest.MonkeyPatch.context() as patch:
        if team.rank == team.size - 1:
            patch.setattr(Path, "readlink", lambda _: Path("/some/other/file"))
        return {"shared": team.gather(share_memory(team) is not None), "steps": token_steps(team, **options)}


def local_gradients(team, **_):
    """Return every worker's gradient after an accumulating pass, and after the step's last."""
    network, backend = TokenLoss(), open_backend("paddle", "cpu")
    weights = {param.name: param.initial_value(0) for param in network.params}
    session, _ = open_session(backend, network.params, weights, AdamW(), Execution(team=team))
    seen = []
    for around in (session.accumulating(), contextlib.nullcontext()):
        with around:
            session.backward(lambda ops: ops.total(ops.read(network.weight)) * (team.rank + 1.0), None)
        seen.append(team.gather(session.gradients()["weight"].item()))
    return seen


def owned_moments(team, **_):
    """Return how many of the two parameters' first moments each worker holds under sharding."""
    network, backend = TokenLoss(), open_backend("paddle", "cpu")
    weights = {param.name: param.initial_value(0) for param in network.params}
    session, _ = open_session(backend, network.params, weights, AdamW(), Execution(team=team, shard=True))
    return team.gather(len(session._optimizer._adamw._accumulators["moment1"]))


def slow_leader(team, **_):
    """Return how often each worker heard from the team while the leader was busy, and its result."""
    from wenxin_x_paddle import fleet

    heard, total = [], team.total

    def work():
        while len(heard) < 5:
            time.sleep(0.01)
        return "done"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fleet, "_SECONDS_BETWEEN_BEATS", 0.01)
        patch.setattr(team, "total", lambda values: heard.append(values) or total(values))
        result = by_leader(team, work)
    return team.gather([len(heard), result])


def listeners(team, **_):
    """Return the address and the bound interface of each socket on which a worker listens."""
    found = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if descriptor.readlink().name.startswith("socket:"):
                with socket.socket(fileno=os.dup(int(descriptor.name))) as each:
                    if each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                        interface = each.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
                        found.append([each.getsockname()[0], interface.rstrip(b"\0").decode()])
    return [listener for own in team.gather(found) for listener in own]


def run_all(scenarios):
    team = join_team(open_backend("paddle", "cpu"))
    return {name: globals()[kind](team, **options) for name, (kind, options) in scenarios.items()}


def fail_in_worker_1(path):
    team = join_team(open_backend("paddle", "cpu"))
    processes = team.gather([os.getpid(), os.getppid()])
    if team.rank == 1:
        Path(path).write_text(" ".join(str(process) for pair in processes for process in pair))
        raise ZeroDivisionError("only in the second worker")
    team.total([1.0])  # would wait for ever
