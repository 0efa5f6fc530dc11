"""Built-in sets of nested entities, and of relations."""

from wenxin_x.dataset.extraction.cmeie import CMeIEDataset
from wenxin_x.dataset.extraction.conll04 import CoNLL04Dataset
from wenxin_x.dataset.extraction.genia import GENIADataset

__all__ = ["CMeIEDataset", "CoNLL04Dataset", "GENIADataset"]
