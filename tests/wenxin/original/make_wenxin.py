"""Writes wenxin.tar.xz: the toolkit's models in plain Paddle layers, saved by both of its trainers' means.

python3.10 -m venv two && two/bin/pip install paddlepaddle==2.6.2 "numpy<2" setuptools
two/bin/python make_wenxin.py
"""

import json

import numpy as np
import paddle
from common import (
    CHECKPOINT,
    CLS,
    INFERENCE,
    INNER,
    LABELS,
    MASK,
    POSITIONS,
    RATE,
    ROWS,
    SEP,
    TRAIN,
    VOCABULARY,
    WIDTH,
    archive,
    feed_of,
    finish_inference,
    start_of,
)
from paddle import nn, static
from paddle.base.proto import framework_pb2
from paddle.nn import functional


def linear(inputs, outputs, weight=None, bias=None):
    return nn.Linear(inputs, outputs, weight_attr=weight, bias_attr=bias)


def named_linear(inputs, outputs, name):
    return linear(inputs, outputs, f"{name}.w_0", f"{name}.b_0")


def norm(name):
    return nn.LayerNorm(WIDTH, weight_attr=f"{name}_layer_norm_scale", bias_attr=f"{name}_layer_norm_bias")


def group(**layers):
    parent = nn.Layer()
    for name, layer in layers.items():
        parent.add_sublayer(name, layer)
    return parent


def block(name):
    parts = {each[0]: f"{name}_multi_head_att_{each}_fc" for each in ("query", "key", "value", "output")}
    return group(
        attn=group(**{letter: named_linear(WIDTH, WIDTH, part) for letter, part in parts.items()}),
        ln1=norm(f"{name}_post_att"),
        ffn=group(
            i=named_linear(WIDTH, INNER, f"{name}_ffn_fc_0"), o=named_linear(INNER, WIDTH, f"{name}_ffn_fc_1")
        ),
        ln2=norm(f"{name}_post_ffn"),
    )


class Ernie(nn.Layer):
    def __init__(self, layers=1, activation="gelu", tasks=0, heads=2):
        super().__init__()
        self.activation, self.heads = getattr(functional, activation), heads
        self.ln = norm("pre_encoder")
        self.word_emb = nn.Embedding(VOCABULARY, WIDTH, weight_attr="word_embedding")
        self.pos_emb = nn.Embedding(POSITIONS, WIDTH, weight_attr="pos_embedding")
        self.sent_emb = nn.Embedding(4, WIDTH, weight_attr="sent_embedding")
        self.task_emb = nn.Embedding(tasks, WIDTH, weight_attr="task_embedding") if tasks else None
        self.encoder_stack = group(block=nn.LayerList([block(f"encoder_layer_{n}") for n in range(layers)]))
        self.pooler = named_linear(WIDTH, WIDTH, "pooled_fc")

    def forward(self, feed, text="text_a"):
        """Return the pooled vector and the tokens' vectors. No batch here has padding."""
        ids = feed[f"{text}#src_ids"]
        positions = paddle.cumsum(paddle.ones_like(ids), axis=1) - 1
        x = self.word_emb(ids) + self.pos_emb(positions) + self.sent_emb(feed[f"{text}#sent_ids"])
        if self.task_emb is not None:
            x = x + self.task_emb(feed[f"{text}#task_ids"])
        x, size = self.ln(x), WIDTH // self.heads
        for each in self.encoder_stack.block:
            query, key, value = (
                layer(x).reshape([0, 0, self.heads, size]).transpose([0, 2, 1, 3])
                for layer in (each.attn.q, each.attn.k, each.attn.v)
            )
            scores = paddle.matmul(query * size**-0.5, key, transpose_y=True)
            shares = functional.softmax(scores + feed["bias"] if "bias" in feed else scores)
            mixed = paddle.matmul(shares, value).transpose([0, 2, 1, 3]).reshape([0, 0, WIDTH])
            x = each.ln1(x + each.attn.o(mixed))
            x = each.ln2(x + each.ffn.o(self.activation(each.ffn.i(x))))
        return paddle.tanh(self.pooler(x[:, 0])), x


