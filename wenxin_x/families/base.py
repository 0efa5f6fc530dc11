"""What a task is. General code asks a family, and never tests its name."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from random import Random
from typing import Any, TypeAlias, cast

from numpy.typing import NDArray

from wenxin_x._support.checks import check_range, check_whole_numbers
from wenxin_x.architectures.base import NetworkConfig, Service
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded, RowSource
from wenxin_x.data.rules import DataRules
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import FAMILIES, Defaults, TaskInfo
from wenxin_x.errors import ConfigError
from wenxin_x.families.cells import answer_cells
from wenxin_x.families.confidence import Confidence, OwnScore
from wenxin_x.families.findings import Baseline, Findings, LowScores
from wenxin_x.families.scoring import MeanScorer, Scorer
from wenxin_x.families.tallies import Counted, Matcher, Replayed, RowByRow, Tally
from wenxin_x.families.teaching import Teaching
from wenxin_x.networks import Batch, Encoder, Network, Ops, Scope
from wenxin_x.networks.search import Request
from wenxin_x.networks.vectors import VectorConfig

Prediction: TypeAlias = dict[str, Any]
Outputs: TypeAlias = Sequence[NDArray[Any]]  # one for each row


@dataclass(frozen=True, slots=True, kw_only=True)
class Decoding:
    batch_size: int = 128
    beams: int = 1
    max_new_tokens: int | None = None  # None: the targets' length limit
    max_answer_tokens: int = 30
    no_answer: bool = False
    top_k: int | None = None  # the most scores that a prediction needs; None: all
    temperature: float | None = None  # None: 1 with `top_p`, and otherwise 0, which is greedy
    top_p: float | None = None
    seed: int = 42

    def __post_init__(self) -> None:
        check_whole_numbers(self, "batch_size", "beams", "max_new_tokens", "max_answer_tokens", "top_k")
        check_whole_numbers(self, "seed", least=0)
        check_range("temperature", self.temperature)
        if self.top_p is not None and not (isinstance(self.top_p, Real) and 0 < self.top_p <= 1):
            raise ConfigError(f"top_p is {self.top_p!r}.\nFix: use a number above 0, up to 1.")
        if self.samples and self.beams > 1:
            raise ConfigError(
                "Beams look for the likeliest text, and sampling draws one at random.\n"
                "Fix: leave out --beams, or --temperature and --top-p."
            )

    @property
    def samples(self) -> bool:
        return self.top_p is not None if self.temperature is None else self.temperature > 0


class Family(DataRules):
    """A task: its examples, head, predictions, metrics and report. docs/extending.md lists what is public."""

    description = ""  # completes "each example is"
    metrics: tuple[str, ...] = ("accuracy",)  # the first picks the best model
    defaults = Defaults()
    needs: Service = "sentences"
    fits = False  # its predictions are drafts, for `fit` and `decide`
    stepwise = False  # it has `requests`, so a server can write its texts a token at a time
    few_shot = False  # given `config.vectors`, its network is a `PrototypeNetwork`
    reads_vectors = False  # its head takes a sentence model's vector, made as that model makes it
    one_text_or_two = False  # a model predicts on either, whichever it was trained on
    scored_before_training = False  # its starting model already does the task, so dev is scored at step 0
    teaching: Teaching | None = None  # set, `distill` can train it
    head_name = ""  # stored with a model. Families that share one can score each other's data.
    # Its counterpart in Transformers: what follows `AutoModelFor`, and the config's `problem_type`.
    transformers_class: str | None = None
    problem_type: str | None = None
    foreign_max_length = 512
    with_second_text: str | None = None  # the family that reads pairs for a checkpoint which may take either

    def _lacks(self, method: str) -> ConfigError:
        return ConfigError(f"The {self.name} family has no `{method}`.\nFix: add it; see docs/extending.md.")

    def sample(self, random: Random) -> list[Example]:
        """Return generated examples that must stay in one split, such as a sentence and its twin."""
        raise ConfigError(
            f"The {self.name} family has no generated sample.\nFix: give --data your own files."
        )

    # The network

    def head_for(self, data: TaskData) -> str:
        return self.head_name or self.name

    def outputs(self, preprocessor: Preprocessor) -> int:
        """Return the width of the logits."""
        return len(preprocessor.labels) if self.has_labels else 1

    def head_options(self, data: TaskData, learning_rate: float) -> dict[str, Any]:
        """Return JSON that the head needs of the training data. It becomes `config.head_options`."""
        return {}

    def continued_options(
        self, options: Mapping[str, Any], earlier: Mapping[str, Any], numbers: Mapping[int, int]
    ) -> Mapping[str, Any]:
        """Return `head_options` for a head that is kept. `numbers` gives its remaining outputs' new ones."""
        return options

    def class_weights(self, data: TaskData, wanted: str | Mapping[str, float]) -> tuple[float, ...]:
        raise ConfigError(
            "Class weights are for classification and pairs, with one label an example.\n"
            "Fix: leave out --class-weights."
        )

    def vectors_from(self, start: VectorConfig) -> VectorConfig:
        """Return how a trained model makes its sentence vector, given how the starting model does."""
        return start

    def training_rows(self, data: TaskData, seed: int) -> RowSource:
        """Return what the steps draw their batches from."""
        return data.splits["train"]

    def network(self, config: NetworkConfig) -> Network:
        root = Scope()
        if self.needs != "sentences" and config.vectors is None:
            encoder = config.architecture.token_encoder(root, config.body)
        else:
            encoder = config.architecture.encoder(root, config.body, pooled=config.vectors is None)
        return self.head(root, encoder, config)

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        """Return the whole network. Its own parameters go under `root / "head"`."""
        raise self._lacks("head")

    # Predictions

    def read_input(self, item: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a mapping that `predict` was given, with its texts under their usual keys."""
        return item

    def generate(
        self, ops: Ops, network: Any, batch: Batch, preprocessor: Preprocessor, decoding: Decoding
    ) -> Outputs:
        """Return the ids that a `Generator` writes for each row."""
        raise self._lacks("generate")

    def requests(
        self, network: Any, batch: Batch, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Request]:
        """Return what `generate` would search for, one for each row, to join a search that is running."""
        raise self._lacks("requests")

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        predictions = [
            self.predict(example, [outputs[row] for row in rows], preprocessor.labels)
            for example, rows in encoded.rows_by_example()
        ]
        # NumPy's numbers become Python's.
        return list(json.loads(json.dumps(predictions, default=lambda value: value.tolist())))

    def predict(self, example: Example, outputs: Outputs, labels: Sequence[str]) -> Prediction:
        """Return JSON for the user, from the outputs of the example's rows."""
        raise self._lacks("predict")

    def fit(
        self, task: TaskInfo, labels: Sequence[str], drafts: Sequence[tuple[Example, Prediction]]
    ) -> dict[str, Any]:
        """Return JSON, such as a threshold, that suits the dev split. It is stored with the weights."""
        raise self._lacks("fit")

    def decide(self, draft: Prediction, fitted: Mapping[str, Any]) -> Prediction:
        """Return the prediction, and leave the draft as it is. With no dev split, `fitted` is empty."""
        raise self._lacks("decide")

    def confidence(self) -> Confidence:
        """Return what `calibrate` can promise of its predictions, or refuse."""
        return OwnScore()

    def cells(self, prediction: Prediction, ranks: int) -> dict[str, Any]:
        """Return the columns that a table of predictions adds, for the best `ranks` answers."""
        return answer_cells({key: value for key, value in prediction.items() if key != "id"}, ranks)

    def table_rows(self, prediction: Prediction, ranks: int) -> list[dict[str, Any]]:
        """Return `cells` for each row of the table that a prediction takes. Each repeats the input's row."""
        return [self.cells(prediction, ranks)]

    def cells_by_row(self, prediction: Prediction, rows: int) -> list[dict[str, Any]]:
        """For a table that spreads an example over rows. With none, `cells` go on the example's first row."""
        return []

    def may_abstain(self, data: TaskData) -> bool:
        """Whether a model trained on `data` may give no answer."""
        return False

    # Scores and the report

    def score(self, example: Example, prediction: Prediction) -> Mapping[str, float]:
        """Return each of `metrics` for one example, from 0 to 1. They are averaged."""
        raise self._lacks("score")

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        """Override this in place of `score` for metrics that are not means."""
        return MeanScorer(self.score, self.metrics)

    def matcher(self, task: TaskInfo, labels: Sequence[str]) -> Matcher | None:
        """For a family whose scores count items, such as entities, that were expected and found."""
        return None

    def tally(self, task: TaskInfo, labels: Sequence[str]) -> Tally:
        """Return what scores resampled rows as `scorer` would."""
        if matcher := self.matcher(task, labels):
            return Counted(matcher)
        new_scorer = partial(self.scorer, task, labels)
        is_mean = isinstance(new_scorer(), MeanScorer)
        return RowByRow(new_scorer, self.metrics) if is_mean else Replayed(new_scorer)

    def loss_metrics(self, task: TaskInfo, loss: float) -> dict[str, float]:
        """Return what an evaluation reports of its mean loss."""
        return {"loss": loss}

    def usual_metric(self, data: TaskData) -> str:
        return data.task.metrics[0]

    def has_dev_loss(self, data: TaskData) -> bool:
        return True

    def needs_target(self, network: Network, example: Example) -> bool:
        """Whether the example can be scored only against a target."""
        return True

    def baseline(self, data: TaskData) -> Baseline | None:
        return None

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return LowScores(data, baseline)

    def own_data(
        self, config: NetworkConfig, preprocessor: Preprocessor, data: Any, **options: Any
    ) -> TaskData | None:
        """Return a model's evaluation data, if it is not read by data set classes."""
        return None


def family_named(name: str) -> Family:
    return cast(Family, FAMILIES[name])


def all_families() -> Iterator[Family]:
    return map(family_named, FAMILIES.names())
