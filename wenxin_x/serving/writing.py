"""Writes the texts of all requests in one search, which they join and leave between its steps."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from wenxin_x.inference.predictor import Predictor
from wenxin_x.networks import Writer
from wenxin_x.networks.search import Progress, Request, Search
from wenxin_x.serving.callers import Caller
from wenxin_x.serving.metrics import Metrics
from wenxin_x.serving.refusals import refusal_for


class Texts(ABC):
    """What one request wants written. The keys of its `requests` number them from 0."""

    predictor: Predictor
    requests: list[Request]

    @abstractmethod
    def follow(self, progress: Progress, caller: Caller) -> bool:
        """Take a text's ids so far, and say whether it is complete. After a fault they start again."""

    @abstractmethod
    def result(self) -> Any:
        """Return what the caller is told at the end."""


@dataclass(eq=False)
class _Job:
    caller: Caller
    texts: Texts
    waiting: deque[Request]
    searching: dict[int, Request] = field(default_factory=dict)  # by their keys in the search
    suspect: bool = False  # it was in a step that failed, and is tried again alone


class Writing:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics, self._keys = metrics, count()
        self._jobs: list[_Job] = []
        self._search: Search | None = None

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def add(self, caller: Caller, texts: Texts) -> None:
        self._jobs.append(_Job(caller, texts, deque(texts.requests)))

    def turn(self) -> None:
        """Write one more token of each running text."""
        for job in [job for job in self._jobs if job.caller.left]:
            self._remove(job)
        if not self._jobs:
            return
        jobs = self._jobs[: 1 if self._jobs[0].suspect else None]
        try:
            steps = self._step(jobs)
        except BaseException as error:
            self._start_again(jobs, error)
            return
        self._metrics.batch_inputs.observe(len(steps))
        self._metrics.output_tokens.inc(len(steps))
        for job in jobs:
            try:
                self._follow(job, steps)
            except BaseException as error:
                job.caller.tell(refusal_for(error))
                self._remove(job)

    def _step(self, jobs: list[_Job]) -> dict[int, Progress]:
        predictor = jobs[0].texts.predictor
        assert isinstance(predictor.network, Writer)
        most = predictor.decoding.batch_size
        search = self._search = self._search or Search(predictor.network, most)
        for job in jobs:
            # Only a batch of a large request stands in line, so that a later request gets past the rest.
            while job.waiting and len(job.searching) < most:
                key, request = next(self._keys), job.waiting.popleft()
                job.searching[key] = request
                search.add(request._replace(key=key))
                self._metrics.input_tokens.inc(len(request.ids))
        return {each.key: each for each in predictor.session.run(search.step)}

    def _follow(self, job: _Job, steps: dict[int, Progress]) -> None:
        assert self._search
        for key in [key for key in job.searching if key in steps]:
            if job.texts.follow(steps[key]._replace(key=job.searching[key].key), job.caller):
                del job.searching[key]
                self._search.drop(key)
        if not (job.waiting or job.searching):
            job.caller.tell(job.texts.result())
            self._remove(job)

    def _remove(self, job: _Job) -> None:
        self._jobs.remove(job)
        if not self._jobs:
            self._search = None  # and with it the stored keys and values
        if self._search:
            for key in job.searching:
                self._search.drop(key)

    def _start_again(self, jobs: list[_Job], error: BaseException) -> None:
        """The search is spoilt. A text's draws depend only on its seed, so it comes out the same again."""
        self._search = None
        if len(jobs) == 1 or isinstance(error, KeyboardInterrupt | SystemExit):
            jobs[0].caller.tell(refusal_for(error))
            self._remove(jobs[0])
            return
        for job in jobs:
            job.waiting.extendleft(reversed(job.searching.values()))
            job.searching, job.suspect = {}, True
