"""Back ends that are MindSpore with one mistake of the kind that ports make. The fixtures register them."""

import os
import signal

import numpy as np

from wenxin_x.runtime.backend import open_backend
from wenxin_x.training.schedule import Schedule

SQUARE = "encoder.blocks.1.attention.value.weight"
_TRUE_ROWS = Schedule.rows


class Port:
    """A faithful back end. Subclasses override what they get wrong."""

    def __init__(self, device):
        self.real = open_backend("mindspore", device)
        self.version, self.device = self.real.version, self.real.device
        self.steps, self.learning = 0, False

    def session(self, params, weights):
        session = self.real.session(params, {name: self.load(name, weights[name]) for name in weights})
        self.ops = ops = session.run(lambda ops: ops)
        observe, update, backward = ops.observe, session.update, session.backward

        def faulty_update(rate):
            self.steps, self.learning = self.steps + 1, False
            update(self.rate(rate))

        def noted_backward(*arguments):
            self.learning = True
            return backward(*arguments)

        ops.observe = lambda name, x: self.layer(name, x, observe)
        session.update, session.backward = faulty_update, noted_backward
        self.tamper(ops)
        return session

    def load(self, name, weight):
        return weight

    def layer(self, name, x, observe):
        return observe(name, x)

    def rate(self, rate):
        return rate

    def tamper(self, ops):
        pass


class Epsilon(Port):
    def tamper(self, ops):
        layer_norm = ops.layer_norm
        ops.layer_norm = lambda x, scale, bias, epsilon: layer_norm(x, scale, bias, 1e-5)


class NoTaskLayer(Port):
    def layer(self, name, x, observe):
        return x * 0.0 if name == "encoder.embeddings.tasks" else observe(name, x)


class TaskTableNotLoaded(Port):
    def load(self, name, weight):
        return np.zeros_like(weight) if name == "encoder.embeddings.tasks.table" else weight


class Untransposed(Port):
    def load(self, name, weight):
        return weight.T if name == SQUARE else weight


class NotANumber(Port):
    def load(self, name, weight):
        return weight * np.nan if name == SQUARE else weight


class WrongLoss(Port):
    def tamper(self, ops):
        cross_entropy = ops.cross_entropy
        ops.cross_entropy = lambda *arguments: cross_entropy(*arguments) * 1.01


class WrongDerivative(Port):
    def layer(self, name, x, observe):
        if name == "encoder.blocks.0.activation":  # the same values, with twice the gradient
            x = x * 2.0 - self.ops.from_numpy(self.ops.to_numpy(x))
        return observe(name, x)


class NoBiasCorrection(Port):
    def rate(self, rate):
        return rate * (1 - 0.9**self.steps) / (1 - 0.999**self.steps) ** 0.5


class WrongSchedule(Port):
    def rate(self, rate):
        return rate * (200 if self.steps == 3 else 1)


class WrongInEvaluation(Port):
    def layer(self, name, x, observe):
        evaluating = self.steps and not self.learning
        return observe(name, x * -1.0 if evaluating and name == "head.output" else x)


class OtherRows(Port):
    def tamper(self, ops):
        def rows(schedule, step):
            if step < 3:
                return _TRUE_ROWS(schedule, step)
            Schedule.rows = _TRUE_ROWS  # the process goes on to serve other tests
            return _TRUE_ROWS(schedule, step + 1)

        Schedule.rows = rows


class RaisesAtOnce(Port):
    def layer(self, name, x, observe):
        if name == "encoder.blocks.1.expand":
            raise RuntimeError("no such kernel")
        return observe(name, x)


class Killed(Port):
    def rate(self, rate):
        if self.steps == 3:
            print("my last words", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return rate
