"""The Winograd Schema Challenge, as GLUE recast it."""

from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class WNLIDataset(PairCLSBaseDataset):
    """Whether the second sentence resolves the first one's pronoun rightly."""

    name = "wnli"
    credit = "Levesque, Davis and Morgenstern, The Winograd Schema Challenge; recast by GLUE"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 635, "dev": 71, "test": 146}
    downloads = (
        Download(
            "https://dl.fbaipublicfiles.com/glue/data/WNLI.zip",
            "ae0e8e4d16f4d46d4a0a566ec7ecceccfd3fbfaa4a7a4b4e02848c0f2561ac46",
            mirrors=[
                Download("https://bj.bcebos.com/dataset/glue/WNLI.zip", "a1b4bd2861017d302d29e42139657a42")
            ],
        ),
    )
    label_meanings = {"0": "not_entailment", "1": "entailment"}
    labels = tuple(label_meanings)
    metrics = ("accuracy",)
    defaults = Defaults(epochs=5)
