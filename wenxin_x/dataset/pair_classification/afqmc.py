"""The Ant Financial Question Matching Corpus."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class AFQMCDataset(PairCLSBaseDataset):
    """Whether two customers' questions mean the same."""

    name = "afqmc"
    lang = "zh"
    credit = "Ant Financial; Xu et al., CLUE, 2020"
    files = {"train": ("train.json", "train.txt"), "dev": "dev.json", "test": "test.json"}
    sizes = {"train": 34_334, "dev": 4316, "test": 3861}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/afqmc_public.zip", "3377b559bb4e61d03a35282550902ca0"
        ),
    )
    column_names = ("sentence1", "sentence2", "label")
    label_meanings = {"0": "different", "1": "same"}
    labels = tuple(label_meanings)
    metrics = ("accuracy",)
    defaults = Defaults(model=CHINESE_MODEL)
    default_tokenizer = "cn-char"
