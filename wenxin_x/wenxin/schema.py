"""The keys of a config, with their types and defaults. Unknown keys are kept, to be listed as ignored."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from wenxin_x.wenxin.constants import DataShape, MaxTruncation
from wenxin_x.wenxin.registry import find


def _truthy(value: object) -> bool:
    if isinstance(value, str) and value.lower() in ("false", "0"):
        raise ValueError(f'Wenxin would read the string "{value}" as on; write it without quotes')
    return bool(value)


def _off(value: object) -> bool:
    if _truthy(value):
        raise ValueError("this is not supported; turn it off")
    return False


def _existing(path: str) -> str:
    if path and not Path(path).exists():
        raise ValueError(f"{path} does not exist")
    return path


def _separator(written: str) -> str:
    try:
        return chr(int(written, 16))
    except (ValueError, OverflowError):
        return written


def _registered(kind: str) -> AfterValidator:
    return AfterValidator(lambda name: find(kind, name) and name)


Flag = Annotated[bool, BeforeValidator(_truthy)]
Off = Annotated[bool, BeforeValidator(_off)]
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Name = Annotated[str, Field(min_length=1)]
Text = Annotated[str, BeforeValidator(lambda value: value or "")]  # 0 and false also mean unset
ExistingPath = Annotated[Text, AfterValidator(_existing)]
RequiredPath = Annotated[Name, AfterValidator(_existing)]
Free = Annotated[dict[str, Any], BeforeValidator(lambda value: value or {})]
TokenizerName = Annotated[str, _registered("tokenizer")]
Device = Literal["cpu", "gpu", "xpu"]

SCHEDULERS = ("linear_warmup_decay", "noam_decay")


class Section(BaseModel):
    model_config = ConfigDict(
        strict=True, frozen=True, extra="allow", allow_inf_nan=False, protected_namespaces=()
    )


class TokenizerConfig(Section):
    type: TokenizerName
    split_char: Annotated[Name, AfterValidator(_separator)] = " "
    unk_token: str = "[UNK]"
    params: Free = Field(default_factory=dict)


class FieldReaderName(Section):
    type: Annotated[str, _registered("field reader")]


class FieldConfig(Section):
    name: Name
    data_type: Annotated[DataShape, Field(strict=False)]
    reader: FieldReaderName
    tokenizer: Annotated[TokenizerConfig | None, BeforeValidator(lambda value: value or None)] = None
    need_convert: Flag = True
    join_calculation: Flag = True
    vocab_path: Text = ""
    max_seq_len: Count = 512
    truncation_type: int = MaxTruncation.KEEP_HEAD
    padding_id: Natural = 0
    num_labels: Count = 2
    embedding: Free = Field(default_factory=dict)
    extra_params: Free = Field(default_factory=dict)

    @field_validator("vocab_path")
    @classmethod
    def _exists_if_used(cls, path: str, info: ValidationInfo) -> str:
        return (
            _existing(path) if info.data.get("need_convert") and info.data.get("join_calculation") else path
        )


class BatchConfig(Section):
    data_path: RequiredPath
    shuffle: Flag = False
    batch_size: Count = 8
    epoch: Count = 1
    need_data_distribute: Flag = False
    need_generate_examples: Flag = False
    extra_params: Free = Field(default_factory=dict)


class ReaderConfig(Section):
    type: Annotated[str, _registered("data set reader")]
    fields: list[FieldConfig] = Field(default_factory=list)
    config: BatchConfig


class Optimization(Section):
    learning_rate: Positive = 2e-5
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    epsilon: Positive = 1e-6
    use_lr_decay: Flag = False
    lr_scheduler: Any = None  # Wenxin ignores it, so an unknown value is no fault
    warmup_steps: Natural = 0
    warmup_proportion: Share = 0.1
    init_loss_scaling: Positive = 1.0
    incr_every_n_steps: Count = 1000
    decr_every_n_nan_or_inf: Count = 2
    incr_ratio: Annotated[float, Field(gt=1)] = 2.0
    decr_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.8

    @property
    def decay(self) -> str:
        """The schedule's name, or "" for a constant rate. Senta has only `lr_scheduler`."""
        named: str = self.lr_scheduler if self.lr_scheduler in SCHEDULERS else ""
        if self.use_lr_decay:
            return named or SCHEDULERS[0]
        return "" if "use_lr_decay" in self.model_fields_set else named