class Model(nn.Layer):
    texts, arrays, joined = ("text_a",), ("src_ids", "sent_ids"), False
    epsilon, clipped = 1e-6, True

    def loss(self, feed):
        return functional.cross_entropy(self(feed), feed["label"], use_softmax=False)


class Words(Model):
    arrays, epsilon, clipped = ("src_ids",), 1e-8, False


class BowClassification(Words):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 6)
        self.fc_1, self.fc_2, self.fc_prediction = linear(6, 5), linear(5, 4), linear(4, LABELS)

    def forward(self, feed):
        x = paddle.tanh(self.fc_1(self.embedding(feed["text_a#src_ids"]).sum(axis=1)))
        return functional.softmax(self.fc_prediction(paddle.tanh(self.fc_2(x))))


class CNNClassification(Words):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 6)
        self.cnn_encoder = group(convs=nn.LayerList([nn.Conv2D(1, 5, (size, 6)) for size in (3, 2)]))
        self.fc_1, self.fc_prediction = linear(10, 4), linear(4, LABELS)

    def forward(self, feed):
        x = self.embedding(feed["text_a#src_ids"]).unsqueeze(1)
        pooled = [paddle.tanh(each(x)).squeeze(3).max(axis=2) for each in self.cnn_encoder.convs]
        return functional.softmax(self.fc_prediction(self.fc_1(paddle.concat(pooled, 1))))


class Pairwise:
    texts = ("text_a", "text_b")

    def cosine(self, feed, other):
        return functional.cosine_similarity(self.tower(feed, "text_a"), self.tower(feed, other)).unsqueeze(1)

    def forward(self, feed):
        score = (self.cosine(feed, "text_b") + 1) * 0.5
        return paddle.concat([1 - score, score], 1)

    def loss(self, feed):
        return functional.relu(self.cosine(feed, "text_c") - self.cosine(feed, "text_b") + self.margin).mean()


class BowMatchingPairwise(Pairwise, Words):
    margin = 0.1

    def __init__(self):
        super().__init__()
        self.embedding, self.fc = nn.Embedding(VOCABULARY, 6), linear(6, 5)

    def tower(self, feed, text):
        return functional.relu(
            self.fc(functional.softsign(self.embedding(feed[f"{text}#src_ids"]).sum(axis=1)))
        )


class ErnieMatchingSiamesePairwise(Pairwise, Model):
    margin = 0.2

    def __init__(self):
        super().__init__()
        self.ernie_model = Ernie()

    def tower(self, feed, text):
        return self.ernie_model(feed, text)[0]


class ErnieClassification(Model):
    arrays = ("src_ids", "sent_ids", "task_ids")

    def __init__(self):
        super().__init__()
        self.ernie_model = Ernie(layers=2, activation="relu", tasks=3, heads=4)
        self.fc_prediction = named_linear(WIDTH, LABELS, "cls")

    def forward(self, feed):
        return functional.softmax(self.fc_prediction(self.ernie_model(feed)[0]))


class MultiLabelClassification(Model):
    def __init__(self):
        super().__init__()
        self.ernie_model, self.fc_layer = Ernie(), named_linear(WIDTH, LABELS, "cls")

    def forward(self, feed):
        return functional.sigmoid(self.fc_layer(self.ernie_model(feed)[0]))

    def loss(self, feed):
        return functional.binary_cross_entropy(self(feed), feed["labels"])


class ErnieMatchingFcPointwise(Model):
    joined = True

    def __init__(self):
        super().__init__()
        self.ernie_model = Ernie()
        self.fc_prediction, self.fc = named_linear(WIDTH, LABELS, "cls"), linear(LABELS, LABELS)

    def forward(self, feed):
        return functional.softmax(self.fc(self.fc_prediction(self.ernie_model(feed)[0])))


class ErnieMatchingSiamesePointwise(Model):
    texts = ("text_a", "text_b")

    def __init__(self):
        super().__init__()
        self.ernie_model = Ernie()
        self.concat_fc, self.output_layer = (
            linear(2 * WIDTH, 128, "concat_fc.w", "concat.b"),
            linear(128, LABELS),
        )

    def forward(self, feed):
        both = paddle.concat([self.ernie_model(feed, text)[0] for text in self.texts], 1)
        return functional.softmax(self.output_layer(paddle.tanh(self.concat_fc(both))))


