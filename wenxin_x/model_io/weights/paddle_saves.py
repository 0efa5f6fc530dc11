"""Opens what Wenxin and Senta saved with Paddle 1 and 2: checkpoints, inference models and archives."""

import gzip
import re
import shutil
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from wenxin_x._support.files import read_json_object
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights._paddlenlp import read_paddle_pickle
from wenxin_x.model_io.weights._pickles import no_tensors
from wenxin_x.model_io.weights._storage import Loader, damaged, refuse_lfs_pointer, widen
from wenxin_x.model_io.weights._wenxin import find_params_folder, open_joined, open_params_folder
from wenxin_x.model_io.weights.paddle_program import Program, read_program
from wenxin_x.networks import Weights

_ARCHIVES = (".tar.gz", ".tgz")
ENDINGS = (*_ARCHIVES, ".pdparams", ".pdmodel", ".pdiparams")
_NOTES = ("model.meta", "infer_data_params.json")
_PROGRAM = "__model__"  # beside a file for each weight
_DOCUMENTS = (".json", ".txt", ".md", ".log", ".meta", ".model")  # which people keep beside those files
_MAIN_FILES = ("*.pdparams", "*.pdmodel", "*.pdiparams", "model", "params")  # in order of preference
_INTERNAL_NAMES = "StructuredToParameterName@@"
# What an optimiser keeps of one weight. Under fp16, `master` is the weight's own fp32 copy.
_SLOT = re.compile(
    r"(?P<weight>.+?)(?:\.master|_fp32_master_\d+)?"
    r"_(?P<slot>moment[12]?|moment2_max|velocity|beta[12]_pow_acc)_\d+"
    r"|(?P<original>.+)(?:\.master|_fp32_master_\d+)"
)
_COUNTER = re.compile(
    r"@LR_DECAY_COUNTER@|(scheduled_)?learning_rate(_\d+)?|(loss_scaling|num_(good|bad)_steps)_\d+"
)


@dataclass(frozen=True, kw_only=True)
class PaddleSave:
    path: Path
    tensors: Mapping[str, Loader]  # everything that was saved, under the names in the files
    internal_names: Mapping[str, str] = field(default_factory=dict)  # of a dynamic checkpoint's attributes
    program: Program | None = None  # an inference model's
    meta: Mapping[str, Any] = field(default_factory=dict)  # model.meta
    inputs: list[str] = field(default_factory=list)  # from infer_data_params.json
    in_memory: bool = False  # its tensors could not be left in their files

    @cached_property
    def weights(self) -> list[str]:
        """The tensors that are not the optimiser's."""
        return [name for name in self.tensors if not (_SLOT.fullmatch(name) or _COUNTER.fullmatch(name))]

    @cached_property
    def _slots(self) -> dict[tuple[str, str], str]:
        found = filter(None, map(_SLOT.fullmatch, self.tensors))
        return {(each["weight"] or each["original"], each["slot"] or "master"): each[0] for each in found}

    def slot(self, weight: str, slot: str) -> str | None:
        """Return the tensor that holds, say, a weight's `moment1`."""
        return self._slots.get((self.internal_names.get(weight, weight), slot))

    def read(self, name: str) -> Weights:
        """Return a tensor in the best precision that was saved."""
        return widen(self.tensors[self.slot(name, "master") or name]())


def is_paddle_save(path: Path) -> bool:
    """Any file may be one, because Paddle asks for no ending."""
    marks = (*_MAIN_FILES, "*.w_0", "word_embedding")
    found = (each for mark in marks for each in path.glob(mark))
    return path.is_file() or (path / "params").is_dir() or any(each.is_file() for each in found)


def latest_step(path: Path) -> Path | None:
    """Look in a run's output folder. A checkpoint suits every key, so it goes before an inference model."""
    steps = [*path.glob("*_step_*"), *path.glob("save_*/*_step_*")]
    return max(steps, key=lambda each: ("checkpoint" in each.name, len(each.name), each), default=None)


