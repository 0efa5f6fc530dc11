"""The classes that a config can name: ours, and those that users register."""

import importlib.util
import sys
import zlib
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, TypeVar, overload

from wenxin_x.errors import ConfigError

Registered = TypeVar("Registered", bound="type[Component]")

_classes: dict[str, dict[str, Any]] = {}


class Component:
    kind: ClassVar[str]  # each kind has names of its own
    # For a class that came after the first release, whose users may have registered its name themselves.
    replaceable: ClassVar[bool] = False


@overload
def register(target: Registered, /) -> Registered: ...
@overload
def register(target: str, /) -> Callable[[Registered], Registered]: ...
def register(target: Any, /) -> Any:
    """Let configs name a class: `@register` uses the class's own name, and `@register("Name")` another."""
    if isinstance(target, str):
        return lambda cls: _add(target, cls)
    return _add(getattr(target, "__name__", ""), target)


def _add(name: str, cls: Any) -> Any:
    if not (isinstance(cls, type) and issubclass(cls, Component)):
        raise ConfigError(
            f"{cls!r} cannot be registered.\nFix: derive it from FieldReader, BasicDataSetReader, Tokenizer "
            "or ClassificationModel."
        )
    known = _classes.setdefault(cls.kind, {})
    if name in known and is_built_in(known[name]) and not known[name].replaceable:
        raise ConfigError(f"{name} is a built-in {cls.kind}.\nFix: register yours under another name.")
    known[name] = cls
    return cls


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("wenxin_x.")


def find(kind: str, name: str) -> Any:
    known = _classes[kind]
    if name not in known:
        nearest = get_close_matches(name, known, n=1)
        hint = f"did you mean {nearest[0]}?" if nearest else f"use one of {', '.join(known)}."
        raise ConfigError(f"no {kind} is called {name!r}; {hint} Load classes of your own with --plugin.")
    return known[name]


def load_plugins(files: Iterable[str | PathLike[str]]) -> None:
    """Run Python files, so that they register their classes."""
    for file in files:
        path = Path(file).resolve()
        name = f"wenxin_plugin_{zlib.crc32(bytes(path)):x}"
        spec = importlib.util.spec_from_file_location(name, path)
        if not (path.is_file() and spec and spec.loader):
            raise ConfigError(f"{file} is not a Python file.\nFix: give --plugin a path that ends in .py.")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def plugin_files(classes: Iterable[type]) -> list[str]:
    """Return what another process must load to find these classes."""
    files: dict[str, None] = {}
    for cls in classes:
        if not is_built_in(cls):
            if not (file := getattr(sys.modules.get(cls.__module__), "__file__", None)):
                raise ConfigError(
                    f"This run needs a second process, which cannot find {cls.__name__} because it is in no "
                    "file.\nFix: move the class into a .py file, and import that."
                )
            files[str(Path(file).resolve())] = None
    return list(files)
