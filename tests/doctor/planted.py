"""A back end that calls its CPU a card, so that the checks of a start run, and faults to plant in it."""

import os
from pathlib import Path

from wenxin_x.runtime.backend import open_backend


class AsCard:
    """Each test makes a subclass, because a verdict is kept for each class of back end."""

    device = "gpu"
    fast = ("bf16",)

    def __init__(self, backend, faults):
        self.backend, self.faults, self.version = backend, faults, backend.version

    def fast_precisions(self):
        return self.fast

    def session(self, params, weights):
        session = self.backend.session(params, weights)
        configure = session.configure

        def plant(precision):
            ops = session.run(lambda ops: ops)
            methods = self.faults(type(ops), precision)
            ops.__class__ = type("Planted", (type(ops),), methods)

        def configure_and_plant(execution):
            before = session.run(lambda ops: ops)
            before.__class__ = type(before).__base__
            configure(execution)
            plant(execution.precision)

        plant("fp32")
        session.configure = configure_and_plant
        return session


def as_card(name, faults):
    """`faults` takes the operations' class and the precision, and returns methods that replace theirs."""
    return type("Card", (AsCard,), {})(open_backend(name, "cpu"), faults)


def list_cards(monkeypatch, folder, *cards, status=0):
    """Put a stand-in for nvidia-smi on the path. A card is its name, capability and driver."""
    lines = [f"{number}, GPU-{number}abc, {', '.join(card)}" for number, card in enumerate(cards)]
    text = "\n".join(lines) if status == 0 else "Failed to initialize NVML: Driver/library version mismatch"
    program = Path(folder, "nvidia-smi")
    program.write_text(f"#!/bin/sh\ncat <<'END'\n{text}\nEND\nexit {status}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
