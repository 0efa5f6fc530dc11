"""Scores for generated text."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.families.chinese import HAN, chinese_lead
from wenxin_x.families.statistics import ratio

BLEU_TOKENIZERS = "13a", "zh"
_UNSPACED = HAN + "\u3041-\u3096\u30a1-\u30fa"  # Japanese kana have no spaces either
_ROUGE_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class GenerationScorer:
    def __init__(self) -> None:
        # One BLEU needs one tokenizer, and the language is only known at the end, so count with both.
        self.bleu = {tokenizer: CorpusBleu(tokenizer) for tokenizer in BLEU_TOKENIZERS}
        self.chinese_lead = 0
        self._most_references = 0
        self._examples = 0
        self._rouge = 0.0
        self._exact = 0

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        references, output = cast(tuple[str, ...], example.target) or ("",), prediction["output"]
        for bleu in self.bleu.values():
            bleu.add(output, references)
        self.chinese_lead += chinese_lead(" ".join(references))
        self._most_references = max(self._most_references, len(references))
        self._examples += 1
        self._rouge += max(_rouge_l(reference, output) for reference in references)
        self._exact += any(reference.strip() == output.strip() for reference in references)

    def result(self) -> dict[str, float]:
        return {
            "bleu": self.bleu[self._tokenizer].score(),
            "rouge_l": ratio(self._rouge, self._examples),
            "exact_match": ratio(self._exact, self._examples),
        }

    def notes(self) -> list[str]:
        references = (
            f"up to {self._most_references} references" if self._most_references > 1 else "1 reference"
        )
        return [
            f"bleu is sacreBLEU's corpus score from 0 to 100: tokenizer {self._tokenizer}, case-sensitive, "
            f"{references} an example.",
            "rouge_l is the mean F1 over lower-cased words and Chinese characters, without stemming.",
        ]

    @property
    def _tokenizer(self) -> str:
        return BLEU_TOKENIZERS[self.chinese_lead > 0]


@cache
def _sacrebleu(tokenizer: str) -> Any:
    from sacrebleu.metrics import BLEU

    # Only the counts are used; the two flags silence advice about a sentence's own score.
    return BLEU(tokenize=tokenizer, effective_order=True, force=True)


class CorpusBleu:
    """sacreBLEU's corpus score, from running n-gram counts rather than stored sentences."""

    def __init__(self, tokenizer: str, smoothing: str = "exp") -> None:
        self._tokenizer, self._smoothing = tokenizer, smoothing
        # The matching n-grams of each order, all those of the outputs, and the two sides' lengths.
        self.counts = np.zeros(10, np.int64)

    def add(self, output: str, references: Sequence[str]) -> None:
        sentence = _sacrebleu(self._tokenizer).sentence_score(output, list(references))
        self.counts += [*sentence.counts, *sentence.totals, sentence.sys_len, sentence.ref_len]

    def score(self) -> float:
        if not self.counts.any():
            return 0.0
        counts, compute = self.counts.tolist(), _sacrebleu(self._tokenizer).compute_bleu
        score = compute(counts[:4], counts[4:8], *counts[8:], smooth_method=self._smoothing).score
        return min(float(score), 100.0)  # rounding takes a perfect score just over 100


def _rouge_l(reference: str, output: str) -> float:
    gold, predicted = _ROUGE_TOKEN.findall(reference.lower()), _ROUGE_TOKEN.findall(output.lower())
    return ratio(2 * longest_common_subsequence(gold, predicted), len(gold) + len(predicted))


def longest_common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    """Return its length. A row of the usual table is one integer, whose zero bits mark where it steps up."""
    places: dict[str, int] = {}
    for place, token in enumerate(first):
        places[token] = places.get(token, 0) | 1 << place
    row = every_place = (1 << len(first)) - 1
    for token in second:
        matches = row & places.get(token, 0)
        row = ((row + matches) | (row - matches)) & every_place
    return len(first) - row.bit_count()
