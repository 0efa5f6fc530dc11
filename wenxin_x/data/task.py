"""What a model needs to know about its task. It travels as JSON in cache entries and run folders."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from wenxin_x._support.registry import Registry

if TYPE_CHECKING:
    from wenxin_x.data.rules import DataRules

# Stored things name their family, and this finds it. The data layer knows only its `DataRules`.
FAMILIES: "Registry[DataRules]" = Registry("family", "wenxin_x.families")


@dataclass(frozen=True, slots=True, kw_only=True)
class Defaults:
    """A task's recipe. The rate and the epochs are for pretrained models."""

    model: str = "google-bert/bert-base-cased"
    max_length: int = 128
    batch_size: int = 32
    learning_rate: float = 2e-5
    epochs: int = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskInfo:
    name: str  # a built-in set, a user's class, or the family for plain files
    family: str
    metrics: tuple[str, ...]  # the first picks the best model
    lang: str = "en"
    defaults: Defaults = field(default_factory=Defaults)
    label_meanings: Mapping[str, str] = field(default_factory=dict)  # such as {"0": "negative"}
    answer_scoring: Literal["auto", "squad", "cmrc2018", "dureader_robust", "dureader"] = "auto"
    columns: Mapping[str, str] = field(default_factory=dict)  # the user's text, text_pair and label columns
    generated_sample: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)  # whatever else its family's scorer needs
    # How the training files were read, where that helps with later ones: see `dataset/habits.py`.
    reading: Mapping[str, Any] = field(default_factory=dict)

    @property
    def answer_tokens(self) -> int:
        """The most tokens in an answer, unless the user says. DuReader 2.0's run to whole paragraphs."""
        return 200 if self.answer_scoring == "dureader" else 30

    def to_json(self) -> dict[str, Any]:
        optional = ("details", "reading")
        return {name: value for name, value in asdict(self).items() if value or name not in optional}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "TaskInfo":
        nested = {"metrics": tuple(stored["metrics"]), "defaults": Defaults(**stored["defaults"])}
        return cls(**{**stored, **nested})
