"""Built-in sets that give two texts a label."""

from wenxin_x.dataset.pair_classification.afqmc import AFQMCDataset
from wenxin_x.dataset.pair_classification.cmnli import CMNLIDataset
from wenxin_x.dataset.pair_classification.lcqmc import LCQMCDataset
from wenxin_x.dataset.pair_classification.mnli import MNLIDataset
from wenxin_x.dataset.pair_classification.mrpc import MRPCDataset
from wenxin_x.dataset.pair_classification.ocnli import OCNLIDataset
from wenxin_x.dataset.pair_classification.qnli import QNLIDataset
from wenxin_x.dataset.pair_classification.qqp import QQPDataset
from wenxin_x.dataset.pair_classification.rte import RTEDataset
from wenxin_x.dataset.pair_classification.wnli import WNLIDataset

__all__ = [
    "AFQMCDataset",
    "CMNLIDataset",
    "LCQMCDataset",
    "MNLIDataset",
    "MRPCDataset",
    "OCNLIDataset",
    "QNLIDataset",
    "QQPDataset",
    "RTEDataset",
    "WNLIDataset",
]
