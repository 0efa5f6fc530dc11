"""Built-in sets that find a question's answer in a passage."""

from wenxin_x.dataset.reading_comprehension.cmrc2018 import CMRC2018Dataset
from wenxin_x.dataset.reading_comprehension.dureader import DuReaderDataset
from wenxin_x.dataset.reading_comprehension.dureader_robust import DuReaderRobustDataset
from wenxin_x.dataset.reading_comprehension.squad import SquadDataset, SquadV2Dataset
from wenxin_x.dataset.reading_comprehension.xquad import XQuADDataset

__all__ = [
    "CMRC2018Dataset",
    "DuReaderDataset",
    "DuReaderRobustDataset",
    "SquadDataset",
    "SquadV2Dataset",
    "XQuADDataset",
]
