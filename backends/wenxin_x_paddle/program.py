"""Writes a traced graph as a Paddle program, in the .pdmodel form that Paddle 2 and 3 both open.

Paddle 3's Python functions can no longer build that form, so its operators are appended by name.
"""

import errno
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from wenxin_x.graphs.nodes import ANY, Node
from wenxin_x.graphs.tracing import Graph
from wenxin_x.networks import Weights

_TYPES = paddle.base.core.VarDesc.VarType
_ELEMENTWISE = {
    "add": "elementwise_add",
    "subtract": "elementwise_sub",
    "multiply": "elementwise_mul",
    "divide": "elementwise_div",
    "minimum": "elementwise_min",
    "maximum": "elementwise_max",
}
_COMPARISONS = {"less": "less_than", "unequal": "not_equal"}


def save_program(graph: Graph, weights: Mapping[str, Weights], prefix: Path) -> None:
    old_form = getattr(paddle.pir_utils, "OldIrGuard", None)  # Paddle 2 has no other form
    with old_form() if old_form else paddle.base.framework._dygraph_guard(None):
        program, scope = paddle.static.Program(), paddle.static.Scope()
        with paddle.static.program_guard(program, paddle.static.Program()), paddle.static.scope_guard(scope):
            writer, values = _Writer(program.global_block(), scope, weights), dict[Node, Any]()
            for node in graph.nodes:
                values[node] = writer.write(node, [values[each] for each in node.inputs])
            paddle.static.save_inference_model(
                str(prefix),
                [values[node] for node in graph.inputs.values()],
                [writer.output(values[node]) for node in graph.outputs.values()],
                paddle.static.Executor(paddle.CPUPlace()),
                program=program,
                skip_prune_program=True,  # pruning would drop the inputs that nothing reads
                # Saving would drop outputs of the old GRU as extra, and Paddle 3 crashes without them.
                clip_extra=all(node.op != "reset_first_gru" for node in graph.nodes),
            )
        _require_room(prefix.with_name(f"{prefix.name}.pdiparams"), writer.stored_bytes)
        _tidy(prefix.with_name(f"{prefix.name}.pdmodel"), list(graph.outputs))


def _require_room(path: Path, least_bytes: int) -> None:
    """Paddle ignores a failed write and leaves the file cut short. One more byte meets the same error."""
    size = path.stat().st_size
    with path.open("ab", buffering=0) as file:
        file.write(b"\0")
        file.truncate(size)
    if size < least_bytes:  # some room has come free since
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))


def _tidy(path: Path, outputs: Sequence[str]) -> None:
    """Name the outputs, which Paddle 2 renames as it saves, and drop call stacks: they hold local paths."""
    description = paddle.base.core.ProgramDesc(path.read_bytes())
    block = description.block(0)
    for operator in map(block.op, range(block.op_size())):
        operator.remove_attr("op_callstack")
        if operator.type() == "fetch":
            block._rename_var(operator.input("X")[0].encode(), outputs[operator.attr("col")].encode())
    path.write_bytes(description.serialize_to_string())


