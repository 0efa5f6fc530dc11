"""`dataset_reader.k_fold`: cuts a folder's lines into contiguous folds, as Wenxin does."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from wenxin_x.data.formats.text import BLANK, read_lines
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.improve.own_files import OwnFiles
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.schema import Name, RequiredPath, Section


class KFoldConfig(Section):
    num_fold: Annotated[int, Field(ge=2)] = 2
    data_path: RequiredPath
    data_path_split: Name
    num_use_split: int = 0

    @property
    def used(self) -> range:
        return range(self.num_use_split if 0 < self.num_use_split < self.num_fold else self.num_fold)

    def folder(self, split: str, fold: int) -> Path:
        return Path(self.data_path_split, f"{split}_data_{fold}")


class Folds:
    def __init__(self, config: KFoldConfig, readers: Mapping[str, BasicDataSetReader]) -> None:
        """train_reader reads the files that are to be cut. Nothing is written yet."""
        self.config, self._reader = config, readers["train_reader"]
        for reader in readers.values():
            self._check_apart(Path(reader.config.data_path))
        self._header: list[str] = []
        self._count = sum(1 for _ in self._lines())
        if self._count < config.num_fold:
            raise DataError(
                f"{config.data_path} has {self._count} line(s), too few for {config.num_fold} folds.\n"
                "Fix: lower dataset_reader.k_fold.num_fold."
            )

    def _check_apart(self, data_path: Path) -> None:
        """Refuse a place for the folds that would change what a reader finds at `data_path`."""
        config, place = self.config, data_path.resolve()
        split = Path(config.data_path_split).resolve()
        folders = (config.folder(name, fold).resolve() for name in ("train", "dev") for fold in config.used)
        if split.is_relative_to(place) or any(map(place.is_relative_to, folders)) or split.is_file():
            raise ConfigError(
                f"dataset_reader.k_fold.data_path_split: {config.data_path_split} is a file, or would put "
                f"folds among the data in {data_path}.\nFix: name another folder, such as ./data_tmp."
            )

    def _lines(self) -> Iterator[str]:
        for file in self._reader.files:
            lines = read_lines(file, self._reader.encoding)
            if self._reader.has_header:
                header = list(islice((line for line in lines if line.strip(BLANK)), 1))
                if header and self._header not in ([], header):
                    raise DataError(
                        f"{file}: its header is not that of the files before it, so they cannot be joined.\n"
                        "Fix: give every file the same columns."
                    )
                self._header = self._header or header
            yield from lines

    def write(self, fold: int, files: OwnFiles) -> dict[str, Path]:
        """Write a fold, and return the `data_path` of train and of dev."""
        size, larger = divmod(self._count, self.config.num_fold)
        start = fold * size + min(fold, larger)
        held_out, paths = range(start, start + size + (fold < larger)), {}
        for split in ("train", "dev"):
            folder = self.config.folder(split, fold)
            lines = (line for n, line in enumerate(self._lines()) if (n in held_out) == (split == "dev"))
            file = files.write(folder / f"{split}.txt", chain(self._header, lines), self._reader.encoding)
            # A reader takes all that a folder holds, and other files there are no part of the fold.
            paths[split] = folder if list(folder.iterdir()) == [file] else file
        return paths
