"""ChnSentiCorp, in both of its editions."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import CLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class ChnSentiCorpDataset(CLSBaseDataset):
    """Sentiment of Chinese reviews of hotels, laptops and books."""

    name = "chnsenticorp"
    lang = "zh"
    credit = "Songbo Tan, Institute of Computing Technology, Chinese Academy of Sciences"
    files = {"train": "train.tsv", "dev": "dev.tsv", "test": "test.tsv"}
    sizes = {"train": 9600, "dev": 1200, "test": 1200}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlehub-dataset/chnsenticorp.tar.gz", "fbb3217aeac76a2840d2d5cd19688b07"
        ),
    )
    column_names = (("label", "text_a"), ("index", "label", "text_a"))
    label_meanings = {"0": "negative", "1": "positive"}
    labels = tuple(label_meanings)
    metrics = ("accuracy",)
    defaults = Defaults(model=CHINESE_MODEL, max_length=256, learning_rate=5e-5)
    default_tokenizer = "cn-char"
