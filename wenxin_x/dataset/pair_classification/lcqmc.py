"""The Large-scale Chinese Question Matching Corpus."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class LCQMCDataset(PairCLSBaseDataset):
    """Whether two Chinese questions have the same intent. The header is optional."""

    name = "lcqmc"
    lang = "zh"
    credit = "Liu et al., COLING 2018"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 238_766, "dev": 8802, "test": 12_500}
    downloads = (
        Download("https://dataset-bj.cdn.bcebos.com/qianyan/lcqmc.zip", "7069fa0cffbd2110845869c61f83814a"),
    )
    column_names = ("text_a", "text_b", "label")
    label_meanings = {"0": "different", "1": "same"}
    labels = tuple(label_meanings)
    metrics = ("accuracy",)
    defaults = Defaults(model=CHINESE_MODEL)
    default_tokenizer = "cn-char"
