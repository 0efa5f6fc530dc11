"""The programs in docs/export.md, which use no wenxin-x, give the run's answers."""

import re
from pathlib import Path

import numpy as np
import pytest

import wenxin_x

PAGE = Path(__file__).parents[2] / "docs" / "export.md"


@pytest.mark.paddle
def test_the_programs_give_the_runs_answers(checkpoints, tmp_path, monkeypatch):
    on_onnx, on_paddle, generating = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    settings = {"max_length": 16, "progress": False}
    wenxin_x.train(
        "sample", task="classification", model=checkpoints["bert"], output="a", max_steps=1, **settings
    )
    settings |= {"max_steps": 30, "eval_every": 30, "learning_rate": 2e-2}
    wenxin_x.train("sample", task="generation", model=checkpoints["t5"], output="b", **settings)
    for run, format, output in (
        ("a", "onnx", "shipped"),
        ("a", "paddle", "shipped-paddle"),
        ("b", "onnx", "translator"),
    ):
        wenxin_x.export(run, format=format, output=output)

    names = {}
    for program in (on_onnx, on_paddle):
        exec(program, names)
        expected = wenxin_x.load("a").predict(names["texts"])
        odds = np.exp(names.pop("logits"))
        scores = [list(each["scores"].values()) for each in expected]
        np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), scores, atol=1e-5)
    assert names["labels"] == [each["label"] for each in expected]

    exec(generating, names)
    [expected] = wenxin_x.load("b", max_new_tokens=128).predict(["two red cats play here"])
    assert names["text"] == expected["output"] != ""
