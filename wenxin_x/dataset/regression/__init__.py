"""Built-in sets that give texts a score."""

from wenxin_x.dataset.regression.stsb import STSBDataset

__all__ = ["STSBDataset"]
