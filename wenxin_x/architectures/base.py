"""What a model is: its config, its network, and its names in other libraries."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x._support.registry import Registry
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Encoder, Function, Scope, Writer
from wenxin_x.networks.habits import Habits
from wenxin_x.networks.vectors import VectorConfig

# What a network can give a family: a vector for a text or for each token; token vectors in which each of two
# texts sees the other; or text that it writes.
Service: TypeAlias = Literal["sentences", "tokens", "pair_tokens", "decoding"]


@dataclass(frozen=True, kw_only=True)
class ArchitectureConfig:
    """Stored in every model folder, so a subclass only ever adds fields, each with a default."""

    kind: str = ""  # the architecture's registered name
    vocab_size: int = 0
    dropout: float = 0.1


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A network that trains from scratch, with a recipe that suits it."""

    config: ArchitectureConfig  # the vocabulary's size is filled in from the data
    head_dropout: float = 0.5
    learning_rate: float = 2e-3
    epochs: int = 8
    crf: bool = False
    min_freq: int = 1  # rarer words become unknown


@dataclass(frozen=True, slots=True, kw_only=True)
class NetworkConfig:
    """Everything that a family needs to rebuild a network. It is stored, so fields are only ever added."""

    body: Any  # an ArchitectureConfig
    head: str
    outputs: int  # labels, or the size of the target vocabulary
    head_dropout: float = 0.1
    towers: bool = False  # a pair's texts are encoded apart, by one shared encoder
    crf: bool = False
    class_weights: tuple[float, ...] = ()
    vectors: VectorConfig | None = None  # set, the head reads a sentence model's vector and no pooler's
    head_options: Mapping[str, Any] = field(default_factory=dict)  # JSON, from `Family.head_options`
    habits: Habits | None = None  # of a published generator

    @property
    def architecture(self) -> "Architecture":
        return ARCHITECTURES[self.body.kind]

    def with_dropout(self, rate: float) -> "NetworkConfig":
        return replace(self, body=self.architecture.with_dropout(self.body, rate), head_dropout=rate)

    def to_json(self) -> dict[str, Any]:
        optional = ("vectors", "head_options", "habits")
        return {name: value for name, value in asdict(self).items() if value or name not in optional}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "NetworkConfig":
        body = ARCHITECTURES[stored["body"]["kind"]].config(**_with_tuples(stored["body"]))
        vectors = VectorConfig.from_json(stored["vectors"]) if stored.get("vectors") else None
        habits = Habits(**stored["habits"]) if stored.get("habits") else None
        return cls(**{**_with_tuples(stored), "body": body, "vectors": vectors, "habits": habits})


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}


