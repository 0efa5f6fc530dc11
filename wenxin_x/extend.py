"""All that a family, an architecture or a loss of your own needs. docs/extending.md explains each name."""

from datasets_cache import Ragged
from wenxin_x.architectures.base import Architecture, ArchitectureConfig, NetworkConfig, Preset
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.values import RowFault
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.data.task import Defaults
from wenxin_x.families.base import Family
from wenxin_x.networks import (
    Attention,
    Batch,
    Embedding,
    Encoder,
    LayerNorm,
    Linear,
    Network,
    Ops,
    Scope,
    Tensor,
    Tokens,
    glorot,
    normal,
)

__all__ = [
    "Architecture",
    "ArchitectureConfig",
    "Attention",
    "Batch",
    "Defaults",
    "Embedding",
    "Encoded",
    "Encoder",
    "Example",
    "Family",
    "LayerNorm",
    "Linear",
    "Network",
    "NetworkConfig",
    "Ops",
    "Preprocessor",
    "Preset",
    "Ragged",
    "RowFault",
    "Scope",
    "Tensor",
    "Tokens",
    "glorot",
    "normal",
]
