"""Small Wenxin configs, data and ERNIE folders, all generated here."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np

LETTERS = list("abcdefghvwxyz")
TOKENS = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "<s>", "</s>", *LETTERS, "##a", "##b", "好", "[", "]", "sep"]
IDS = {token: index for index, token in enumerate(TOKENS)}
TAGS = ["B-X", "I-X", "O"]
ERNIE = {
    "vocab_size": len(TOKENS),
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 32,
    "hidden_act": "gelu",
    "sent_type_vocab_size": 4,
    "initializer_range": 0.2,
}


def write(path, lines):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (line if isinstance(line, str) else "\t".join(map(str, line)) for line in lines)
    path.write_text("".join(f"{row}\n" for row in rows), encoding="utf-8")
    return str(path)


def write_config(config, path="config.json"):
    Path(path).write_text(json.dumps(config, ensure_ascii=False, indent=1), encoding="utf-8")
    return path


def writable_copy(source, root):
    shutil.copytree(source, root, copy_function=shutil.copyfile)
    for path in [root, *root.rglob("*")]:
        path.chmod(0o700)  # the source may be read-only
    return root


def set_up_folder():
    """Write what the configs below name into the working directory."""
    write("vocab.txt", TOKENS)
    write("tags.txt", [(tag, index) for index, tag in enumerate(TAGS)])
    write_config(ERNIE, "ernie_config.json")


def ids(text):
    return [IDS[token] for token in text.split()]


def text(name="text_a", reader="CustomTextFieldReader", **keys):
    tokenizer = "FullTokenizer" if reader.startswith("Ernie") else "CustomTokenizer"
    return {
        "name": name,
        "data_type": "string",
        "reader": {"type": reader},
        "tokenizer": {"type": tokenizer, "split_char": " ", "unk_token": "[UNK]"},
        "vocab_path": "vocab.txt",
    } | keys


def ernie_text(name="text_a", **keys):
    return text(name, "ErnieTextFieldReader", **keys)


def label(name="label", reader="ScalarFieldReader", **keys):
    return {"name": name, "data_type": "int", "reader": {"type": reader}, "need_convert": False} | keys


def tags(name="label", **keys):
    tokenizer = {"type": "CustomTokenizer", "split_char": " ", "unk_token": "O"}
    return text(name, "ErnieSeqlabelLabelFieldReader", tokenizer=tokenizer, vocab_path="tags.txt") | keys


def reader(fields, rows, folder="train", **keys):
    """Write the rows, and return the section that reads them."""
    write(f"{folder}/part.txt", rows)
    paired = any(field["reader"]["type"] == "ErnieClassificationFieldReader" for field in fields)
    return {
        "type": "ErnieClassificationDataSetReader" if paired else "BasicDataSetReader",
        "fields": fields,
        "config": {"data_path": folder, "batch_size": 8, **keys},
    }


def training(model, train, dev=None, *, rate=0.01, trainer=None, **keys):
    ernie = (
        {"embedding": {"config_path": "ernie_config.json"}} if "Ernie" in model or "Multi" in model else {}
    )
    sizes = {} if ernie else {"vocab_size": len(TOKENS), "emb_dim": 16, "hid_dim": 16}
    return {
        "dataset_reader": {"train_reader": train, **({"dev_reader": dev} if dev else {})},
        "model": {"type": model, "is_dygraph": 1, "optimization": {"learning_rate": rate}}
        | ernie
        | sizes
        | keys,
        "trainer": {
            "train_log_step": 10,
            "eval_step": 1000,
            "save_model_step": 1000,
            "is_eval_dev": int(bool(dev)),
            "is_eval_test": 0,
            "output_path": "out",
            **(trainer or {}),
        },
    }


def predicting(section, model, **keys):
    return {
        "dataset_reader": {"predict_reader": section},
        "inference": {"inference_model_path": model, **keys},
    }


def sentences(count, seed=0):
    """Two to six letters. Half of them hold an "a", and independently half a "z"."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        words = [*random.choice(LETTERS[1:-1], random.integers(2, 5))]
        words += [mark for mark in "az" if random.random() < 0.5]
        yield " ".join(random.permutation(words))


def labelled(count, seed=0):
    return [(each, int("a" in each)) for each in sentences(count, seed)]


def bow(rows=20, *, trainer=None, **keys):
    section = reader([text(), label()], labelled(rows), **keys)
    return training("BowClassification", section, trainer=trainer)


def results(path="output/predict_result.txt"):
    return [line.split("\t") for line in Path(path).read_text(encoding="utf-8").split("\n")[:-1]]


def write_params(folder, config):
    """Write random ERNIE weights with Paddle itself, as Wenxin's downloads were, and return them."""
    import paddle

    width = config["hidden_size"]
    shapes = {
        "word_embedding": (config["vocab_size"], width),
        "pos_embedding": (config["max_position_embeddings"], width),
        "sent_embedding": (config["sent_type_vocab_size"], width),
        "task_embedding": (3, width),
    }
    linears, norms = {"pooled_fc": (width, width)}, ["pre_encoder"]
    for layer in (f"encoder_layer_{number}" for number in range(config["num_hidden_layers"])):
        parts = ("query", "key", "value", "output")
        linears |= {f"{layer}_multi_head_att_{part}_fc": (width, width) for part in parts}
        linears |= {f"{layer}_ffn_fc_0": (width, 4 * width), f"{layer}_ffn_fc_1": (4 * width, width)}
        norms += [f"{layer}_post_att", f"{layer}_post_ffn"]
    for name, shape in linears.items():
        shapes |= {f"{name}.w_0": shape, f"{name}.b_0": shape[1:]}
    shapes |= {f"{name}_layer_norm_{kind}": (width,) for name in norms for kind in ("scale", "bias")}
    random, weights = np.random.default_rng(1), {}
    Path(folder).mkdir(parents=True)
    for name, shape in shapes.items():
        weights[name] = (random.normal(0, 0.2, shape) + name.endswith("scale")).astype(np.float32)
        paddle.save(paddle.to_tensor(weights[name]), str(Path(folder, name)), use_binary_format=True)
    return weights


def write_sentencepiece(path, texts, size):
    """Train a small model, and return its pieces."""
    import sentencepiece

    with Path(path).open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=file,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
        )
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return [model.id_to_piece(index) for index in range(3, len(model))]


def write_pickle(path, value):
    Path(path).write_bytes(pickle.dumps(value, protocol=2))
    return path
