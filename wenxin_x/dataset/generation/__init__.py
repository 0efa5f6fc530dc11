"""Built-in sets that turn one text into another."""

from wenxin_x.dataset.generation.cnn_dailymail import CNNDailyMailDataset
from wenxin_x.dataset.generation.e2e_nlg import E2EDataset
from wenxin_x.dataset.generation.multi30k import Multi30kDataset
from wenxin_x.dataset.generation.xsum import XSUMDataset

__all__ = ["CNNDailyMailDataset", "E2EDataset", "Multi30kDataset", "XSUMDataset"]
