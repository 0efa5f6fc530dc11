"""Records the operations that a network asks for, instead of computing them."""

import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.errors import ConfigError
from wenxin_x.networks import Function, Ops, Param

ANY = -1  # a size that is known only when the graph runs
Dims: TypeAlias = tuple[int, ...]
_serials = itertools.count()


def untraceable(cause: str) -> ConfigError:
    return ConfigError(
        f"This network has no static graph: {cause}.\n"
        "Fix: pass ids, layouts and activations only to layers and to the methods of `ops`."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation and its result, which is float32 or int64. It stands in for a tensor."""

    op: str
    inputs: tuple["Node", ...]
    dims: Dims
    integer: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    serial: int = field(default_factory=_serials.__next__)

    @property
    def shape(self) -> tuple[Any, ...]:
        """Each size as a number or, if it varies, as a node that measures it."""
        return tuple(
            Node("size", (self,), (1,), True, {"axis": axis}) if size == ANY else size
            for axis, size in enumerate(self.dims)
        )

    def then(self, op: str, dims: Iterable[int], *others: "Node", **options: Any) -> "Node":
        return Node(op, (self, *others), tuple(dims), self.integer, options)

    def combine(self, op: str, other: Any) -> "Node":
        """Apply an operation to each pair of values, broadcasting as NumPy does."""
        if not isinstance(other, Node):
            other = constant(np.asarray(other), integer=self.integer)
        pairs = itertools.zip_longest(self.dims[::-1], other.dims[::-1], fillvalue=1)
        dims = [max(pair) if 1 not in pair else pair[0] * pair[1] for pair in pairs]
        return self.then(op, dims[::-1], other)

    def clip(self, least: int, most: int) -> "Node":
        return self.combine("maximum", least).combine("minimum", most)

    def __add__(self, other: Any) -> "Node":
        return self.combine("add", other)

    def __sub__(self, other: Any) -> "Node":
        return self.combine("subtract", other)

    def __mul__(self, other: Any) -> "Node":
        return self.combine("multiply", other)

    __radd__, __rmul__ = __add__, __mul__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise untraceable("it gives NumPy a value that is known only when the graph runs")

    def __bool__(self) -> NoReturn:
        raise untraceable("it branches on a value that is known only when the graph runs")


def constant(array: NDArray[Any], *, integer: bool = False) -> Node:
    value = np.asarray(array, np.int64 if integer else np.float32)
    return Node("constant", (), value.shape, integer, {"value": value})


def in_order(outputs: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """Return the nodes that `outputs` need, each after its inputs. A `known` node needs nothing."""
    found, waiting = set(), list(outputs)
    while waiting:
        node = waiting.pop()
        if node not in found:
            found.add(node)
            waiting += () if node in known else node.inputs
    return sorted(found, key=lambda node: node.serial)


def _with(dims: Dims, axis: int, size: int) -> Dims:
    return tuple(size if each == axis % len(dims) else other for each, other in enumerate(dims))


class Recorder(Ops):
    """The primitives, each giving a node."""

    def read(self, param: Param) -> Node:
        return Node("weight", (), param.shape, options={"name": param.name})

    def from_numpy(self, array: NDArray[Any]) -> Node:
        return constant(array)

    def reshape(self, x: Any, shape: Sequence[Any]) -> Node:
        """The option `shape` holds None wherever one of the further inputs gives the size."""
        measured = [size for size in shape if isinstance(size, Node)]
        sizes = tuple(None if isinstance(size, Node) else int(size) for size in shape)
        dims = tuple(ANY if size is None else size for size in sizes)
        if not measured and ANY not in x.dims:
            dims = np.broadcast_to(0, x.dims).reshape(dims).shape
        return Node("reshape", (x, *measured), dims, x.integer, {"shape": sizes})

    def transposed(self, x: Any) -> Node:
        return Node("transpose", (x,), x.dims[::-1], x.integer, {"axes": (1, 0)})

    def concat(self, parts: Sequence[Any], axis: int) -> Node:
        sizes = [part.dims[axis] for part in parts]
        dims = _with(parts[0].dims, axis, ANY if ANY in sizes else sum(sizes))
        return Node("concat", tuple(parts), dims, parts[0].integer, {"axis": axis})

    def split(self, x: Any, sizes: Sequence[int], axis: int) -> Sequence[Node]:
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return [self.slice(x, axis, start, stop) for start, stop in edges]

    def slice(self, x: Node, axis: int, start: int, stop: int | None) -> Node:
        """A negative `stop` counts from the end."""
        size = ANY if stop is None or stop < 0 else stop - start
        stop = 2**31 - 1 if stop is None else stop
        return x.then("slice", _with(x.dims, axis, size), axis=axis % len(x.dims), start=start, stop=stop)

    def take(self, x: Any, indices: Any) -> Node:
        rows = indices if isinstance(indices, Node) else constant(indices, integer=True)
        return Node("take", (x, rows), (*rows.dims, x.dims[1]))

    def matmul(self, left: Any, right: Any, *, transpose_right: bool = False) -> Node:
        dims = (*left.dims[:-1], right.dims[-2 if transpose_right else -1])
        return Node("matmul", (left, right), dims, options={"transpose_right": transpose_right})

    def apply(self, function: Function, x: Any) -> Node:
        return Node("apply", (x,), x.dims, options={"function": function})

    def softmax(self, x: Any) -> Node:
        return Node("softmax", (x,), x.dims)

    def largest(self, x: Any) -> Node:
        return Node("largest", (x,), (x.dims[0], *x.dims[2:]), x.integer)

    def layer_norm(self, x: Any, scale: Any, bias: Any, epsilon: float) -> Node:
        return Node("layer_norm", (x, scale, bias), x.dims, options={"epsilon": epsilon})

    def total(self, x: Any) -> Any:
        raise untraceable("it sums a whole batch")

    def cross_entropy(self, logits: Any, targets: Any) -> Any:
        raise untraceable("it computes a loss")

    def to_numpy(self, x: Any) -> Any:
        raise untraceable("it reads a value that is known only when the graph runs")
