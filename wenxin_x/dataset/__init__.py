"""Data set classes. The bases are here; the built-in sets are in one package for each family."""

from wenxin_x.dataset.base import (
    CLSBaseDataset,
    Dataset,
    EmbeddingBaseDataset,
    GenerateBaseDataset,
    MultiLabelBaseDataset,
    PairCLSBaseDataset,
    ReadingBaseDataset,
    RegressionBaseDataset,
    RelationsBaseDataset,
    SpansBaseDataset,
    TaggingBaseDataset,
)

__all__ = [
    "CLSBaseDataset",
    "Dataset",
    "EmbeddingBaseDataset",
    "GenerateBaseDataset",
    "MultiLabelBaseDataset",
    "PairCLSBaseDataset",
    "ReadingBaseDataset",
    "RegressionBaseDataset",
    "RelationsBaseDataset",
    "SpansBaseDataset",
    "TaggingBaseDataset",
]
