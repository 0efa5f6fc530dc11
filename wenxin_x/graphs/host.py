"""NumPy, for what follows a saved graph: a loss, a CRF's best path, a search's bookkeeping."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks import Function, Indices, Ops, Param, Weights

_erf = np.vectorize(math.erf, [np.float32])
_FUNCTIONS: dict[Function, Callable[[Any], Any]] = {
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "log": np.log,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "silu": lambda x: x * np.exp(-np.logaddexp(0, -x)),
    "sin": np.sin,
    "softplus": lambda x: np.logaddexp(0, x),
    "tanh": np.tanh,
}


class HostOps(Ops):
    """Tensors are arrays. It has no gradients, and reads a weight only when it is asked for."""

    def __init__(self, weights: Mapping[str, Weights]) -> None:
        self._weights = weights

    def run(self, compute: Callable[[Ops], Any]) -> Any:
        """As `Session.run`, which is all that prediction needs of a session."""
        return compute(self)

    def read(self, param: Param) -> Any:
        return self._weights[param.name]

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return np.asarray(array, np.float32)

    def to_numpy(self, x: Any) -> Weights:
        return np.array(x, np.float32)

    def reshape(self, x: Any, shape: Sequence[int]) -> Any:
        return x.reshape(shape)

    def transposed(self, x: Any) -> Any:
        return x.T

    def concat(self, parts: Sequence[Any], axis: int) -> Any:
        return np.concatenate(parts, axis)

    def split(self, x: Any, sizes: Sequence[int], axis: int) -> Sequence[Any]:
        return np.split(x, np.cumsum(sizes)[:-1], axis)

    def take(self, x: Any, indices: Indices) -> Any:
        return x[indices]

    def matmul(self, left: Any, right: Any, *, transpose_right: bool = False) -> Any:
        return left @ (right.swapaxes(-1, -2) if transpose_right else right)

    def apply(self, function: Function, x: Any) -> Any:
        return _FUNCTIONS[function](x)

    def softmax(self, x: Any) -> Any:
        odds = np.exp(x - x.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def total(self, x: Any) -> Any:
        return x.sum()

    def largest(self, x: Any) -> Any:
        return x.max(axis=1)

    def layer_norm(self, x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
        centred = x - x.mean(axis=1, keepdims=True)
        return centred / np.sqrt(centred.var(axis=1, keepdims=True) + epsilon) * scale + bias

    def cross_entropy(self, logits: Any, targets: Indices) -> Any:
        shifted = logits - logits.max(axis=1, keepdims=True)
        return (np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(targets)), targets])[:, None]
