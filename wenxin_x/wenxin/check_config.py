"""A training config, checked as a whole and merged with the options that override it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, cast, get_args

from wenxin_x._support.checks import check_range, check_whole_numbers
from wenxin_x._support.suggest import unknown_name
from wenxin_x.runtime.precision import LossScaling, TrainingPrecision
from wenxin_x.runtime.team import launched_workers
from wenxin_x.wenxin.check_model import draw_design, read_ernie, with_dropout
from wenxin_x.wenxin.check_readers import ConfigSource, build_reader, ignore_padding, open_config, subsection
from wenxin_x.wenxin.config_notes import INERT, OVERRIDDEN, ConfigNotes
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.registry import find
from wenxin_x.wenxin.schema import SCHEDULERS, InferenceConfig, ModelConfig, Optimization, TrainerConfig
from wenxin_x.wenxin.senta.models import with_metric

TRAIN_CONFIG = "dataset_reader.train_reader.config"
SCALING_KEYS = [field.name for field in fields(LossScaling)]
_WARMUP_KEYS = ["warmup_steps", "warmup_proportion"]
REPLACED_KEYS = {
    "epochs": f"{TRAIN_CONFIG}.epoch",
    "max_steps": f"{TRAIN_CONFIG}.epoch",
    "batch_size": f"{TRAIN_CONFIG}.batch_size",
    "learning_rate": "model.optimization.learning_rate",
    "seed": "trainer.random_seed",
    "eval_every": "trainer.eval_step",
    "save_every": "trainer.save_model_step",
    "output": "trainer.output_path",
    "precision": "trainer.use_amp",
    "workers": "trainer.PADDLE_IS_FLEET",
}


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What the command line or a caller may set beside a config. None leaves the choice to the config."""

    backend: str = "paddle"
    device: str | None = None
    output: str | None = None
    encoding: str = "utf-8"
    epochs: int | None = None
    max_steps: int | None = None
    batch_size: int | None = None  # global, as everywhere outside a config
    accumulate: int = 1
    learning_rate: float | None = None
    dropout: float | None = None
    seed: int | None = None
    eval_every: int | None = None
    save_every: int | None = None
    precision: str | None = None
    recompute: bool = False
    workers: int | None = None
    shard: bool = False
    resume: bool = False
    tensorboard: bool = False
    report_language: str = "en"

    def __post_init__(self) -> None:
        counts = "epochs", "max_steps", "batch_size", "accumulate", "eval_every", "save_every", "workers"
        check_whole_numbers(self, *counts)
        check_whole_numbers(self, "seed", least=0)
        check_range("learning_rate", self.learning_rate, zero=False)
        check_range("dropout", self.dropout, below=1)
        if self.precision not in (None, *get_args(TrainingPrecision)):
            raise unknown_name("precision", self.precision, get_args(TrainingPrecision))


@dataclass(frozen=True, kw_only=True)
class CheckedConfig:
    options: Overrides
    notes: ConfigNotes
    readers: Mapping[str, BasicDataSetReader]  # train_reader, then those that are evaluated
    sections: Mapping[str, Any]  # the same readers as the config wrote them, by split
    design: Design
    model: ModelConfig
    trainer: TrainerConfig
    device: str

    @property
    def seed(self) -> int:
        return self.trainer.random_seed if self.options.seed is None else self.options.seed

    @property
    def output(self) -> Path:
        return Path(self.options.output or self.trainer.output_path or "./output").expanduser()

    @property
    def test_file(self) -> str:
        """Where GlueTaskTrainer saves a classifier's test predictions, or ""."""
        saves = self.trainer.type == "GlueTaskTrainer" and "test_reader" in self.readers
        return self.trainer.test_save.split(",")[0] if saves and self.design.heads[0].kind == "label" else ""

    def precision(self, device: str) -> TrainingPrecision:
        """Return it for the device that was found, and list the keys that this leaves idle."""
        wanted = self.trainer.use_amp or self.trainer.use_fp16 or self.model.embedding.use_fp16
        if wanted and device == "cpu" and not self.options.precision:
            self.notes.ignore("trainer", self.trainer, ["use_amp", "use_fp16"], "a CPU trains in fp32")
            self.notes.ignore("model.embedding", self.model.embedding, ["use_fp16"], "a CPU trains in fp32")
        elif self.options.precision:
            self.notes.ignore("model.embedding", self.model.embedding, ["use_fp16"], OVERRIDDEN)
        precision = self.options.precision or ("fp16" if wanted and device != "cpu" else "fp32")
        if precision != "fp16":
            why = "only fp16 scales its loss"
            self.notes.ignore("model.optimization", self.model.optimization, SCALING_KEYS, why)
        return cast(TrainingPrecision, precision)


