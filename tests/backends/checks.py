"""Holds an operation's values and gradients against a float64 reference."""

from functools import reduce
from operator import add

import numpy as np

from wenxin_x.networks.params import Param, constant
from wenxin_x.runtime.backend import AdamW


def arrays(*shapes, seed=0):
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def open_session(backend, inputs):
    """Return a session whose parameters hold `inputs`, and a function that reads them all."""
    params = [Param(f"input.{number}", array.shape, constant(0)) for number, array in enumerate(inputs)]
    weights = {param.name: np.float32(array) for param, array in zip(params, inputs, strict=True)}
    return backend.session(params, weights), lambda ops: [ops.read(param) for param in params]


def _listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def values_and_gradients(session, read, operation):
    """Return the outputs of `operation(ops, *inputs)`, and the gradients of a fixed random mix of them."""

    def outputs(ops):
        return _listed(operation(ops, *read(ops)))

    def loss(ops):
        mixed = zip(outputs(ops), _mix(values), strict=True)
        return reduce(add, (ops.total(output * ops.from_numpy(shares)) for output, shares in mixed))

    values = session.run(lambda ops: [ops.to_numpy(output) for output in outputs(ops)])
    session.start_training(AdamW())
    # The pass that records gradients may take other kernels than the one that does not.
    np.testing.assert_allclose(float(session.backward(loss, None)), _mixed(values), rtol=1e-4, atol=1e-4)
    return values, list(session.gradients().values())


def _mix(outputs):
    return arrays(*(np.shape(output) or (1,) for output in outputs), seed=1)


def _mixed(outputs):
    return sum(np.sum(output * shares) for output, shares in zip(outputs, _mix(outputs), strict=True))


def _finite_differences(reference, inputs, step=1e-6):
    gradients = [np.zeros_like(array) for array in inputs]
    for array, gradient in zip(inputs, gradients, strict=True):
        for place, value in np.ndenumerate(array.copy()):
            for sign in (1, -1):
                array[place] = value + sign * step
                gradient[place] += sign * _mixed(_listed(reference(*inputs))) / (2 * step)
            array[place] = value
    return gradients


def assert_all_close(found, expected, kind, tolerance=2e-5):
    for number, (one, other) in enumerate(zip(found, expected, strict=True)):
        assert (one.shape, one.dtype) == (np.shape(other), np.float32), f"{kind} {number}"
        assert np.isfinite(one).all(), f"{kind} {number}"
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, err_msg=f"{kind} {number}")


def check_operation(backend, operation, reference, *inputs):
    """`operation(ops, *tensors)` and `reference(*arrays)` each return one result or a list of them."""
    values, gradients = values_and_gradients(*open_session(backend, inputs), operation)
    exact = [np.float32(array).astype(np.float64) for array in inputs]
    assert_all_close(values, _listed(reference(*exact)), "output")
    assert_all_close(gradients, _finite_differences(reference, exact), "gradient of input")
