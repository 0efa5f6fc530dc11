"""The operations that every back end must supply. `Ops` builds the coarser ones from them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

from numpy.typing import NDArray

from wenxin_x.networks.batch import Indices
from wenxin_x.networks.params import Param, Weights

Function: TypeAlias = Literal[
    "abs",
    "cos",
    "exp",
    "gelu",
    "gelu_tanh",
    "log",
    "relu",
    "rsqrt",
    "sigmoid",
    "silu",
    "sin",
    "softplus",
    "tanh",
]


class Tensor(Protocol):
    """A framework's own float tensor. Arithmetic broadcasts as in NumPy."""

    @property
    def shape(self) -> Sequence[int]: ...
    def __add__(self, other: "Tensor | float", /) -> "Tensor": ...
    def __sub__(self, other: "Tensor | float", /) -> "Tensor": ...
    def __mul__(self, other: "Tensor | float", /) -> "Tensor": ...


class Primitives(ABC):
    """Ids, indices and targets arrive as NumPy arrays; only activations and weights are tensors."""

    @abstractmethod
    def read(self, param: Param) -> Tensor:
        """Return the live tensor of a declared parameter."""

    def read_parts(self, params: Sequence[Param]) -> Sequence[Tensor]:
        """Return the tensor of each, or the one tensor of a joint that holds just these."""
        return [self.read(param) for param in params]

    @abstractmethod
    def from_numpy(self, array: NDArray[Any]) -> Tensor:
        """Return a float32 constant. It may share the array's memory."""

    @abstractmethod
    def to_numpy(self, x: Tensor) -> Weights:
        """Return a copy on the host. This waits for the device."""

    @abstractmethod
    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor: ...

    @abstractmethod
    def transposed(self, x: Tensor) -> Tensor:
        """[n, m] to [m, n]."""

    @abstractmethod
    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor: ...

    @abstractmethod
    def split(self, x: Tensor, sizes: Sequence[int], axis: int) -> Sequence[Tensor]: ...

    @abstractmethod
    def take(self, x: Tensor, indices: Indices) -> Tensor:
        """[n, width] to [*indices.shape, width]. Indices may repeat."""

    @abstractmethod
    def matmul(self, left: Tensor, right: Tensor, *, transpose_right: bool = False) -> Tensor:
        """Multiply the last two axes; any axes before them are equal on both sides."""

    @abstractmethod
    def apply(self, function: Function, x: Tensor) -> Tensor:
        """Apply a function to each value. "gelu" is the exact form."""

    @abstractmethod
    def softmax(self, x: Tensor) -> Tensor:
        """Over the last axis."""

    @abstractmethod
    def total(self, x: Tensor) -> Tensor:
        """Sum every value into a scalar."""

    @abstractmethod
    def largest(self, x: Tensor) -> Tensor:
        """[rows, n, width] to [rows, width]. Of tied values, only one receives the gradient."""

    @abstractmethod
    def layer_norm(self, x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        """Normalise each row of [n, width]."""

    @abstractmethod
    def cross_entropy(self, logits: Tensor, targets: Indices) -> Tensor:
        """[n, classes] and [n] to the loss of each row, [n, 1]."""
