"""XQuAD."""

from wenxin_x.dataset.base import ReadingBaseDataset
from wenxin_x.dataset.declaration import Defaults


class XQuADDataset(ReadingBaseDataset):
    """Part of SQuAD's dev set, translated. It has no train split; `lang` picks the file."""

    name = "xquad"
    credit = "Artetxe, Ruder and Yogatama, 2019, from SQuAD (CC BY-SA 4.0)"
    files = {"dev": "xquad.{lang}.json"}
    sizes = {"dev": 1190}
    metrics = ("f1", "exact_match")
    defaults = Defaults(max_length=384, batch_size=12, learning_rate=3e-5, epochs=2)
