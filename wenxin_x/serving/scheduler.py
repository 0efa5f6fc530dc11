"""All work on the model, done in one thread: neither a framework's session nor a tokenizer can serve two."""

from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias

from wenxin_x.serving.batching import Batcher, Inputs
from wenxin_x.serving.callers import Caller
from wenxin_x.serving.metrics import Metrics
from wenxin_x.serving.refusals import refusal_for
from wenxin_x.serving.writing import Texts, Writing

Reading: TypeAlias = Callable[[], Inputs | Texts]  # reads and tokenises a request, and raises if it is bad


class Scheduler:
    def __init__(self, metrics: Metrics) -> None:
        self._arrived: SimpleQueue[tuple[Caller, Reading]] = SimpleQueue()
        self._batcher, self._writing = Batcher(metrics), Writing(metrics)
        self.check_wanted = self._batcher.check_wanted

    def submit(self, caller: Caller, read: Reading) -> None:
        """Any thread may call this."""
        self._arrived.put((caller, read))

    def turn(self, wait: float = 0) -> bool:
        """Run a batch and a decoding step, and say whether there was work. If idle, `wait` for some."""
        arrived = []
        busy = self._batcher.busy or self._writing.busy
        with suppress(Empty):
            arrived.append(self._arrived.get(timeout=0 if busy else wait))
            arrived += [self._arrived.get() for _ in range(self._arrived.qsize())]
        for caller, read in arrived:
            if not caller.left:
                self._take(caller, read)
        self._batcher.turn()
        self._writing.turn()
        return busy or bool(arrived)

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
