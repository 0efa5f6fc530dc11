"""Checks a prediction config against its model, and reports all faults together."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x._support.checksums import verify_checksums
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.model_io.folder import refuse_sweep
from wenxin_x.model_io.stored import StartingWeights
from wenxin_x.model_io.weights.paddle_saves import is_paddle_save, open_paddle_save
from wenxin_x.training.run_folder import RunFolder
from wenxin_x.wenxin.check_config import choose_device
from wenxin_x.wenxin.check_model import vocabulary_digest
from wenxin_x.wenxin.check_readers import ConfigSource, build_reader, open_config, subsection
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.extraction.reader import IEReader
from wenxin_x.wenxin.extraction.tags import read_label_map
from wenxin_x.wenxin.original import is_own
from wenxin_x.wenxin.original_design import open_original
from wenxin_x.wenxin.output import INFERENCE_STEP
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.schema import DecodingConfig, InferenceConfig
from wenxin_x.wenxin.vocabulary import WenxinVocabulary

READER, _USUAL_OUTPUT = "predict_reader", "./output/predict_result.txt"
_PathLike = str | os.PathLike[str]


class CheckedPrediction(NamedTuple):
    raw: Mapping[str, Any]
    notes: ConfigNotes
    reader: BasicDataSetReader
    section: InferenceConfig
    design: Design
    tags: Sequence[str]
    original: StartingWeights | None  # the weights of a model that the original saved
    folder: Path
    output: Path
    device: str
    in_memory: bool  # all of `original` is


def check_prediction(
    param_path: ConfigSource,
    *,
    model: _PathLike | None,
    output: _PathLike | None,
    device: str | None,
    encoding: str,
) -> CheckedPrediction:
    raw, notes = open_config(param_path)
    if "trainer" in raw and "inference" not in raw:
        notes.fault("inference", "this section is missing; a config with `trainer` is for `wenxin-x train`")
        notes.raise_faults()
    reader = build_reader(notes, raw, READER, encoding)
    section, design = notes.parse(InferenceConfig, raw.get("inference"), "inference"), None
    original: StartingWeights | None = None
    in_memory = False
    if section:
        device = choose_device(notes, "inference", section, device, os.getenv("PADDLE_PLACE_TYPE") or "cpu")
        folder = Path(model or section.inference_model_path).expanduser()
        path = Path(output or section.output_path or section.test_save or _USUAL_OUTPUT).expanduser()
        with notes.faults_at("--model" if model else "inference.inference_model_path"):
            if (folder / "run.json").is_file():  # an `output_path` stands for its latest model
                folder /= RunFolder(folder).description().get("model_folder", ".")
            if is_own(folder) or not is_paddle_save(folder):
                design = _open_design(folder, Path(section.inference_model_path))
            elif reader:
                save = open_paddle_save(folder)
                (design, original), in_memory = open_original(save, raw, reader), save.in_memory
    if section and reader and design:
        design = _fit(notes, raw, reader, design, original=original is not None)
        tags = _tag_names(notes, section, design)
        if design.heads[0].kind == "triples":
            design = _with_label_map(notes, section.label_map_config, reader, design)
        inputs = [*reader.files, *([] if isinstance(param_path, Mapping) else [Path(param_path)])]
        if (path.exists() and not path.is_file()) or path.resolve() in map(Path.resolve, inputs):
            key = "test_save" if section.senta_file else "output_path"
            notes.fault(f"inference.{key}", f"{path} is a folder, a device, or one of the inputs")
    notes.raise_faults()
    assert reader is not None
    assert section is not None
    assert design is not None
    verify_checksums(folder)
    return CheckedPrediction(
        raw, notes, reader, section, design, tags, original, folder, path, device or "cpu", in_memory
    )


def _open_design(folder: Path, configured: Path) -> Design:
    if is_own(folder):
        return Design.load(folder)
    cause = f"{folder} {'holds no model' if folder.exists() else 'does not exist'}"
    for path in (folder, configured):
        # Shipped configs name stale steps, and folders such as save_inference_model_0.
        for root in (path, *path.parents[:2]):
            found = [*root.glob(f"{INFERENCE_STEP}*"), *root.glob(f"save_inference_model*/{INFERENCE_STEP}*")]
            if found:
                listed = "".join(
                    f"\n    {each}" for each in sorted(found, key=lambda each: (len(each.name), each))
                )
                raise ConfigError(f"{cause}. Choose one of these with --model:{listed}")
            refuse_sweep(root)
    raise ConfigError(
        f"{cause}, and no saved step is near it.\nFix: train first, or name a step with --model."
    )


def _fit(
    notes: ConfigNotes, raw: Mapping[str, Any], reader: BasicDataSetReader, design: Design, *, original: bool
) -> Design:
    """Check that the reader gives what the model was trained on, and apply a generator's `model` section."""
    path = f"dataset_reader.{READER}.fields"
    for text in design.texts:
        if text not in reader.texts:
            notes.fault(path, f"the model reads the text field {text}, which is not here")
        elif reader.fields[text].specials != design.specials:
            notes.fault(
                f"{path}[{reader.names.index(text)}].reader.type",
                f"the model takes {design.specials} special tokens; use the reader that it was trained with",
            )
        elif len({vocabulary_digest(reader.fields[text]), design.vocabularies[text], ""}) == 3:
            message = f"{text}: {reader.fields[text].config.vocab_path} is not the model's own vocabulary."
            warnings.warn(message, WenxinXWarning, stacklevel=3)
    reader.check_against(design.settings, notes, READER)
    if "length_penalty" in design.settings:  # as in Wenxin, the result file has the likeliest beam
        design = replace(design, settings=design.settings | {"length_penalty": 0.0})
    if original and not design.heads[0].writes_text:
        keys = subsection(raw, "model").keys() - {"type", "embedding"}
        notes.ignore("model", subsection(raw, "model"), sorted(keys), "the saved model describes itself")
    elif not design.heads[0].writes_text or "model" not in raw:
        notes.ignore("", raw, ["model"], "the saved model describes itself")
    elif decoding := notes.parse(DecodingConfig, raw["model"], "model"):
        given = decoding.model_dump(include=set(DecodingConfig.model_fields), exclude_unset=True)
        return replace(design, settings=design.settings | given)
    return design


