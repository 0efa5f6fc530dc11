import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wenxin_x.reports.charts import MOST_POINTS, Chart, Series, window_for, windows


@given(st.lists(st.floats(width=32), max_size=8), st.booleans())
def test_every_finite_point_lies_inside_its_axes(values, logarithmic):
    points = [(step, abs(value) if logarithmic else value) for step, value in enumerate(values, 1)]
    chart = Chart("", [Series("", points)], x_label="", logarithmic=logarithmic)
    [(_, marks)] = chart.series
    assert len(marks) == sum(map(math.isfinite, values))
    for x, y, _ in marks:
        assert chart.x.start <= x <= chart.x.end
        assert chart.y.end <= y <= chart.y.start
    labels = [text for _, text in chart.y.ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 9


@pytest.mark.parametrize("keep", ["mean", "max"])
def test_a_long_curve_is_thinned_to_its_last_step(keep):
    values = np.random.default_rng(0).random(10_007)
    size = window_for(len(values))
    steps, kept = zip(*windows(values, size, keep=keep), strict=True)
    assert len(steps) <= MOST_POINTS
    assert steps[-1] == len(values)
    assert kept == pytest.approx(
        [getattr(values[at : at + size], keep)() for at in range(0, len(values), size)]
    )
