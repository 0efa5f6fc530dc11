"""CMeIE, from the CBLUE benchmark."""

from dataclasses import replace

from wenxin_x.data.annotations import LOOSE_TRIPLES
from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.base import RelationsBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download


class CMeIEDataset(RelationsBaseDataset):
    """44 relations in Chinese medical texts. A triple is scored by its two strings and its predicate."""

    name = "cmeie"
    lang = "zh"
    credit = "Guan et al., CMeIE, NLPCC 2020; Zhang et al., CBLUE, ACL 2022"
    files = {split: (f"CMeIE_{split}.json", f"{split}.json") for split in ("train", "dev", "test")}
    sizes = {"train": 14_339, "dev": 3585, "test": 4482}
    downloads = (
        Download(
            "https://paddlenlp.bj.bcebos.com/datasets/cblue/CMeIE.zip", "444569dfc31580c8cfa18843d0a1bd59"
        ),
    )
    defaults = Defaults(model=CHINESE_MODEL, max_length=320, batch_size=8, learning_rate=5e-5, epochs=4)
    default_tokenizer = "cn-char"

    def _task_info(self) -> TaskInfo:
        return replace(super()._task_info(), details={LOOSE_TRIPLES: True})