def check_config(source: ConfigSource, options: Overrides) -> CheckedConfig:
    """Raise one error for every fault of the config, before any data or framework is opened."""
    raw, notes = open_config(source)
    if "inference" in raw and "trainer" not in raw:
        notes.fault("trainer", "this section is missing; a config with `inference` is for `wenxin-x predict`")
        notes.raise_faults()
    switches = subsection(raw, "trainer")
    names = [
        "train_reader",
        *(f"{name}_reader" for name in ("dev", "test") if switches.get(f"is_eval_{name}")),
    ]
    built = {name: build_reader(notes, raw, name, options.encoding) for name in names}
    readers = {name: reader for name, reader in built.items() if reader}
    model, design = notes.parse(ModelConfig, raw.get("model"), "model"), None
    if model:
        ernie = read_ernie(notes, model)
        design = draw_design(notes, model, ernie, readers) if "train_reader" in readers else None
        _check_optimization(notes, model.optimization, find(WenxinNetwork.kind, model.type).uses_ernie)
    trainer = notes.parse(TrainerConfig, raw.get("trainer"), "trainer")
    device = choose_device(notes, "trainer", trainer, options.device, "cpu") if trainer else ""
    if trainer:
        _check_trainer(notes, trainer, model, options)
        _check_is_do_train(notes, trainer, design)
    if design and model and trainer:
        design = with_metric(notes, design, model, trainer)
    notes.raise_faults()
    assert model is not None
    assert design is not None
    assert trainer is not None

    notes.ignore("", raw, sorted(raw.keys() - {"dataset_reader", "model", "trainer"}), "not used in training")
    idle = sorted(raw["dataset_reader"].keys() - readers.keys())
    notes.ignore(
        "dataset_reader", raw["dataset_reader"], idle, "not trained on, and no is_eval key asks for it"
    )
    for name, reader in readers.items():
        keys = ["need_generate_examples"]
        keys += ["epoch", "shuffle", "need_data_distribute"] if name != "train_reader" else []
        notes.ignore(f"dataset_reader.{name}.config", reader.config, keys, "changes no score and no weight")
        ignore_padding(notes, name, reader, design.pad_id)
    if len(readers) == 1:
        notes.ignore("trainer", trainer, ["eval_step"], "nothing is evaluated")
    for option, path in REPLACED_KEYS.items():
        if getattr(options, option) is not None:
            *parents, key = path.split(".")
            notes.ignore(".".join(parents), subsection(raw, *parents), [key], OVERRIDDEN)
    if options.dropout is not None:
        design = with_dropout(design, options.dropout)
    checked = CheckedConfig(
        options=options,
        notes=notes,
        readers=readers,
        sections={name.removesuffix("_reader"): raw["dataset_reader"][name] for name in readers},
        design=design,
        model=model,
        trainer=trainer,
        device=device,
    )
    if not checked.test_file:
        notes.ignore("trainer", trainer, ["test_save"], "only GlueTaskTrainer writes it, with is_eval_test")
    return checked