class ModelEmbedding(Section):
    config_path: Text = ""
    use_fp16: Flag = False  # where Senta reads it


class ModelConfig(Section):
    """The keys after `optimization` take their defaults from the model's class."""

    type: Annotated[str, _registered("model")]
    is_dygraph: Flag = False
    embedding: ModelEmbedding = ModelEmbedding()
    optimization: Optimization = Optimization()
    num_labels: Annotated[int, Field(ge=2)] | None = None
    vocab_size: Count | None = None
    vocab_path: Text = ""
    emb_dim: Count | None = None
    hid_dim: Count | None = None
    hid_dim2: Count | None = None
    filter_sizes: Annotated[list[Count], Field(min_length=1)] | None = None
    beam_size: Count | None = None
    max_dec_len: Count | None = None


class ErnieConfig(Section):
    """The file that `model.embedding.config_path` names."""

    vocab_size: Count
    hidden_size: Count
    num_hidden_layers: Count
    num_attention_heads: Count
    max_position_embeddings: Count
    hidden_act: Literal["relu", "gelu"]
    intermediate_size: Natural = 0
    hidden_dropout_prob: Share = 0.1
    attention_probs_dropout_prob: Share = 0.1
    initializer_range: Positive = 0.02
    sent_type_vocab_size: Natural = 0
    type_vocab_size: Natural = 2
    task_type_vocab_size: Natural = 3
    use_sent_id: Flag = Field(default=True, validation_alias=AliasChoices("use_sent_id", "use_sentence_id"))
    use_task_id: Flag = False
    has_pooler: Flag = True

    @field_validator("num_attention_heads")
    @classmethod
    def _divides_the_width(cls, heads: int, info: ValidationInfo) -> int:
        if info.data.get("hidden_size", 0) % heads:
            raise ValueError(f"{heads} does not divide hidden_size")
        return heads


class PretrainedModel(Section):
    name: Text = ""
    params_path: Name


class ExtraParam(Section):
    meta: Free = Field(default_factory=dict)


class TrainerConfig(Section):
    type: Literal["CustomTrainer", "CustomDynamicTrainer", "CustomGenerationTrainer", "GlueTaskTrainer"] = (
        "CustomTrainer"
    )
    PADDLE_PLACE_TYPE: Device | None = None
    PADDLE_USE_GPU: Flag = False  # Senta's spelling
    PADDLE_IS_FLEET: Flag = False
    use_amp: Flag = False
    use_fp16: Flag = False  # Senta's spelling
    train_log_step: Count
    eval_step: Count
    save_model_step: Count
    is_do_train: Flag = True
    is_eval_dev: Flag
    is_eval_test: Flag
    load_parameters: ExistingPath = ""
    load_checkpoint: ExistingPath = ""
    pre_train_model: Annotated[list[PretrainedModel], BeforeValidator(lambda value: value or [])] = Field(
        default_factory=list
    )
    is_freeze: Flag = False
    random_seed: Natural = 0
    output_path: Text = ""
    extra_param: ExtraParam = ExtraParam()
    metric: Text = "simple_accuracy"  # this and the next are Senta's
    test_save: Text = ""


class InferenceConfig(Section):
    type: Literal["CustomInference"] = "CustomInference"
    inference_model_path: Name
    output_path: Text = ""
    PADDLE_PLACE_TYPE: Device | None = None
    PADDLE_USE_GPU: Flag = False
    thread_num: Count = 1
    is_ernie: Flag = True
    test_save: Text = ""  # this and the next two are Senta's
    inference_type: Text = ""
    vocab_path: ExistingPath = ""
    label_map_config: Text = ""

    @property
    def senta_file(self) -> str:
        """Where Senta's result file goes, or "" if Wenxin's is wanted."""
        return "" if self.output_path else self.test_save


class DecodingConfig(Section):
    """What prediction reads of a generator's `model` section."""

    beam_size: Count | None = None
    max_dec_len: Count | None = None
