"""The published ModernBERT: its agreement with Transformers, and the memory that one long row takes.

    python benchmarks/modernbert_check.py agreement
    python benchmarks/modernbert_check.py memory [--layers 3] [--tokens 2048 8192]

The first needs PyTorch. It also runs Transformers in float64, to show how much of a difference is rounding.
The second needs Linux. It keeps the model's lowest layers, of which the first is global and two are local.
"""

import argparse
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from datasets_cache import Ragged
from wenxin_x.architectures.base import ARCHITECTURES, NetworkConfig
from wenxin_x.data.tokenizers import load_pretrained
from wenxin_x.families.base import family_named
from wenxin_x.model_io.foreign import foreign_name
from wenxin_x.model_io.stored import StoredModel
from wenxin_x.networks import Batch
from wenxin_x.runtime.backend import open_backend
from wenxin_x.training.stepper import share_of_loss

TASK, LABELS = "SequenceClassification", [1, 0, 1]
TEXTS = [
    "Who did you see?",
    "  Café   au lait,\tplease… 谢谢 [MASK]\n",
    " ".join(f"Line {number} of the list names one more river." for number in range(16)),  # past the window
]


def classifier(checkpoint, body, backend):
    network = family_named("classification").network(NetworkConfig(body=body, head="label", outputs=2))
    weights = checkpoint.weights_for(TASK, network.params, keep_head=True, seed=0)
    return network, open_backend(backend, "cpu").session(network.params, weights)


def logits_of(network, session, batch):
    return session.run(lambda ops: ops.to_numpy(network.logits(ops, batch)))


def gaps(one, other):
    """Each is the logits, and the gradients by name."""
    logits, (name, gradient) = (
        np.abs(one[0] - other[0]).max(),
        max(
            ((name, np.abs(value - other[1][name]).max()) for name, value in one[1].items()),
            key=lambda each: each[1],
        ),
    )
    return f"logits {logits:.1e}, gradients {gradient:.1e} (in {name})"


def agreement(options):
    import torch
    import transformers

    tokenizer, ids = (
        transformers.AutoTokenizer.from_pretrained(options.model),
        load_pretrained(options.model).ids(TEXTS),
    )
    if [ids.row(n).tolist() for n in range(len(TEXTS))] != tokenizer(
        TEXTS, add_special_tokens=False
    ).input_ids:
        sys.exit("The token ids differ.")
    checkpoint = StoredModel.open(options.model)
    network, session = classifier(checkpoint, checkpoint.body, options.backend)
    batch = Batch({"input_ids": Ragged.from_lists(tokenizer(TEXTS).input_ids), "label": np.array(LABELS)})
    ours = logits_of(network, session, batch), {}
    session.backward(partial(share_of_loss, network, batch, len(batch)), None)
    names = ARCHITECTURES[checkpoint.body.kind].layer_names(checkpoint.body, "modernbert", TASK)
    for name, gradient in session.gradients().items():
        foreign, transposed = foreign_name(name, names)
        ours[1][foreign] = gradient.T if transposed else gradient

    model = transformers.AutoModelForSequenceClassification.from_pretrained(options.model).eval()
    model.classifier.weight.data = torch.tensor(network.output.weight.initial_value(0).T)
    model.classifier.bias.data.zero_()

    def in_transformers(dtype):
        model.zero_grad()
        outputs = model.to(dtype)(
            **tokenizer(TEXTS, padding=True, return_tensors="pt"), labels=torch.tensor(LABELS)
        )
        outputs.loss.backward()
        gradients = {
            name.removeprefix("model."): each.grad.numpy() for name, each in model.named_parameters()
        }
        return outputs.logits.detach().numpy(), gradients

    theirs, exact = in_transformers(torch.float32), in_transformers(torch.float64)
    print(f"Ours from Transformers:    {gaps(ours, theirs)}")
    print(f"Ours from float64:         {gaps(ours, exact)}")
    print(f"Transformers from float64: {gaps(theirs, exact)}")


def mebibytes(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def memory(options):
    checkpoint = StoredModel.open(options.model)
    body = replace(checkpoint.body, local=checkpoint.body.local[: options.layers])
    network, session = classifier(checkpoint, body, options.backend)

    def predict(tokens):
        ids = np.random.default_rng(0).integers(1000, 5000, tokens)
        logits_of(network, session, Batch({"input_ids": Ragged.from_lengths(ids, np.array([tokens]))}))

    predict(600)  # compiles the kernels
    before = mebibytes("VmRSS")
    for tokens in sorted(options.tokens):
        Path("/proc/self/clear_refs").write_text("5")  # starts this process's peak afresh
        predict(tokens)
        more, square = mebibytes("VmHWM") - before, body.heads * tokens**2 * 4 / 2**20
        print(f"{tokens:,} tokens: {more:,.0f} MiB more; one layer's scores would be {square:,.0f}.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=("agreement", "memory"))
    parser.add_argument("--model", default="answerdotai/ModernBERT-base")
    parser.add_argument("--backend", default="paddle")
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--tokens", type=int, nargs="+", default=[2048, 8192])
    options = parser.parse_args()
    {"agreement": agreement, "memory": memory}[options.check](options)


if __name__ == "__main__":
    main()
