"""Feeds a scorer from plain lists."""

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.scoring import make_scorer


def scored(family, targets, predictions, *, labels=(), text="", metrics=(), **task):
    scorer = make_scorer(TaskInfo(name=family, family=family, metrics=metrics, **task), labels)
    for target, prediction in zip(targets, predictions, strict=True):
        scorer.add(Example(text, target), prediction)
    return scorer
