"""The Multi-Genre Natural Language Inference corpus."""

from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Download


class MNLIDataset(PairCLSBaseDataset):
    """Three-way entailment. Training evaluates on the matched genres."""

    name = "mnli"
    credit = "Williams, Nangia and Bowman, NAACL 2018"
    files = {
        "train": "train.tsv",
        "dev_matched": "dev_matched.tsv",
        "dev_mismatched": "dev_mismatched.tsv",
        "test_matched": "test_matched.tsv",
        "test_mismatched": "test_mismatched.tsv",
    }
    sizes = {
        "train": 392_702,
        "dev_matched": 9815,
        "dev_mismatched": 9832,
        "test_matched": 9796,
        "test_mismatched": 9847,
    }
    downloads = (
        Download(
            "https://dl.fbaipublicfiles.com/glue/data/MNLI.zip",
            "e7c1d896d26ed6caf700110645df426cc2d8ebf02a5ab743d5a5c68ac1c83633",
            mirrors=[
                Download("https://bj.bcebos.com/dataset/glue/MNLI.zip", "e343b4bdf53f927436d0792203b9b9ff")
            ],
        ),
    )
    labels = ("contradiction", "neutral", "entailment")
    known_faults = ("empty",)
    metrics = ("accuracy",)
