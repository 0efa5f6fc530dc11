"""Resume NER."""

from wenxin_x.data.download import files_at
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
    downloads = files_at(
        "https://raw.githubusercontent.com/jiesutd/LatticeLSTM/master/ResumeNER",
        {
            "train.char.bmes": "93b9bb0be5dd4730121587f9dc1378de3fbbe55cba1c575edec271f822c27be7",
            "dev.char.bmes": "1b0d67153e6e8543e9444936ed1b107bd843078c282533898085e1a9aa293952",
            "test.char.bmes": "c4a9f42622819a4b59f66e184d446ebfa89b2f1dbba06e11d70675e59fe7e79b",
        },
    )
    metrics = ("f1",)
    defaults = Defaults(model=CHINESE_MODEL, learning_rate=5e-5)
    default_tokenizer = "cn-char"
