"""Records from things that are not text files: Parquet, MindRecord, `datasets`, pandas and Python lists."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wenxin_x._support.hub import hub_answers
from wenxin_x.data.formats.hidden_labels import NoClass
from wenxin_x.data.formats.limits import check_columns
from wenxin_x.data.formats.options import ReadOptions
from wenxin_x.errors import ConfigError, DataError

_BATCH_ROWS = 1024


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance() without importing a slow library that the user has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def parquet_records(path: Path, *, label_names: bool = True) -> Iterator[dict[str, Any]]:
    import json

    with _parquet_file(path) as file:
        stored = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = stored.get("info", {}).get("features", {}) if label_names else {}
        yield from _named_labels((batch.to_pylist() for batch in file.iter_batches(_BATCH_ROWS)), features)


def parquet_names(path: Path) -> list[str]:
    with _parquet_file(path) as file:
        return list(dict.fromkeys(file.schema_arrow.names))


@contextmanager
def _parquet_file(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            check_columns(file.metadata.num_columns, str(path))
            yield file
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{path}: not a readable Parquet file ({error}).\nFix: check that it was written or copied whole."
        ) from error


def mindrecord_records(path: Path) -> Iterator[dict[str, Any]]:
    from wenxin_x.data.mindrecord.reading import read_mindrecord

    return map(_plain_record, read_mindrecord(path))


def object_name(data: object) -> str:
    return f"<{getattr(data, '__name__', type(data).__name__)}>"


def object_records(data: Any, options: ReadOptions, *, mark_no_class: bool = True) -> Iterator[Any]:
    """The rows of a `datasets.Dataset`, a DataFrame, a list or a generator function, as plain values."""
    if is_instance(data, "datasets", "Dataset"):
        batches = (table.to_pylist() for table in data.with_format("arrow").iter(_BATCH_ROWS))
        return _named_labels(batches, data.features.to_dict(), mark_no_class=mark_no_class)
    if is_instance(data, "pandas", "DataFrame"):
        return _frame_records(data)
    return (_named(row, options) for row in (data() if callable(data) else data))


def load_hub_splits(name: str) -> Mapping[str, Any]:
    """Load "hf:ID" or "hf:ID:CONFIG" through `datasets`."""
    import datasets

    repository, _, config = name.removeprefix("hf:").partition(":")
    # Left to itself, `datasets` retries a blocked hub for a minute or more before it reads its own copy.
    was_offline = datasets.config.HF_HUB_OFFLINE
    blocked = not (was_offline or Path(repository).exists() or hub_answers(repository))
    datasets.config.HF_HUB_OFFLINE = was_offline or blocked
    try:
        return dict(datasets.load_dataset(repository, config or None))
    except Exception as error:  # it raises a dozen unrelated types for a wrong name or no network
        cause = str(error).strip() or type(error).__name__
        if blocked and isinstance(error, ConnectionError):
            cause = f"the hub at {datasets.config.HF_ENDPOINT} does not answer."
        raise ConfigError(
            f"Cannot load {name}: {cause}\n"
            "Fix: check the id; write hf:ID:CONFIG if the data set has several configs. If the hub cannot be "
            "reached, set HF_ENDPOINT to a mirror of it, or fetch the files elsewhere, as from ModelScope, "
            "and give their local folder with --data PATH."
        ) from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


def _frame_records(frame: Any) -> Iterator[dict[str, Any]]:
    for start in range(0, len(frame), _BATCH_ROWS):
        part = frame.iloc[start : start + _BATCH_ROWS].astype(object)
        yield from map(_plain_record, part.where(part.notna(), None).to_dict("records"))


def _named(row: Any, options: ReadOptions) -> Any:
    """A tuple holds the texts, then the label, unless the columns were chosen."""
    if hasattr(row, "_asdict"):
        row = row._asdict()
    elif isinstance(row, tuple | list) and not (row and isinstance(row[0], Mapping)):  # which are messages
        pair = options.needs_pair or (2 in options.rules.texts and len(row) == 3)
        roles = ("text", "text_pair", "label") if pair else ("text", "label")
        if options.columns:
            row = {f"column {number}": value for number, value in enumerate(row, 1)}
        elif len(row) <= len(roles):
            row = {options.names_for(role)[0]: value for role, value in zip(roles, row, strict=False)}
    return _plain_record(row) if isinstance(row, Mapping) else row


def _plain_record(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in record.items()}


def _named_labels(
    batches: Iterable[list[dict[str, Any]]], features: Mapping[str, Any], *, mark_no_class: bool = True
) -> Iterator[dict[str, Any]]:
    """`datasets` stores class labels as numbers, with -1 for a hidden one; give back their names."""
    decoders = {name: decode for name, feature in features.items() if (decode := _decoder(feature))}
    for batch in batches:
        for record in batch:
            for name, decode in decoders.items():
                number = record.get(name)
                record[name] = NoClass() if mark_no_class and number == -1 else decode(number)
            yield record


def _decoder(feature: Any) -> Callable[[Any], Any] | None:
    if not isinstance(feature, Mapping):
        return None
    if feature.get("_type") == "ClassLabel":
        return dict(enumerate(feature["names"])).get
    if item := _decoder(feature.get("feature")):
        return lambda values: None if values is None else [item(value) for value in values]
    return None
