"""Writes a traced graph as an ONNX model, and runs one. Neither needs a training framework."""

import itertools
import math
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.errors import ConfigError
from wenxin_x.graphs.nodes import ANY, Node
from wenxin_x.graphs.tracing import Arrays, Graph, Runner
from wenxin_x.networks import Weights
from wenxin_x.runtime.host import choose_device, usual_threads

_OPSET, _IR_VERSION = 17, 8  # the first with LayerNormalization, so that old runtimes can open the file
_LARGEST_FILE = 2**31 - 2**26  # protobuf's limit, less room for the nodes
_FLOAT, _INT32, _INT64 = 1, 6, 7  # TensorProto's data types
_DIRECT = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "minimum": "Min",
    "maximum": "Max",
    "take": "Gather",
    "softmax": "Softmax",
}
# Our gates by ONNX's order: input, output, forget, cell; and update, reset, new.
_GATES = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2], "reset_first_gru": [1, 0, 2]}


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ConfigError(
            f"ONNX models need the package {name}, which cannot be imported ({error}).\n"
            'Fix: install the extra; in a checkout of wenxin-x, run pip install ".[onnx]".'
        ) from error


def save_onnx(graph: Graph, weights: Mapping[str, Weights], prefix: Path) -> None:
    """Write PREFIX.onnx; weights too large for one file go to PREFIX.onnx.data."""
    onnx = library("onnx")
    model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="wenxin-x")
    model.opset_import.add(version=_OPSET)
    model.graph.name = prefix.name
    writer, values = _Writer(onnx, model.graph, weights), dict[Node, Any]()
    for node in graph.nodes:
        values[node] = writer.write(node, [values[each] for each in node.inputs])
    for domain in sorted({node.domain for node in model.graph.node} - {""}):
        model.opset_import.add(domain=domain, version=1)
    for name, node in graph.outputs.items():
        model.graph.node.append(onnx.helper.make_node("Identity", [values[node]], [name]))
    for declared, ends in ((model.graph.input, graph.inputs), (model.graph.output, graph.outputs)):
        for name, node in ends.items():
            shape = ["rows", *(f"{name}_length" if size == ANY else size for size in node.dims[1:])]
            declared.append(
                onnx.helper.make_tensor_value_info(name, _INT64 if node.integer else _FLOAT, shape)
            )
    path, apart = prefix.with_suffix(".onnx"), writer.stored_bytes > _LARGEST_FILE
    onnx.save_model(model, path, save_as_external_data=apart, location=f"{path.name}.data")
    if apart:  # onnx would leave it readable by its owner alone
        path.with_suffix(".onnx.data").chmod(path.stat().st_mode)


