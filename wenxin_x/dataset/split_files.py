"""Finds each split's files in a folder: by a data set's declared names, else by the usual words."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from wenxin_x.data.formats.options import Purpose, ReadOptions
from wenxin_x.data.formats.text import format_suffix, plain_name
from wenxin_x.data.layouts.brat import brat_documents, brat_pair
from wenxin_x.errors import DataError

logger = logging.getLogger("wenxin_x")

_WORDS = {
    "train": "train|training",
    "dev": "dev|val|valid|validation|eval|testa",
    "test": "test|testing|testb",
}
_PATTERNS = {kind: re.compile(rf"(?<![a-z])({words})(set|data)?(?![a-z])") for kind, words in _WORDS.items()}
_CHINESE_WORDS = {"train": "训练", "dev": "验证", "test": "测试"}
_SHARD = re.compile(r"-\d+-of-\d+")
# MindRecord keeps an index beside each file; the rest are notes, code and editors' copies.
_NOT_DATA = (".db", ".md", ".py", ".sh", ".log", ".bak", ".lock", ".ipynb", ".pdf", ".docx")
_SOURCE_AND_TARGET = (("src", "tgt"), ("source", "target"), ("src", "trg"))


def split_name(given: str) -> str:
    """Other tools say "validation" for our "dev"."""
    return re.sub(r"^(validation|valid|val)(?![a-z])", "dev", given)


def split_purpose(split: str) -> Purpose:
    return "train" if split == "train" else "evaluate" if split.startswith("dev") else "test"


def find_splits(
    folder: Path, declared: Mapping[str, Sequence[str]], options: ReadOptions
) -> dict[str, list[Path]]:
    """Return each split's files, in reading order."""
    if is_brat_collection(folder, options):
        return {"train": folder_files(folder, options)}
    # Archives unpack into a folder of their own, so look a little way down.
    for place in (
        folder,
        *_subfolders(folder),
        *(inner for outer in _subfolders(folder) for inner in _subfolders(outer)),
    ):
        found = {
            split: files
            for split, patterns in declared.items()
            if (files := _declared_files(place, patterns, options))
        }
        if found:
            break
    else:
        place = folder
    taken = {path for files in found.values() for path in files}
    for kind in _WORDS:
        if not any(split.startswith(kind) for split in found) and (
            files := _usual_files(place, kind, taken, options)
        ):
            found[kind] = files
    if not found and len(inner := _subfolders(folder)) == 1:
        return find_splits(inner[0], {}, options)
    if not found:
        names = ", ".join(path.name for path in _files(folder)[:10]) or "no files"
        raise DataError(
            f"{folder}: no file's name says train, dev or test; the folder holds {names}.\n"
            "Fix: name the files like train.tsv and dev.tsv, or give them with --data and --dev."
        )
    return found


def parallel_files(path: Path, options: ReadOptions) -> tuple[Path, Path] | None:
    """The source and target, if `path` is one of two line-aligned files such as train.en and train.de."""
    if not options.rules.writes_text:
        return None
    name, packed = plain_name(path), path.name[len(plain_name(path)) :]
    stem, _, ending = name.rpartition(".")
    chosen = (options.names_for("text")[0], options.names_for("label")[0])
    for endings in (chosen, *_SOURCE_AND_TARGET):
        source, target = (path.with_name(f"{stem}.{end}{packed}".replace("/", "_")) for end in endings)
        if ending in endings and source.is_file() and target.is_file():
            return source, target
    return None


def _subfolders(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))
    )


def _files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.is_file()
        and not path.name.lower().startswith((".", "~$", "readme", "license"))
        and not path.name.endswith("~")
        and format_suffix(path) not in _NOT_DATA
    )


def _declared_files(folder: Path, patterns: Sequence[str], options: ReadOptions) -> list[Path]:
    """The first pattern that matches wins; "a + b" needs both, and reads one after the other."""
    for pattern in patterns:
        groups = [
            sorted(folder.glob(part)) or sorted(folder.glob(f"{part}.gz")) for part in pattern.split(" + ")
        ]
        if all(groups):
            return _without_targets([path for group in groups for path in group], options)
    return []


def _without_targets(files: list[Path], options: ReadOptions) -> list[Path]:
    """A source file stands for its parallel pair; files in other languages are left alone."""
    if documents := brat_documents(files, options):
        return documents
    # Likewise, the first shard of a MindRecord set is read together with the others.
    files = [path for path in files if not re.search(r"\.mindrecord0*[1-9]\d*$", path.name)]
    return sorted({pair[0] for path in files if (pair := parallel_files(path, options))}) or files


def _kinds(name: str) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return [
        kind for kind, pattern in _PATTERNS.items() if pattern.search(name) or _CHINESE_WORDS[kind] in name
    ]


def is_brat_collection(folder: Path, options: ReadOptions) -> bool:
    """Its documents are one split, and may have any name, such as blood_test.txt."""
    stems = (path.stem.lower() for path in brat_documents(_files(folder), options))
    return any(not any(pattern.fullmatch(stem) for pattern in _PATTERNS.values()) for stem in stems)


def _usual_files(folder: Path, kind: str, taken: set[Path], options: ReadOptions) -> list[Path]:
    files = [path for path in _files(folder) if kind in _kinds(path.name) and path not in taken]
    files = _without_targets(files, options)
    candidates = files or [inner for inner in _subfolders(folder) if kind in _kinds(inner.name)]
    shards = {_SHARD.sub("", path.name) for path in candidates}
    if len(shards) > 1 or any(len(_kinds(path.name)) > 1 for path in candidates):
        names = ", ".join(path.name for path in candidates)
        hint = " For line-aligned files, name their endings: --text en --label de."
        raise DataError(
            f"{folder}: cannot tell which is the {kind} split among {names}.\n"
            "Fix: keep one file a split in the folder, or give the files with --data and --dev."
            + hint
            * options.rules.writes_text
        )
    return files or [path for inner in candidates for path in folder_files(inner, options)]


def folder_files(folder: Path, options: ReadOptions) -> list[Path]:
    """Every data file of a folder that is one split, in name order."""
    if files := _without_targets(_files(folder), options):
        if brat_pair(files[0], options) and (bare := len({*folder.glob("*.txt")} - {*files})):
            logger.info("%s: texts with no .ann file left out: %d.", folder, bare)
        return files
    raise DataError(f"{folder}: the folder holds no data file.\nFix: check the path.")