class Architecture:
    """A method's `config` is an instance of the class `config`. docs/extending.md lists what is public."""

    name: str
    config: Callable[..., ArchitectureConfig] = ArchitectureConfig
    serves: tuple[Service, ...] = ("sentences", "tokens")
    preset: Preset | None = None  # set, it trains from scratch as `--model NAME`
    model_types: tuple[str, ...] = ()  # of the Hugging Face checkpoints that it loads
    embeddings = ("encoder.embeddings.", "encoder.words.")  # how those parameters' names start
    body_prefixes: tuple[str, ...] = ()  # under which a checkpoint keeps the body, beside `model_types`
    tied_names: tuple[str, ...] = ()  # a checkpoint may keep the first of these tensors as any of the others
    has_habits = False  # a checkpoint's settings for Transformers' `generate` are followed
    continues = False  # it writes by continuing its prompt, so its rows go through a chat template
    reads_long_rows = False  # a published one predicts on rows up to `longest_row`, not a family's usual
    has_fragile_gradients = False  # in a published one, rounding the weights to bytes can turn them round
    spare_tokens = 0  # the tokenizer's last ones, which a checkpoint may lack. Its network refuses them.
    word_table = ""  # the parameter that word vectors can start; its config has `embedding_width`
    usual_vectors = VectorConfig()  # how a model that does not say is made to give sentence vectors

    @property
    def gives_vectors(self) -> bool:
        return "sentences" in self.serves

    def encoder(self, root: Scope, config: Any, *, pooled: bool) -> Encoder:
        """Declare parameters under `root / "encoder"`. With `pooled`, a pooler may go under `head.pooler`."""
        raise NotImplementedError

    def token_encoder(self, root: Scope, config: Any) -> Encoder:
        """For a head that reads each token. Layers that precede every such head go under `head.pooler`."""
        return self.encoder(root, config, pooled=False)

    def generator(self, root: Scope, config: Any, target_vocab_size: int) -> Writer:
        raise NotImplementedError

    def new_config(self, preprocessor: Preprocessor) -> ArchitectureConfig:
        assert self.preset, "only these train from scratch"
        config = self.preset.config
        return replace(config, kind=config.kind or self.name, vocab_size=preprocessor.tokenizer.vocab_size)

    def with_dropout(self, config: Any, rate: float) -> Any:
        """Replace every field whose name ends in `dropout`."""
        return replace(
            config, **{each.name: rate for each in fields(config) if each.name.endswith("dropout")}
        )

    def layer_count(self, config: Any) -> int:
        """Return how many numbered layers `encoder.blocks` has, if `with_layers` can leave some out."""
        count = getattr(config, "layers", 0)
        return count if isinstance(count, int) else 0

    def with_layers(self, config: Any, kept: Sequence[int]) -> Any:
        """Return the config of a network of just those layers. The first is always among them."""
        return replace(config, layers=len(kept))

    def learning_rate(self, config: Any, usual: float) -> float:
        """Return the default rate for a pretrained model, given that of the task's recipe."""
        return usual

    def longest_row(self, config: Any) -> int | None:
        """Return the most tokens that it has positions for, if it has a limit."""
        return None

    def segments(self, config: Any) -> int:
        """Return how many segment ids it tells apart; 0 if it reads none."""
        return 0

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> ArchitectureConfig:
        """Translate a config.json of one of `model_types`."""
        raise NotImplementedError

    def layer_names(self, config: Any, model_type: str, task_class: str | None) -> Mapping[str, str]:
        """Map our layers' paths to Transformers', without the model's prefix; # stands for a block's number.

        `task_class` is what follows `AutoModelFor`, such as "TokenClassification".
        """
        raise NotImplementedError

    def trained_class(self, foreign: Mapping[str, Any]) -> str:
        """Return the `task_class` that a checkpoint was saved from."""
        return str(next(iter(foreign.get("architectures") or []), "")).rpartition("For")[2]

    def auto_class(self, task_class: str) -> str:
        """Return what follows `AutoModelFor` in its class for a family's `task_class`, if that differs."""
        return task_class

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any] | None:
        """Return a config.json for Transformers, if it has such a model."""
        return None

    def foreign_tensors(self, config: Any, model_type: str, tensors: dict[str, Any]) -> dict[str, Any]:
        """Complete tensors that `layer_names` has named, for a file that Transformers loads."""
        return tensors

    def unused_tensors(self, config: Any, model_type: str) -> dict[str, Any]:
        """Return any that Transformers' bare encoder wants, though no sentence vector depends on them."""
        return {}

    def with_prefix(self, tensors: dict[str, Any], outside: tuple[str, ...]) -> dict[str, Any]:
        """Put all under the first of `body_prefixes`, but those whose names start as `outside`."""
        prefix = self.body_prefixes[0]
        return {
            name if name.startswith(outside) else f"{prefix}.{name}": each for name, each in tensors.items()
        }

    def foreign_inputs(self, config: Any, real: NDArray[np.bool_]) -> dict[str, Any]:
        """Return what Transformers needs beside ids and a mask, to compute what we do."""
        return {}


ARCHITECTURES: Registry[Architecture] = Registry("architecture", "wenxin_x.architectures")


def preset_named(model: str | None) -> Preset | None:
    return ARCHITECTURES[model].preset if model and model in ARCHITECTURES else None


def require_supported(key: str, value: object, supported: Collection[str]) -> None:
    if value not in supported:
        raise ConfigError(
            f"its {key} is {value!r}, which is not supported.\n"
            f"Fix: use a model whose {key} is one of {', '.join(supported)}."
        )


_ACTIVATIONS: dict[str, Function] = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}


def our_activation(name: str) -> Function:
    require_supported("activation", name, _ACTIVATIONS)
    return _ACTIVATIONS[name]


def their_activation(function: Function) -> str:
    return next(name for name, ours in _ACTIVATIONS.items() if ours == function)
