"""Frees the space of a trial's weights. Only files that a run wrote, and as it wrote them, are removed."""

from contextlib import suppress
from pathlib import Path

from datasets_cache.manifest import file_sha256
from datasets_cache.publishing import remove_leftovers
from wenxin_x._support.checksums import CHECKSUMS, FORMAT_VERSION
from wenxin_x._support.files import read_json
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.lora import ADAPTER_FILE
from wenxin_x.training.run_folder import RunFolder

_TENSORS = ("model.safetensors", "means.safetensors", "variances.safetensors")


def discard_checkpoints(run: RunFolder) -> None:
    for folder in run.checkpoints.glob("step-*"):
        _discard(folder)
    _remove_if_empty(run.checkpoints)


def discard_weights(run: RunFolder) -> None:
    """Its settings, scores and report stay."""
    remove_leftovers(run.path)
    discard_checkpoints(run)
    _discard(run.model)
    (run.path / ADAPTER_FILE).unlink(missing_ok=True)


def _discard(folder: Path) -> None:
    """The record of checksums lists the folder's own files. It goes last, so a kill leaves none unknown."""
    if folder.is_symlink():
        return
    with suppress(ConfigError):  # there is no record, so nothing here is known to be ours
        own = read_json(folder / CHECKSUMS, newest_version=FORMAT_VERSION).get("sha256", {})
        for path in sorted(folder.rglob("*"), reverse=True):
            name = path.relative_to(folder).as_posix()
            if path.is_file() and (name in _TENSORS or (name in own and own[name] == file_sha256(path))):
                path.unlink()
            elif any(each.startswith(f"{name}/") for each in own):
                _remove_if_empty(path)
        (folder / CHECKSUMS).unlink()
    _remove_if_empty(folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
