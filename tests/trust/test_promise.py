"""The statistics of a calibration, on made-up scores whose true accuracy is known."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import log_loss

from wenxin_x.improve.promise import Cuts, fewest_needed, fit_temperature


def widest(scores, right, target=0.95, risk=0.01, rows=None):
    rows = np.arange(len(scores)) if rows is None else rows
    return Cuts(np.asarray(scores, float), np.asarray(right), rows).widest(target, risk)


def test_the_bound_is_clopper_and_pearsons():
    right = np.arange(150) % 40 != 39
    cut = widest(np.full(150, 0.9), right, target=0.9, risk=0.0005)
    exact = stats.binomtest(147, 150, alternative="greater").proportion_ci(1 - 0.0005)
    assert (cut.kept, cut.right, cut.lower_bound) == (150, 147, pytest.approx(exact.low))


def test_it_takes_a_known_number_of_rows():
    assert fewest_needed(0.95, 0.01) == 90
    assert widest(np.linspace(0.6, 0.9, 89), [True] * 89) is None
    assert widest(np.linspace(0.6, 0.9, 90), [True] * 90).kept == 90


def test_many_thresholds_do_not_add_to_the_risk():
    """Every threshold is just short of the target, so any that is offered is a broken promise."""
    random, scores, broken, naive = np.random.default_rng(0), np.linspace(0.99, 0.5, 1500), 0, 0
    for _ in range(200):
        cuts = Cuts(scores, random.random(1500) < 0.8995, np.arange(1500))
        broken += cuts.widest(0.9, 0.1) is not None
        naive += (cuts.lower_bounds(0.1)[::5] >= 0.9).any()
    assert broken <= 20 < 60 < naive


def test_entities_that_are_wrong_together_do_not_add_to_the_risk():
    random, rows, broken, naive = np.random.default_rng(0), np.repeat(np.arange(150), 8), 0, 0
    for _ in range(200):
        scores, right = random.random(150)[rows], (random.random(150) < 0.8995)[rows]
        broken += widest(scores, right, 0.9, 0.1, rows) is not None
        naive += widest(scores, right, 0.9, 0.1) is not None
    assert broken <= 20 < 60 < naive


def test_the_threshold_is_close_to_the_best_possible():
    """A score s is right with probability s, so those above t have the accuracy (1 + t) / 2."""
    random = np.random.default_rng(0)
    scores = random.random(50_000)
    assert 0.8 < widest(scores, random.random(50_000) < scores, target=0.9).threshold < 0.83


def test_a_mistake_among_the_surest_does_not_end_the_search():
    assert widest(np.linspace(0.999, 0.5, 2000), np.arange(2000) >= 3).kept == 2000


@pytest.mark.parametrize("tied", [0.7, 1.0 - 1e-15])
def test_tied_scores_are_kept_or_dropped_together(tied):
    scores, right = np.array([1.0] * 300 + [tied] * 300), np.arange(600) < 500
    cut = widest(scores, right)
    assert cut.kept == (scores >= cut.threshold).sum() == 300


def test_the_temperature_minimises_the_log_loss():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 5))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    found = fit_temperature(special.log_softmax(3 * logits, axis=1), truth)
    losses = [log_loss(truth, special.softmax(3 * logits / (found * k), axis=1)) for k in (0.97, 1, 1.03)]
    assert found == pytest.approx(3, rel=0.05)
    assert min(losses) == losses[1]


def test_rows_that_are_all_right_leave_a_doubt():
    logs = np.log(np.tile([0.9, 0.1], (98, 1)))
    temperature = fit_temperature(logs, np.zeros(98, int))
    assert special.softmax(logs[0] / temperature)[0] == pytest.approx(0.99, abs=1e-4)
