"""Writes senta.tar.xz: Senta's models in Paddle 1's `fluid.layers`, saved as Senta saves them.

python3.7 -m venv one && one/bin/pip install paddlepaddle==1.8.5 "protobuf<3.21"
one/bin/python make_senta.py
"""

import json

import numpy as np
from common import (
    CHECKPOINT,
    INFERENCE,
    INNER,
    LABELS,
    POSITIONS,
    RATE,
    ROWS,
    TRAIN,
    VOCABULARY,
    WIDTH,
    archive,
    feed_of,
    finish_inference,
    start_of,
)
from paddle import fluid
from paddle.fluid import layers
from paddle.fluid.proto import framework_pb2

HEADS = 2
TABLES = {
    "src_ids": ("word_embedding", VOCABULARY),
    "pos_ids": ("pos_embedding", POSITIONS),
    "sent_ids": ("sent_embedding", 4),
    "task_ids": ("task_embedding", 3),
}
# The arrays that it is fed, whether its text is a pair, its activation, and the name of its classifier.
MODELS = {
    "ErnieOneSentClassificationCh": (list(TABLES), False, "relu", "_cls_out"),
    "RobertaOneSentClassificationEn": (["src_ids", "pos_ids"], False, "gelu", "_cls_out"),
    "ErnieTwoSentClassificationCh": (list(TABLES), True, "relu", "cls_out"),
    "ErnieCrfSeqLabel": (["src_ids", "pos_ids", "sent_ids", "seq_lens"], False, "gelu", None),
}


def linear(x, outputs, name, activation=None):
    return layers.fc(x, outputs, len(x.shape) - 1, f"{name}.w_0", f"{name}.b_0", activation)


def norm(x, name):
    names = {"param_attr": f"{name}_layer_norm_scale", "bias_attr": f"{name}_layer_norm_bias"}
    return layers.layer_norm(x, begin_norm_axis=2, **names)


def by_head(x):
    return layers.transpose(layers.reshape(x, [0, 0, HEADS, WIDTH // HEADS], inplace=True), [0, 2, 1, 3])


def ernie(feed, activation):
    vectors = [
        fluid.embedding(feed[f"text_a#{array}"], [size, WIDTH], param_attr=name)
        for array, (name, size) in TABLES.items()
        if f"text_a#{array}" in feed
    ]
    x, name = norm(layers.sums(vectors), "pre_encoder"), "encoder_layer_0"
    query, key, value = (
        by_head(linear(x, WIDTH, f"{name}_multi_head_att_{part}_fc")) for part in ("query", "key", "value")
    )
    shares = layers.softmax(layers.matmul(query, key, transpose_y=True, alpha=(WIDTH // HEADS) ** -0.5))
    mixed = layers.reshape(layers.transpose(layers.matmul(shares, value), [0, 2, 1, 3]), [0, 0, WIDTH])
    x = norm(x + linear(mixed, WIDTH, f"{name}_multi_head_att_output_fc"), f"{name}_post_att")
    inner = linear(x, INNER, f"{name}_ffn_fc_0", activation)
    return norm(x + linear(inner, WIDTH, f"{name}_ffn_fc_1"), f"{name}_post_ffn")


def classifier(tokens, name):
    first = layers.reshape(layers.slice(tokens, [1], [0], [1]), [-1, WIDTH])
    return layers.fc(linear(first, WIDTH, "pooled_fc", "tanh"), 2, 1, f"{name}_w", f"{name}_b", "softmax")


def tagger(tokens, lengths):
    """Return the best tags, and the emissions."""
    x = layers.sequence_unpad(tokens, lengths)
    for _ in range(2):
        both = [layers.dynamic_gru(layers.fc(x, 384), 128, is_reverse=back) for back in (False, True)]
        x = layers.concat(both, 1)
    emissions = layers.fc(x, LABELS)
    layers.create_parameter([LABELS + 2, LABELS], "float32", attr=fluid.ParamAttr("crfw"))
    return layers.crf_decoding(emissions, fluid.ParamAttr("crfw")), emissions


def save(folder, arrays, joined, activation, head):
    """The tagger's GRUs are too large to store once trained, so it is saved as it starts."""
    program, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
    inputs = [f"text_a#{array}" for array in arrays]
    with fluid.program_guard(program, startup):
        feed = {name: fluid.data(name, [-1] if "lens" in name else [-1, -1], "int64") for name in inputs}
        tokens = ernie(feed, activation)
        output, *more = [classifier(tokens, head)] if head else tagger(tokens, feed["text_a#seq_lens"])
        forward = program.clone(for_test=True)
        if head:
            loss = layers.mean(layers.cross_entropy(output, fluid.data("label", [-1, 1], "int64")))
            clip = fluid.clip.GradientClipByGlobalNorm(1.0)
            fluid.optimizer.Adam(RATE, epsilon=1e-6, grad_clip=clip).minimize(loss)
    executor.run(startup)
    for parameter in program.all_parameters():
        fluid.global_scope().find_var(parameter.name).get_tensor().set(start_of(parameter), fluid.CPUPlace())

    def run(which, rows, results=()):
        fed = {
            name: each for name, each in feed_of(arrays, joined, rows).items() if name in (*inputs, "label")
        }
        return executor.run(which, fed, list(results), return_numpy=False)

    def answers(result=output):
        return [np.array(run(forward, [row], [result])[0]).squeeze().tolist() for row in ROWS]

    for _ in range(2 if head else 0):
        run(program, TRAIN)
    fluid.io.save_persistables(executor, str(folder / CHECKPOINT), program)
    fluid.io.save_inference_model(
        str(folder / INFERENCE), inputs, [output], executor, forward, "model", "params"
    )
    finish_inference(folder / INFERENCE / "model", inputs, framework_pb2)
    saved = answers()
    if not head:
        return {"saved": saved, "emissions": answers(*more)}
    run(program, TRAIN)
    return {"saved": saved, "continued": answers()}


if __name__ == "__main__":
    with archive("senta.tar.xz") as root:
        for model, description in MODELS.items():
            with fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
                expected = save(root / model / "static", *description)
            (root / model / "static/expected.json").write_text(json.dumps(expected))
