"""MSRA's named entities, in ERNIE's and PaddleNLP's layouts or as columns."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import TaggingBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class MSRANERDataset(TaggingBaseDataset):
    """People, places and organisations in Chinese news."""

    name = "msra_ner"
    lang = "zh"
    credit = "Microsoft Research Asia; Levow, SIGHAN 2006"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 45_000, "test": 3442}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/msra_ner.tar.gz", "f1aadbbf328ea2fa50c9c2b56db0d31e"
        ),
    )
    column_names = (("words", "tags"), ("index", "words", "tags"))
    metrics = ("f1",)
    defaults = Defaults(model=CHINESE_MODEL, learning_rate=5e-5)
    default_tokenizer = "cn-char"
