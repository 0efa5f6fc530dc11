"""The side of ONNX Runtime in int8_speed.py, as a careful user deploys it.

The graph has the fusions of `onnxruntime.transformers` and dynamic int8 weights, scaled per channel.
Without VNNI they have 7 bits, as its manual advises: with 8 its sums overflow, and DistilBERT is at chance.
Batches are sorted by length, and the process that predicts imports neither PyTorch nor Transformers.
"""

import json
import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import speed_common as common
import tokenizers

INPUTS = "input_ids", "attention_mask"


def convert(given):
    """Write the graph, the tokenizer and the config to the folder `given.graph`."""
    import onnx
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            # The fusions do not know the graph of the default attention.
            self.model = getattr(transformers, given.kind).from_pretrained(
                given.model, attn_implementation="eager"
            )

        def forward(self, input_ids, attention_mask):
            found = self.model(input_ids=input_ids, attention_mask=attention_mask)
            return torch.stack(found[:2], 1) if "start_logits" in found else found[0]

    network, tokenizer = Outputs().eval(), transformers.AutoTokenizer.from_pretrained(given.model)
    config, sample = network.model.config, tokenizer(["a", "a b c"], padding=True, return_tensors="pt")
    with tempfile.TemporaryDirectory(dir=Path(given.graph).parent) as scratch:
        plain, fused, folder = (Path(scratch, name) for name in ("plain.onnx", "fused.onnx", "ready"))
        axes = {name: {0: "rows", 1: "tokens"} for name in INPUTS}
        how = {"input_names": list(INPUTS), "dynamic_axes": axes, "opset_version": 17, "dynamo": False}
        torch.onnx.export(network, tuple(sample[name] for name in INPUTS), plain, **how)
        optimize_model(str(plain), "bert", config.num_attention_heads, config.hidden_size).save_model_to_file(
            str(fused)
        )
        for part in tokenizer, config:
            part.save_pretrained(folder)
        floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        how = {"per_channel": True, "reduce_range": given.seven_bits, "extra_options": floats}
        quantize_dynamic(fused, folder / "model.onnx", **how)
        nodes = Counter(node.op_type for node in onnx.load(folder / "model.onnx").graph.node)
        assert nodes["QAttention"] == config.num_hidden_layers, f"attention is not fused: {nodes}"
        folder.rename(given.graph)
    return {}


class Engine:
    def __init__(self, given, **truncation):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
        self.session = onnxruntime.InferenceSession(Path(given.graph, "model.onnx"), options)
        self.tokenizer = tokenizers.Tokenizer.from_file(str(Path(given.graph, "tokenizer.json")))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(**truncation)
        self.labels = json.loads(Path(given.graph, "config.json").read_bytes()).get("id2label")
        self.batch = given.peer_batch

    def batches(self, encodings):
        """Yield row numbers, their mask and their outputs."""
        rows = [each.ids for each in encodings]
        order = sorted(range(len(rows)), key=lambda row: -len(rows[row]))
        for first in range(0, len(order), self.batch):
            own = order[first : first + self.batch]
            ids, mask = np.zeros((2, len(own), len(rows[own[0]])), np.int64)
            for place, row in enumerate(own):
                ids[place, : len(rows[row])], mask[place, : len(rows[row])] = rows[row], 1
            yield own, mask, self.session.run(None, dict(zip(INPUTS, (ids, mask), strict=True)))[0]


def classify(given):
    engine = Engine(given, max_length=512)

    def predict(texts):
        best = np.empty(len(texts), int)
        for rows, _, logits in engine.batches(engine.tokenizer.encode_batch_fast(texts)):
            best[rows] = logits.argmax(1)
        return [engine.labels[str(each)] for each in best]

    return common.repeated(given, predict, common.sentences())


def embed(given):
    engine = Engine(given, max_length=256)

    def predict(texts):
        vectors = [None] * len(texts)
        for rows, mask, states in engine.batches(engine.tokenizer.encode_batch_fast(texts)):
            sums = np.einsum("rt,rtw->rw", mask.astype(np.float32), states)
            for row, vector in zip(rows, sums / np.linalg.norm(sums, axis=1, keepdims=True), strict=True):
                vectors[row] = vector
        return np.array(vectors).argmax(1).tolist()

    return common.repeated(given, predict, list(common.requests("test")))


def answer(given):
    engine = Engine(given, max_length=common.WINDOW, stride=128, strategy="only_second")

    def predict(pairs):
        encodings = engine.tokenizer.encode_batch([(question, context) for context, question in pairs])
        windows = [
            (owner, each) for owner, first in enumerate(encodings) for each in (first, *first.overflowing)
        ]
        best = [(-np.inf, "")] * len(pairs)
        for rows, _, logits in engine.batches([each for _, each in windows]):
            for row, (starts, ends) in zip(rows, logits, strict=True):
                owner, window = windows[row]
                inside = slice(window.sequence_ids.index(1), len(window) - 1)
                later = np.append(ends[inside], [-np.inf] * (common.ANSWER_TOKENS - 1))
                scores = starts[inside, None] + np.lib.stride_tricks.sliding_window_view(
                    later, common.ANSWER_TOKENS
                )
                first, more = np.unravel_index(scores.argmax(), scores.shape)
                offsets = window.offsets[inside]
                found = scores[first, more], pairs[owner][0][offsets[first][0] : offsets[first + more][1]]
                best[owner] = max(best[owner], found)
        return [text for _, text in best]

    return common.repeated(given, predict, common.questions(given.inputs))


if __name__ == "__main__":
    common.serve(globals())