def choose_device(
    notes: ConfigNotes, path: str, section: TrainerConfig | InferenceConfig, given: str | None, usual: str
) -> str:
    if given:
        notes.ignore(path, section, ["PADDLE_PLACE_TYPE", "PADDLE_USE_GPU"], OVERRIDDEN)
        return given
    if section.PADDLE_PLACE_TYPE:
        notes.ignore(path, section, ["PADDLE_USE_GPU"], "PADDLE_PLACE_TYPE names the device")
    if section.PADDLE_PLACE_TYPE == "xpu":
        notes.fault(f"{path}.PADDLE_PLACE_TYPE", "xpu is not supported; use cpu or gpu, or give --device")
    return section.PADDLE_PLACE_TYPE or ("gpu" if section.PADDLE_USE_GPU else usual)


def _check_optimization(notes: ConfigNotes, optimization: Optimization, uses_ernie: bool) -> None:
    path = "model.optimization"
    if not uses_ernie:
        keys = ["weight_decay", "epsilon", "use_lr_decay", "lr_scheduler", *_WARMUP_KEYS]
        notes.ignore(path, optimization, keys, "models without ERNIE use plain Adam at a constant rate")
    elif not optimization.decay:
        notes.ignore(path, optimization, ["lr_scheduler", *_WARMUP_KEYS], "use_lr_decay is off")
    elif optimization.warmup_steps:
        notes.ignore(path, optimization, ["warmup_proportion"], "warmup_steps is set")
    if uses_ernie and optimization.lr_scheduler and optimization.lr_scheduler not in SCHEDULERS:
        notes.ignore(path, optimization, ["lr_scheduler"], f"it is neither {' nor '.join(SCHEDULERS)}")


def _check_is_do_train(notes: ConfigNotes, trainer: TrainerConfig, design: Design | None) -> None:
    """Only ERNIE-GEN's trainer and Senta's read it."""
    infilling = design and design.heads[0].kind == "infilling"
    if not (infilling or trainer.type in ("CustomGenerationTrainer", "GlueTaskTrainer")):
        notes.ignore("trainer", trainer, ["is_do_train"], "this type of trainer always trains")
    elif not trainer.is_do_train:
        notes.fault("trainer.is_do_train", "it is off; turn it on, or score a model with `wenxin-x evaluate`")


def _check_trainer(
    notes: ConfigNotes, trainer: TrainerConfig, model: ModelConfig | None, options: Overrides
) -> None:
    if trainer.type != "GlueTaskTrainer":
        notes.ignore("trainer", trainer, ["type"], "there is one loop; model.is_dygraph chooses its graph")
    meta = trainer.extra_param.meta
    notes.ignore("trainer.extra_param.meta", meta, sorted(meta.keys() - {"job_type"}), INERT)
    if trainer.load_checkpoint and trainer.load_parameters:
        notes.fault("trainer.load_checkpoint", "load_parameters is set too; keep one of the two")
    restores = trainer.load_checkpoint or trainer.load_parameters
    if restores and trainer.pre_train_model:
        notes.ignore("trainer", trainer, ["pre_train_model"], "the loaded checkpoint has all weights")
    elif trainer.pre_train_model and model and not find(WenxinNetwork.kind, model.type).uses_ernie:
        notes.fault("trainer.pre_train_model", f"{model.type} has no ERNIE to load; leave the list empty")
    else:
        for index, pretrained in enumerate(trainer.pre_train_model):
            if not Path(pretrained.params_path).exists():
                place = f"trainer.pre_train_model[{index}].params_path"
                notes.fault(place, f"{pretrained.params_path} does not exist")
    if trainer.is_freeze and not (restores or trainer.pre_train_model):
        notes.ignore("trainer", trainer, ["is_freeze"], "no weights are loaded")

    if launched_workers() > 1 and not (trainer.PADDLE_IS_FLEET or options.workers):
        notes.fault("trainer.PADDLE_IS_FLEET", "a launcher started several workers, so this must be 1")
    elif trainer.PADDLE_IS_FLEET and launched_workers() == 1 and not options.workers:
        why = "there is one worker; give --workers, or start with fleetrun"
        notes.ignore("trainer", trainer, ["PADDLE_IS_FLEET"], why)
    if model and not model.is_dygraph and options.backend != "paddle":
        notes.ignore("model", model, ["is_dygraph"], "only Paddle trains a static graph")
