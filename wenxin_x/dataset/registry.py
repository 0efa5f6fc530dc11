"""The tasks that can be named on the command line: the built-in sets, then the families."""

from importlib import import_module
from typing import Any

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.task import FAMILIES
from wenxin_x.dataset import base

_PACKAGES = (
    "classification",
    "pair_classification",
    "regression",
    "tagging",
    "extraction",
    "reading_comprehension",
    "generation",
)


def _built_in() -> list[type[base.Dataset]]:
    packages = [import_module(f"wenxin_x.dataset.{name}") for name in _PACKAGES]
    return [getattr(package, name) for package in packages for name in package.__all__]


def family_class(name: str) -> type[base.Dataset]:
    """Return the data set that reads a user's own files."""
    return type(name, (base.FamilyDataset,), {"name": name, "family": name})


def task_classes() -> dict[str, type[base.Dataset]]:
    classes = {kind.name: kind for kind in _built_in()}
    for name in FAMILIES.names():
        classes.setdefault(name, family_class(name))
    return classes


def dataset_class(task: str) -> type[base.Dataset]:
    """Return the class of a built-in set or a family. Case, hyphens and underscores do not matter."""
    classes = task_classes()
    for name, kind in classes.items():
        if _spelling(name) == _spelling(task):
            return kind
    raise unknown_name("task", task, classes)


def list_tasks() -> list[dict[str, Any]]:
    """Describe each built-in set."""
    return [
        {
            "name": name,
            "family": kind.family,
            "lang": kind.lang,
            "metrics": list(kind.metrics),
            "model": kind.defaults.model,
            "downloads": bool(kind.downloads or kind._hub_copy),
            "sources": [item.url for item in kind.downloads] or list(filter(None, [kind._hub_copy])),
            "withheld": kind._withheld,
            "credit": kind.credit,
        }
        for name, kind in task_classes().items()
        if name != kind.family
    ]


def _spelling(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
