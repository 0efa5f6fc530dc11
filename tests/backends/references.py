"""Textbook NumPy forms of the operations, a row and a head at a time. They use nothing of the library."""

import math

import numpy as np


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


FUNCTIONS = {
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "log": np.log,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "sin": np.sin,
    "softplus": lambda x: np.logaddexp(0, x),
    "tanh": np.tanh,
}


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def rows_of(x, lengths, padded):
    """Cut [cells, width] into each row's real tokens."""
    if padded:
        return [row[:length] for row, length in zip(np.split(x, len(lengths)), lengths, strict=True)]
    return np.split(x, np.cumsum(lengths)[:-1])


def attention(queries, keys, values, *, heads, scale, causal=False, bias=None):
    """Each argument is a list of rows; the result is packed."""

    def one_head(head, query, key, value):
        scores = scale * query @ key.T
        if bias is not None:
            scores = scores + bias[head, : len(query), : len(key)]
        if causal:
            scores[np.triu_indices_from(scores, 1)] = -np.inf
        return np.exp(log_softmax(scores)) @ value

    def one_row(*row):
        by_head = zip(*(np.hsplit(part, heads) for part in row), strict=True)
        return np.hstack([one_head(head, *parts) for head, parts in enumerate(by_head)])

    return np.vstack([one_row(*row) for row in zip(queries, keys, values, strict=True)])


def lstm(row, input_weight, hidden_weight, bias, hidden, cell):
    outputs = []
    for token in row:
        admit, keep, new, show = (token @ input_weight + hidden @ hidden_weight + bias).reshape(4, -1)
        cell = sigmoid(keep) * cell + sigmoid(admit) * np.tanh(new)
        hidden = sigmoid(show) * np.tanh(cell)
        outputs.append(hidden)
    return np.array(outputs), hidden, cell


def gru(row, input_weight, hidden_weight, input_bias, hidden_bias):
    hidden, outputs = np.zeros(len(hidden_weight)), []
    for token in row:
        given = (token @ input_weight + input_bias).reshape(3, -1)
        recalled = (hidden @ hidden_weight + hidden_bias).reshape(3, -1)
        reset, update = sigmoid(given[:2] + recalled[:2])
        hidden = (1 - update) * np.tanh(given[2] + reset * recalled[2]) + update * hidden
        outputs.append(hidden)
    return np.array(outputs)


def layer_norm(x, scale, bias, epsilon):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt(x.var(axis=1, keepdims=True) + epsilon) * scale + bias


class AdamW:
    """Algorithm 2 of Loshchilov and Hutter, with the decay scaled by the rate, after clipping."""

    def __init__(self, settings, weights, *, decaying, rate_scales):
        self.settings, self.decaying, self.rate_scales, self.steps = settings, decaying, rate_scales, 0
        self.weights = {name: value.astype(np.float64) for name, value in weights.items()}
        self.means, self.variances = dict.fromkeys(weights, 0), dict.fromkeys(weights, 0)

    def step(self, gradients, learning_rate):
        settings, self.steps = self.settings, self.steps + 1
        norm = math.sqrt(sum(np.sum(gradient**2) for gradient in gradients.values()))
        for name, weight in self.weights.items():
            gradient = gradients[name] * settings.clip_norm / max(norm, settings.clip_norm)
            self.means[name] = settings.beta1 * self.means[name] + (1 - settings.beta1) * gradient
            self.variances[name] = settings.beta2 * self.variances[name] + (1 - settings.beta2) * gradient**2
            mean = self.means[name] / (1 - settings.beta1**self.steps)
            variance = self.variances[name] / (1 - settings.beta2**self.steps)
            decay = settings.weight_decay * weight if name in self.decaying else 0
            rate = learning_rate * self.rate_scales.get(name, 1)
            weight -= rate * (mean / (np.sqrt(variance) + settings.epsilon) + decay)
