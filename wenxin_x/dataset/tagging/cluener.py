"""CLUENER2020."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import TaggingBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class CLUENERDataset(TaggingBaseDataset):
    """Ten kinds of entity in Chinese news. The spans become one BIO tag a character."""

    name = "cluener"
    lang = "zh"
    credit = "Xu et al., CLUENER2020; text from THUCNews"
    files = {"train": "train.json", "dev": "dev.json", "test": "test.json"}
    sizes = {"train": 10_748, "dev": 1343, "test": 1345}
    downloads = (
        Download(
            "https://storage.googleapis.com/cluebenchmark/tasks/cluener_public.zip",
            "6dcc30e233034ecd91675182db690be187e61c5a3b5e96bf9f6b971ba8f132fa",
        ),
    )
    known_faults = ("overlaps",)
    metrics = ("f1",)
    defaults = Defaults(model=CHINESE_MODEL, max_length=64, learning_rate=5e-5)
    default_tokenizer = "cn-char"
