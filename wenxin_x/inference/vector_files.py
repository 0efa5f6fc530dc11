"""Writes vectors to a file as they are made."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.examples import Example
from wenxin_x.errors import ConfigError
from wenxin_x.inference.writers import write_json_lines
from wenxin_x.networks import Weights

FORMATS = ("npy", "parquet", "jsonl")


class Embedded(NamedTuple):
    """Some texts, in order."""

    examples: list[Example]
    vectors: Weights  # [examples, width]
    truncated: int  # how many were cut to the length limit


def vector_format(output: Path, wanted: str | None) -> str:
    if wanted is not None and wanted not in FORMATS:
        raise unknown_name("format of vectors", wanted, FORMATS)
    ending = output.suffix.lower().removeprefix(".")
    if wanted is None and ending not in FORMATS:
        raise ConfigError(
            f"{output}: its name does not say in which format to write the vectors.\n"
            f"Fix: end it in {', '.join(f'.{each}' for each in FORMATS)}, or give --format."
        )
    return wanted or ending


def write_vectors(path: Path, format: str, chunks: Iterable[Embedded], width: int) -> None:
    if format == "npy":
        _write_array(path, chunks, width)
    elif format == "jsonl":
        write_json_lines(path, _records(chunks))
    else:
        _write_table(path, chunks, width)


def _write_array(path: Path, chunks: Iterable[Embedded], width: int) -> None:
    def write_header(file: BinaryIO, rows: int) -> None:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
        np.lib.format.write_array_header_1_0(file, header)

    with path.open("wb") as file:
        write_header(file, rows := 0)
        for chunk in chunks:
            file.write(chunk.vectors.astype("<f4", copy=False).tobytes())
            rows += len(chunk.vectors)
        file.seek(0)
        write_header(file, rows)  # NumPy pads a header so that the first size can grow in place


def _records(chunks: Iterable[Embedded]) -> Iterator[dict[str, Any]]:
    for examples, vectors, _ in chunks:
        # Nine digits restore a float32 exactly, where Python would write seventeen.
        for example, values in zip(examples, vectors.tolist(), strict=True):
            named = {} if example.id is None else {"id": example.id}
            yield named | {"text": example.text, "vector": [float(f"{value:.9g}") for value in values]}


def _write_table(path: Path, chunks: Iterable[Embedded], width: int) -> None:
    """A column's type must be known before the first row, so ids are text, which any of them can be."""
    import pyarrow as pa

    from wenxin_x.inference.parquet import write_parquet

    rows = (
        (example.id, example.text, vector)
        for examples, vectors, _ in chunks
        for example, vector in zip(examples, vectors, strict=True)
    )
    write_parquet(
        path, ("id", "text", "vector"), rows, [pa.string(), pa.string(), pa.list_(pa.float32(), width)]
    )
