"""All work on the model, done in one thread: neither a framework's session nor a tokenizer can serve two."""

from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TypeAlias

from wenxin_x.serving.batching import Batcher, Inputs
from wenxin_x.serving.callers import Caller
from wenxin_x.serving.metrics import Metrics
from wenxin_x.serving.refusals import refusal_for
from wenxin_x.serving.writing import Texts, Writing

Reading: TypeAlias = Callable[[], Inputs | Texts]  # reads and tokenises a request, and raises if it is bad

_GATHERING_SHARE, _LONGEST_GATHERING = 0.1, 0.025  # of the last batch's time, and in seconds


class Scheduler:
    def __init__(self, metrics: Metrics) -> None:
        self._arrived: SimpleQueue[tuple[Caller, Reading, float]] = SimpleQueue()
        self._batcher, self._writing = Batcher(metrics), Writing(metrics)
        self.check_wanted = self._batcher.check_wanted
        self._expected, self._expected_until = 0, 0.0

    def submit(self, caller: Caller, read: Reading) -> None:
        """Any thread may call this."""
        self._arrived.put((caller, read, monotonic()))

    def turn(self, wait: float = 0) -> bool:
        """Run a batch and a decoding step, and say whether there was work. If idle, `wait` for some."""
        busy = self._batcher.busy or self._writing.busy
        arrived = self._take_arrived(0 if busy else wait)
        self._gather()
        started = monotonic()
        self._expected, ended = self._batcher.turn(), self._batcher.ended
        self._expected_until = ended + min(_GATHERING_SHARE * (ended - started), _LONGEST_GATHERING)
        self._writing.turn()
        return busy or arrived

    def _gather(self) -> None:
        """Give the clients of the last batch a moment to send their next requests.

        Else they would just miss each batch, and halve its size. A lone client is the one that is expected,
        so it never waits, and neither does a request that finds the server idle.
        """
        while self._expected > 0 and (left := self._expected_until - monotonic()) > 0:
            if self._writing.busy or not self._batcher.has_room:
                return
            self._take_arrived(left)

    def _take_arrived(self, wait: float) -> bool:
        arrived = []
        with suppress(Empty):
            arrived.append(self._arrived.get(timeout=wait))
            arrived += [self._arrived.get() for _ in range(self._arrived.qsize())]
        for caller, read, sent in arrived:
            self._expected -= sent >= self._batcher.ended
            if not caller.left:
                self._take(caller, read)
        return bool(arrived)

    def _take(self, caller: Caller, read: Reading) -> None:
        try:
            work = read()
        except BaseException as error:
            caller.tell(refusal_for(error, reading=True))
            return
        if isinstance(work, Inputs):
            self._batcher.add(caller, work)
        else:
            self._writing.add(caller, work)
