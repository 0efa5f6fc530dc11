"""Paddle's static graphs: saved models run by Paddle Inference, and `to_static` for training."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import inference

from wenxin_x.errors import ConfigError
from wenxin_x.graphs.nodes import Dims
from wenxin_x.graphs.paddle_files import Compiled
from wenxin_x.graphs.tracing import Arrays, Runner
from wenxin_x.networks import Ops
from wenxin_x.runtime.host import no_chatter, usual_threads
from wenxin_x_paddle.ops import PaddleOps
from wenxin_x_paddle.program import save_program

__all__ = ["open_program", "save_program", "to_static"]


def open_program(model: Path, parameters: Path, device: str, threads: int | None) -> Runner:
    config = inference.Config(str(model), str(parameters))
    config.disable_glog_info()
    if device == "gpu":
        config.enable_use_gpu(256, 0)
    config.set_cpu_math_library_num_threads(threads or usual_threads())
    config.disable_mkldnn()  # oneDNN copies the weights for each new shape, which costs more than it saves
    try:
        predictor = inference.create_predictor(config)
    except (RuntimeError, ValueError, OSError, MemoryError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ConfigError(
            f"{model}: Paddle cannot open this model ({cause}).\nFix: copy the whole model folder again."
        ) from error

    turn = threading.Lock()  # a predictor has one set of input and output buffers

    def run(inputs: Arrays) -> Arrays:
        with turn:
            for name in predictor.get_input_names():
                predictor.get_input_handle(name).copy_from_cpu(np.ascontiguousarray(inputs[name]))
            predictor.run()
            return {
                name: predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
            }

    return run


class _GraphOps(PaddleOps):
    """Indices are inputs of the graph, so they arrive as tensors."""

    def take(self, x: paddle.Tensor, indices: Any) -> paddle.Tensor:
        # The embedding function refuses a table whose row count is not fixed.
        rows, sizes = paddle.gather(x, indices.flatten()), paddle.shape(indices)
        return rows.reshape([*(sizes[axis] for axis in range(indices.ndim)), x.shape[1]])


class _Program(paddle.nn.Layer):  # type: ignore[misc]
    def __init__(self, function: Callable[[Sequence[Any]], Sequence[Any]]) -> None:
        super().__init__()
        # Its Python control flow is fixed, so Paddle need not rewrite its source.
        self.function = paddle.jit.not_to_static(function)

    def forward(self, tensors: Sequence[Any]) -> Sequence[Any]:
        results: Sequence[Any] = self.function(tensors)
        return results


def to_static(function: Callable[[Ops, Sequence[Any]], Sequence[Any]], shapes: Sequence[Dims]) -> Compiled:
    """The program is built at its first call, and serves every input that fits `shapes`."""
    program = None

    def run(values: Sequence[Any]) -> Sequence[Any]:
        nonlocal program
        tensors = [paddle.to_tensor(each) if isinstance(each, np.ndarray) else each for each in values]
        if program is None:
            specs = [
                paddle.static.InputSpec(shape, tensor.dtype, stop_gradient=tensor.stop_gradient)
                for shape, tensor in zip(shapes, tensors, strict=True)
            ]
            layer = _Program(lambda given: function(_GraphOps({}), given))
            program = paddle.jit.to_static(layer, input_spec=[specs], full_graph=True, backend=None)
        with no_chatter():
            results: Sequence[Any] = program(tensors)
        return results

    return run
