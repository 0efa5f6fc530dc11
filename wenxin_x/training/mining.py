"""Lets a family look for hard negatives with the model that a run starts from."""

from typing import Any

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded, Rows
from wenxin_x.doctor.start import start_session
from wenxin_x.families.base import Decoding
from wenxin_x.inference.predictor import Predictor
from wenxin_x.networks import Weights
from wenxin_x.runtime.backend import Backend, Execution
from wenxin_x.runtime.team import Team
from wenxin_x.training.blueprint import Blueprint


def mine(
    source: Any, count: int, start: Blueprint, preprocessor: Preprocessor, backend: Backend, team: Team
) -> None:
    """`source` is what the family's `training_rows` gave.

    The starting weights get a session of their own, so that a resumed run finds the same negatives again.
    """
    with team.apart():
        session = start_session(backend, start.network.params, start.weights, Execution(predicting=True))
    predictor = Predictor(
        network=start.network, session=session, preprocessor=preprocessor, decoding=Decoding(), team=team
    )

    def embed(rows: Rows) -> Weights:
        numbers = np.arange(len(rows["example"]))
        lone_texts = Encoded([Example("")] * len(numbers), {**rows, "example": numbers})
        return np.array([each["vector"] for each in predictor.run(lone_texts).predictions], np.float32)

    source.mine(count, embed)
