"""One or two texts, and a number."""

import math
from array import array
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any, cast

import numpy as np

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import TEXT_NAMES, ReadOptions, shown
from wenxin_x.data.formats.values import RowFault, as_text
from wenxin_x.data.holdout import Holdout
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import DataError
from wenxin_x.families.base import Family, Outputs, Prediction
from wenxin_x.families.confidence import Confidence, no_confidence
from wenxin_x.families.findings import Baseline, Findings, Wording
from wenxin_x.families.sample_words import OPINIONS, opinion
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.sentences import SentenceNetwork
from wenxin_x.families.statistics import average_ranks
from wenxin_x.families.tallies import Replayed, Tally
from wenxin_x.families.teaching import SOFT, Answer, Teaching, Terms
from wenxin_x.networks import Batch, Encoder, Network, Ops, Scope, Tensor, Weights

_MOST_POINTS = 1000
_FEWEST_FOR_A_LINE = 10
_TYPED_SIGNS = str.maketrans("\u2212\uff0d\uff0e", "--.")  # a true minus, and full-width forms
_LARGEST_SCORE = 1e15  # errors and their gradients are squared and summed in float32, which ends at 3e38


class Regressor(SentenceNetwork):
    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        errors = logits - ops.from_numpy(batch.rows["label"][:, None])
        return ops.total(errors * errors)


class ScoreTeaching(Teaching):
    answer_key = "score"
    temperature = None

    def outputs(self, question: Example, prediction: Mapping[str, Any], labels: Sequence[str]) -> Any:
        return prediction["score"]

    def fitted(self, terms: Terms, examples: Sequence[Example], answers: Sequence[Answer]) -> Terms:
        """A teacher may score from 0 to 1, and the data from 0 to 5. Then a line halves its squared error."""
        theirs, gold = (np.array([each.target for each in side], float) for side in (answers, examples))
        if len(gold) < _FEWEST_FOR_A_LINE or not theirs.var():
            return terms
        scale = float(np.cov(theirs, gold, bias=True)[0, 1] / theirs.var())
        shift = float(gold.mean() - scale * theirs.mean())
        helps = np.square(scale * theirs + shift - gold).sum() < np.square(theirs - gold).sum() / 2
        return replace(terms, scale=float(f"{scale:.4g}"), shift=float(f"{shift:.6g}")) if helps else terms

    def answer(self, example: Example, outputs: Sequence[Weights], terms: Terms) -> Answer:
        score = outputs[0].item() * terms.scale + terms.shift
        return Answer({"score": score}, score, np.array([score], np.float32))

    def soft_loss(self, network: Any, ops: Ops, logits: Tensor, batch: Batch, temperature: float) -> Tensor:
        errors = logits - ops.from_numpy(batch.rows[SOFT])
        return ops.total(errors * errors)


class RegressionScorer:
    def __init__(self) -> None:
        self._gold = array("d")
        self._predicted = array("d")

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._predicted.append(prediction["score"])
        self._gold.append(cast(float, example.target))

    def result(self) -> dict[str, float]:
        if self._why_undefined():
            return {"pearson": 0.0, "spearman": 0.0}
        return {
            "pearson": float(np.corrcoef(self._gold, self._predicted)[0, 1]),
            "spearman": float(np.corrcoef(average_ranks(self._gold), average_ranks(self._predicted))[0, 1]),
        }

    def notes(self) -> list[str]:
        reason = self._why_undefined()
        return [f"pearson and spearman are undefined, and given as 0: {reason}."] if reason else []

    def _why_undefined(self) -> str | None:
        if len(self._gold) < 2:
            return "there are fewer than two examples"
        for kind, values in (("target", self._gold), ("prediction", self._predicted)):
            if not np.isfinite(values).all():
                return f"a {kind} is not a finite number"
            if min(values) == max(values):
                return f"every {kind} is {values[0]:g}"
        return None


class ErrorTally(Replayed):
    resamples = 1000

    def merit(self, example: Example, prediction: Mapping[str, Any]) -> float:
        return -abs(float(prediction["score"]) - cast(float, example.target))


