"""Makes batches of the inputs of whichever requests are waiting."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import islice
from time import monotonic
from typing import NamedTuple

from wenxin_x.data.examples import Example
from wenxin_x.families.base import Prediction
from wenxin_x.inference.predictor import BATCH_TOKENS
from wenxin_x.serving.callers import Caller
from wenxin_x.serving.metrics import Metrics
from wenxin_x.serving.refusals import refusal_for


@dataclass(kw_only=True, eq=False)
class Inputs:
    """One request's examples. Its caller is told this object once it has all its `answers`."""

    # Requests of one kind may share a batch, and any one's `run` answers them all. With None, an answer
    # may depend on the request's other inputs, so the request runs whole and alone.
    kind: Hashable | None
    examples: list[Example]
    tokens: list[int]  # of each example
    run: Callable[[list[Example]], list[Prediction]]
    most_at_once: int
    answers: list[Prediction] = field(default_factory=list)


class _Part(NamedTuple):
    caller: Caller
    inputs: Inputs
    places: slice


class _Unwanted(Exception):
    """Every caller of the running batch has left."""


class Batcher:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._waiting: deque[tuple[Caller, Inputs]] = deque()
        self._running: list[_Part] = []
        self.ended = 0.0  # when the last batch did, before its callers were told

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    @property
    def has_room(self) -> bool:
        """Whether requests are waiting, but too few to fill a batch."""
        left = [size for _, inputs in self._waiting for size in inputs.tokens[len(inputs.answers) :]]
        return bool(left) and len(left) < self._waiting[0][1].most_at_once and sum(left) < BATCH_TOKENS

    def add(self, caller: Caller, inputs: Inputs) -> None:
        if inputs.examples:
            self._waiting.append((caller, inputs))
        else:
            caller.tell(inputs)

    def check_wanted(self) -> None:
        """Called before each pass of the network, as one long text may take hundreds."""
        if self._running and all(part.caller.left for part in self._running):
            raise _Unwanted

    def turn(self) -> int:
        """Run one batch, and return how many requests it completed.

        A request that has more inputs then goes last, so that small ones get past it.
        """
        if parts := self._next_batch():
            self._run(parts)
        return sum(len(inputs.answers) == len(inputs.examples) for _, inputs, _ in parts)

    def _next_batch(self) -> list[_Part]:
        waiting = [each for each in self._waiting if not each[0].left]
        self._waiting.clear()
        parts: list[_Part] = []
        tokens = rows = 0
        for caller, inputs in waiting:
            start = stop = len(inputs.answers)
            if inputs.kind is None:
                stop = start if parts else len(inputs.examples)
            elif not parts or inputs.kind == parts[0].inputs.kind:
                for size in inputs.tokens[start : start + inputs.most_at_once - rows]:
                    if rows and tokens + size > BATCH_TOKENS:
                        break
                    stop, rows, tokens = stop + 1, rows + 1, tokens + size
            if stop > start:
                parts.append(_Part(caller, inputs, slice(start, stop)))
            else:
                self._waiting.append((caller, inputs))
        return parts

    def _run(self, parts: list[_Part]) -> None:
        examples = [example for _, inputs, places in parts for example in inputs.examples[places]]
        try:
            answers = iter(self._answers(parts, examples))
        except _Unwanted:
            return
        except BaseException as error:  # a panic in a tokenizer's Rust is no `Exception`
            if len(parts) == 1 or isinstance(error, KeyboardInterrupt | SystemExit):
                parts[0].caller.tell(refusal_for(error))
                return
        else:
            self._metrics.batch_inputs.observe(len(examples))
            self._metrics.input_tokens.inc(sum(sum(inputs.tokens[places]) for _, inputs, places in parts))
            for caller, inputs, places in parts:
                inputs.answers += islice(answers, places.stop - places.start)
                if places.stop < len(inputs.examples):
                    self._waiting.append((caller, inputs))
                else:
                    caller.tell(inputs)
            return
        for part in parts:  # to find whose input it was
            self._run([part])

    def _answers(self, parts: list[_Part], examples: list[Example]) -> list[Prediction]:
        self._running = parts
        try:
            return parts[0].inputs.run(examples)
        finally:
            self._running, self.ended = [], monotonic()
