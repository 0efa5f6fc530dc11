"""An all-reduce among workers. A broken link between cards shows as a hang, so it has a time limit."""

import numpy as np

from wenxin_x.errors import WenxinXError
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.workers.joining import join_team
from wenxin_x.runtime.workers.launching import OutOfTimeError, launch

_SECONDS = 180  # with the start of each worker's framework, and of NCCL
_VALUES = 300_000  # NCCL sends a small message by another protocol than it does gradients
_ADVICE = (
    "Fix: run again with NCCL_P2P_DISABLE=1, and keep it set if that passes. In a container, add --ipc=host."
)


def collective_problem(name: str, device: str, workers: int, seconds: float = _SECONDS) -> str | None:
    """Start workers as training does, and say what went wrong, if anything did."""
    where = {"backend": name, "device": device}
    try:
        wrong = launch(_wrong_ranks, where, workers=workers, seconds=seconds, backend=name, device=device)
    except OutOfTimeError as error:
        return f"{error}\n{_ADVICE}"
    except WenxinXError as error:
        return str(error)
    return f"Worker {wrong[0]} got a wrong sum.\n{_ADVICE}" if wrong else None


def _wrong_ranks(backend: str, device: str) -> list[int]:
    team = join_team(open_backend(backend, device))
    values = np.arange(_VALUES)
    # Each worker has a factor of its own, so that a share left out or added twice shows.
    found = team.total((values * (team.rank + 1)).tolist())
    right = np.array_equal(found, values * sum(range(team.size + 1)))
    return [rank for rank, each in enumerate(team.gather(right)) if not each]
