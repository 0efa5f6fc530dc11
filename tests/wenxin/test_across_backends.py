"""A model that MindSpore trained is a static Paddle model too."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.wenxin.configs import bow, predicting, reader, results, text, write_config

pytestmark = pytest.mark.compare


def command(*arguments):
    """The two frameworks cannot share a process."""
    line = [sys.executable, "-m", "wenxin_x_cli", *arguments, "--json"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_paddle_runs_the_static_model_that_mindspore_trained():
    trained = command("train", "--param_path", write_config(bow()), "--backend", "mindspore")
    config = write_config(predicting(reader([text()], ["a b", "c"], "new"), trained["inference_model"]))
    scores = {}
    for backend in ("paddle", "mindspore"):
        assert command("predict", "--param_path", config, "--backend", backend)["static"] == (
            backend == "paddle"
        )
        scores[backend] = [json.loads(row[1]) for row in results()]
    np.testing.assert_allclose(scores["paddle"], scores["mindspore"], atol=1e-5)