class _Writer:
    def __init__(self, onnx: Any, graph: Any, weights: Mapping[str, Weights]) -> None:
        self._onnx, self._graph, self._weights = onnx, graph, weights
        self._numbers, self._names = itertools.count(), set[str]()
        self.stored_bytes = 0

    def _stored(self, array: NDArray[Any], name: str | None = None) -> str:
        name = name or f"constant_{next(self._numbers)}"
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        self._names.add(name)
        self.stored_bytes += array.nbytes
        return name

    def _integers(self, *values: int) -> str:
        return self._stored(np.array(values, np.int64))

    def _number(self, value: float) -> str:
        return self._stored(np.array(value, np.float32))

    def _ops(self, op: str, inputs: Sequence[str], results: int, **attributes: Any) -> list[str]:
        names = [f"{op}_{next(self._numbers)}" for _ in range(results)]
        self._graph.node.append(self._onnx.helper.make_node(op, inputs, names, names[0], **attributes))
        return names

    def _op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self._ops(op, inputs, 1, **attributes)[0]

    def write(self, node: Node, inputs: list[Any]) -> Any:
        options = node.options
        match node.op:
            case "input":
                return options["name"]
            case "weight":
                name = options["name"]
                return name if name in self._names else self._stored(self._weights[name], name)
            case "constant":
                return self._stored(options["value"])
            case op if op in _DIRECT:
                return self._op(_DIRECT[op], *inputs)
            case "less":
                return self._op("Cast", self._op("Less", *inputs), to=_INT64)
            case "unequal":
                return self._op("Cast", self._op("Not", self._op("Equal", *inputs)), to=_INT64)
            case "to_float":
                return self._op("Cast", *inputs, to=_FLOAT)
            case "size":
                return self._op("Gather", self._op("Shape", *inputs), self._integers(options["axis"]))
            case "range":
                start, step = (self._stored(np.array(value, np.int64)) for value in (0, 1))
                return self._op("Range", start, self._op("Squeeze", *inputs), step)
            case "reshape":
                return self._op("Reshape", inputs[0], self._shape(options["shape"], inputs[1:]))
            case "transpose":
                return self._op("Transpose", *inputs, perm=options["axes"])
            case "concat":
                return self._op("Concat", *inputs, axis=options["axis"])
            case "slice":
                return self._op(
                    "Slice", *inputs, *(self._integers(options[k]) for k in ("start", "stop", "axis"))
                )
            case "matmul" if options["transpose_right"]:
                rank = len(node.dims)
                if rank == 2:  # a table of words stays stored once
                    return self._op("Gemm", *inputs, transB=1)
                right = self._op("Transpose", inputs[1], perm=[*range(rank - 2), rank - 1, rank - 2])
                return self._op("MatMul", inputs[0], right)
            case "matmul":
                return self._op("MatMul", *inputs)
            case "apply":
                return self._apply(options["function"], *inputs)
            case "largest":
                return self._op("ReduceMax", *inputs, axes=[1], keepdims=0)
            case "layer_norm":
                return self._op("LayerNormalization", *inputs, epsilon=float(options["epsilon"]))
            case "lstm" | "gru" | "reset_first_gru":
                return self._recurrent(node.op, options["weights"], *inputs)
            case "native":
                return self._native(options, inputs)
            case "part":
                return inputs[0][options["number"]]
        raise NotImplementedError(node.op)

    def _native(self, options: Mapping[str, Any], inputs: Sequence[str]) -> str:
        named = iter(inputs)
        places = (next(named) if given else "" for given in options["given"])
        return self._op(options["op"], *places, domain=options["domain"] or None, **options["attributes"])

    def _shape(self, shape: Sequence[int | None], measured: Sequence[str]) -> str:
        if not measured:
            return self._stored(np.array(shape, np.int64))
        given = iter(measured)
        return self._op("Concat", *(next(given) if n is None else self._integers(n) for n in shape), axis=0)

    def _apply(self, function: str, x: str) -> str:
        if function == "rsqrt":
            return self._op("Reciprocal", self._op("Sqrt", x))
        if function == "silu":
            return self._op("Mul", x, self._op("Sigmoid", x))
        if function == "gelu":
            gate = self._op("Erf", self._op("Div", x, self._number(math.sqrt(2))))
        elif function == "gelu_tanh":
            cubic = self._op("Mul", self._op("Pow", x, self._number(3)), self._number(0.044715))
            gate = self._op(
                "Tanh", self._op("Mul", self._op("Add", x, cubic), self._number(math.sqrt(2 / math.pi)))
            )
        else:
            return self._op(function.capitalize(), x)
        return self._op("Mul", self._op("Mul", x, self._op("Add", gate, self._number(1))), self._number(0.5))

    def _recurrent(self, kind: str, names: Sequence[str], x: str, lengths: str, *states: str) -> list[str]:
        def reordered(array: Weights) -> Weights:
            gates = np.split(array.T, len(_GATES[kind]))
            return np.concatenate([gates[gate] for gate in _GATES[kind]])[None]

        of_input, of_hidden, *biases = (reordered(self._weights[name]) for name in names)
        if kind == "lstm":  # ONNX's has a second bias
            biases.append(np.zeros_like(biases[0]))
        weights = map(self._stored, (of_input, of_hidden, np.hstack(biases)))
        outputs, *last = self._ops(
            kind.removeprefix("reset_first_").upper(),
            [x, *weights, self._op("Cast", lengths, to=_INT32), *states],
            1 + len(states),
            hidden_size=of_hidden.shape[2],
            **({"linear_before_reset": 1} if kind == "gru" else {}),
        )
        return [self._op("Squeeze", outputs, self._integers(1)), *last]


def open_onnx(prefix: Path, *, device: str = "cpu") -> Runner:
    runtime, path = library("onnxruntime"), prefix.with_suffix(".onnx")
    runtime.disable_telemetry_events()
    cuda = "CUDAExecutionProvider"
    on_gpu = choose_device("ONNX Runtime", device, {"gpu": lambda: cuda in runtime.get_available_providers()})
    options = runtime.SessionOptions()
    options.intra_op_num_threads = usual_threads()
    try:
        session = runtime.InferenceSession(
            str(path), options, [*([cuda] if on_gpu == "gpu" else []), "CPUExecutionProvider"]
        )
    except Exception as error:  # its errors share no base class
        raise ConfigError(
            f"{path}: ONNX Runtime cannot open it ({error}).\nFix: copy the whole model folder again."
        ) from error
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        return dict(zip(names, session.run(names, inputs), strict=True))

    return run
