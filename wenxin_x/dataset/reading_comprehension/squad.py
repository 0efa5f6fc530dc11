"""The Stanford Question Answering Dataset."""

from wenxin_x.dataset.base import ReadingBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class SquadDataset(ReadingBaseDataset):
    """Version 1.1: every answer is a span of a Wikipedia paragraph."""

    name = "squad"
    credit = "Rajpurkar, Zhang, Lopyrev and Liang, EMNLP 2016 (CC BY-SA 4.0)"
    files = {"train": "train-v1.1.json", "dev": "dev-v1.1.json"}
    sizes = {"train": 87_599, "dev": 10_570}
    downloads = (
        Download(
            "https://rajpurkar.github.io/SQuAD-explorer/dataset/train-v1.1.json",
            "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
        ),
        Download(
            "https://rajpurkar.github.io/SQuAD-explorer/dataset/dev-v1.1.json",
            "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
        ),
    )
    metrics = ("f1", "exact_match")
    answer_scoring = "squad"
    defaults = Defaults(max_length=384, batch_size=12, learning_rate=3e-5, epochs=2)


class SquadV2Dataset(ReadingBaseDataset):
    """Version 2.0 adds questions that the paragraph does not answer."""

    name = "squad_v2"
    credit = "Rajpurkar, Jia and Liang, ACL 2018 (CC BY-SA 4.0)"
    files = {"train": "train-v2.0.json", "dev": "dev-v2.0.json"}
    sizes = {"train": 130_319, "dev": 11_873}
    downloads = (
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/squad/train-v2.0.json",
            "62108c273c268d70893182d5cf8df740",
        ),
        Download(
            "https://bj.bcebos.com/paddlenlp/datasets/squad/dev-v2.0.json", "246adae8b7002f8679c027697b0b7cf8"
        ),
    )
    metrics = ("f1", "exact_match")
    answer_scoring = "squad"
    defaults = Defaults(max_length=384, batch_size=12, learning_rate=3e-5, epochs=2)
