"""What networks are written with: `Ops`, parameters, layers and batches. Internal."""

from wenxin_x.networks.base import Encoder, Network
from wenxin_x.networks.batch import Batch, Indices, Layout, Tokens
from wenxin_x.networks.generator import Generator, Writer
from wenxin_x.networks.layers import Attention, Embedding, LayerNorm, Linear
from wenxin_x.networks.ops import Memory, Ops
from wenxin_x.networks.params import Init, Param, Scope, Weights, glorot, normal
from wenxin_x.networks.primitives import Function, Tensor

# fmt: off
__all__ = [
    "Attention", "Batch", "Embedding", "Encoder", "Function", "Generator", "Indices", "Init", "LayerNorm",
    "Layout", "Linear", "Memory", "Network", "Ops", "Param", "Scope", "Tensor", "Tokens", "Weights",
    "Writer", "glorot", "normal",
]