class ErnieFcSeqLabel(Model):
    def __init__(self):
        super().__init__()
        self.ernie_model = Ernie()
        self.fc_prediction = linear(WIDTH, LABELS, "cls_seq_label_out_w", "cls_seq_label_out_b")
        self.fc = linear(LABELS, LABELS)

    def forward(self, feed):
        return functional.softmax(self.fc_prediction(self.ernie_model(feed)[1]))

    def loss(self, feed):
        chances = self(feed).reshape([-1, LABELS])
        return functional.cross_entropy(chances, feed["tags"].reshape([-1, 1]), use_softmax=False)


class ErnieFcIe(Model):
    def __init__(self):
        super().__init__()
        self.ernie_model, self.fc_prediction = Ernie(), named_linear(WIDTH, 4, "cls_ie_out")

    def forward(self, feed):
        return functional.sigmoid(self.fc_prediction(self.ernie_model(feed)[1]))

    def loss(self, feed):
        """Each text is one triple: its first token is the subject, and its third the object."""
        tags = paddle.assign(np.eye(4, dtype="float32")[[0, 2, 0, 3, 0, 0]])
        chances = self(feed)
        return -(tags * chances.log() + (1 - tags) * (1 - chances).log()).mean()


class ErnieInfillingGeneration(Model):
    """One step of decoding, with no cache. It is saved as it starts."""

    def __init__(self):
        super().__init__()
        self.ernie_model = Ernie(layers=2)
        self.transform, self.norm = named_linear(WIDTH, WIDTH, "mask_lm_trans_fc"), norm("mask_lm_trans")
        self.bias = self.create_parameter([VOCABULARY], "mask_lm_out_fc.b_0")

    def forward(self, feed):
        x = self.norm(functional.gelu(self.transform(self.ernie_model(feed)[1][:, -1])))
        return functional.softmax(
            paddle.matmul(x, self.ernie_model.word_emb.weight, transpose_y=True) + self.bias
        )


def save_generator(kind, folder):
    """Return the probabilities at each of four greedy steps."""
    paddle.enable_static()
    program, startup, executor = static.Program(), static.Program(), static.Executor(paddle.CPUPlace())
    with static.program_guard(program, startup):
        feed = {name: static.data(name, [-1, -1], "int64") for name in inputs_of(kind)}
        feed["bias"] = static.data("bias", [1, 1, -1, -1])
        output = kind()(feed)
    start(executor, program, startup)
    bias = static.global_scope().find_var("mask_lm_out_fc.b_0").get_tensor()
    bias.set(
        np.array(bias) - np.float32(6) * (np.arange(VOCABULARY) == SEP), paddle.CPUPlace()
    )  # no early end
    paddle.distributed.io.save_persistables(executor, str(folder / CHECKPOINT), program)
    static.save_inference_model(
        str(folder / INFERENCE / "wenxin"), [*feed.values()], output, executor, program=program
    )
    describe(kind, folder, dynamic=False)

    def decode(text):
        source, written, steps = [CLS, *text, SEP], [], []
        for _ in range(4):
            ids = [*source, CLS, *written, MASK]
            seen = np.tri(len(ids), dtype="float32")
            seen[:, : len(source)] = 1
            arrays = [[ids], [[0] * len(source) + [3] * (len(written) + 2)], [[(seen - 1) * 1e4]]]
            [[chances]] = executor.run(program, dict(zip(feed, map(np.array, arrays), strict=True)), [output])
            steps.append(chances.tolist())
            written.append(int(chances.argmax()))
        return steps

    return {"saved": [decode(row[0]) for row in ROWS]}


def start(executor, program, startup):
    executor.run(startup)
    for parameter in program.all_parameters():
        static.global_scope().find_var(parameter.name).get_tensor().set(
            start_of(parameter), paddle.CPUPlace()
        )


def optimizer_of(kind, parameters=None):
    clip = nn.ClipGradByGlobalNorm(1.0) if kind.clipped else None
    return paddle.optimizer.Adam(RATE, epsilon=kind.epsilon, parameters=parameters, grad_clip=clip)