def open_paddle_save(path: Path, *, optimizer: bool = False) -> PaddleSave:
    """`path` is a folder, one of its files, or an archive. `optimizer` asks for that state too."""
    if path.is_file() and path.name.endswith(_ARCHIVES):
        return _open_archive(path, optimizer)
    if not is_paddle_save(path):
        last = latest_step(path)
        raise ConfigError(
            f"{path} holds no saved model; looked for wenxin.pdparams, wenxin.pdmodel, `model` with "
            "`params`, and a file for each weight.\n"
            f"Fix: name a checkpoints_step_N or inference_step_N folder{f', such as {last}' if last else ''}."
        )
    folder = path if path.is_dir() else path.parent
    file = path if path.is_file() else _main_file(path)
    if file is None:
        save = _open_separate(path)
    elif file.suffix in (".pdmodel", ".pdiparams"):
        save = _open_inference(path, file.with_suffix(".pdmodel"), file.with_suffix(".pdiparams"))
    elif file.name == "model" or (file.name == "params" and (file != path or (folder / "model").is_file())):
        save = _open_inference(path, folder / "model", folder / "params")
    else:
        save = _open_pickles(path, file, optimizer)
    meta, inputs = (read_json_object(folder / name) if (folder / name).is_file() else {} for name in _NOTES)
    listed = inputs.get("fields")
    return replace(save, meta=meta, inputs=list(map(str, listed)) if isinstance(listed, list) else [])


def _main_file(folder: Path) -> Path | None:
    """An ERNIE's folder of parameters goes before any file that lies beside it."""
    if ((find_params_folder(str(folder)) or folder) / "word_embedding").is_file():
        return None
    return next(filter(None, (_only(folder, each) for each in _MAIN_FILES)), None)


def _only(folder: Path, pattern: str) -> Path | None:
    found = sorted(path for path in folder.glob(pattern) if path.is_file() and path.name[0] != ".")
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise ConfigError(f"{folder} holds several models: {names}.\nFix: name one of these files.")
    return found[0] if found else None


def _open_separate(path: Path) -> PaddleSave:
    folder = find_params_folder(str(path)) or path
    files = open_params_folder(folder)
    tensors = {name: load for name, load in files.items() if not name.endswith((*_DOCUMENTS, _PROGRAM))}
    program = read_program(folder / _PROGRAM) if _PROGRAM in files else None
    return PaddleSave(path=path, tensors=tensors, program=program)


def _open_inference(path: Path, model: Path, values: Path) -> PaddleSave:
    for file in (model, values):
        if not file.is_file():
            raise ConfigError(
                f"{file} is missing, and an inference model needs both {model.name} and {values.name}.\n"
                "Fix: copy the whole model folder again."
            )
    program = read_program(model)
    return PaddleSave(path=path, tensors=open_joined(values, program), program=program)


def _open_pickles(path: Path, weights: Path, optimizer: bool) -> PaddleSave:
    refuse_lfs_pointer(weights)
    tensors, state = read_paddle_pickle(weights)
    if not tensors:
        raise no_tensors(weights, state)
    names, moments = state.get(_INTERNAL_NAMES), weights.with_suffix(".pdopt")
    if optimizer and moments.is_file():
        refuse_lfs_pointer(moments)
        found, _ = read_paddle_pickle(moments)
        tensors |= {name: load for name, load in found.items() if _SLOT.fullmatch(name)}
    internal = {str(name): str(each) for name, each in names.items()} if isinstance(names, dict) else {}
    with weights.open("rb") as file:
        as_text = file.read(2) < b"\x80\x03"  # before protocol 3
    return PaddleSave(path=path, tensors=tensors, internal_names=internal, in_memory=as_text)


def _open_archive(path: Path, optimizer: bool) -> PaddleSave:
    """The tensors are held in memory, so that no unpacked copy outlives this call."""
    refuse_lfs_pointer(path)
    with TemporaryDirectory() as scratch:
        _unpack(path, Path(scratch))
        try:
            save = open_paddle_save(Path(scratch), optimizer=optimizer)
            wanted = [name for name in save.tensors if optimizer or "_moment" not in name]
            held: dict[str, Loader] = {name: save.tensors[name]().view for name in wanted}
        except ConfigError as error:
            raise ConfigError(str(error).replace(scratch, str(path))) from error
    return replace(save, path=path, tensors=held, in_memory=True)


def _unpack(path: Path, folder: Path) -> None:
    """Only plain files are taken, and only by their last names, so nothing lands outside `folder`."""
    homes = set()
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                name = PurePosixPath(member.name.replace("\\", "/"))
                if (
                    member.isfile()
                    and name.name[:1] not in ("", ".")
                    and (source := archive.extractfile(member))
                ):
                    homes.add(str(name.parent))
                    with (folder / name.name).open("wb") as target:
                        shutil.copyfileobj(source, target)
            while stream.read(1 << 20):  # its checksum is at the very end
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise damaged(path, error) from error
    if len(homes) > 1:
        raise ConfigError(
            f"{path} holds several folders: {', '.join(sorted(homes)[:4])}.\n"
            "Fix: unpack it, and name the model's own folder."
        )
