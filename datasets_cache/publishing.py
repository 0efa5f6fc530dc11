"""Makes a file or a folder appear whole or not at all, even through a power cut."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish(partial: Path, path: Path) -> None:
    """Put all of `partial` on the disk, and only then rename it. A folder replaces only an empty one."""
    everything = [*partial.rglob("*"), partial]
    for file in filter(Path.is_file, everything):
        _sync(file)
    with suppress(OSError):  # some file systems cannot sync a folder
        for folder in filter(Path.is_dir, everything):
            _sync(folder)
    partial.replace(path)
    with suppress(OSError):
        _sync(path.parent)


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Yield a place beside `path` for a new file or folder, and publish it unless the block raises."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        publish(partial, path)
    finally:
        _remove(partial)


def remove_leftovers(folder: Path) -> None:
    """Remove what a killed writer left unpublished. The caller must own `folder`."""
    for partial in list(folder.rglob(".*.partial")):
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
