"""What the training loop tells whoever reports on it."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.data.examples import Example


class Listener:
    """This one ignores everything."""

    def stepped(self, step: int, loss: float, learning_rate: float) -> None:
        pass

    def predicted(self, example: Example, prediction: Mapping[str, Any]) -> None:
        """Called for every dev example of an evaluation."""

    def evaluated(self, step: int, metrics: Mapping[str, float], *, best: bool) -> None:
        """Called after the last example, and before a best model is saved."""
