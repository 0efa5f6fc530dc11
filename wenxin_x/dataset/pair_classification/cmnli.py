"""CLUE's translation of MNLI and XNLI."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download, Example, Rejected


class CMNLIDataset(PairCLSBaseDataset):
    """Three-way entailment, translated into Chinese."""

    name = "cmnli"
    lang = "zh"
    credit = "Xu et al., CLUE, 2020, from MNLI and XNLI"
    files = {"train": "train.json", "dev": "dev.json", "test": "test.json"}
    sizes = {"train": 391_783, "dev": 12_241, "test": 13_880}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/cmnli_public.zip", "e0e8caefd9b3491220c18b466233f2ff"
        ),
    )
    labels = ("contradiction", "neutral", "entailment")
    known_faults = ("empty",)
    metrics = ("accuracy",)
    defaults = Defaults(model=CHINESE_MODEL)
    default_tokenizer = "cn-char"

    def adjust(self, example: Example) -> Example | Rejected:
        if example.target == "-":
            return Rejected(
                example.file, example.line, "its annotators did not agree on a label", expected=True
            )
        return example
