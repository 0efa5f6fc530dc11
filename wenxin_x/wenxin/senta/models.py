"""Senta's classifiers. They are one network, and differ in the names of their weights and their metrics."""

from dataclasses import replace
from typing import ClassVar

from wenxin_x._support.suggest import unknown_name
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.ernie_models import ErnieClassification
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.registry import find, register
from wenxin_x.wenxin.schema import ModelConfig, TrainerConfig
from wenxin_x.wenxin.senta.scoring import CHOICES, METRIC_KEY, RANKING


class SentaClassification(ErnieClassification):
    replaceable = True
    fixed_metric: ClassVar[str | None] = None  # None leaves the choice to `trainer.metric`


@register
class ErnieOneSentClassificationCh(SentaClassification):
    """Senta calls the head's weights `_cls_out_w` and `_cls_out_b`, as in the next two."""


@register
class ErnieOneSentClassificationEn(SentaClassification):
    pass


@register
class RobertaOneSentClassificationEn(SentaClassification):
    """Its positions start from 0, as Senta's readers give them, and not from RoBERTa's usual 2."""


@register
class RobertaClassification(ErnieClassification):
    replaceable = True


@register
class ErnieTwoSentClassificationCh(SentaClassification):
    """Senta calls the head's weights `cls_out_w` and `cls_out_b`, as in the next."""

    fixed_metric = RANKING


@register
class ErnieTwoSentClassificationEn(SentaClassification):
    pass


def with_metric(notes: ConfigNotes, design: Design, config: ModelConfig, trainer: TrainerConfig) -> Design:
    """Record which of Senta's metrics a model is scored by, and refuse the losses that it does not have."""
    model = find(WenxinNetwork.kind, design.type)
    if not issubclass(model, SentaClassification):
        notes.ignore("trainer", trainer, ["metric"], "only Senta's classifiers read it")
        return design
    for key in ("is_regression", "use_bce"):
        if (config.model_extra or {}).get(key):
            notes.fault(f"model.{key}", "only classification with cross-entropy is supported; turn this off")
    if [head.kind for head in design.heads] != ["label"]:
        notes.fault("model.type", f"{design.type} learns one label field; for more, use ErnieClassification")
    if model.fixed_metric:
        notes.ignore("trainer", trainer, ["metric"], "this model has metrics of its own")
    elif trainer.metric not in CHOICES:
        with notes.faults_at("trainer.metric"):
            raise unknown_name("metric", str(trainer.metric), CHOICES)
    return replace(design, settings=design.settings | {METRIC_KEY: model.fixed_metric or trainer.metric})
