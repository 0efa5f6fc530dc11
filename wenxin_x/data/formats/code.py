"""Fingerprints a user's function by its code: editing it rebuilds the cache, and moving it does not."""

import functools
import hashlib
import inspect
import pickle
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any


def code_fingerprint(function: object, *, with_state: bool = True) -> str:
    """Hash the bytecode and constants; `with_state` adds the helpers, globals and closures that it uses."""
    target = getattr(function, "__code__", type(function).__qualname__) if not with_state else function
    return hashlib.sha256(repr(_describe(target, {})).encode(errors="backslashreplace")).hexdigest()


def method_code(owner: object, method: str) -> dict[str, object]:
    """A method, and the members that it reaches through `self`; the rest of the object is not its concern."""
    code: dict[str, object] = {}
    waiting = [method]
    for name in waiting:
        member = inspect.getattr_static(owner, name)  # evaluating a property might build the data set
        code[name] = member = getattr(owner, name) if getattr(member, "is_constant", False) else member
        for used in _code_names(getattr(member, "fget", getattr(member, "__func__", member))):
            is_member = inspect.getattr_static(owner, used, None) is not None
            if is_member and used not in waiting and not used.startswith("__"):
                waiting.append(used)
    return code


def _describe(value: Any, seen: dict[int, object]) -> Any:
    if value is None or isinstance(value, str | bytes | int | float | complex):
        return value
    if isinstance(value, re.Pattern):
        return "pattern", value.pattern, value.flags
    if isinstance(value, set | frozenset):  # their order follows the hash seed
        return sorted(repr(_describe(item, dict(seen))) for item in value)
    if isinstance(value, tuple):
        return [_describe(item, seen) for item in value]
    if id(value) in seen:
        return "seen", list(seen).index(id(value))
    seen[id(value)] = value  # held, so that its id is not used again
    if isinstance(value, list):
        return [_describe(item, seen) for item in value]
    if isinstance(value, Mapping):
        return [(_describe(key, seen), _describe(item, seen)) for key, item in value.items()]
    if isinstance(value, CodeType):
        constants = _describe(value.co_consts, seen)
        return value.co_code, value.co_exceptiontable, value.co_names, constants
    if isinstance(value, FunctionType):
        return _describe_function(value, seen)
    if isinstance(value, MethodType):
        return _describe((value.__func__, value.__self__), seen)
    if isinstance(value, BuiltinFunctionType):  # such as PATTERN.sub
        return value.__qualname__, _describe(value.__self__, seen)
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, value.keywords), seen)
    if isinstance(value, ModuleType):
        # An upgrade of ours must not orphan the cache of a hook that mentions `wenxin_x`.
        return value.__name__, "" if value.__name__ == "wenxin_x" else str(getattr(value, "__version__", ""))
    if isinstance(value, type):
        return _describe_class(value, seen)
    for wrapped in ("__wrapped__", "fget"):  # lru_cache, staticmethod, property
        if hasattr(value, wrapped):
            return _describe(getattr(value, wrapped), seen)
    return _describe_object(value, seen)


def _describe_function(function: FunctionType, seen: dict[int, object]) -> Any:
    cells = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            cells.append(cell.cell_contents)
    used: list[object] = []
    if not _is_installed(function.__module__):
        names = _code_names(function)
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        own_modules = [
            item
            for item in (*used, *cells)
            if isinstance(item, ModuleType) and not _is_installed(item.__name__)
        ]
        used += [vars(module)[name] for module in own_modules for name in names if name in vars(module)]
    return _describe((function.__code__, function.__defaults__, function.__kwdefaults__, cells, used), seen)


def _describe_class(kind: type, seen: dict[int, object]) -> Any:
    if _is_installed(kind.__module__):
        return kind.__module__, kind.__qualname__
    members = {
        name: member
        for name, member in vars(kind).items()
        if not name.startswith(("__", "_abc")) or name in ("__call__", "__init__")
    }
    return _describe((members, kind.__bases__), seen)


def _describe_object(value: Any, seen: dict[int, object]) -> Any:
    kind = _describe(type(value), seen)
    if not _is_installed(type(value).__module__) and hasattr(value, "__dict__"):
        return kind, _describe(vars(value), seen)
    try:
        return kind, hashlib.sha256(pickle.dumps(value, protocol=4)).hexdigest()
    except Exception:  # any __reduce__ may raise anything
        # The repr usually holds an address: a rebuild in every process is better than a stale hit.
        return kind, repr(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_installed(module_name: str | None) -> bool:
    """Whether the module is Python's, a library's or ours, whose own globals are not followed."""
    top = (module_name or "").partition(".")[0]
    if top in sys.stdlib_module_names or top == "wenxin_x":
        return True
    file = getattr(sys.modules.get(top), "__file__", None)
    libraries = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    return file is not None and any(Path(file).is_relative_to(folder) for folder in libraries)


def _code_names(function: object) -> list[str]:
    """The globals and attributes that a function mentions."""
    code = getattr(function, "__code__", None)
    return sorted(set(_names(code))) if isinstance(code, CodeType) else []
