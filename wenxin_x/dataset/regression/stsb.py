"""The Semantic Textual Similarity Benchmark."""

from wenxin_x.dataset.base import RegressionBaseDataset
from wenxin_x.dataset.declaration import Download


class STSBDataset(RegressionBaseDataset):
    """How alike two sentences are in meaning, from 0 to 5."""

    name = "stsb"
    credit = "Cer, Diab, Agirre, Lopez-Gazpio and Specia, SemEval-2017 Task 1"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 5749, "dev": 1500, "test": 1379}
    downloads = (
        Download(
            "https://dl.fbaipublicfiles.com/glue/data/STS-B.zip",
            "e60a6393de5a8b5b9bac5020a1554b54e3691f9d600b775bd131e613ac179c85",
            mirrors=[
                Download("https://bj.bcebos.com/dataset/glue/STS.zip", "d573676be38f1a075a5702b90ceab3de")
            ],
        ),
    )
    metrics = ("pearson", "spearman")
