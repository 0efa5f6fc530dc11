"""TNEWS, from CLUE or FewCLUE."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset._recipes import numbered
from wenxin_x.dataset.base import CLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class TnewsDataset(CLSBaseDataset):
    """Topics of Chinese news titles."""

    name = "tnews"
    lang = "zh"
    credit = "Xu et al., CLUE, 2020, and FewCLUE, 2021"
    files = {
        "train": ("train.json", "train_few_all.json"),
        "dev": ("dev.json", "dev_few_all.json"),
        "test": ("test_public.json", "test.json"),
    }
    sizes = {"train": 53_360, "dev": 10_000, "test": 10_000}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/tnews_public.zip", "38186ed0a751bc33e3ae0c1b59319777"
        ),
    )
    label_meanings = {
        **numbered("story culture entertainment sports finance", start=100),
        **numbered("house car education technology military", start=106),
        **numbered("travel world stock agriculture game", start=112),
    }
    labels = tuple(label_meanings)
    metrics = ("accuracy", "macro_f1")
    defaults = Defaults(model=CHINESE_MODEL)
    default_tokenizer = "cn-char"
