"""Recognising Textual Entailment, as GLUE merged it."""

from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Download


class RTEDataset(PairCLSBaseDataset):
    """Whether the first text entails the second."""

    name = "rte"
    credit = "Dagan et al. 2006; Bar-Haim et al. 2006; Giampiccolo et al. 2007; Bentivogli et al. 2009"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 2490, "dev": 277, "test": 3000}
    downloads = (
        Download(
            "https://dl.fbaipublicfiles.com/glue/data/RTE.zip",
            "6bf86de103ecd335f3441bd43574d23fef87ecc695977a63b82d5efb206556ee",
            mirrors=[
                Download("https://bj.bcebos.com/dataset/glue/RTE.zip", "bef554d0cafd4ab6743488101c638539")
            ],
        ),
    )
    labels = ("not_entailment", "entailment")
    metrics = ("accuracy",)