def describe(kind, folder, dynamic):
    for each in (folder / CHECKPOINT, folder / INFERENCE):
        (each / "model.meta").write_text(json.dumps({"net_type": kind.__name__, "is_dynamic": int(dynamic)}))
    finish_inference(folder / INFERENCE / "wenxin.pdmodel", inputs_of(kind), framework_pb2)


def inputs_of(kind):
    return [f"{text}#{name}" for text in kind.texts for name in kind.arrays]


class Positional(nn.Layer):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, arrays):
        return self.model({name: arrays[at] for at, name in enumerate(inputs_of(self.model))})


def save_dynamic(kind, folder):
    paddle.disable_static()
    model = kind()
    for parameter in model.parameters():
        parameter.set_value(start_of(parameter))
    optimizer = optimizer_of(kind, model.parameters())

    def tensors(rows):
        return {
            name: paddle.to_tensor(values) for name, values in feed_of(kind.arrays, kind.joined, rows).items()
        }

    def step(updates):
        model.loss(tensors(TRAIN)).backward()
        for _ in range(updates):
            optimizer.step()
        optimizer.clear_grad()

    def answers():
        return [model(tensors([row])).numpy()[0].tolist() for row in ROWS]

    for _ in range(2):
        step(2)  # as the original's dynamic trainer does
    paddle.save(model.state_dict(), str(folder / CHECKPOINT / "wenxin.pdparams"))
    paddle.save(optimizer.state_dict(), str(folder / CHECKPOINT / "wenxin.pdopt"))
    saved, weights = answers(), {name: each.numpy() for name, each in model.state_dict().items()}
    step(1)
    continued = answers()
    model.set_state_dict(weights)
    inputs = [static.InputSpec([None, None], "int64") for _ in inputs_of(kind)]
    paddle.jit.save(Positional(model), str(folder / INFERENCE / "wenxin"), [inputs])
    (folder / INFERENCE / "wenxin.pdiparams.info").unlink()  # the original's tracer writes none
    describe(kind, folder, dynamic=True)
    return {"saved": saved, "continued": continued}


def save_static(kind, folder):
    paddle.enable_static()
    program, startup, executor = static.Program(), static.Program(), static.Executor(paddle.CPUPlace())
    with static.program_guard(program, startup):
        batch, model = feed_of(kind.arrays, kind.joined, TRAIN), kind()
        shapes = {"label": [-1, 1], "labels": [-1, LABELS]}
        feed = {name: static.data(name, shapes.get(name, [-1, -1]), batch[name].dtype) for name in batch}
        output = model(feed)
        forward = program.clone(for_test=True)
        optimizer_of(kind).minimize(model.loss(feed))
    start(executor, program, startup)

    def answers():
        found = [executor.run(forward, feed_of(kind.arrays, kind.joined, [row]), [output]) for row in ROWS]
        return [each[0][0].tolist() for each in found]

    for _ in range(2):
        executor.run(program, batch)
    paddle.distributed.io.save_persistables(executor, str(folder / CHECKPOINT), program)
    inputs = [feed[name] for name in inputs_of(kind)]
    static.save_inference_model(str(folder / INFERENCE / "wenxin"), inputs, output, executor, program=forward)
    describe(kind, folder, dynamic=False)
    saved = answers()
    executor.run(program, batch)
    return {"saved": saved, "continued": answers()}


MODELS = [
    BowClassification,
    CNNClassification,
    BowMatchingPairwise,
    ErnieClassification,
    MultiLabelClassification,
    ErnieMatchingFcPointwise,
    ErnieMatchingSiamesePointwise,
    ErnieMatchingSiamesePairwise,
    ErnieFcSeqLabel,
    ErnieFcIe,
]


if __name__ == "__main__":
    with archive("wenxin.tar.xz") as root:
        for kind, mode, save in [
            *((kind, "static", save_static) for kind in MODELS),
            *((kind, "dynamic", save_dynamic) for kind in MODELS),
            (ErnieInfillingGeneration, "static", save_generator),
        ]:
            folder = root / kind.__name__ / mode
            with paddle.utils.unique_name.guard(), static.scope_guard(static.Scope()):
                expected = save(kind, folder)
            (folder / "expected.json").write_text(json.dumps(expected))
