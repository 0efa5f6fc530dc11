"""IFLYTEK, from CLUE or FewCLUE."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import CLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class IflytekDataset(CLSBaseDataset):
    """Which of 119 kinds of app a Chinese description is about."""

    name = "iflytek"
    lang = "zh"
    credit = "iFLYTEK; Xu et al., CLUE, 2020, and FewCLUE, 2021"
    files = {
        "train": ("train.json", "train_few_all.json", "train_0.json"),
        "dev": ("dev.json", "dev_few_all.json", "dev_0.json"),
        "test": ("test_public.json", "test.json"),
    }
    sizes = {"train": 12_133, "dev": 2599, "test": 2600}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/iflytek_public.zip", "19e4b19947db126f69aae18db0da2b87"
        ),
    )
    labels = tuple(map(str, range(119)))
    metrics = ("accuracy", "macro_f1")
    defaults = Defaults(model=CHINESE_MODEL, max_length=256)
    default_tokenizer = "cn-char"
