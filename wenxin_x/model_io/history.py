"""Which rows a model has learnt from, in its own run and in the runs that it continued."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from datasets_cache import CacheError, Store
from wenxin_x._support.files import file_of_ours, read_json, read_json_object, unreadable
from wenxin_x._support.tensor_files import TensorFile, write_tensors
from wenxin_x.architectures.base import preset_named
from wenxin_x.data.earlier import Keys, RowKeys, SeenRows, no_keys
from wenxin_x.data.folds import as_trained_on, entry_key
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.splits import Split, TaskData
from wenxin_x.data.task import FAMILIES
from wenxin_x.data.tokenizers.base import SETTINGS_FILE, read_versioned
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.exported import DESCRIPTION
from wenxin_x.model_io.folder import FORMAT_VERSION as MODEL_VERSION

FORMAT_VERSION = 1
# Beside the model folder and not in it: people ship that, and these keys can confirm a guess at a row.
ROWS_FILE = "rows.safetensors"


def run_folder_of(model: Path) -> Path | None:
    """Return the run that `model` is, or whose model folder it is."""
    model = model.expanduser()
    places = [model, *([model.resolve().parent] if model.resolve().name == "model" else [])]
    return next((place for place in places if (place / "run.json").is_file()), None)


def _description(model: str) -> Path | None:
    return file_of_ours(model, "model.json") or file_of_ours(model, DESCRIPTION)


def is_trained_here(start: str) -> bool:
    """Whether what `--model` names is one of our runs, model folders or exports."""
    return not preset_named(start) and _description(start) is not None


@dataclass(frozen=True, eq=False)
class History:
    rows: SeenRows = field(default_factory=SeenRows)
    judged: Keys = field(default_factory=no_keys)  # the dev split that chose this model
    gaps: tuple[str, ...] = ()  # why some of the rows are not known

    @classmethod
    def of(cls, model: str, later: tuple[Path, ...] = ()) -> "History":
        """It is empty for a pretrained model. `later` are the runs that led here."""
        if (description := _description(model)) is None:
            return cls()
        run = run_folder_of(Path(model))
        if run and (run / ROWS_FILE).is_file():
            return cls._read(run / ROWS_FILE)
        key = read_json_object(description).get("data_key")
        if key is None and run is None:  # an export of a published model
            return cls()
        own = cls._of_entry(model, key)
        if run is None:
            gap = f"{model} has no run folder around it, which would say whether it continued another run"
            return replace(own, gaps=(*own.gaps, gap))
        return own.after(_before(run, (*later, run.resolve())))

    @classmethod
    def of_start(cls, start: str) -> "History":
        """As `of`, for what `--model` names. A preset goes before a folder of its name."""
        return cls.of(start) if is_trained_here(start) else cls()

    @classmethod
    def _of_entry(cls, model: str, key: str | None) -> "History":
        """For runs of the releases that kept no record."""
        try:
            if entries := key and Store().find(entry_key(key)):
                entries[0].verify()
                return cls.of_data(as_trained_on(PreparedData(entries[0]), key or ""))
        except (ConfigError, CacheError):  # damaged, or the entry of a Wenxin config
            pass
        return cls(gaps=(f"{model} has no record of its rows, and they are not in the cache",))

    @classmethod
    def of_data(cls, data: TaskData) -> "History":
        def keys(split: Split | None) -> Keys:
            return RowKeys(FAMILIES[data.task.family]).add(split.all_examples() if split else ()).distinct()

        judged = keys(data.dev)
        held_out = judged if data.dev and data.dev.info.source == "train" else no_keys()
        return cls(SeenRows(keys(data.splits.get("train"))).joined(SeenRows(held_out=held_out)), judged)

    def after(self, earlier: "History") -> "History":
        return History(self.rows.joined(earlier.rows), self.judged, (*self.gaps, *earlier.gaps))

    def write(self, run: Path) -> None:
        tensors: Any = {"trained": self.rows.trained, "held_out": self.rows.held_out, "judged": self.judged}
        about = {"format_version": str(FORMAT_VERSION), "gaps": json.dumps(self.gaps)}
        write_tensors(run / ROWS_FILE, tensors, about)

    @classmethod
    def _read(cls, path: Path) -> "History":
        file: Any = TensorFile(path)
        version = file.metadata.get("format_version", "")
        if version.isdecimal() and int(version) > FORMAT_VERSION:
            raise ConfigError(
                f"{path}: its format version is {version}, and this wenxin-x reads up to {FORMAT_VERSION}.\n"
                "Fix: upgrade wenxin-x."
            )
        try:
            rows, gaps = SeenRows(file["trained"], file["held_out"]), json.loads(file.metadata["gaps"])
            return cls(rows, file["judged"], tuple(gaps))
        except (KeyError, json.JSONDecodeError) as error:
            raise unreadable(path, repr(error)) from error


def _before(run: Path, later: tuple[Path, ...]) -> History:
    """Follow a run.json to the model that it started from. A relative path's base was not recorded."""
    record = read_json(run / "run.json", newest_version=MODEL_VERSION)
    start = record["settings"]["model"]
    if preset_named(start):
        return History()
    for place in (Path(start).expanduser(), *(folder / start for folder in run.resolve().parents)):
        if _description(str(place)) and (run_folder_of(place) or place).resolve() not in later:
            return History.of(str(place), later)
    # A run hands on its tokenizer under the name of the pretrained model, and its head under our own names.
    settings, weights = file_of_ours(str(run), SETTINGS_FILE), record.get("weights", {})
    handed_on = settings and read_versioned(settings).get("name", start) != start
    had_head = not weights.get("new") or any(name.startswith("head.") for name in weights.get("unused", ()))
    if handed_on and had_head and not Path(start).expanduser().exists():
        return History(gaps=(f"{run} continued {start}, which is no longer there",))
    return History()
