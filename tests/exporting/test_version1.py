"""Exports that the first release wrote still open. Never regenerate version1/."""

import json
import shutil
from pathlib import Path

import pytest

import wenxin_x
from tests.released.recorded import assert_holds
from wenxin_x import ConfigError

STORED = Path(__file__).parent / "version1"


@pytest.mark.parametrize(
    "format",
    ["onnx", pytest.param("paddle", marks=pytest.mark.paddle), pytest.param("hf", marks=pytest.mark.backend)],
)
def test_a_stored_export_gives_its_stored_predictions(format, backend_name):
    expected = json.loads((STORED / "expected.json").read_bytes())[format]
    predictions = wenxin_x.load(STORED / format, backend=backend_name).predict(expected["inputs"])
    assert_holds(predictions, expected["predictions"])  # entities were recorded without scores


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("export.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 2'), "upgrade"),
        ("export.json", lambda data: data.replace(b'"weights"', b'"other"'), "export.json is damaged"),
        ("export.json", lambda data: data[:40], "export.json: cannot be read"),
        ("model.onnx", lambda data: data[:400], "model.onnx: ONNX Runtime cannot open it"),
    ],
)
def test_a_newer_or_damaged_export_is_named(tmp_path, file, damage, message):
    folder = shutil.copytree(STORED / "onnx", tmp_path / "export")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(ConfigError, match=message):
        wenxin_x.load(folder)


def test_a_graph_refuses_workers():
    with pytest.raises(ConfigError, match="runs in one process"):
        wenxin_x.load(STORED / "onnx", workers=2)
