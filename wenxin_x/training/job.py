"""A run whose data, network and settings are decided. A front end may override how it is laid out."""

import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from datasets_cache import Entry
from wenxin_x._support.hub import stand_in
from wenxin_x._support.tensor_files import TensorFile, overlaid, write_tensors
from wenxin_x._support.version import VERSION
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.folds import as_trained_on
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.rows import RowSource
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import family_named
from wenxin_x.families.prototypes import PrototypeNetwork
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.history import is_trained_here
from wenxin_x.model_io.lora import FrozenBase, Lora, changed_base
from wenxin_x.model_io.stored import StartingWeights
from wenxin_x.networks import Network, Weights
from wenxin_x.runtime.backend import AdamW, Backend, Session, open_backend
from wenxin_x.runtime.team import ALONE, Team
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.additions import Additions
from wenxin_x.training.blueprint import Blueprint
from wenxin_x.training.checkpoints import Position, TrainingState
from wenxin_x.training.evaluator import Evaluator
from wenxin_x.training.few_shot import RowsWithNames, fit_head, with_added_labels
from wenxin_x.training.keeping import BestMergedModel, BestModel, Checkpoints, RowRecord
from wenxin_x.training.loop import LoopCallback
from wenxin_x.training.mining import mine
from wenxin_x.training.run_folder import RunFolder
from wenxin_x.training.schedule import Schedule
from wenxin_x.training.selection import Selection
from wenxin_x.training.settings import TrainSettings
from wenxin_x.training.start import open_session
from wenxin_x.training.stepper import Stepper


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Where and how a run happens. None of these changes its result."""

    output: str | None = None
    resume: bool = False
    backend: str = "paddle"
    device: str = "auto"
    workers: int | None = None  # None: one, or as many as the launcher started
    progress: bool = True
    tensorboard: bool = False
    report_language: str = "en"


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    data: TaskData
    settings: TrainSettings
    blueprint: Blueprint
    options: RunOptions = field(default_factory=RunOptions)
    additions: Additions = field(default_factory=Additions)
    start_state: TrainingState | None = None  # continued in place of the blueprint's weights
    head_start: Mapping[str, Weights] | None = None  # what `fitted_head` gave another process

    @cached_property
    def _rows(self) -> RowSource:
        if self.settings.few_shot:
            return RowsWithNames(self.data)
        return family_named(self.data.task.family).training_rows(self.data, self.settings.seed)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.settings, self._rows.num_rows)

    @cached_property
    def model(self) -> SavedModel:
        """All that a model folder holds but the weights."""
        family, first = family_named(self.data.task.family), self.data.splits["train"].examples(0, 1)[0]
        return SavedModel(
            network=self.blueprint.config,
            task=self.data.task,
            preprocessor=self.data.preprocessor,
            weights={},
            paired=None if family.one_text_or_two else first.text_pair is not None,
            no_answer=family.may_abstain(self.data),
            data_key=self.data.key,
        )

    @cached_property
    def base(self) -> FrozenBase | None:
        """The weights that a LoRA run's checkpoints leave out."""
        return FrozenBase(self.blueprint.weights, self.blueprint.frozen) if self.blueprint.lora else None

    def optimizer(self) -> AdamW:
        return AdamW(weight_decay=self.settings.weight_decay)

    def fitted_head(self, backend: Backend, team: Team = ALONE) -> Mapping[str, Weights]:
        """Return the weights that start from the data and not from the seed. The leader computes them."""
        network, weights, rows = self.blueprint.network, self.blueprint.weights, self._rows
        if self.head_start is not None or not isinstance(network, PrototypeNetwork):
            return self.head_start or {}
        assert isinstance(rows, RowsWithNames), "only a few-shot run has that head"
        is_added = np.isin(self.data.labels, weights.changes.get("labels_added", []))
        head = {
            each.name: np.empty(each.shape, np.float32)
            for each in network.params
            if each.name in weights.new or (is_added.any() and each.name.startswith(network.prototypes.name))
        }

        def fit() -> None:
            fitted = fit_head(network, weights, rows, backend)
            head.update(with_added_labels(weights, fitted, is_added) if is_added.any() else fitted)

        if head:  # otherwise it is that of an earlier run
            by_leader(team, fit)
        return {name: team.broadcast(value) for name, value in head.items()}

    def start(
        self, backend: Backend, team: Team = ALONE, state: TrainingState | None = None
    ) -> tuple[Session, Position]:
        blueprint, state = self.blueprint, state or self.start_state
        weights = overlaid(blueprint.weights, self.base or {})
        if self.settings.few_shot and not team.any(state is not None):
            weights = overlaid(weights, self.fitted_head(backend, team))
        execution = self.settings.execution(team, blueprint.frozen)
        started = open_session(backend, blueprint.network.params, weights, self.optimizer(), execution, state)
        if self.base:
            self._require_same_base(self.base.checksum, state.base if state else None, team)
        return started

    def _require_same_base(self, own: str, saved: str | None, team: Team) -> None:
        """Each worker reads the frozen weights itself, and only the leader has the checkpoint."""
        (leaders, saved), *others = team.gather([own, saved])
        if saved not in (None, leaders):
            raise changed_base(self.settings.model, "the run's checkpoint was saved")
        if any(checksum != leaders for checksum, _ in others):
            raise ConfigError(
                f"The workers have different weights for {self.settings.model}.\n"
                "Fix: give every machine the same files."
            )

    def training_network(self) -> Network:
        """Evaluation keeps the family's own loss, so that dev losses can be compared between runs."""
        network = self.blueprint.network.but(smoothing=self.settings.label_smoothing)
        return network.with_loss(self.additions.summed_loss) if self.additions.loss else network

    def stepper(self, session: Session, team: Team = ALONE, kind: type[Stepper] = Stepper) -> Stepper:
        train = self.data.splits["train"]
        if count := self.settings.hard_negatives:
            backend = open_backend(self.options.backend, self.options.device)
            mine(self._rows, count, self.blueprint, self.data.preprocessor, backend, team)
        # A long text is several rows. Labels' names are rows too, but no examples.
        rows = min(train.num_rows, self._rows.num_rows)
        return kind(
            self._rows,
            self.training_network(),
            self.schedule,
            session,
            team=team,
            accumulate=self.settings.accumulate,
            examples_per_row=train.num_examples / rows,
            seed=self.settings.seed,
        )

    def folder(self, path: Path) -> RunFolder:
        return RunFolder(path)

    def judges(self, best: dict[str, Any] | None = None) -> list[LoopCallback]:
        """Return the callbacks that score the model, and say whether it is the best so far."""
        evaluator = Evaluator(self, [self.data.dev] if self.data.dev else [])
        return [evaluator, Selection(self.settings.metric, self.settings.patience, best)]

    def keepers(self, folder: RunFolder) -> list[LoopCallback]:
        """Return the callbacks that save models and checkpoints."""
        best = BestModel(folder, self.model)
        if self.blueprint.lora and self.base:
            trained = [each.name for each in self.blueprint.network.params if each.name not in self.base]
            rounded = self.settings.precision == "int8"
            best = BestMergedModel(
                folder, self.model, self.blueprint.lora, self.base, trained, rounded=rounded
            )
        return [
            RowRecord(folder, self.data, self.settings.model),
            best,
            Checkpoints(folder, self.settings.save_every, self.base),
        ]

    def describe(self, backend: Backend, team: Team) -> dict[str, Any]:
        """Return the content of run.json."""
        data, weights, name = self.data, self.blueprint.weights, self.options.backend
        twin = stand_in(self.settings.model, "weights")
        return {
            "task": data.task.name,
            "generated_sample": data.task.generated_sample,
            "settings": asdict(self.settings) | self.additions.describe(self.settings.metric),
            "backend": name,
            "device": backend.device,
            "data": {"key": data.key, "hit": data.hit, "splits": data.sizes()} | data.corrections(),
            "weights": {"new": weights.new, "unused": weights.unused}
            | ({"from": twin} if twin else {})
            | ({"vectors": weights.vectors} if weights.vectors else {})
            | ({"continued": dict(weights.changes)} if is_trained_here(self.settings.model) else {}),
            "versions": {"wenxin-x": VERSION, "python": platform.python_version(), name: backend.version},
            "workers": team.size,
        }

    def to_json(self) -> dict[str, Any]:
        """For another process, which then needs no source file, reader or download. It lacks the weights."""
        assert isinstance(self.data, PreparedData), "a front end with other data hands itself over"
        config, _, weights, frozen, lora = self.blueprint
        return {
            "data": [str(self.data.entry.path), self.data.hit, self.data.task.to_json()],
            "key": self.data.key,
            "layouts": self.data.layouts,
            "settings": asdict(self.settings),
            "blueprint": [config.to_json(), weights.new, weights.unused, frozen],
            "vectors": weights.vectors,
            "changes": weights.changes,
            "lora": lora and asdict(lora),
            "options": asdict(self.options),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], weights: Mapping[str, Weights]) -> "TrainingJob":
        (entry, hit, task), (network, new, unused, frozen) = stored["data"], stored["blueprint"]
        data = PreparedData(Entry(Path(entry)), hit=hit, task=TaskInfo.from_json(task))
        data.layouts = stored["layouts"]
        data = as_trained_on(data, stored["key"])
        config = NetworkConfig.from_json(network)
        start = StartingWeights(
            weights, weights.__getitem__, new, unused, stored["vectors"], stored["changes"]
        )
        built = family_named(data.task.family).network(config)
        lora = Lora(**stored["lora"]) if stored["lora"] else None
        return cls(
            data=data,
            settings=TrainSettings(**stored["settings"]),
            blueprint=Blueprint(config, lora.attach(built) if lora else built, start, frozen, lora),
            options=RunOptions(**stored["options"]),
        )

    def hand_over(self, folder: Path) -> tuple[Callable[..., "TrainingJob"], dict[str, Any]]:
        """Return a top-level function, and the JSON arguments with which it makes this job in a worker."""
        write_tensors(weights := folder / "start.safetensors", self.blueprint.weights)
        return received, {"stored": self.to_json(), "weights": str(weights)}


def received(stored: Mapping[str, Any], weights: str) -> TrainingJob:
    return TrainingJob.from_json(stored, TensorFile(Path(weights)))
