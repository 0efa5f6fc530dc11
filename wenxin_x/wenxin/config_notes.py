"""Gathers a config's faults and its ignored keys by JSON path, so that each kind is reported together."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import ValidationError

from wenxin_x.errors import ConfigError, DataError
from wenxin_x.wenxin.schema import Section

logger = logging.getLogger("wenxin_x")

Parsed = TypeVar("Parsed", bound=Section)

_INERT = ("sampling_rate", "key_tag", "use_dynamic_loss_scaling", "PADDLE_IS_LOCAL", "name")
_FIX = (
    "correct the config at each path. File names in it start from the working directory, so run from the "
    "task's folder."
)
INERT = "no effect in Wenxin either"
OVERRIDDEN = "overridden by an option"


class ConfigNotes:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._faults: dict[str, None] = {}
        self.ignored: dict[str, str] = {}  # the reason, by path

    def fault(self, path: str, cause: str) -> None:
        self._faults[f"{path}: {cause}" if "\n" in cause else f"{path}: {cause.rstrip('.')}."] = None

    @contextmanager
    def faults_at(self, path: str) -> Iterator[None]:
        """Record an error of the block as a fault, and go on after the block."""
        try:
            yield
        except (ConfigError, DataError) as error:
            self.fault(path, str(error).replace("\nFix:", " Fix:"))

    def parse(self, schema: type[Parsed], raw: object, path: str) -> Parsed | None:
        if raw is None:
            self.fault(path, "this section is missing")
            return None
        try:
            section = schema.model_validate(raw)
        except ValidationError as invalid:
            for error in invalid.errors():
                steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"])
                self.fault(path + "".join(steps), _cause(error))
            return None
        self._ignore_unknown(section, path)
        return section

    def _ignore_unknown(self, value: object, path: str) -> None:
        if isinstance(value, list):
            for index, item in enumerate(value):
                self._ignore_unknown(item, f"{path}[{index}]")
        elif isinstance(value, Section):
            for key in value.model_extra or ():
                self.ignored[f"{path}.{key}"] = INERT if key in _INERT else "not a key that is read here"
            for key in type(value).model_fields:
                self._ignore_unknown(getattr(value, key), f"{path}.{key}")

    def ignore(self, path: str, section: Section | Mapping[str, Any], keys: Iterable[str], why: str) -> None:
        """List those of `keys` that the section has. A key's own keys are then not listed again."""
        given = section.model_fields_set if isinstance(section, Section) else section
        for key in keys:
            if key in given:
                self.ignore_all(f"{path}.{key}".lstrip("."), why)

    def ignore_all(self, path: str, why: str) -> None:
        if not path.startswith(tuple(f"{listed}{step}" for listed in self.ignored for step in ".[")):
            inner = (f"{path}.", f"{path}[")
            self.ignored = {key: reason for key, reason in self.ignored.items() if not key.startswith(inner)}
            self.ignored[path] = why

    def raise_faults(self, fix: str = _FIX) -> None:
        if self._faults:
            count = f"{len(self._faults)} faults" if len(self._faults) > 1 else "a fault"
            listed = "".join(f"\n  {fault}" for fault in self._faults)
            raise ConfigError(f"{self._origin} has {count}:{listed}\nFix: {fix}")

    def log_ignored(self) -> None:
        by_reason = defaultdict(list)
        for path, reason in self.ignored.items():
            by_reason[reason].append(path)
        for reason, paths in by_reason.items():
            logger.info("Ignored (%s):%s", reason, "".join(f"\n  {path}" for path in paths))


def _cause(error: Mapping[str, Any]) -> str:
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    found = json.dumps(error["input"], ensure_ascii=False, default=str)
    wanted = "Input should be an object" if error["type"] in ("model_type", "dict_type") else error["msg"]
    return f"found {found[:60]}, but {wanted.replace('Input', 'it').replace('List', 'it')}"
