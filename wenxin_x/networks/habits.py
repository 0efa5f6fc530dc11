"""How a published model asks to be decoded, as the settings of Transformers' `generate` say it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wenxin_x._support.checks import check_range, check_whole_numbers
from wenxin_x.networks.batch import Indices

_KEYS = {
    "beams": "num_beams",
    "limit": "max_new_tokens",
    "fewest": "min_new_tokens",
    "first_id": "forced_bos_token_id",
    "last_id": "forced_eos_token_id",
    "unrepeated": "no_repeat_ngram_size",
    "repetition_penalty": "repetition_penalty",
    "length_power": "length_penalty",
    "early_stopping": "early_stopping",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Habits:
    """It is stored with a model, so fields are only ever added."""

    beams: int = 1
    limit: int | None = None  # of new tokens. The user may replace this and `beams`.
    fewest: int = 0  # tokens before the end may come
    first_id: int | None = None
    last_id: int | None = None  # of a text that reaches the limit
    unrepeated: int = 0  # no run of this many tokens comes twice
    repetition_penalty: float = 1.0
    length_power: float = 1.0  # beams are ranked by their log-probability over their length to this power
    # True stops once as many texts have ended as there are beams; False once no beam is likely to beat them;
    # and "never" only once none can.
    early_stopping: bool | str = False

    def __post_init__(self) -> None:
        check_whole_numbers(self, "beams", "limit")
        check_whole_numbers(self, "fewest", "first_id", "last_id", "unrepeated", least=0)
        check_range("repetition_penalty", self.repetition_penalty, zero=False)
        check_range("length_penalty", abs(self.length_power))

    @classmethod
    def from_transformers(cls, settings: Mapping[str, Any]) -> "Habits":
        given = {ours: settings[theirs] for ours, theirs in _KEYS.items() if settings.get(theirs) is not None}
        for ours, theirs in (("limit", "max_length"), ("fewest", "min_length")):
            if (settings.get(theirs) or 0) > 1:
                given.setdefault(ours, settings[theirs] - 1)  # these count the decoder's starting token
        if isinstance(given.get("last_id"), list):
            given["last_id"] = min(given["last_id"], default=None)
        return cls(**given)

    def to_transformers(self) -> dict[str, Any]:
        usual = Habits()
        return {
            key: getattr(self, name)
            for name, key in _KEYS.items()
            if getattr(self, name) != getattr(usual, name)
        }

    def for_a_new_task(self) -> "Habits":
        """The rest suit only the texts that it was made to write, such as long summaries."""
        return Habits(first_id=self.first_id)

    def impose(
        self,
        scores: NDArray[np.float32],
        read: Indices,
        written: Sequence[int],
        limit: int,
        ends: Sequence[int],
    ) -> None:
        """Rule tokens out of one row's scores, in place."""
        if 0 < (size := self.unrepeated) <= len(read) + len(written):
            ids = np.append(read, np.array(written, int))
            runs = sliding_window_view(ids, size)
            scores[runs[(runs[:, :-1] == ids[len(ids) - size + 1 :]).all(axis=1), -1]] = -np.inf
        if len(written) < self.fewest:
            scores[list(ends)] = -np.inf
        for forced, place in ((self.first_id, 0), (self.last_id, limit - 1)):
            if forced is not None and len(written) == place:
                scores[:] = -np.inf
                scores[forced] = 0
