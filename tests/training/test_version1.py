"""The folders in version1/ were written by the first release. They must never be written again."""

import json
import shutil
from pathlib import Path

import pytest

from tests.released.recorded import assert_holds
from tests.support import read_lines

pytestmark = pytest.mark.backend

STORED = Path(__file__).with_name("version1")
EXPECTED = json.loads((STORED / "expected.json").read_bytes())


def test_a_run_folder_predicts_and_resumes(train, load, tmp_path):
    shutil.copytree(STORED / "run", tmp_path / "run")
    [prediction] = load(tmp_path / "run").predict([EXPECTED["text"]])
    assert prediction["scores"] == pytest.approx(EXPECTED["scores"], abs=1e-5)

    run = train("classification", "bow", STORED / "data", batch_size=4, max_steps=8, resume=True)
    losses = [line["loss"] for line in read_lines(run.path / "steps.jsonl")]
    assert losses == pytest.approx(EXPECTED["losses"], abs=1e-5)


def test_a_model_folder_with_a_pretrained_tokenizer_predicts(load):
    [prediction] = load(STORED / "tagger").predict([EXPECTED["tagged"]["text"]])
    assert_holds(prediction["entities"], EXPECTED["tagged"]["entities"])  # they were recorded without scores
