"""Runs a layer again in the backward pass, in place of storing its activations."""

from collections.abc import Callable
from copy import deepcopy

import paddle
from paddle.distributed.fleet.utils import recompute

from wenxin_x.networks import Ops


def recomputed(ops: Ops, layer: Callable[..., paddle.Tensor], *inputs: paddle.Tensor) -> paddle.Tensor:
    # All below is frozen, so Paddle would not come back for this layer's weights.
    if all(each.stop_gradient for each in inputs):
        return layer(*inputs)
    # Every dropout mask comes from this generator, so the second run needs only its earlier state.
    generators = iter([ops.random, deepcopy(ops.random)])

    def run(*tensors: paddle.Tensor) -> paddle.Tensor:
        ops.random = next(generators)
        return layer(*tensors)

    return recompute(run, *inputs, preserve_rng_state=False)
