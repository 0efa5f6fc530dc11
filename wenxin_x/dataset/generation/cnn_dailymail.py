"""CNN/DailyMail."""

from wenxin_x.dataset._recipes import GENERATION_MODEL
from wenxin_x.dataset.base import GenerateBaseDataset
from wenxin_x.dataset.declaration import Defaults


class CNNDailyMailDataset(GenerateBaseDataset):
    """Highlights of news articles, in the columns `article` and `highlights` (or `summary`)."""

    name = "cnn_dailymail"
    credit = "Hermann et al., NeurIPS 2015; See, Liu and Manning, ACL 2017"
    sizes = {"train": 287_113, "dev": 13_368, "test": 11_490}
    _hub_copy = "hf:abisee/cnn_dailymail:3.0.0"
    column_names = ("article", "summary", "id")
    known_faults = ("empty",)
    metrics = ("rouge_l", "bleu")
    defaults = Defaults(model=GENERATION_MODEL, max_length=512, batch_size=16, learning_rate=3e-4)
