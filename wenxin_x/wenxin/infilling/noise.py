"""What training does to a target before the network reads it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.rows import Rows

NOISY, PREDICTED = "noisy_ids", "predicted"
_MASKED, _REPLACED = 0.8, 0.9  # with one stream, where these shares of the chosen tokens end


def with_noise(rows: Rows, seed: Sequence[int], settings: Mapping[str, Any]) -> Rows:
    """Add the noisy targets. With one stream, `target_ids` keeps only the tokens that `predicted` marks.

    Each row has draws of its own, so they do not depend on how a batch is dealt to parts and workers.
    """
    targets = rows["target_ids"]
    sizes = zip(rows["example"].tolist(), targets.lengths.tolist(), strict=True)
    draws = np.concatenate([np.random.default_rng([*seed, row]).random((size, 3)) for row, size in sizes])
    chances, kinds, random_ids = draws[:, 0], draws[:, 1], draws[:, 2] * settings["noise_ids"]
    chosen = chances < settings["mask_prob"]
    if settings["two_stream"]:
        noise = random_ids if settings["random_noise"] else settings["mask_id"]
    else:
        # Every row must predict something, or a whole batch could have no loss.
        chosen |= chances == np.repeat(np.minimum.reduceat(chances, targets.offsets[:-1]), targets.lengths)
        kept_or_replaced = np.where(kinds < _REPLACED, random_ids, targets.values)
        noise = np.where(kinds < _MASKED, settings["mask_id"], kept_or_replaced)
    noisy = Ragged(np.where(chosen, noise, targets.values).astype(targets.values.dtype), targets.offsets)
    if settings["two_stream"]:
        return {**rows, NOISY: noisy}
    counts = np.add.reduceat(chosen.astype(np.int64), targets.offsets[:-1])
    labels = Ragged.from_lengths(targets.values[chosen], counts)
    return {**rows, NOISY: noisy, PREDICTED: Ragged(chosen, targets.offsets), "target_ids": labels}
