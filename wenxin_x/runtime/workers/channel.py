"""The private folder through which workers report to the process that launched them.

It carries the call, notes, progress and each worker's end; never a tensor. Each process holds a lock
for as long as it lives, so the others see it die however that happens.
"""

import json
import os
import select
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout


class Channel:
    to_parent: "Channel | None" = None  # set in a worker that `launch` started

    def __init__(self, folder: Path) -> None:
        self.folder, self.call = folder, folder / "call.json"
        self._events, self._read = folder / "events.jsonl", 0

    def send(self, kind: str, *values: Any) -> None:
        # One unbuffered write in append mode, so that workers' lines never mix.
        with self._events.open("ab", buffering=0) as events:
            events.write(json.dumps([kind, *values]).encode() + b"\n")

    def receive(self) -> Iterator[list[Any]]:
        with self._events.open("a+b") as events:
            events.seek(self._read)
            lines = [line for line in events if line.endswith(b"\n")]
        for line in lines:
            self._read += len(line)
            yield json.loads(line)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """In the parent: open the two pipes that let a question be answered at once."""
        for name in ("bell", "replies"):
            os.mkfifo(self.folder / name)
        with self._pipe("bell") as self._bell, self._pipe("replies") as self._replies:
            yield

    def _pipe(self, name: str) -> IO[bytes]:
        return (self.folder / name).open("r+b", buffering=0)  # for both, so that opening waits for no one

    def wait(self, seconds: float) -> None:
        """Sleep, unless a worker asks something."""
        if select.select([self._bell], [], [], seconds)[0]:
            self._bell.read(1)

    def ask(self, *values: Any) -> Any:
        """In the leader: wait for the parent's `reply`."""
        self.send("question", *values)
        with self._pipe("bell") as bell, self._pipe("replies") as replies:
            bell.write(b"?")
            return json.loads(replies.readline())

    def reply(self, value: Any) -> None:
        self._replies.write(json.dumps(value).encode() + b"\n")

    def life(self, who: int | str) -> FileLock:
        return FileLock(self.folder / f"{who}.lock", thread_local=False)

    def is_alive(self, who: int | str) -> bool:
        try:
            with self.life(who).acquire(blocking=False):
                return False
        except Timeout:
            return True
