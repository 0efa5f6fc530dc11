"""Quora Question Pairs."""

from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Download


class QQPDataset(PairCLSBaseDataset):
    """Whether two questions ask the same thing. The first release has rows broken across lines."""

    name = "qqp"
    credit = "Iyer, Dandekar and Csernai (Quora), 2017"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"dev": 40_430, "test": 390_965}  # the size of train depends on the release
    downloads = (Download("https://dataset.bj.bcebos.com/glue/QQP.zip", "884bf26e39c783d757acc510a2a516ef"),)
    label_meanings = {"0": "not_duplicate", "1": "duplicate"}
    labels = tuple(label_meanings)
    known_faults = ("empty", "columns")
    metrics = ("accuracy", "f1")
