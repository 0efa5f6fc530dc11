"""Which settings come next. That follows from the seed and the earlier trials.

So there is no state to lose, and a search that was killed goes on just as it would have.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice, product
from typing import Any

import numpy as np

from wenxin_x.errors import ConfigError
from wenxin_x.improve.trials import Trial
from wenxin_x.improve.tuning.pruning import ranks
from wenxin_x.improve.tuning.space import Range, Space, rounded

_RANDOM_TRIALS = 5  # with the default recipe, before the sampler starts to model the scores
_DRAWS = 20  # of settings that have been tried, before any other are taken


def require_optuna() -> Any:
    try:
        import optuna
    except ImportError as error:
        raise ConfigError(
            f"tune needs Optuna, which cannot be imported ({error}).\n"
            'Fix: install the extra; in a checkout of wenxin-x, run pip install ".[tune]".'
        ) from error
    return optuna


def propose(space: Space, earlier: Sequence[Trial], seed: int) -> dict[str, Any] | None:
    """Return settings that have not been tried, if there are any."""
    tried = [{name: trial.settings[name] for name in space} for trial in earlier]
    every = (
        (range(int(each.low), int(each.high) + 1) if isinstance(each.low, int) else tuple(each))
        if isinstance(each, Range)
        else each
        for each in space.values()
    )
    grid = product(*(islice(values, len(tried) + 1) for values in every))
    with _quiet_optuna():
        drawn = (_drawn(space, earlier, [seed, len(earlier), draw]) for draw in range(_DRAWS))
        candidates = chain(drawn, (dict(zip(space, values, strict=True)) for values in grid))
        return next((each for each in candidates if each not in tried), None)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    logging = require_optuna().logging
    usual = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(usual)


def _drawn(space: Space, earlier: Sequence[Trial], seeds: Sequence[int]) -> dict[str, Any]:
    optuna = require_optuna()
    kinds = optuna.distributions
    distributions = {
        name: (kinds.IntDistribution if isinstance(each.low, int) else kinds.FloatDistribution)(
            each.low, each.high, log=each.log
        )
        if isinstance(each, Range)
        else kinds.CategoricalDistribution(list(range(len(each))))
        for name, each in space.items()
    }
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial, rank in zip(earlier, ranks(earlier), strict=True):
        params = _params(space, trial.settings)
        own = {name: distributions[name] for name in params}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=own, value=rank))
    return {name: _value(space[name], param) for name, param in study.ask(distributions).params.items()}


def _params(space: Space, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The default recipe may lie outside the space."""
    params: dict[str, Any] = {}
    for name, values in space.items():
        if not isinstance(values, Range):
            params |= {name: values.index(settings[name])} if settings[name] in values else {}
        elif isinstance(settings[name], int | float) and values.low <= settings[name] <= values.high:
            params[name] = settings[name]
    return params


def _value(values: Range | list[Any], param: Any) -> Any:
    if not isinstance(values, Range):
        return values[param]
    if isinstance(values.low, int):
        return int(param)
    short = rounded(param) if values.high > 1.5 * values.low else float(f"{param:.4g}")
    return min(max(short, values.low), values.high)
