"""What a worker does first, whoever launched it."""

import logging
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from wenxin_x._support.checks import check_whole_numbers
from wenxin_x._support.processes import PLAIN_FAULTS, fault_from_json, fault_to_json
from wenxin_x.errors import ConfigError
from wenxin_x.runtime.backend import Backend, DistributedBackend
from wenxin_x.runtime.team import ALONE, Team, launched_workers


def distributed(backend: Backend) -> DistributedBackend:
    if not isinstance(backend, DistributedBackend):
        raise ConfigError(
            "Several workers need Paddle Fleet, which this back end does not have.\n"
            "Fix: use --backend paddle, or run one worker."
        )
    return backend


def workers_to_launch(wanted: int | None, backend: Backend) -> int:
    """Return how many processes this one must start: none if it is to work itself, alone or as a worker."""
    check_whole_numbers(SimpleNamespace(workers=wanted), "workers")
    started = launched_workers()
    if max(started, wanted or 1) > 1:
        distributed(backend)
    if started > 1 and wanted not in (None, started):
        raise ConfigError(
            f"workers is {wanted}, but a launcher has already started {started}.\n"
            "Fix: leave out --workers under fleetrun."
        )
    return wanted if started == 1 and wanted and wanted > 1 else 0


def join_team(backend: Backend) -> Team:
    """Meet the other workers, if a launcher started any. From here on only the leader logs notes."""
    if launched_workers() == 1:
        return ALONE
    team = distributed(backend).join()
    if not team.leads:
        logging.getLogger("wenxin_x").setLevel(logging.WARNING)
    return team


def by_leader(team: Team, action: Callable[[], Any]) -> Any:
    """Call `action` in the leader alone. Every worker gets its JSON result, or raises its error."""
    if team.size == 1:
        return action()
    result = fault = None
    try:
        with team.apart():
            result = action() if team.leads else None
    except PLAIN_FAULTS as error:
        fault = fault_to_json(error)
    result, fault = team.gather([result, fault])[0]
    if fault:
        raise fault_from_json(fault)
    return result
