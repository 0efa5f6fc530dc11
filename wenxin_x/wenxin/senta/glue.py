"""What `GlueTaskTrainer` adds to a run: a file of predictions for the test split at each evaluation."""

import logging
from pathlib import Path

import numpy as np

from wenxin_x.families.base import Decoding
from wenxin_x.inference.predictor import Predictor
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.loop import Loop, LoopCallback
from wenxin_x.wenxin.check_config import CheckedConfig
from wenxin_x.wenxin.readers import column_name
from wenxin_x.wenxin.results import results, write_lines
from wenxin_x.wenxin.senta.readers import QUERY
from wenxin_x.wenxin.tally import Tally

logger = logging.getLogger("wenxin_x")


def hides_test_labels(config: CheckedConfig) -> bool:
    """GLUE's test sets have no labels, and their files hold a stand-in such as -1."""
    if not config.test_file:
        return False
    stored, head = config.readers["test_reader"].stored, config.design.heads[0]
    labels = stored.take(np.arange(len(stored)))[column_name(head.field)].values
    return not ((labels >= 0) & (labels < head.outputs)).any()


class SavedTestResults(LoopCallback):
    """Writes `<test_save>.<epoch>.<step>`. A line is the `qid`, the class and the probabilities."""

    def __init__(self, job: TrainingJob, config: CheckedConfig) -> None:
        self._job, self._config = job, config

    def on_evaluation(self, loop: Loop) -> None:
        config, job, step = self._config, self._job, loop.position.step
        predictor = Predictor(
            network=job.blueprint.network,
            session=loop.session,
            preprocessor=job.data.preprocessor,
            decoding=Decoding(),
            team=loop.team,
        )
        found = results(predictor, config.design, config.readers["test_reader"], Tally())
        rows = ((cells.get(QUERY, n), answer["outputs"][0]) for n, (cells, answer) in enumerate(found))
        lines = [f"{query}\t{float(np.argmax(chances))}\t{chances}\n" for query, chances in rows]
        epoch = max(step - 1, 0) // loop.schedule.steps_per_epoch
        path = Path(f"{config.test_file}.{epoch}.{step + loop.finishing}")
        by_leader(loop.team, lambda: write_lines(path, lines))
        logger.info("Predictions for test_reader: %s", path)
