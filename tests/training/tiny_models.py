"""Small random checkpoints in Hugging Face's layout, written without PyTorch or a download.

Their tokenizers know the words of the generated samples, and spell anything else by character.
"""

import json
import re
import string
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.families.base import all_families, family_named
from wenxin_x.model_io.foreign import body_config, foreign_name, trained_family
from wenxin_x.model_io.weights.config import read_model_config


def build_network(config):
    """Through the family whose head the config names."""
    [family, *_] = (
        each
        for each in all_families()
        if each.head_name == config.head or (each.name, config.head) == ("pair", "ranking")
    )
    return family.network(config)


@cache
def _sample_words():
    texts = []
    for task in (
        "cola",
        "classification",
        "multilabel",
        "pair",
        "regression",
        "tagging",
        "reading",
        "generation",
    ):
        for example in dataset_class(task)("sample")._sources()["train"]:
            texts += [
                example.text,
                example.text_pair or "",
                *(example.target if task == "generation" else ()),
            ]
    return sorted(set(re.findall(r"[^\W\u4e00-\u9fff]+|\S", " ".join(texts))))


def _write(folder, config, labels):
    """Write the config, and weights for it: with a head only if its `architectures` name one."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if labels:
        config = config | {"id2label": dict(enumerate(labels))}
    (folder / "config.json").write_text(json.dumps(config))
    config = read_model_config(str(folder))
    family = trained_family(config)
    trained = family or family_named("classification")
    body = body_config(str(folder), config)
    network = NetworkConfig(body=body, head=trained.head_name, outputs=len(labels) or 2)
    names = network.architecture.layer_names(body, config["model_type"], trained.transformers_class)
    tensors = {}
    for param in build_network(network).params:
        if family or not param.name.startswith("head.output"):
            name, transposed = foreign_name(param.name, names)
            value = param.initial_value(seed=1)
            tensors[name] = np.ascontiguousarray(value.T if transposed else value)
    save_file(tensors, folder / "model.safetensors")
    return folder


def tiny_encoder(folder, *, labels=(), **config):
    """A two-layer BERT. `config` overrides its config.json: `model_type="ernie", use_task_id=True`, say."""
    characters = [*string.ascii_letters, *string.digits, *string.punctuation]
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = list(
        dict.fromkeys([*specials, *characters, *(f"##{each}" for each in characters), *_sample_words()])
    )
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
    usual = {"model_type": "bert", "vocab_size": len(tokens), "initializer_range": 0.1, **sizes}
    folder = _write(folder, usual | config, labels)
    tokenizer = Tokenizer(
        models.WordPiece({token: number for number, token in enumerate(tokens)}, unk_token="[UNK]")
    )
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return _with_tokenizer(folder, tokenizer, tokenizer_class="BertTokenizer", do_lower_case=False)


def tiny_modernbert(folder, *, labels=(), **config):
    """Its second layer is local. As in the published model, a token's offsets take in the space before it."""
    tokenizer, specials = Tokenizer(models.BPE()), ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=specials, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([" ".join(_sample_words())], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", [("[CLS]", 2), ("[SEP]", 3)]
    )
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 48}
    usual = {"model_type": "modernbert", "vocab_size": tokenizer.get_vocab_size(), "initializer_range": 0.1}
    usual |= {"global_attn_every_n_layers": 2, "local_attention": 8, "classifier_pooling": "mean", **sizes}
    usual |= {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    folder = _write(folder, usual | config, labels)
    return _with_tokenizer(
        folder, tokenizer, tokenizer_class="PreTrainedTokenizerFast", pad_token="[PAD]", unk_token="[UNK]"
    )


def tiny_deberta(folder):
    """Like the published DeBERTa-v3, it has a SentencePiece model and no tokenizer.json."""
    import sentencepiece

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
    config = {"model_type": "deberta-v2", "vocab_size": 210, "initializer_range": 0.1, **sizes}
    config |= {"relative_attention": True, "position_biased_input": False, "pos_att_type": "p2c|c2p"}
    config |= {
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "position_buckets": 8,
        "max_relative_positions": 16,
    }
    folder = _write(folder, config, ())
    specials = enumerate({"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}.items())
    with (folder / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=filter(str.isascii, [*_sample_words(), string.printable[:94]]),
            model_writer=file,
            vocab_size=200,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
            **{
                f"{name}_{key}": value
                for number, (name, piece) in specials
                for key, value in (("id", number), ("piece", piece))
            },
        )
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False, "vocab_type": "spm"}))
    return folder


def tiny_t5(folder):
    tokens = ["<pad>", "</s>", "<unk>", *_sample_words()]
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4}
    folder = _write(folder, {"model_type": "t5", "vocab_size": len(tokens), **sizes}, ())
    tokenizer = Tokenizer(
        models.WordPiece({token: number for number, token in enumerate(tokens)}, unk_token="<unk>")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", 1)])
    tokenizer.decoder = decoders.WordPiece()
    specials = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    return _with_tokenizer(folder, tokenizer, tokenizer_class="PreTrainedTokenizerFast", **specials)


def _with_tokenizer(folder, tokenizer, **config):
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
)


def tiny_decoder(folder, *, template=CHATML, labels=(), **config):
    """A two-layer Llama with a byte-level tokenizer. `config` overrides: `model_type="qwen3"`, say."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=420,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    words = "two three red green dogs cats sleep play zwei drei rote grüne Hunde Katzen schlafen spielen"
    tokenizer.train_from_iterator(["user", "assistant", "system", words, *words.split()], trainer)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
    usual = {
        "model_type": "llama",
        "vocab_size": tokenizer.get_vocab_size(),
        "initializer_range": 0.2,
        **sizes,
    }
    usual |= {"num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 256, "eos_token_id": 2}
    folder = _write(folder, usual | config, labels)
    specials = {"pad_token": "<|endoftext|>", "eos_token": "<|im_end|>", "chat_template": template}
    return _with_tokenizer(folder, tokenizer, tokenizer_class="PreTrainedTokenizerFast", **specials)