class _Writer:
    def __init__(self, block: Any, scope: Any, weights: Mapping[str, Weights]) -> None:
        self._block, self._scope, self._weights = block, scope, weights
        self._numbers, self.stored_bytes = itertools.count(), 0

    def _variable(self, stem: str, dtype: str = "float32") -> Any:
        return self._block.create_var(name=f"{stem}_{next(self._numbers)}.tmp", dtype=dtype)

    def _stored(self, array: NDArray[Any], name: str | None = None) -> Any:
        name, array = name or f"constant_{next(self._numbers)}", np.ascontiguousarray(array)
        self.stored_bytes += array.nbytes
        self._scope.var(name).get_tensor().set(array, paddle.CPUPlace())
        return self._block.create_var(name=name, shape=array.shape, dtype=array.dtype, persistable=True)

    def _op(
        self, op: str, inputs: Mapping[str, Any], results: Sequence[str] = ("Out",), **attributes: Any
    ) -> Any:
        """Append an operator, and return the first of its results."""
        outputs = {result: self._variable(op) for result in results}
        self._block.append_op(type=op, inputs=inputs, outputs=outputs, attrs=attributes)
        return outputs[results[0]]

    def _cast(self, x: Any, dtype: Any) -> Any:
        return self._op("cast", {"X": x}, in_dtype=x.dtype, out_dtype=dtype)

    def _slice(self, x: Any, axis: int, start: int, stop: int) -> Any:
        return self._op("slice", {"Input": x}, axes=[axis], starts=[start], ends=[stop], infer_flags=[1])

    def output(self, x: Any) -> Any:
        return self._op("assign", {"X": x})

    def write(self, node: Node, inputs: list[Any]) -> Any:
        options, operands = node.options, dict(zip("XY", inputs, strict=False))
        match node.op:
            case "input":
                return paddle.static.data(options["name"], node.dims, "int64" if node.integer else "float32")
            case "weight":
                name = options["name"]
                return self._block.vars.get(name) if self._block.has_var(name) else self._weight(name)
            case "constant":
                return self._stored(options["value"])
            case op if op in _ELEMENTWISE:
                return self._op(_ELEMENTWISE[op], operands, axis=-1)
            case op if op in _COMPARISONS:
                return self._cast(self._op(_COMPARISONS[op], operands), _TYPES.INT64)
            case "to_float":
                return self._cast(inputs[0], _TYPES.FP32)
            case "size":
                sizes = self._op("shape", {"Input": inputs[0]})
                return self._cast(self._slice(sizes, 0, options["axis"], options["axis"] + 1), _TYPES.INT64)
            case "range":
                start, step = (self._stored(np.array([value], np.int64)) for value in (0, 1))
                return self._op("range", {"Start": start, "End": inputs[0], "Step": step})
            case "reshape":
                return self._reshape(inputs[0], options["shape"], inputs[1:])
            case "transpose":
                return self._op("transpose2", operands, ("Out", "XShape"), axis=list(options["axes"]))
            case "concat":
                return self._op("concat", {"X": inputs}, axis=options["axis"])
            case "slice":
                return self._slice(inputs[0], **options)
            case "take":
                return self._op("lookup_table_v2", {"W": inputs[0], "Ids": inputs[1]})
            case "matmul":
                return self._op("matmul_v2", operands, trans_x=False, trans_y=options["transpose_right"])
            case "apply" if options["function"] == "gelu_tanh":
                return self._op("gelu", operands, approximate=True)
            case "apply":
                return self._op(options["function"], operands)
            case "softmax":
                return self._op("softmax", operands, axis=-1)
            case "largest":
                return self._op("reduce_max", operands, dim=[1], keep_dim=False)
            case "layer_norm":
                parts = dict(zip(("X", "Scale", "Bias"), inputs, strict=True))
                return self._op("layer_norm", parts, ("Y", "Mean", "Variance"), begin_norm_axis=1, **options)
            case "lstm" | "gru":
                return self._recurrent(node.op, options["weights"], *inputs)
            case "reset_first_gru":
                return self._reset_first_gru(options["weights"], inputs[0])
            case "part":
                return inputs[0][options["number"]]
        raise NotImplementedError(node.op)

    def _weight(self, name: str) -> Any:
        return self._stored(self._weights[name], name)

    def _reshape(self, x: Any, shape: Sequence[int | None], measured: list[Any]) -> Any:
        inputs, given = {"X": x}, iter(measured)
        if measured:
            inputs["ShapeTensor"] = [
                self._cast(next(given), _TYPES.INT32)
                if size is None
                else self._stored(np.array([size], np.int32))
                for size in shape
            ]
        known = [ANY if size is None else size for size in shape]
        return self._op("reshape2", inputs, ("Out", "XShape"), shape=known)

    def _reset_first_gru(self, names: Sequence[str], x: Any) -> list[Any]:
        """Only Paddle 1's operator has this cell. It starts from zeros, and takes the rows end to end."""

        def reordered(name: str) -> list[Weights]:
            reset, update, new = np.split(self._weights[name], 3, axis=-1)
            return [np.hstack([update, reset]), new]

        of_input, of_hidden, input_bias, hidden_bias = map(reordered, names)
        width, rows = len(of_hidden[1]), self._op("transpose2", {"X": x}, ("Out", "XShape"), axis=[1, 0, 2])
        sizes = self._cast(self._op("shape", {"Input": rows}), _TYPES.INT64)
        count, longest = (self._slice(sizes, 0, axis, axis + 1) for axis in (0, 1))
        zero, one = (self._stored(np.array([value], np.int64)) for value in (0, 1))
        end = self._op("elementwise_add", {"X": count, "Y": one}, axis=-1)
        numbers = self._op("range", {"Start": zero, "End": end, "Step": one})
        edges = self._cast(self._op("elementwise_mul", {"X": numbers, "Y": longest}, axis=-1), _TYPES.INT32)
        cells = self._reshape(rows, [ANY, len(of_input[1])], [])
        gates = self._op("matmul_v2", {"X": cells, "Y": self._stored(np.hstack(of_input))})
        inputs = {
            "Input": self._op("lod_reset", {"X": gates, "Y": edges}),
            "Weight": self._stored(np.concatenate([each.ravel() for each in of_hidden]).reshape(width, -1)),
            "Bias": self._stored((np.hstack(input_bias) + np.hstack(hidden_bias))[None]),
        }
        results = ("Hidden", "BatchGate", "BatchResetHiddenPrev", "BatchHidden")
        hidden = self._reshape(
            self._op("gru", inputs, results, origin_mode=True),
            [None, None, width],
            [count, longest],
        )
        return [self._op("transpose2", {"X": hidden}, ("Out", "XShape"), axis=[1, 0, 2])]

    def _recurrent(self, kind: str, names: Sequence[str], x: Any, lengths: Any, *states: Any) -> list[Any]:
        arrays = [self._weights[name].T for name in names]
        if kind == "lstm":  # Paddle's has a second bias
            arrays.append(np.zeros_like(arrays[-1]))
        results = [self._variable(kind) for _ in range(1 + len(states))]
        self._block.append_op(
            type="rnn",
            inputs={
                "Input": x,
                "WeightList": [self._stored(array) for array in arrays],
                "PreState": list(states),
                "SequenceLength": self._cast(lengths, _TYPES.INT32),
            },
            outputs={
                "Out": results[0],
                "State": results[1:],
                "Reserve": self._variable("reserve", "uint8"),
                "DropoutState": self._variable("dropout", "uint8"),
            },
            attrs={
                "mode": kind.upper(),
                "input_size": arrays[0].shape[1],
                "hidden_size": arrays[1].shape[1],
                "is_test": True,
            },
        )
        return results
