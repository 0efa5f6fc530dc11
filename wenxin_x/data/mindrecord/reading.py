"""MindRecord files as a source. MindSpore works in its own process, since it cannot share Paddle's."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wenxin_x._support.processes import Helper, ProcessError
from wenxin_x.errors import ConfigError, DataError, WenxinXError


def run_mindspore(action: str, fault: Callable[[str], WenxinXError], **paths: str) -> Iterator[Any]:
    """Yield the messages of a function of `wenxin_x_mindspore.records`, or raise `fault` of its failure."""
    if find_spec("mindspore") is None:
        raise ConfigError(
            "MindRecord files need MindSpore, which is not installed.\n"
            'Fix: install the extra; in a checkout of wenxin-x, run pip install ".[mindspore]".'
        )
    try:
        with Helper() as helper:
            yield from helper.messages(f"wenxin_x_mindspore.records:{action}", **paths)
    except (ProcessError, OSError) as error:
        # MindSpore wraps a message in banners and a C++ stack.
        message = str(error).partition("- C++ Call Stack")[0].rpartition("Error Message:")[2]
        raise fault(" ".join(word for word in message.split() if word.strip("-"))) from error


def read_mindrecord(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Stream the rows of a MindRecord file, and of the other shards of its set, in order.

    Arrays come as lists. A bytes field comes as text if it is UTF-8.
    """

    def fault(cause: str) -> DataError:
        return DataError(
            f"{path}: MindSpore cannot read this MindRecord file ({cause}).\n"
            "Fix: copy the file again together with its .db index, or write it again."
        )

    for needed in (Path(path), Path(f"{os.fspath(path)}.db")):
        if not needed.is_file():
            raise fault(f"{needed.name} is missing")
    for rows in run_mindspore("read", fault, path=os.fspath(path)):
        for row in rows:
            yield {name: _restored(value) for name, value in row.items()}


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        value = bytes.fromhex(value["bytes"])
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value
