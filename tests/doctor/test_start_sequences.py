"""The checks of a start catch what could go wrong in a card's recurrent kernels and CRF loss."""

import pytest

from tests.doctor.planted import as_card
from wenxin_x import WenxinXWarning
from wenxin_x.doctor import start
from wenxin_x.doctor.checks import CHECKS
from wenxin_x.networks import Ops, Param
from wenxin_x.networks.params import constant
from wenxin_x.runtime.backend import Execution


def cell_state_that_fades(*given, **named):
    outputs, last = Ops.recurrent(*given, **named)
    return outputs, last._replace(cell=last.cell * 0.9)


def initial_state_ignored(*given, reverse=False, initial=None):
    return Ops.recurrent(*given, reverse=reverse)


def biases_swapped(ops, x, layout, weights):
    return Ops.gated_recurrent(ops, x, layout, (*weights[:2], *weights[:1:-1]))


def transitions_ignored(ops, emissions, transitions, *others):
    return Ops.chain_loss(ops, emissions, transitions * 0.0, *others)


@pytest.mark.backend
@pytest.mark.parametrize(
    ("check", "kernel", "fault"),
    [
        ("lstm", "recurrent", cell_state_that_fades),
        ("lstm", "recurrent", initial_state_ignored),
        ("gru", "gated_recurrent", biases_swapped),
        ("crf", "chain_loss", transitions_ignored),
    ],
)
def test_a_wrong_kernel_gives_way_to_the_loop(backend_name, monkeypatch, check, kernel, fault):
    monkeypatch.setattr(start, "CHECKS", {check: CHECKS[check]})
    card = as_card(backend_name, lambda *_: {kernel: fault})
    param = Param("weight", (1,), constant(0))
    with pytest.warns(WenxinXWarning, match=f"The {kernel} kernel in fp32 disagrees"):
        session = start.start_session(card, [param], {"weight": param.initial_value(0)}, Execution())
    assert session.run(lambda ops: getattr(ops, kernel).__func__) is getattr(Ops, kernel)
