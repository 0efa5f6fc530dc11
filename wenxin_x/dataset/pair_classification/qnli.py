"""GLUE's question-answering entailment task."""

from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Download


class QNLIDataset(PairCLSBaseDataset):
    """Whether the sentence answers the question."""

    name = "qnli"
    credit = "Wang et al., GLUE, ICLR 2019, from SQuAD (Rajpurkar et al. 2016)"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 104_743, "dev": 5463, "test": 5463}
    downloads = (
        Download(
            "https://dl.fbaipublicfiles.com/glue/data/QNLIv2.zip",
            "e634e78627a29adaecd4f955359b22bf5e70f2cbd93b493f2d624138a0c0e5f5",
            mirrors=[
                Download("https://bj.bcebos.com/dataset/glue/QNLI.zip", "b4efd6554440de1712e9b54e14760e82")
            ],
        ),
    )
    labels = ("not_entailment", "entailment")
    metrics = ("accuracy",)
