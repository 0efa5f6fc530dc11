"""Where an adapter has one form of an operation for a CPU and another for a card, the two agree."""

import numpy as np
import pytest

from tests.backends.checks import arrays, assert_all_close, open_session, values_and_gradients
from wenxin_x.backend import AdamW, open_backend


def assert_forms_agree(name, plain_form, operation, inputs):
    backend = open_backend(name, "cpu")
    fast, plain = (open_session(backend, inputs) for _ in range(2))
    assert type(fast[0]._ops) is not plain_form
    plain[0]._ops = plain_form(plain[0]._tensors)
    for kind, found, expected in zip(
        ("output", "gradient"),
        *(values_and_gradients(*each, operation) for each in (fast, plain)),
        strict=True,
    ):
        assert_all_close(found, expected, kind)


@pytest.mark.mindspore
@pytest.mark.parametrize("function", ["gelu", "gelu_tanh"])
def test_mindspores_fast_functions_equal_its_plain_ones(function):
    open_backend("mindspore", "cpu")
    from wenxin_x_mindspore.ops import MindSporeOps

    inputs = [np.linspace(-12, 12, 2000).reshape(40, 50)]
    assert_forms_agree("mindspore", MindSporeOps, lambda ops, x: ops.apply(function, x), inputs)


@pytest.mark.mindspore
def test_mindspores_plain_clipping_and_decay_equal_its_fast_ones():
    backend = open_backend("mindspore", "cpu")
    from wenxin_x_mindspore.ops import MindSporeOps

    (fast, read), (plain, _) = (open_session(backend, arrays((5, 7))) for _ in range(2))
    plain._ops = MindSporeOps(plain._tensors)
    for session in (fast, plain):
        session.start_training(AdamW(epsilon=0.1, weight_decay=0.5))
        for _ in range(3):
            session.backward(lambda ops: ops.total(ops.apply("exp", *read(ops))), None)
            session.update(0.1)
    assert_all_close(fast.weights().values(), plain.weights().values(), "weight")


@pytest.mark.reference
def test_pytorchs_dropout_for_a_card_follows_the_steps_generator_alone():
    """Run on the CPU, which has the same generator interface."""
    import torch

    from wenxin_x_torch.gpu import GpuOps

    def masks(seed):
        ops = GpuOps({}, "cpu")
        ops.random = np.random.default_rng(seed)
        return np.array([ops.to_numpy(ops.dropout(torch.ones(10_000), 0.25)) for _ in range(2)])

    before = torch.get_rng_state()
    first = masks(0)
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3], rtol=1e-6)
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.02)
    np.testing.assert_array_equal(masks(0), first)
    assert (first[0] != first[1]).any()
    assert (first != masks(1)).any()
    assert torch.equal(torch.get_rng_state(), before)
