"""Runs a layer again in the backward pass, in place of storing its activations."""

from collections.abc import Callable
from copy import deepcopy

import paddle
from paddle.distributed.fleet.utils import recompute

from wenxin_x.networks.ops import Ops


def recomputed(ops: Ops, layer: Callable[..., paddle.Tensor], *inputs: paddle.Tensor) -> paddle.Tensor:
    # Every dropout mask comes from this generator, so the second run needs only its earlier state.
    generators = iter([ops.random, deepcopy(ops.random)])

    def run(*tensors: paddle.Tensor) -> paddle.Tensor:
        ops.random = next(generators)
        return layer(*tensors)

    first, *others = inputs
    if first.stop_gradient:  # all below is frozen, and Paddle would not come back for this layer's weights
        first = first.detach()
        first.stop_gradient = False
    return recompute(run, first, *others, preserve_rng_state=False)
