"""Resume NER."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import TaggingBaseDataset
from wenxin_x.dataset.declaration import Defaults


class ResumeNERDataset(TaggingBaseDataset):
    """Eight kinds of entity in Chinese executives' résumés, tagged BMES."""

    name = "resume_ner"
    lang = "zh"
    credit = "Zhang and Yang, ACL 2018"
    files = {"train": "train.char.bmes", "dev": "dev.char.bmes", "test": "test.char.bmes"}
    sizes = {"train": 3821, "dev": 463, "test": 477}
    metrics = ("f1",)
    defaults = Defaults(model=CHINESE_MODEL, learning_rate=5e-5)
    default_tokenizer = "cn-char"
