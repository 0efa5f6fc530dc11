"""Runs the JSON configs of Baidu's Wenxin ERNIE toolkit. See docs/migration.md."""

from wenxin_x.wenxin import ernie_models, word_models  # noqa: F401  (they register their models)
from wenxin_x.wenxin.check_readers import open_reader
from wenxin_x.wenxin.constants import (
    DataShape,
    EmbeddingType,
    FieldLength,
    FleetMode,
    InstanceName,
    MaxTruncation,
)
from wenxin_x.wenxin.conversion import convert_model
from wenxin_x.wenxin.extraction import reader as _extraction  # noqa: F401  (it registers IEReader)
from wenxin_x.wenxin.fields import FieldReader
from wenxin_x.wenxin.infilling import network as _infilling  # noqa: F401  (it registers ERNIE-GEN)
from wenxin_x.wenxin.model import ClassificationModel
from wenxin_x.wenxin.prediction import predict
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.registry import register
from wenxin_x.wenxin.senta import models as _senta_models  # noqa: F401  (these register Senta's classes)
from wenxin_x.wenxin.senta import readers as _senta_readers  # noqa: F401
from wenxin_x.wenxin.senta import tokenizers as _senta_tokenizers  # noqa: F401
from wenxin_x.wenxin.tokenizers import Tokenizer
from wenxin_x.wenxin.training import train, upgrade_model

__all__ = [
    "BasicDataSetReader",
    "ClassificationModel",
    "DataShape",
    "EmbeddingType",
    "FieldLength",
    "FieldReader",
    "FleetMode",
    "InstanceName",
    "MaxTruncation",
    "Tokenizer",
    "convert_model",
    "open_reader",
    "predict",
    "register",
    "train",
    "upgrade_model",
]
