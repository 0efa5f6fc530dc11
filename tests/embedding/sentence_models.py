"""Tiny sentence models, laid out as the first releases of Sentence Transformers saved theirs."""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

PROMPTS = {"query": "Who was: ", "passage": "The day: "}
TEXTS = ["The film was really GREAT.", "", " Anna gave a talk in Paris ", "bad " * 60, "Who", "Who"]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def sentence_model(folder, encoder, *, pooling=("mean_tokens",), include_prompt=True, inner="", **settings):
    """Pooling, 8 dense outputs and normalisation, after an `encoder` of width 32, which goes in `inner`."""
    folder = Path(folder)
    shutil.copytree(encoder, folder / inner, dirs_exist_ok=True)
    paths = {"Transformer": inner, "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3_Normalize"}
    modules = [
        {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for number, (kind, path) in enumerate(paths.items())
    ]
    write(folder / "modules.json", modules)
    write(folder / inner / "sentence_bert_config.json", {"max_seq_length": 24, "do_lower_case": True})
    write(folder / "config_sentence_transformers.json", {"prompts": PROMPTS, **settings})
    flags = {"pooling_mode_mean_tokens": False} | {f"pooling_mode_{mode}": True for mode in pooling}
    write(
        folder / "1_Pooling/config.json",
        {"word_embedding_dimension": 32, "include_prompt": include_prompt, **flags},
    )
    width, random = 32 * len(pooling), np.random.default_rng(0)
    tanh = "torch.nn.modules.activation.Tanh"
    write(
        folder / "2_Dense/config.json",
        {"in_features": width, "out_features": 8, "bias": True, "activation_function": tanh},
    )
    shapes = {"linear.weight": (8, width), "linear.bias": (8,)}
    tensors = {name: random.normal(0, 0.05, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(tensors, folder / "2_Dense/model.safetensors")
    return folder
