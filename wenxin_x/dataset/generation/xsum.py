"""Extreme Summarization."""

from wenxin_x.dataset._recipes import GENERATION_MODEL
from wenxin_x.dataset.base import GenerateBaseDataset
from wenxin_x.dataset.declaration import Defaults


class XSUMDataset(GenerateBaseDataset):
    """One-sentence summaries of BBC articles, in the columns `document` and `summary`."""

    name = "xsum"
    credit = "Narayan, Cohen and Lapata, EMNLP 2018"
    sizes = {"train": 204_045, "dev": 11_332, "test": 11_334}
    _hub_copy = "hf:EdinburghNLP/xsum"
    known_faults = ("empty",)
    metrics = ("rouge_l", "bleu")
    defaults = Defaults(model=GENERATION_MODEL, max_length=512, batch_size=16, learning_rate=3e-4)
