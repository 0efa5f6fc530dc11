"""The cache entries, models and Wenxin outputs in version1/ still open, and give what they gave."""

import json
import shutil
from pathlib import Path

import pytest

import wenxin_x
from datasets_cache import Store
from tests.released.recorded import PRETRAINED, STORED, assert_holds, recorded
from tests.support import cli_json, read_lines
from wenxin_x import wenxin

pytestmark = pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")

ENTRIES = recorded("version1/entries.json")
MODELS = recorded("version1/models.json")
WENXIN = recorded("version1/wenxin/expected.json")


def batches(splits):
    """One pass over each split: train's order is the default seed's."""
    return {
        name: [
            [[column, str(values.dtype), values.tolist()] for column, values in batch.items()]
            for batch in split.create_dict_iterator()
        ]
        for name, split in splits.items()
    }


def reader_batches():
    reader = wenxin.open_reader("resume.json", "train_reader")
    return [[[str(array.dtype), array.tolist()] for array in arrays] for arrays in reader]


def results():
    rows = Path("output/predict_result.txt").read_text(encoding="utf-8").splitlines()
    return [[json.loads(cell) if cell.startswith("[") else cell for cell in row.split("\t")] for row in rows]


@pytest.fixture
def stored_cache(cache_dir):
    shutil.copytree(STORED / "cache", cache_dir, dirs_exist_ok=True)


@pytest.fixture
def among_the_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "sources", tmp_path / "sources"))
    Path("pretrained").symlink_to(PRETRAINED)


@pytest.fixture
def in_the_task_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "wenxin", tmp_path / "task"))


@pytest.mark.usefixtures("stored_cache", "among_the_sources")
@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_is_a_hit_and_gives_its_audit(name):
    arguments = ENTRIES[name]["arguments"].split()
    assert_holds(cli_json("prepare", *arguments), ENTRIES[name]["prepared"] | {"hit": True})
    assert_holds(cli_json("check", *arguments), ENTRIES[name]["audit"])


@pytest.mark.usefixtures("stored_cache")
@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_gives_its_batches_without_its_sources(name):
    prepared = ENTRIES[name]["prepared"]
    splits = wenxin_x.Dataset.from_cache(prepared["key"], batch_size=4, pad_to_batch=True)
    assert list(splits.labels) == prepared["labels"]
    assert batches(splits) == ENTRIES[name]["batches"]


@pytest.mark.usefixtures("among_the_sources")
@pytest.mark.parametrize("name", ENTRIES)
def test_a_new_build_equals_the_stored_entry_of_its_key(name):
    prepared = cli_json("prepare", *ENTRIES[name]["arguments"].split())
    assert_holds(prepared, ENTRIES[name]["prepared"] | {"hit": False})
    splits = wenxin_x.Dataset.from_cache(prepared["key"], batch_size=4, pad_to_batch=True)
    assert batches(splits) == ENTRIES[name]["batches"]


@pytest.mark.backend
@pytest.mark.usefixtures("among_the_sources")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_and_scores(name, backend_name):
    expected = MODELS[name]
    model = wenxin_x.load(STORED / "models" / name, backend=backend_name)
    assert list(model.labels) == expected["labels"]
    assert_holds(model.predict(expected["inputs"]), expected["predictions"])
    assert_holds(model.evaluate(expected["data"]).metrics, expected["metrics"])


@pytest.mark.usefixtures("stored_cache", "in_the_task_folder")
def test_a_wenxin_readers_entry_is_a_hit():
    def entries():
        return {entry.key: entry.origin for entry in Store().find("wenxin-reader")}

    stored = entries()
    assert len(stored) == 1
    assert reader_batches() == WENXIN["batches"]
    assert entries() == stored  # a rebuild would name this folder as its origin


@pytest.mark.backend
@pytest.mark.usefixtures("stored_cache", "in_the_task_folder")
def test_an_interrupted_wenxin_tagger_continues(backend_name):
    """It was stopped after step 16 of 24, and had been evaluated twice."""
    metrics = wenxin.train("resume.json", backend=backend_name).metrics
    assert_holds(read_lines(Path("out/steps.jsonl")), WENXIN["steps"])
    assert_holds(metrics["evaluations"], WENXIN["evaluations"])
    assert_holds(metrics["dev"], WENXIN["dev"])

    wenxin.predict("predict.json", model=metrics["inference_model"], backend=backend_name)
    assert_holds(results(), WENXIN["results at the end"])


@pytest.mark.backend
@pytest.mark.usefixtures("in_the_task_folder")
def test_a_wenxin_tagger_predicts(backend_name):
    assert wenxin.predict("predict.json", backend=backend_name)["static"] == (backend_name == "paddle")
    assert_holds(results(), WENXIN["results at step 15"])
