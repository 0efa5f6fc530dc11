"""What the first release wrote and answered. Nothing recorded in this folder may be written again.

These tests use only docs/api.md and the command line, so no change inside has to edit them.
"""

import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent
STORED = HERE / "version1"
SOURCES = STORED / "sources"
PRETRAINED = HERE.parent / "training" / "version1" / "tagger"  # for its tokenizer


def recorded(name):
    return json.loads((HERE / name).read_bytes())


def assert_holds(found, expected, place="answer"):
    """`found` is `expected` up to float32 rounding, though its objects may have gained keys."""
    if isinstance(expected, dict):
        assert expected.keys() <= found.keys(), place
        for key, value in expected.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for number, value in enumerate(expected):
            assert_holds(found[number], value, f"{place}[{number}]")
    else:
        assert found == (pytest.approx(expected, abs=1e-4) if isinstance(expected, float) else expected), (
            place
        )
