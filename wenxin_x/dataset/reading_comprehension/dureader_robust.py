"""DuReader-robust."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import ReadingBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class DuReaderRobustDataset(ReadingBaseDataset):
    """Search questions about Chinese web pages. Its dev answers have no offsets."""

    name = "dureader_robust"
    lang = "zh"
    credit = "Tang et al., ACL 2021 (Baidu; non-commercial research and teaching only)"
    files = {
        "train": ("train.json", "demo_train.json"),
        "dev": ("dev.json", "demo_dev.json"),
        "test": "test.json",
    }
    sizes = {"train": 14_520, "dev": 1417}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/dureader_robust-data.tar.gz",
            "82f3d191a115ec17808856866787606e",
        ),
    )
    repair_answers = True
    known_faults = ("empty", "answers")
    metrics = ("f1", "exact_match")
    answer_scoring = "dureader_robust"
    defaults = Defaults(model=CHINESE_MODEL, max_length=512, batch_size=12, learning_rate=3e-5, epochs=2)
    default_tokenizer = "cn-char"
