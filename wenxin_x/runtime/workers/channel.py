"""The private folder through which workers report to the process that launched them.

It carries the call, notes, progress and each worker's end; never a tensor. Each process holds a lock
for as long as it lives, so the others see it die however that happens.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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

    def life(self, who: int | str) -> FileLock:
        return FileLock(self.folder / f"{who}.lock", thread_local=False)

    def is_alive(self, who: int | str) -> bool:
        try:
            with self.life(who).acquire(blocking=False):
                return False
        except Timeout:
            return True
