"""Built-in sets that give each word a tag."""

from wenxin_x.dataset.tagging.cluener import CLUENERDataset
from wenxin_x.dataset.tagging.conll2003 import CoNLL2003Dataset
from wenxin_x.dataset.tagging.msra_ner import MSRANERDataset
from wenxin_x.dataset.tagging.resume_ner import ResumeNERDataset
from wenxin_x.dataset.tagging.ud_ewt import UDEWTDataset
from wenxin_x.dataset.tagging.wnut17 import WNUT17Dataset

__all__ = [
    "CLUENERDataset",
    "CoNLL2003Dataset",
    "MSRANERDataset",
    "ResumeNERDataset",
    "UDEWTDataset",
    "WNUT17Dataset",
]
