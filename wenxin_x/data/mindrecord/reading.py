"""MindRecord files as a source."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from wenxin_x.data.mindrecord.process import run_mindspore
from wenxin_x.errors import DataError


def read_mindrecord(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Stream the rows of a MindRecord file, and of the other shards of its set, in order.

    Arrays come as lists. A bytes field comes as text if it is UTF-8.
    """
    import pyarrow as pa

    def fault(cause: str) -> DataError:
        return DataError(
            f"{path}: MindSpore cannot read this MindRecord file ({cause}).\n"
            "Fix: copy the file again together with its .db index, or write it again."
        )

    for needed in (Path(path), Path(f"{os.fspath(path)}.db")):
        if not needed.is_file():
            raise fault(f"{needed.name} is missing")
    # A broken stream means that the helper failed, and it knows why.
    with run_mindspore(["read", Path(path)], fault) as output, suppress(pa.ArrowInvalid, OSError):
        for batch in pa.ipc.open_stream(output):
            for row in batch.to_pylist():
                yield {name: _text_if_possible(value) for name, value in row.items()}


def _text_if_possible(value: Any) -> Any:
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value
