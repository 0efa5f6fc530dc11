"""The scores of generated text, for rows that are resampled."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.families.generation.scoring import BLEU_TOKENIZERS, CorpusBleu, GenerationScorer
from wenxin_x.families.tallies import RowByRow, Times


class TextTally(RowByRow):
    """BLEU is no mean, but it follows from sums of n-gram counts."""

    def __init__(self) -> None:
        super().__init__(self._row_scorer, ("rouge_l", "exact_match"))
        self._counts = {tokenizer: array("q") for tokenizer in BLEU_TOKENIZERS}
        self._chinese_lead = 0

    def _row_scorer(self) -> GenerationScorer:
        self._latest = GenerationScorer()
        return self._latest

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        super().add(example, prediction)
        self._chinese_lead += self._latest.chinese_lead
        for tokenizer, counts in self._counts.items():
            counts.extend(self._latest.bleu[tokenizer].counts.tolist())

    def metrics(self, times: Times) -> dict[str, float]:
        bleu = CorpusBleu(tokenizer := BLEU_TOKENIZERS[self._chinese_lead > 0])
        bleu.counts = times @ np.asarray(self._counts[tokenizer]).reshape(len(times), -1)
        return {"bleu": bleu.score(), **super().metrics(times)}
