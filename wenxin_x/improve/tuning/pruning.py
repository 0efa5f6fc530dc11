"""Which trials are stopped early, and which are trained to the end. It follows from their curves alone."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from wenxin_x.improve.trials import Trial, merit

CHECKS = (1 / 9, 1 / 3)  # shares of a trial's steps
_KEPT_ONE_IN = 3
_ABOUT = 1.15  # an eighth counts as a ninth
_TOO_LATE = 0.6  # stopping would save little
_TRIALS_A_FINALIST = 12

Curve: TypeAlias = Sequence[Sequence[float]]


def curve_point(share: float, metric: str, scores: Mapping[str, Any]) -> list[float]:
    """The loss breaks ties, which are common while a model still gives every row one answer."""
    merits = [merit(name, scores) if name in scores else 0.0 for name in (metric, "loss")]
    return [share, *(each if math.isfinite(each) else -1e300 for each in merits)]


def _best(curve: Curve, until: float = math.inf) -> list[float]:
    return max((list(point[1:]) for point in curve if point[0] <= until), default=[])


def _due(curve: Curve) -> float | None:
    """Return the check that the latest evaluation stands for."""
    *_, before, now = [0.0, 0.0, *(point[0] for point in curve)]
    return max((check for check in CHECKS if before < check <= now <= _TOO_LATE), default=None)


def at_last_check(curve: Curve) -> bool:
    return _due(curve) == CHECKS[-1]


def is_weak(curve: Curve, earlier: Sequence[Trial]) -> bool:
    """Successive halving: at a check, a trial goes on if it is in the best third of those that got as far.

    Optuna's own pruner would set a trial's first ninth against the default recipe's whole first epoch.
    """
    if not (check := _due(curve)):
        return False
    rivals = [
        scores
        for trial in earlier
        if (trial.state == "finished" or (trial.state == "pruned" and trial.curve[-1][0] >= check))
        and (scores := _best(trial.curve, curve[-1][0] * _ABOUT))
    ]
    ahead = sum(each > _best(curve) for each in rivals)
    return ahead >= max((len(rivals) + 1) // _KEPT_ONE_IN, 1)


def _standing(trial: Trial) -> tuple[int, list[float]]:
    """Return how many checks it reached, and its best scores by the last of them."""
    if trial.state not in ("finished", "pruned"):
        return 0, []
    shares = [point[0] for point in trial.curve]
    last = next((share for share in shares if share >= CHECKS[-1]), 1.0)
    reached = len(CHECKS) if trial.state == "finished" else sum(check <= shares[-1] for check in CHECKS)
    return reached, _best(trial.curve, min(last, _TOO_LATE))


def ranks(trials: Sequence[Trial]) -> list[int]:
    """Higher is better. While only the default recipe has finished, it is judged as early as the others."""
    by_the_end = any(trial.state == "finished" for trial in trials[1:])
    standings = [
        (len(CHECKS) + 1, [merit(trial.metric, trial.dev)])
        if by_the_end and trial.state == "finished"
        else _standing(trial)
        for trial in trials
    ]
    return [sum(other < each for other in standings) for each in standings]


def next_finalist(trials: Sequence[Trial]) -> Trial | None:
    """Of the trials that passed every check, return one of the very best that has not run to its end."""
    in_need = not any(trial.state == "finished" for trial in trials)
    contenders = [
        trial
        for trial in trials[1:]
        if trial.state == "finished"
        or (trial.state == "pruned" and (in_need or not is_weak(trial.curve, trials[: trial.number])))
    ]
    best = sorted(contenders, key=_standing, reverse=True)[: max(len(trials) // _TRIALS_A_FINALIST, 1)]
    return next((trial for trial in best if trial.state == "pruned"), None)
