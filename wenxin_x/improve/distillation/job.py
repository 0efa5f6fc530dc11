"""The training job of a student. The loop, the workers and the run folder are those of any run."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from datasets_cache import Entry
from wenxin_x._support.checks import check_range, check_whole_numbers
from wenxin_x.data.rows import RowSource
from wenxin_x.errors import ConfigError
from wenxin_x.families.teaching import Teaching
from wenxin_x.improve.distillation.rows import StudentRows
from wenxin_x.improve.distillation.side_by_side import SideBySide
from wenxin_x.improve.distillation.teacher import teaching_of
from wenxin_x.networks import Network, Weights
from wenxin_x.runtime.backend import Backend, Session
from wenxin_x.runtime.team import ALONE, Team
from wenxin_x.training.checkpoints import Position, TrainingState
from wenxin_x.training.job import TrainingJob, received
from wenxin_x.training.loop import LoopCallback
from wenxin_x.training.run_folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class DistillSettings:
    """Stored among the settings in run.json, so a run resumes only with the same."""

    teacher: str
    teacher_precision: str = "fp32"
    label_map: Mapping[str, str] | None = None
    augment: int = 0
    temperature: float | None = None
    soft_weight: float = 0.9
    # The starts of two digests, filled in once they are known.
    teacher_weights: str = ""
    model_labelled_texts: str = ""

    def __post_init__(self) -> None:
        check_whole_numbers(self, "augment", least=0)
        check_range("temperature", self.temperature, zero=False)
        check_range("soft_weight", self.soft_weight)
        if self.soft_weight > 1:
            raise ConfigError(f"soft_weight is {self.soft_weight!r}.\nFix: use a number from 0 to 1.")
        if not isinstance(self.label_map, Mapping | None):
            raise ConfigError(
                f"label_map is {self.label_map!r:.60}.\nFix: map the teacher's labels to the data's."
            )

    @property
    def loading(self) -> dict[str, Any]:
        """The keywords that load the teacher. Its stored outputs hold whether it is calibrated or not."""
        return {"model": self.teacher, "precision": self.teacher_precision, "calibrated": False}


@dataclass(frozen=True, kw_only=True)
class StudentJob(TrainingJob):
    distilling: DistillSettings
    taught: StudentRows
    known: Mapping[str, Any]  # for the report: the teacher's dev `metrics`, and the counts of `rows`

    @classmethod
    def of(cls, job: TrainingJob, **own: Any) -> "StudentJob":
        return cls(**{each.name: getattr(job, each.name) for each in fields(TrainingJob)}, **own)

    @property
    def _teaching(self) -> Teaching:
        return teaching_of(self.model.family)

    @cached_property
    def _rows(self) -> RowSource:
        return self._teaching.training_rows(self.data, self.taught, self.settings.seed)

    def fitted_head(self, backend: Backend, team: Team = ALONE) -> Mapping[str, Weights]:
        """A few-shot head starts from the labelled rows alone."""
        plain = TrainingJob(data=self.data, settings=self.settings, blueprint=self.blueprint)
        return plain.fitted_head(backend, team)

    def start(
        self, backend: Backend, team: Team = ALONE, state: TrainingState | None = None
    ) -> tuple[Session, Position]:
        own = [self.taught.entry.key, self.distilling.temperature, self.distilling.soft_weight]
        if any(other != own for other in team.gather(own)):
            raise ConfigError(
                "The workers differ in their teacher, unlabelled text or settings for distillation.\n"
                "Fix: give every machine the same files and the same command."
            )
        return super().start(backend, team, state)

    def training_network(self) -> Network:
        temperature, soft_weight = self.distilling.temperature or 1.0, self.distilling.soft_weight
        return self._teaching.student(super().training_network(), temperature, soft_weight)

    def keepers(self, folder: RunFolder) -> list[LoopCallback]:
        return [*super().keepers(folder), SideBySide(self, folder, self.distilling.loading, self.known)]

    def describe(self, backend: Backend, team: Team) -> dict[str, Any]:
        described = super().describe(backend, team)
        return described | {"settings": described["settings"] | asdict(self.distilling)}

    def hand_over(self, folder: Path) -> tuple[Callable[..., TrainingJob], dict[str, Any]]:
        own = {"distilling": asdict(self.distilling), "taught": str(self.taught.entry.path)}
        return _received, super().hand_over(folder)[1] | own | {"known": self.known}


def _received(distilling: Mapping[str, Any], taught: str, known: Any, **plain: Any) -> StudentJob:
    settings, rows = DistillSettings(**distilling), StudentRows(Entry(taught))
    return StudentJob.of(received(**plain), distilling=settings, taught=rows, known=known)
