"""Paddle Fleet: its launcher, its process group, and its wrapper around the model."""

import io
import json
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.distributed import fleet
from paddle.distributed.fleet.base import topology

from wenxin_x.errors import ConfigError
from wenxin_x.networks import Weights
from wenxin_x.runtime.host import no_chatter, usable_cores
from wenxin_x.runtime.team import Team, launched_workers
from wenxin_x.runtime.workers.shared_memory import share_memory
from wenxin_x_paddle import startup
from wenxin_x_paddle.cpu.tensors import view

_LOOPBACK = "127.0.0.1"
_SECONDS_BETWEEN_BEATS = 5
# Left by an earlier or outer launch, these would send the workers to another machine or another card.
_INHERITED = ("PADDLE_", "FLAGS_selected_", "POD_IP", "MASTER_", "DISTRIBUTED_TRAINER_ENDPOINTS")


def launcher(workers: int, device: str, script: Path, logs: Path) -> tuple[list[str], dict[str, str]]:
    if os.name == "nt":
        raise ConfigError("Paddle's launcher does not run on Windows.\nFix: leave out --workers, or use WSL.")
    interface = "lo0" if sys.platform == "darwin" else "lo"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_INHERITED)}
    environment |= {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface}
    if startup.chose_threads:
        environment["OMP_NUM_THREADS"] = str(max(1, usable_cores() // workers))
    environment.setdefault("OPENBLAS_NUM_THREADS", environment.get("OMP_NUM_THREADS", "1"))
    if device == "cpu":
        # The launcher wants a listed card for each worker; none of these exists.
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(["-1"] * workers)
    elif workers > (cards := paddle.device.cuda.device_count()):
        raise ConfigError(
            f"workers is {workers}, but each needs a GPU of its own and Paddle finds {cards}.\n"
            f"Fix: use --workers {cards}, or check CUDA_VISIBLE_DEVICES."
        )
    options = {"host": _LOOPBACK, "nproc_per_node": workers, "log_dir": logs, "enable_gpu_log": False}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    return ["paddle.distributed.launch", *arguments, str(script)], environment


@contextmanager
def _one_gloo_group(size: int) -> Iterator[None]:
    """Let Fleet's groups of all the workers be the first group itself.

    Paddle's Gloo groups all publish their addresses under the same keys. In any after the first, a quick
    worker can read a slow one's old address, and then fails to connect or waits for ever.
    """
    new_group = paddle.distributed.new_group

    def first_group(ranks: Sequence[int], **options: Any) -> Any:
        return paddle.distributed.get_group(0) if len(ranks) == size else new_group(ranks, **options)

    paddle.distributed.new_group = first_group
    try:
        yield
    finally:
        paddle.distributed.new_group = new_group


class FleetTeam(Team):
    def __init__(self, device: str) -> None:
        self._on_cpu = device == "cpu"
        if self._on_cpu:
            os.environ["PADDLE_DISTRI_BACKEND"] = "gloo"  # a GPU build would choose NCCL
        paddle.set_device(device)
        self.size = launched_workers()
        self._sharded: bool | None = None
        self.arrange(shard=False)
        self.rank = fleet.worker_index()
        _keep_store_on_loopback()

    def arrange(self, *, shard: bool) -> None:
        """Make Fleet's groups, unless they are already of this kind."""
        if shard == self._sharded:
            return
        strategy = fleet.DistributedStrategy()
        degrees = (1, self.size) if shard else (self.size, 1)
        strategy.hybrid_configs = dict(zip(("dp_degree", "sharding_degree"), degrees, strict=True))
        topology._HYBRID_PARALLEL_GROUP = None  # Fleet would keep the groups of an earlier run
        groups = _one_gloo_group(self.size) if self._on_cpu else nullcontext()
        with groups, no_chatter(), redirect_stdout(io.StringIO()):
            fleet.init(is_collective=True, strategy=strategy, log_level=logging.ERROR)
        self._sharded = shard

    def gather(self, value: Any) -> list[Any]:
        # Not `all_gather_object`, which would unpickle whatever arrives.
        own = json.dumps(value).encode()
        sizes = self.total([len(own) * (rank == self.rank) for rank in range(self.size)])
        words = np.frombuffer(own.ljust(int(max(sizes)) // 4 * 4 + 4), np.int32)
        return [json.loads(each.numpy().tobytes()) for each in self.gather_tensors(paddle.to_tensor(words))]

    def gather_tensors(self, tensor: paddle.Tensor) -> list[paddle.Tensor]:
        if isinstance(tensor, np.ndarray):  # as in int8
            return [each.numpy() for each in self.gather_tensors(paddle.to_tensor(tensor))]
        gathered: list[paddle.Tensor] = []
        paddle.distributed.all_gather(gathered, tensor)
        return gathered

    def total(self, values: Sequence[float]) -> list[float]:
        tensor = paddle.to_tensor(np.array(values, np.float64))
        paddle.distributed.all_reduce(tensor)
        totals: list[float] = tensor.numpy().tolist()
        return totals

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Gloo gives up on a worker that is silent for 30 seconds, so a thread says that this one is busy."""
        if not self._on_cpu:
            yield
            return
        done = threading.Event()

        def beat() -> None:
            while self.any(not done.wait(_SECONDS_BETWEEN_BEATS)):
                pass

        with ThreadPoolExecutor(1, "heartbeat") as thread:
            beating = thread.submit(beat)
            try:
                yield
            finally:
                done.set()
            beating.result()

    def broadcast(self, array: Weights) -> Weights:
        tensor = paddle.to_tensor(np.ascontiguousarray(array))
        paddle.distributed.broadcast(tensor, 0)
        return np.asarray(tensor.numpy(), np.float32)


join = cache(FleetTeam)  # a process belongs to one group for life


def _keep_store_on_loopback() -> None:
    """Paddle's store listens on every interface, whatever its address. Linux lets us narrow that."""
    host, _, port = os.environ.get("PADDLE_MASTER", "").rpartition(":")
    if host != _LOOPBACK or sys.platform != "linux":
        return
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if descriptor.readlink().name.startswith("socket:"):
                with socket.socket(fileno=os.dup(int(descriptor.name))) as each:
                    listens = each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                    if listens and each.getsockname()[1] == int(port):
                        each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def zero_loss(parameters: Iterable[paddle.Tensor]) -> paddle.Tensor:
    """Its backward pass reaches each parameter, and adds nothing to any gradient."""
    return paddle.add_n([parameter.sum() for parameter in parameters]) * 0.0


def fill_gradients(parameters: Iterable[paddle.Tensor]) -> None:
    """Give zeros to those that no backward pass has reached."""
    if missed := [parameter for parameter in parameters if parameter.grad is None]:
        zero_loss(missed).backward()


class Replica:
    """A model under `fleet.distributed_model`, which averages the workers' gradients."""

    def __init__(
        self, shell: paddle.nn.Layer, trained: Mapping[str, paddle.Tensor], *, shard: bool, nested: bool
    ) -> None:
        """`nested` says that a backward pass may reach a parameter twice, as recomputation's can."""
        self._model, self._trained = fleet.distributed_model(shell), trained
        # With sharding it is the optimiser that exchanges gradients.
        self._exchanges, self._nested = not shard, nested
        self._reached: set[str] = set()
        if self._exchanges:
            for name, tensor in trained.items():
                tensor._register_backward_hook(partial(self._reached.add, name))
            # Whatever its first pass does not reach, Paddle leaves out of every later exchange.
            self._pass(partial(zero_loss, trained.values()))
            for tensor in trained.values():
                tensor.clear_gradient(False)

    def backward(self, loss: Callable[[], paddle.Tensor], *, last: bool) -> None:
        """Run one forward and backward pass. Gradients are exchanged during the step's `last` alone."""
        if not self._exchanges:
            self._pass(loss)
        elif last and not self._nested:
            self._pass(loss)
            # The exchange waits for every parameter. Paddle's own search for them stalls a GPU each step.
            if missed := [tensor for name, tensor in self._trained.items() if name not in self._reached]:
                zero_loss(missed).backward()
        else:
            with self._model.no_sync():
                self._pass(loss)
            if last:
                self._pass(partial(zero_loss, self._trained.values()))

    def _pass(self, loss: Callable[[], paddle.Tensor]) -> None:
        self._reached.clear()
        self._model(loss).backward()


class HostReplica:
    """The same for a CPU, where no core is free to exchange gradients while others are computed.

    Fleet's exchange would copy them into buckets and back, which takes longer than sending them.
    """

    def __init__(self, shell: paddle.nn.Layer, trained: Mapping[str, paddle.Tensor], team: Team) -> None:
        self._model, self._trained = fleet.distributed_model(shell), trained
        self._shared = share_memory(team)

    def backward(self, loss: Callable[[], paddle.Tensor], *, last: bool) -> None:
        with self._model.no_sync():
            self._model(loss).backward()
            if not last:
                return
            fill_gradients(self._trained.values())
        gradients = [tensor.grad for tensor in self._trained.values()]
        if self._shared:
            self._shared.average(map(view, gradients))
            return
        with paddle.no_grad():
            for gradient in gradients:
                paddle.distributed.all_reduce(gradient)
                gradient.scale_(1 / fleet.worker_num())