def _with_label_map(notes: ConfigNotes, path: str, reader: BasicDataSetReader, design: Design) -> Design:
    """As in Wenxin, `inference.label_map_config` names an extractor's predicates."""
    [head] = design.heads
    if not isinstance(reader, IEReader):
        notes.fault(f"dataset_reader.{READER}.type", f"{design.type} reads its texts with IEReader")
    elif path or not head.names:
        with notes.faults_at("inference.label_map_config"):
            named = read_label_map(path or reader.params.label_map_config)
            if max(named) >= head.outputs:
                raise ConfigError(f"it has ids up to {max(named)}, and the model only {head.outputs} tags")
            names = [named.get(index, str(index)) for index in range(head.outputs)]
            if head.names and list(head.names) != names:
                warnings.warn(f"{path} is not the model's own label map.", WenxinXWarning, stacklevel=3)
            head = replace(head, names=names)
    return replace(design, heads=[head])


def _tag_names(notes: ConfigNotes, section: InferenceConfig, design: Design) -> list[str]:
    """Return the names that Senta's result file gives a tagger's ids, if the config has its own."""
    head = design.heads[0]
    if not (section.senta_file and head.kind in ("tags", "crf")):
        notes.ignore("inference", section, ["vocab_path"], "only a tagger's test_save reads it")
        if section.inference_type == "seq_lab" and not head.by_token:
            notes.fault("inference.inference_type", f"seq_lab is for taggers, and this is {design.type}")
    elif section.vocab_path:
        with notes.faults_at("inference.vocab_path"):
            names = WenxinVocabulary(section.vocab_path).tokens
            if names.keys() >= set(range(head.outputs)):
                return [names[index] for index in range(head.outputs)]
            notes.fault("inference.vocab_path", f"it does not name all of the model's {head.outputs} tags")
    return []
