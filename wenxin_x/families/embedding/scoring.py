"""Scores vectors by retrieval: each query of a split is matched against all its other texts."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from wenxin_x.data.duplicates import text_key
from wenxin_x.data.examples import Example
from wenxin_x.data.splits import TaskData
from wenxin_x.families.embedding.encoding import label_key, score_of, texts_in
from wenxin_x.families.embedding.kinship import Kinship, matches
from wenxin_x.families.findings import Baseline, Findings, Wording
from wenxin_x.families.mistakes import excerpt, shorten
from wenxin_x.families.statistics import average_ranks, ratio
from wenxin_x.networks import Weights

METRICS = ("ndcg_at_10", "recall_at_1", "recall_at_10", "mrr_at_10")
_GAINS = 1 / np.log2(np.arange(10) + 2)


class Ranking(NamedTuple):
    """How one query fared. Texts are given by their keys, and ranks count from 1."""

    query: int
    ranks: list[int]  # of its ten best right answers, best first
    answers: int
    best_answer: int
    top: int


class RetrievalScorer:
    """Keeps one vector for each different text."""

    def __init__(self) -> None:
        self._queries: dict[int, Weights] = {}
        self._texts: dict[int, Weights] = {}
        self._links: list[tuple[int, int, float]] = []  # a query; its answer, or its label; their score
        self._cosines: list[float] = []  # of the scored pairs
        self._labelled, self._scored = False, 0

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        query, *others = keys = list(map(text_key, texts_in(example)))
        self._labelled = not others
        vectors = prediction["vectors"] if others else [prediction["vector"]]
        for place, (key, vector) in enumerate(zip(keys, vectors, strict=True)):
            if key not in (kept := self._texts if place else self._queries):
                kept[key] = np.array(vector, np.float32)
        self._links.append((query, others[0] if others else label_key(example.target), score_of(example)))
        if others and not np.isnan(score_of(example)):
            self._cosines.append(prediction["score"])

    @property
    def _corpus(self) -> dict[int, Weights]:
        return self._queries if self._labelled else self._texts

    def rankings(self) -> Iterator[Ranking]:
        """Yield one for each query that has a right answer. A wrong text that ties with it goes first."""
        if not self._links:
            return
        firsts, seconds, scores = map(np.array, zip(*self._links, strict=True))
        firsts, seconds = firsts[kept := matches(scores)], seconds[kept]
        kinship = Kinship(firsts, seconds) if self._labelled else Kinship.of_pairs(firsts, seconds)
        queries, texts = np.array(list(self._queries)), np.array(list(self._corpus))
        own_answers = set(firsts[firsts == seconds].tolist())
        for block, cosines, kin in kinship.cosines(
            queries, np.stack([*self._queries.values()]), texts, np.stack([*self._corpus.values()])
        ):
            for query, row, right in zip(queries[block].tolist(), cosines, kin, strict=True):
                others = texts != query if query not in own_answers else np.ones(len(texts), bool)
                if (right & others).any():
                    yield _ranking(query, texts[others], row[others], right[others])

    def scores(self, ranking: Ranking) -> list[float]:
        """Return one query's `METRICS`."""
        found = [rank for rank in ranking.ranks if rank <= 10]
        # A label has too many texts for any ten places, so there one of them is enough.
        wanted = 1 if self._labelled else ranking.answers
        recalls = (min(sum(rank <= k for rank in found) / wanted, 1) for k in (1, 10))
        ndcg = sum(_GAINS[rank - 1] for rank in found) / _GAINS[: ranking.answers].sum()
        return [ndcg, *recalls, 1 / found[0] if found else 0]

    def result(self) -> dict[str, float]:
        totals, self._scored = np.zeros(len(METRICS)), 0
        for each in self.rankings():
            totals += self.scores(each)
            self._scored += 1
        scores = {
            name: ratio(float(total), self._scored) for name, total in zip(METRICS, totals, strict=True)
        }
        return scores | self._agreement()

    def _agreement(self) -> dict[str, float]:
        given = [score for *_, score in self._links if not np.isnan(score)]
        if len(set(given)) < 2 or len(set(self._cosines)) < 2:
            return {}
        return {"spearman": float(np.corrcoef(average_ranks(given), average_ranks(self._cosines))[0, 1])}

    def notes(self) -> list[str]:
        """Call `result` first."""
        if not self._scored:
            return ["No query has a right answer among the other texts, so every score is given as 0."]
        notes = [
            f"{self._scored:,} queries were each matched against {len(self._corpus):,} texts, by cosine."
        ]
        if self._labelled:
            notes.append("Any other text of a query's label is right, and recall asks for one of them.")
        if self._cosines:
            notes.append("A pair is a right answer if its score is in the top third of the scores' range.")
        return notes


def _ranking(query: int, texts: Any, cosines: Weights, right: Any) -> Ranking:
    own, wrong = cosines[right], cosines[~right]
    best = np.sort(np.partition(own, -min(10, len(own)))[-10:])[::-1]
    ranks = [int(np.count_nonzero(wrong >= each)) + place for place, each in enumerate(best, 1)]
    best_answer = texts[right][own.argmax()]
    top = best_answer if ranks[0] == 1 else texts[~right][wrong.argmax()]
    return Ranking(query, ranks, len(own), int(best_answer), int(top))


class MissedAnswers(Findings):
    kind = "retrieval"
    wording = Wording(
        "The queries whose answer ranks lowest",
        "Rank",
        "%d",
        note="What came first may be a right answer that the data does not list.",
        outcomes={
            "first": "A right answer comes first",
            "near": "One is among the first ten",
            "missed": "None is",
        },
        width=30,
    )

    def __init__(self, data: TaskData, baseline: Baseline | None) -> None:
        super().__init__(data, baseline)
        self._scorer = RetrievalScorer()
        self._shown: dict[int, Example] = {}  # where each text first stands, with only its opening

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._scorer.add(example, prediction)
        for text in texts_in(example):
            place = Example(shorten(text), file=example.file, line=example.line, id=example.id)
            self._shown.setdefault(text_key(text), place)

    def to_json(self) -> dict[str, Any]:
        self._examples = 0  # the page counts queries
        for query, (rank, *_), _, answer, top in self._scorer.rankings():
            self._examples += 1
            self._outcomes["first" if rank == 1 else "near" if rank <= 10 else "missed"] += 1
            if rank > 1:
                asked, expected, found = (self._shown[key] for key in (query, answer, top))
                self._mistakes.add(
                    asked, rank, texts=[excerpt(asked.text)], expected=[expected.text], predicted=[found.text]
                )
        return super().to_json()
