"""`wenxin_x.load`: opens a model, and starts it in this process or in workers."""

import logging
import os
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast, get_args

from wenxin_x._support.checks import check_whole_numbers
from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.arguments import from_keywords
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Decoding
from wenxin_x.inference.model import Model
from wenxin_x.inference.origin import Origin, export_digest, live_digest, weights_digest
from wenxin_x.inference.predictor import Predictor
from wenxin_x.model_io.fit import check_fit, check_target_fit
from wenxin_x.model_io.load import chosen_precision, open_trained, start_trained
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.precision import PredictionPrecision
from wenxin_x.runtime.split import check_split
from wenxin_x.runtime.team import ALONE
from wenxin_x.runtime.workers.joining import join_team, workers_to_launch

logger = logging.getLogger("wenxin_x")


class _Unset(int):
    """A released default, which can be told from the same number given on purpose."""


_USUAL_ANSWER_TOKENS, _USUAL_BEAMS = _Unset(30), _Unset(1)


def load(
    model: str | os.PathLike[str],
    *,
    backend: str = "paddle",
    device: str = "auto",
    batch_size: int = 128,
    max_length: int | None = None,
    doc_stride: int | None = None,
    prefix: str | None = None,
    beams: int = _USUAL_BEAMS,
    max_new_tokens: int | None = None,
    max_answer_tokens: int = _USUAL_ANSWER_TOKENS,
    no_answer: bool | None = None,
    workers: int | None = None,
    top_k: int | None = None,
    precision: PredictionPrecision = "fp32",
    split_model: bool = False,
    temperature: float | None = None,
    top_p: float | None = None,
    seed: int = 42,
    calibrated: bool = True,
) -> Model:
    """Load a run folder, its model folder, an export, or a Hugging Face folder or id.

    Options left as None keep the values that the model was trained with. With `workers`, each call
    starts that many processes; under a launcher, it joins those that the launcher started. With `split_model`
    they share the weights, and not the inputs. `top_k` keeps only the highest `scores` of each prediction.
    With `temperature` or `top_p`, a generator samples its texts, and `seed` decides the draws.
    `calibrated=False` gives the scores that the model had before `calibrate`, and no `confident`.
    """
    asked = dict(locals())
    if precision not in get_args(PredictionPrecision):
        raise unknown_name("precision", str(precision), get_args(PredictionPrecision))
    name = os.fspath(model)
    saved = open_trained(name)
    saved = saved if calibrated else replace(saved, calibration=None)
    given: dict[str, Any] = {"max_length": max_length, "doc_stride": doc_stride, "prefix": prefix}
    check_whole_numbers(SimpleNamespace(**given), "max_length")
    changed = replace(saved.preprocessor, **{key: value for key, value in given.items() if value is not None})
    described = replace(saved, preprocessor=changed, weights={}).with_length_limit()
    preprocessor = described.preprocessor
    check_fit(name, saved.network.body, preprocessor, preprocessor.max_length or 0)
    no_answer = saved.no_answer if no_answer is None else no_answer
    if max_answer_tokens is _USUAL_ANSWER_TOKENS:
        max_answer_tokens = saved.task.answer_tokens
    decoding = from_keywords(Decoding, locals())
    if beams is _USUAL_BEAMS and saved.network.habits and not decoding.samples:
        decoding = replace(decoding, beams=saved.network.habits.beams)
    if saved.family.writes_text:
        check_target_fit(name, saved.network.body, max_new_tokens, "--max-new-tokens")
    shared = workers not in (None, 1)
    check_split(split_model, workers)
    if shared and saved.open_graphs:
        raise ConfigError(
            f"{name} is an exported graph, which runs in one process.\n"
            "Fix: leave out --workers, or use the run folder."
        )
    origin = partial(Origin, name=name, backend=backend, device=device)
    if precision == "int8" and not saved.open_graphs:
        folder = Path(name).expanduser()
        again: dict[str, Any] = {"model": folder.absolute() if folder.exists() else name, "precision": "fp32"}
        origin = partial(origin, in_fp32=partial(load, **asked | again))
    if shared and workers_to_launch(workers, open_backend(backend, device)):
        from wenxin_x.inference.launched import LaunchedModel

        where = {"model": name, "workers": workers, "backend": backend, "device": device}
        how = {"precision": precision, "split_model": split_model, "calibrated": calibrated}
        launched = LaunchedModel(described, where | how | given | asdict(decoding))
        launched._origin = origin(
            precision=precision, weights_digest=partial(_stored_digest, name), reloads=True
        )
        return launched
    team = join_team(open_backend(backend, device)) if shared else ALONE
    chosen = chosen_precision(saved, backend, device, precision)
    network, session = start_trained(
        saved, backend, device, cast(PredictionPrecision, chosen), team if split_model else ALONE
    )
    if saved.calibration and saved.calibration.precision != chosen:
        logger.info(
            "%s was calibrated in %s, and scores differ a little in %s. For an exact promise, calibrate it "
            "with --precision %s.",
            name,
            saved.calibration.precision,
            chosen,
            chosen,
        )
    digest = (
        export_digest(Path(name).expanduser())
        if saved.open_graphs
        else partial(live_digest, network.params, session)
    )
    predictor = Predictor(
        network=network,
        session=session,
        preprocessor=preprocessor,
        decoding=decoding,
        team=team,
        split=split_model,
        fitted=saved.fitted,
        calibration=saved.calibration,
    )
    loaded = Model(described, predictor)
    loaded._origin = origin(precision=chosen, weights_digest=digest)
    return loaded


def _stored_digest(name: str) -> str:
    saved = open_trained(name)
    return weights_digest(saved.build_network().params, saved.weights.__getitem__)
