"""CMRC 2018, in its SQuAD-style files."""

from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.dataset.base import ReadingBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class CMRC2018Dataset(ReadingBaseDataset):
    """Spans of Chinese Wikipedia. Some published offsets are wrong, and are repaired."""

    name = "cmrc2018"
    lang = "zh"
    credit = "Cui et al., EMNLP-IJCNLP 2019 (CC BY-SA 4.0)"
    files = {"train": "cmrc2018_train.json", "dev": "cmrc2018_dev.json", "trial": "cmrc2018_trial.json"}
    sizes = {"train": 10_142, "dev": 3219, "trial": 1002}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/cmrc/cmrc2018_train.json",
            "7fb714b479c7f40fbb16acabd7af0ede",
        ),
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/cmrc/cmrc2018_dev.json",
            "853b80709ff2d071f9fce196521b843c",
        ),
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/cmrc/cmrc2018_trial.json",
            "070f8ade5b15cfdb095c1fcef9cf43c1",
        ),
    )
    repair_answers = True
    known_faults = ("empty", "answers")
    metrics = ("f1", "exact_match")
    answer_scoring = "cmrc2018"
    defaults = Defaults(model=CHINESE_MODEL, max_length=512, batch_size=12, learning_rate=3e-5, epochs=2)
    default_tokenizer = "cn-char"