class LargeErrors(Findings):
    kind = "score"
    wording = Wording("The largest errors", "Error", "%.4g", counts_wrong=False)

    def __init__(self, data: TaskData, baseline: Baseline | None) -> None:
        super().__init__(data, baseline)
        self._points: list[tuple[float, float]] = []
        self._stride = 1
        self._absolute, self._squared = {"model": 0.0, "baseline": 0.0}, {"model": 0.0, "baseline": 0.0}

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        expected, predicted = cast(float, example.target), prediction["score"]
        assert self._baseline, "this family has one"
        for who, answer in (("model", predicted), ("baseline", self._baseline.predict(example)["score"])):
            self._absolute[who] += abs(answer - expected)
            self._squared[who] += (answer - expected) ** 2
        # Halving the sample whenever it is full keeps it spread evenly over the whole file.
        if (self._examples - 1) % self._stride == 0:
            self._points.append((expected, predicted))
            if len(self._points) > _MOST_POINTS:
                self._points, self._stride = self._points[::2], 2 * self._stride
        if error := abs(predicted - expected):
            self._mistakes.add(example, error, expected=[f"{expected:.6g}"], predicted=[f"{predicted:.6g}"])

    def to_json(self) -> dict[str, Any]:
        errors = {
            who: {"mae": total / self._examples, "rmse": math.sqrt(self._squared[who] / self._examples)}
            for who, total in self._absolute.items()
        }
        return super().to_json() | {"points": self._points, "errors": errors}


class Regression(Family):
    description = "one or two texts and a number"
    texts = (1, 2)
    columns = {
        "text": f"sentence1 text1 question1 {TEXT_NAMES}",
        "text_pair": "text_b sentence2 text2 question2 text_pair",
        "label": "score label target rating similarity value 分数 评分 标签",
    }
    options = ("separate_pair", "max_pair_length")
    numeric_target = True
    target_noun = head_name = "score"
    reads = ("numbers",)
    metrics = ("pearson", "spearman")
    teaching = ScoreTeaching()
    transformers_class, problem_type = "SequenceClassification", "regression"

    def read_target(self, cell: Any, options: ReadOptions) -> float | None:
        text = as_text(cell, "score")
        if not text.strip():
            return None
        if (plain := text.translate(_TYPED_SIGNS)) != text:
            mark_corrected()
        try:
            score = math.nan if "_" in text else float(plain)
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            fix = "write it like 1234.5: with a decimal point, and no thousands separator or unit."
            raise RowFault(f"the score {shown(text)} is not a number", fix)
        return score

    def target_key(self, example: Example) -> Hashable:
        return repr(example.target)  # Python gives -1.0 and -2.0 one hash

    def holdout(self) -> Holdout:
        return Holdout(lambda example: float(cast(float, example.target or 0.0)))

    def encode_targets(self, preprocessor: Preprocessor, examples: list[Example]) -> dict[str, Any]:
        return {"label": np.array([example.target for example in examples], np.float32)}

    def sample(self, random: Random) -> list[Example]:
        """The score is how favourable two opinions are together, from 0 to 5."""
        first, second = random.choices(tuple(OPINIONS), k=2)
        score = 3.0 * (first == "positive") + 2.0 * (second == "positive")
        return [Example(opinion(random, first), score, opinion(random, second))]

    def head_for(self, data: TaskData) -> str:
        for split in filter(None, (data.splits["train"], data.dev)):
            if any((np.abs(scores) > _LARGEST_SCORE).any() for scores in split.column("label")):
                worst = max(split.all_examples(), key=lambda example: abs(cast(float, example.target)))
                raise DataError(
                    f"{worst.file}:{worst.line}: the score {worst.target:g} is too large to train on, "
                    "because its squared error overflows.\nFix: correct the row; or divide all the scores "
                    "by one number, or take their logarithm, so that they are near 1."
                )
        return super().head_for(data)

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return Regressor(root, encoder, config)

    def predict(self, example: Example, outputs: Outputs, labels: Sequence[str]) -> Prediction:
        return {"score": outputs[0].item()}

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return RegressionScorer()

    def confidence(self) -> Confidence:
        raise no_confidence(self.name, "it gives a number, with no probability that it is right")

    def tally(self, task: TaskInfo, labels: Sequence[str]) -> Tally:
        return ErrorTally(RegressionScorer)

    def baseline(self, data: TaskData) -> Baseline:
        train = data.splits["train"]
        mean = sum(float(values.sum(dtype=np.float64)) for values in train.column("label")) / train.num_rows
        return Baseline(f"always answers {mean:.4g}, the mean in train", lambda _: {"score": mean})

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return LargeErrors(data, baseline)
