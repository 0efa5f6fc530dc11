"""A label is added to a few-shot run."""

import numpy as np
import pytest

from tests.trust.test_updating import assert_same_odds, scores_of
from tests.trust.tickets import texts_of, train, unmoved

pytestmark = [pytest.mark.backend, pytest.mark.filterwarnings("ignore:There is no dev file")]


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_a_few_shot_head_keeps_its_prototypes_and_fits_the_new_one(bert, tmp_path, backend_name, task):
    texts = {"food": ["soup", "rice bread"], "music": ["jazz", "piano opera"], "golf": ["tennis", "swimming"]}
    rows = [{"text": text, "label": label} for label in texts for text in texts[label]]
    old = train(rows[:4], tmp_path / "old", task, bert, few_shot=True, max_steps=1, backend=backend_name)
    run = unmoved(rows, tmp_path / "run", old, task, backend=backend_name)
    before = scores_of(old, ["food", "music"], texts_of(rows), backend=backend_name)
    after = scores_of(run, ["food", "music", "golf"], texts_of(rows), backend=backend_name)
    if task == "multilabel":
        np.testing.assert_allclose(after[:, :2], before, atol=1e-4)
    else:
        assert_same_odds(after[:, :2], before)
    assert after[4:, 2].min() > 0.5 > np.median(after[:4, 2])
