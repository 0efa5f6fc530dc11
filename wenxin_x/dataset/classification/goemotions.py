"""GoEmotions."""

from wenxin_x.data.download import files_at
from wenxin_x.dataset._recipes import numbered
from wenxin_x.dataset.base import MultiLabelBaseDataset
from wenxin_x.dataset.declaration import Defaults


class GoEmotionsDataset(MultiLabelBaseDataset):
    """The emotions of Reddit comments: one or more of 27, or neutral."""

    name = "goemotions"
    credit = "Demszky et al., ACL 2020, and their raters (CC BY 4.0)"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 43_410, "dev": 5426, "test": 5427}
    downloads = files_at(
        "https://github.com/google-research/google-research/raw/master/goemotions/data",
        {
            "train.tsv": "1c254a142be5c00e80d819b9ae1bbd36d94b2eeb8f4b1271846508d57e57d9c5",
            "dev.tsv": "575489c079c9de1097062a01738f998590d6b7ead66dd1c9fd1d2ba01fd8bc62",
            "test.tsv": "0587b2dd8b27b97352adbfc3fb083d46005c8946657fdc2b1ca8b1cc7f1f8be4",
        },
    )
    quoted_tsv = True
    column_names = ("text", "labels", "id")
    label_meanings = numbered(
        "admiration amusement anger annoyance approval caring confusion curiosity desire disappointment "
        "disapproval disgust embarrassment excitement fear gratitude grief joy love nervousness optimism "
        "pride realization relief remorse sadness surprise neutral"
    )
    labels = tuple(label_meanings)
    metrics = ("macro_f1", "f1")
    defaults = Defaults(max_length=64, batch_size=16, learning_rate=5e-5, epochs=4)
