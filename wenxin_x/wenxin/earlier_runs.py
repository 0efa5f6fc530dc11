"""Earlier releases ignored three of Senta's keys. A run that began under one of them ends as it began."""

from dataclasses import replace
from pathlib import Path

from wenxin_x.wenxin.check_config import CheckedConfig
from wenxin_x.wenxin.check_model import read_ernie, transformer_config
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.original import is_own
from wenxin_x.wenxin.output import SENTA_KEYS, OutputFolder, read_origin

_WHY = "this run began under an earlier release, which did not read it; a new run does"


def reads_senta_keys(config: CheckedConfig) -> bool:
    """Runs and checkpoints record the answer, so it holds however often a run is continued."""
    if config.options.resume and (config.output / "run.json").is_file():
        return bool(OutputFolder(config.output).description().get(SENTA_KEYS))
    checkpoint = config.trainer.load_checkpoint
    if checkpoint and is_own(Path(checkpoint)):
        return bool(read_origin(Path(checkpoint)).get(SENTA_KEYS))
    return True


def _with_segments(config: CheckedConfig) -> Design:
    """A model that was trained in spite of `use_sentence_id` keeps its segments, in later runs too."""
    design, saved = config.design, config.trainer.load_checkpoint or config.trainer.load_parameters
    if not design.ernie or design.ernie.segments:
        return design
    trained = Design.load(Path(saved)).ernie if saved and is_own(Path(saved)) else None
    if reads_senta_keys(config) and not (trained and trained.segments):
        return design
    described = read_ernie(config.notes, config.model, senta_keys=False)
    if not (segments := described and transformer_config(described, 0).segments):
        return design
    config.notes.ignored["model.embedding.config_path -> use_sentence_id"] = "it was trained with segments"
    return replace(design, ernie=replace(design.ernie, segments=segments))


def as_begun(config: CheckedConfig) -> CheckedConfig:
    config = replace(config, design=_with_segments(config))
    if reads_senta_keys(config):
        return config
    model = config.model
    config.notes.ignore("model.optimization", model.optimization, ["lr_scheduler"], _WHY)
    config.notes.ignore("model.embedding", model.embedding, ["use_fp16"] * model.embedding.use_fp16, _WHY)
    sections = {
        "optimization": model.optimization.model_copy(update={"lr_scheduler": ""}),
        "embedding": model.embedding.model_copy(update={"use_fp16": False}),
    }
    return replace(config, model=model.model_copy(update=sections))
