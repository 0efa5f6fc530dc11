"""Averages arrays among the workers of one machine, several times as fast as over their sockets."""

import mmap
import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from wenxin_x.networks import Weights
from wenxin_x.runtime.team import Team

_WINDOW = 2**20  # values exchanged at a time; they stay in the processor's cache


class SharedMemory:
    def __init__(self, team: Team, memory: mmap.mmap) -> None:
        rows = np.frombuffer(memory, np.float32).reshape(team.size + 1, _WINDOW)
        self._team, self._given, self._mean = team, rows[:-1], rows[-1]

    def average(self, arrays: Iterable[Weights]) -> None:
        """Replace each contiguous array by its mean over the workers. All get the same bits."""
        team = self._team
        for pieces in _windows(arrays):
            ends = np.cumsum([len(piece) for piece in pieces])
            np.concatenate(pieces, out=self._given[team.rank, : ends[-1]])
            team.total([0])  # waits until all have written
            own = slice(ends[-1] * team.rank // team.size, ends[-1] * (team.rank + 1) // team.size)
            with np.errstate(over="ignore", invalid="ignore"):  # loss scaling expects overflows
                np.mean(self._given[:, own], axis=0, out=self._mean[own])
            team.total([0])
            for piece, end in zip(pieces, ends, strict=True):
                piece[:] = self._mean[end - len(piece) : end]


def _windows(arrays: Iterable[Weights]) -> Iterator[list[Weights]]:
    """Yield views that together hold a window's values, or at the end fewer."""
    pieces: list[Weights] = []
    room = _WINDOW
    for array in arrays:
        rest = array.reshape(-1)
        while len(rest):
            pieces.append(rest[:room])
            rest, room = rest[room:], room - len(pieces[-1])
            if not room:
                yield pieces
                pieces, room = [], _WINDOW
    if pieces:
        yield pieces


def share_memory(team: Team) -> SharedMemory | None:
    """Return None in every worker, unless all are on one Linux machine.

    The memory has no file, so a killed job leaves nothing behind, and a small /dev/shm is no limit.
    """
    size, name = 4 * _WINDOW * (team.size + 1), f"wenxin-x-{secrets.token_hex(16)}"
    path, memory = "", None
    with ExitStack() as held:
        if team.leads and sys.platform == "linux":
            with suppress(OSError):
                descriptor = os.memfd_create(name)
                held.callback(os.close, descriptor)
                os.ftruncate(descriptor, size)
                path = f"/proc/{os.getpid()}/fd/{descriptor}"
        path, name = team.gather([path, name])[0]
        with suppress(OSError):
            if name in str(Path(path).readlink()):  # on another machine, the path is some other file's
                memory = mmap.mmap(held.enter_context(Path(path).open("r+b")).fileno(), size)
        lacking = team.any(memory is None)
    return None if lacking or memory is None else SharedMemory(team, memory)
