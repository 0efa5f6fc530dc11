"""Built-in sets that give one text a label, or several."""

from wenxin_x.dataset.classification.ag_news import AgNewsDataset
from wenxin_x.dataset.classification.banking77 import Banking77Dataset
from wenxin_x.dataset.classification.chnsenticorp import ChnSentiCorpDataset
from wenxin_x.dataset.classification.cola import CoLADataset, Coladataset, CoLAPublicDataset
from wenxin_x.dataset.classification.dbpedia import DBpediaDataset
from wenxin_x.dataset.classification.goemotions import GoEmotionsDataset
from wenxin_x.dataset.classification.iflytek import IflytekDataset
from wenxin_x.dataset.classification.sst2 import SST2Dataset
from wenxin_x.dataset.classification.tnews import TnewsDataset
from wenxin_x.dataset.classification.yelp import YelpFullDataset, YelpPolarityDataset

__all__ = [
    "AgNewsDataset",
    "Banking77Dataset",
    "ChnSentiCorpDataset",
    "CoLADataset",
    "CoLAPublicDataset",
    "Coladataset",
    "DBpediaDataset",
    "GoEmotionsDataset",
    "IflytekDataset",
    "SST2Dataset",
    "TnewsDataset",
    "YelpFullDataset",
    "YelpPolarityDataset",
]
