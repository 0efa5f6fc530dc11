"""Cases that tiny networks do not reach."""

import math

import numpy as np

from wenxin_x.comparison.checks import layer_gaps
from wenxin_x.comparison.traces import Trace


def trace(folder, **tensors):
    for name, tensor in tensors.items():
        Trace(folder).add(name, np.asarray(tensor, np.float32), most_values=1000)
    return Trace(folder)


def test_a_large_output_is_stored_in_part_but_its_shape_in_full(tmp_path):
    large = np.arange(100_000).reshape(-1, 10)
    ours = trace(tmp_path / "ours", first=large, second=large)
    theirs = trace(tmp_path / "theirs", first=np.where(large < 95_000, large, 0), second=large[:-1])
    assert ours["first"].size == 1000
    late_rows, one_row_fewer = layer_gaps(ours, theirs)
    assert late_rows.difference == 1
    assert one_row_fewer.note == "its shape is [9999, 10], against [10000, 10]"


def test_a_layer_that_the_reference_lacks_is_named_in_its_place(tmp_path):
    ours = trace(tmp_path / "ours", words=[[1]], norm=[[2]], logits=[[300]])
    theirs = trace(tmp_path / "theirs", words=[[1]], tasks=[[1]], norm=[[3]], logits=[[303]])
    gaps = [gap[:2] for gap in layer_gaps(ours, theirs)]
    assert gaps == [("words", 0), ("tasks", math.inf), ("norm", 0.5), ("logits", 0.01)]
