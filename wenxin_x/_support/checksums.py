"""checksums.json, which lets a saved folder name the file that was damaged since."""

from pathlib import Path

from datasets_cache.manifest import file_sha256
from wenxin_x._support.files import read_json, unreadable, write_json
from wenxin_x.errors import ConfigError

FORMAT_VERSION = 1
CHECKSUMS = "checksums.json"


def record_checksums(folder: Path, *, with_tensors: bool = False) -> None:
    """Our safetensors files hold their own checksums, so that one rename can replace a model's weights."""
    digests = {
        path.relative_to(folder).as_posix(): file_sha256(path)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.name != CHECKSUMS and (with_tensors or path.suffix != ".safetensors")
    }
    write_json(folder / CHECKSUMS, {"format_version": FORMAT_VERSION, "sha256": digests})


def verify_checksums(folder: Path) -> None:
    """Folders of earlier releases have none. A missing file is left to whatever needs it."""
    record = folder / CHECKSUMS
    if not record.is_file():
        return
    digests = read_json(record, newest_version=FORMAT_VERSION).get("sha256")
    if not isinstance(digests, dict):
        raise unreadable(record, "it lists no checksums")
    for name, digest in digests.items():
        if (path := folder / name).is_file() and file_sha256(path) != digest:
            raise ConfigError(
                f"{path} is damaged: it does not match the checksum that was saved with it.\n"
                f"Fix: restore the file from a copy. If you changed it on purpose, delete {record}."
            )
