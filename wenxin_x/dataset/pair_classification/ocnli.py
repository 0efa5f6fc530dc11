"""Original Chinese Natural Language Inference."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download, Example, Rejected


class OCNLIDataset(PairCLSBaseDataset):
    """Three-way entailment, written in Chinese."""

    name = "ocnli"
    lang = "zh"
    credit = "Hu et al., Findings of EMNLP 2020"
    files = {"train": ("train.50k.json", "train.json"), "dev": "dev.json", "test": "test.json"}
    sizes = {"train": 50_486, "dev": 3000, "test": 3000}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/ocnli_public.zip", "acb426f6f3345076c6ce79239e7bc307"
        ),
    )
    labels = ("contradiction", "neutral", "entailment")
    metrics = ("accuracy",)
    defaults = Defaults(model=CHINESE_MODEL)
    default_tokenizer = "cn-char"

    def adjust(self, example: Example) -> Example | Rejected:
        if example.target == "-":
            return Rejected(
                example.file, example.line, "its annotators did not agree on a label", expected=True
            )
        return example
