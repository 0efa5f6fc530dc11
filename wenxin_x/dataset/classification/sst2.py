"""The Stanford Sentiment Treebank, in GLUE's two-class form."""

from wenxin_x.dataset.base import CLSBaseDataset
from wenxin_x.dataset.declaration import Download


class SST2Dataset(CLSBaseDataset):
    """Sentiment of phrases from film reviews."""

    name = "sst2"
    credit = "Socher et al., EMNLP 2013; reviews collected by Pang and Lee"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 67_349, "dev": 872, "test": 1821}
    downloads = (
        Download(
            "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip",
            "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa",
            mirrors=[
                Download("https://bj.bcebos.com/dataset/glue/SST.zip", "9f81648d4199384278b86e315dac217c")
            ],
        ),
    )
    label_meanings = {"0": "negative", "1": "positive"}
    labels = tuple(label_meanings)
    metrics = ("accuracy",)
