"""ERNIE-GEN in NumPy, from its description: whole rows, dense masks, no cache, and Wenxin's names."""

import math

import numpy as np

from tests.wenxin.configs import ERNIE, TOKENS

PIECES = [*TOKENS, "[MASK]"]
CLS, SEP, MASK = (PIECES.index(f"[{name}]") for name in ("CLS", "SEP", "MASK"))
ENCODER = ERNIE | {"vocab_size": len(PIECES), "num_hidden_layers": 2, "max_position_embeddings": 40}


def ids(text):
    return [PIECES.index(piece) for piece in text.split()]


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


class Dense:
    """A token is its id, its position, and its rows in the other tables."""

    def __init__(self, weights, *, task_type="normal", continuous_position=True, tgt_type_id=3, **_):
        self.weights = {name: value.astype(float) for name, value in weights.items()}
        self.dialog, self.continuous = task_type == "dialog", continuous_position
        self.of_target = {"role": 0, "turn": 0} if self.dialog else {"sent": tgt_type_id}

    def source(self, cells):
        if self.dialog:
            turns = cells[0].split(" __eou__ ")
            texts = [
                (text, {"role": (len(turns) - number) % 2, "turn": len(turns) - number})
                for number, text in enumerate(turns)
            ]
            first = texts[0][1]
            texts = [(cells[1], {"role": 2, "turn": 0}), *texts] if cells[1] else texts
        else:
            first, texts = {"sent": 0}, [(text, {"sent": number}) for number, text in enumerate(cells)]
        tokens = [(CLS, 0, first)]
        for text, kinds in texts:
            for place, token in enumerate([*ids(text), SEP], 1):
                tokens.append((token, len(tokens) if self.continuous else place, kinds))
        return tokens

    def logits(self, cells, read, *, two_stream=True):
        """Return a row for each target token. `read` is the target as the content stream has it."""
        source = self.source(cells)
        start, size = len(source), len(read) + 1
        target = [
            (token, place + start * self.continuous, self.of_target)
            for place, token in enumerate([CLS, *read])
        ]
        queries = [(MASK, *token[1:]) for token in target]
        seen = np.zeros((start + 2 * size,) * 2, bool)
        seen[:, :start] = True
        for place in range(size):
            seen[start + place, start : start + place + 1] = True
            seen[start + size + place, start : start + place] = True
            seen[start + size + place, start + size + place] = True
        x = self._encode([*source, *target, *queries], seen)
        x = x[start + size + 1 :] if two_stream else x[start + 1 : start + size]
        x = self._norm("mask_lm_trans", _gelu(self._linear("mask_lm_trans_fc", x)))
        matrix = self.weights.get("mask_lm_out_fc.w_0", self.weights["word_embedding"].T)
        return x @ matrix + self.weights["mask_lm_out_fc.b_0"]

    def search(self, cells, *, beams, limit, penalty):
        """Ended texts stay among the beams, and every step computes the whole row again."""
        texts = [(0.0, [])]
        for _ in range(limit):
            longer = [text for text in texts if SEP in text[1]]
            for total, written in (text for text in texts if SEP not in text[1]):
                scores = log_softmax(self.logits(cells, [*written, SEP])[-1])
                longer += [(total + score, [*written, token]) for token, score in enumerate(scores)]
            texts = sorted(longer, reverse=True)[:beams]
        bare = [(total, [token for token in written if token != SEP]) for total, written in texts]
        _, best = max(bare, key=lambda text: text[0] / ((5 + len(text[1])) / 6) ** penalty)
        return [PIECES[token] for token in best]

    def _linear(self, name, x):
        return x @ self.weights[f"{name}.w_0"] + self.weights[f"{name}.b_0"]

    def _norm(self, name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * self.weights[f"{name}_layer_norm_scale"] + self.weights[f"{name}_layer_norm_bias"]

    def _encode(self, tokens, seen):
        rows = [{"word": token, "pos": position, **kinds} for token, position, kinds in tokens]
        x = np.array([sum(self.weights[f"{kind}_embedding"][row[kind]] for kind in row) for row in rows])
        x = self._norm("pre_encoder", x)
        for layer in (f"encoder_layer_{number}" for number in range(ENCODER["num_hidden_layers"])):
            parts = (
                self._linear(f"{layer}_multi_head_att_{part}_fc", x) for part in ("query", "key", "value")
            )
            heads = zip(*(np.split(part, ENCODER["num_attention_heads"], 1) for part in parts), strict=True)
            mixed = [
                np.exp(log_softmax(np.where(seen, query @ key.T / math.sqrt(key.shape[1]), -np.inf))) @ value
                for query, key, value in heads
            ]
            x = x + self._linear(f"{layer}_multi_head_att_output_fc", np.hstack(mixed))
            x = self._norm(f"{layer}_post_att", x)
            x = x + self._linear(f"{layer}_ffn_fc_1", _gelu(self._linear(f"{layer}_ffn_fc_0", x)))
            x = self._norm(f"{layer}_post_ffn", x)
        return x


def _gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
