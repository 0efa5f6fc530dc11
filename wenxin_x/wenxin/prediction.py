"""`predict`: runs a saved model over a config's predict_reader, and writes Wenxin's result file."""

import os
import warnings
from collections import deque
from collections.abc import Iterable
from typing import Any

from wenxin_x._support.tensor_files import TensorFile
from wenxin_x.data.arguments import check_count
from wenxin_x.errors import WenxinXWarning
from wenxin_x.families.base import Decoding
from wenxin_x.inference.predictor import Predictor
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.load import start_trained
from wenxin_x.networks import Network
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.split import check_split
from wenxin_x.runtime.team import ALONE
from wenxin_x.runtime.workers.joining import join_team, workers_to_launch
from wenxin_x.runtime.workers.launching import launch
from wenxin_x.wenxin.check_prediction import READER, CheckedPrediction, check_prediction
from wenxin_x.wenxin.check_readers import ConfigSource, ignore_field, ignore_padding
from wenxin_x.wenxin.config_notes import OVERRIDDEN
from wenxin_x.wenxin.extraction.answers import as_array, result_item
from wenxin_x.wenxin.job import network_config
from wenxin_x.wenxin.output import WEIGHTS_FILE
from wenxin_x.wenxin.preprocessing import ReaderTokenizer
from wenxin_x.wenxin.registry import load_plugins
from wenxin_x.wenxin.results import Result, read_texts, results, senta_lines, wenxin_lines, write_lines
from wenxin_x.wenxin.static_model import has_static_model, open_static_model
from wenxin_x.wenxin.tally import Tally

_PathLike = str | os.PathLike[str]


def predict(
    param_path: ConfigSource,
    *,
    plugins: Iterable[_PathLike] = (),
    model: _PathLike | None = None,
    output: _PathLike | None = None,
    backend: str = "paddle",
    device: str | None = None,
    encoding: str = "utf-8",
    batch_size: int | None = None,
    workers: int | None = None,
    split_model: bool = False,
) -> dict[str, Any]:
    """Predict as a Wenxin config says. `workers` and `split_model` are as in `wenxin_x.load`.

    Paddle alone runs the static model. Workers and other back ends run its weights.
    """
    if batch_size is not None:
        check_count("batch_size", batch_size)
    check_split(split_model, workers)
    files = [os.fspath(each) for each in plugins]
    load_plugins(files)
    given: dict[str, Any] = {"model": model and os.fspath(model), "output": output and os.fspath(output)}
    given |= {"device": device, "encoding": encoding}
    checked, team = check_prediction(param_path, **given), ALONE
    if workers not in (None, 1):
        framework = open_backend(backend, checked.device)
        if count := workers_to_launch(workers, framework):
            given |= {
                "param_path": checked.raw,
                "plugins": files,
                "backend": backend,
                "batch_size": batch_size,
            }
            given |= {"workers": count, "split_model": split_model}
            return dict(launch(predict, given, workers=count, backend=backend, device=checked.device))
        team = join_team(framework)

    folder, notes, reader = checked.folder, checked.notes, checked.reader
    static = backend == "paddle" and team.size == 1 and checked.original is None and has_static_model(folder)
    for option, key in ((model, "inference_model_path"), (output, "output_path")):
        notes.ignore("inference", checked.section, [key] if option else [], OVERRIDDEN)
    notes.ignore(
        f"dataset_reader.{READER}.config", reader.config, ["batch_size"] * bool(batch_size), OVERRIDDEN
    )
    _list_idle_keys(checked, static=static)
    notes.log_ignored()
    if split_model and checked.in_memory and team.leads:
        message = (
            f"{folder} is an archive or an old pickle, so every process holds all of its weights in spite of "
            "--split-model. To avoid that, predict with the folder that `wenxin-x convert` makes of it."
        )
        warnings.warn(message, WenxinXWarning, stacklevel=2)

    saved, tally = _saved_model(checked, encoding, static=static), Tally()
    network, session = start_trained(
        saved, backend, checked.device, split_over=team if split_model else ALONE
    )
    predictor = Predictor(
        network=network,
        session=session,
        preprocessor=saved.preprocessor,
        decoding=Decoding(batch_size=batch_size or reader.config.batch_size),
        team=team,
        split=split_model,
    )
    found = results(predictor, checked.design, reader, tally)
    if team.leads:
        write_lines(checked.output, _lines(checked, found))
    else:
        deque(found, 0)  # it computes its share
    reader.report(tally)
    return {
        "examples": sum(tally.file_rows),
        "skipped": tally.skipped,
        "output": str(checked.output),
        "model": str(folder),
        "static": static,
        "ignored": notes.ignored,
    }


def _saved_model(checked: CheckedPrediction, encoding: str, *, static: bool) -> SavedModel:
    design, folder = checked.design, checked.folder

    def open_graphs(device: str) -> Network:
        return open_static_model(folder, design, device=device, threads=checked.section.thread_num)

    readers = ReaderTokenizer(design, {"predict": checked.raw["dataset_reader"][READER]}, encoding)
    return SavedModel(
        network=network_config(design),
        task=readers.task(),
        preprocessor=readers.preprocessor(),
        weights=checked.original or TensorFile(folder / WEIGHTS_FILE),
        open_graphs=open_graphs if static else None,
    )


def _lines(checked: CheckedPrediction, found: Iterable[Result]) -> Iterable[str]:
    design = checked.design
    if design.heads[0].kind == "triples":
        return as_array(result_item(cells[design.texts[0]], answer) for cells, answer in found)
    if checked.section.senta_file:
        return senta_lines(found, design, checked.tags)
    return wenxin_lines(found, design, trim=checked.section.is_ernie)


def _list_idle_keys(checked: CheckedPrediction, *, static: bool) -> None:
    notes, raw, reader = checked.notes, checked.raw, checked.reader
    section, design = checked.section, checked.design
    why = "not used in prediction"
    notes.ignore("", raw, sorted(raw.keys() - {"dataset_reader", "inference", "model"}), why)
    notes.ignore(
        "dataset_reader", raw["dataset_reader"], sorted(raw["dataset_reader"].keys() - {READER}), why
    )
    notes.ignore("inference", section, ["extra_param"], why)
    if design.heads[0].kind != "triples":
        notes.ignore("inference", section, ["label_map_config"], "only extraction reads it")
    notes.ignore("inference", section, ["num_labels"], "the saved model describes itself")
    keys = ["epoch", "shuffle", "need_data_distribute", "need_generate_examples"]
    notes.ignore(
        f"dataset_reader.{READER}.config", reader.config, keys, "each row is predicted once, in order"
    )
    if design.heads[0].kind not in ("tags", "crf"):
        notes.ignore("inference", section, ["is_ernie"], "only tagging reads it")
    if section.senta_file:
        notes.ignore("inference", section, ["is_ernie"], "test_save is set")
    else:
        notes.ignore("inference", section, ["test_save"] * bool(section.test_save), "output_path is set")
        notes.ignore("inference", section, ["inference_type"], "only test_save reads it")
    if not static:
        notes.ignore("inference", section, ["thread_num"], "only a static model on Paddle reads it")
    ignore_padding(notes, READER, reader, design.pad_id)
    for field in reader.fields:
        if field not in read_texts(design, reader):
            ignore_field(notes, READER, reader, field)
