"""Spreads a kernel over a framework's own threads, since a second pool would compete with them."""

from collections.abc import Callable
from typing import Any, TypeAlias

# Calls a function of (member, members) once on each thread, and returns when all have finished.
ThreadTeam: TypeAlias = Callable[[Callable[[int, int], None]], None]
_WORTH_SHARING = 100_000  # values; below this, waking a thread costs more than it saves


def alone(work: Callable[[int, int], None]) -> None:
    work(0, 1)


_team: ThreadTeam = alone
_openmp: tuple[int, Callable[[], int]] = 0, lambda: 1


def use_team(team: ThreadTeam) -> None:
    global _team
    _team = team


def spread(kernel: Callable[..., None], count: int, values: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` on slices that cover `count` items of `values` values in all.

    No kernel's result may depend on where the slices are cut.
    """
    if values < _WORTH_SHARING:
        kernel(0, count, *arguments)
    else:
        _team(lambda member, of: kernel(count * member // of, count * (member + 1) // of, *arguments))


def use_openmp(parallel: int, members: Callable[[], int]) -> None:
    """`parallel` is the address of the framework's `GOMP_parallel`, and `members` counts its threads."""
    global _openmp
    _openmp = parallel, members


def openmp_for(values: int) -> tuple[int, int]:
    """For `in_tasks`: the address that starts the threads, and their number. Small work gets 0 and 1."""
    members = 1 if values < _WORTH_SHARING else _openmp[1]()
    return _openmp[0] if members > 1 else 0, members
