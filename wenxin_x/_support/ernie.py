"""PaddleNLP's ERNIE names. Baidu serves each model's weights and vocabulary, but no configuration."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from datasets_cache.publishing import published
from wenxin_x._support.suggest import unknown_name
from wenxin_x._support.transfer import Address, download, downloads_folder, mirrored
from wenxin_x.errors import ConfigError

_SERVER = "https://bj.bcebos.com/paddlenlp/models/transformers"
_SEARCH_SERVER = "https://paddlenlp.bj.bcebos.com/models/transformers/ernie_search"


class Ernie(NamedTuple):
    weights: str
    vocabulary: str
    config: dict[str, Any]


def _config(
    size: tuple[int, int, int, int],
    activation: str,
    words: int,
    positions: int,
    segments: int,
    tasks: int = 0,
) -> dict[str, Any]:
    layers, width, heads, inner_width = size
    return {
        "model_type": "ernie",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": inner_width,
        "hidden_act": activation,
        "vocab_size": words,
        "max_position_embeddings": positions,
        "type_vocab_size": segments,
        **({"use_task_id": True, "task_type_vocab_size": tasks} if tasks else {}),
    }


def _catalogue() -> dict[str, Ernie]:
    """The facts are those of PaddleNLP's transformers/ernie/configuration.py and tokenizer.py."""
    base, large = (12, 768, 12, 3072), (24, 1024, 16, 4096)
    models: dict[str, Ernie] = {}

    def add(name: str, stem: str, config: dict[str, Any], vocabulary: str | None = None) -> None:
        words = f"{_SERVER}/{vocabulary}/vocab.txt" if vocabulary else f"{_SERVER}/{stem}_vocab.txt"
        models[name] = Ernie(f"{_SERVER}/{stem}.pdparams", words, config)

    add("ernie-1.0-base-zh", "ernie/ernie_v1_chn_base", _config(base, "relu", 18_000, 513, 2), "ernie")
    add("ernie-1.0-base-zh-cw", "ernie/ernie_1.0_base_zh_cw", _config(base, "gelu", 40_000, 512, 4, 3))
    narrow_large = _config((24, 1024, 16, 3072), "relu", 18_000, 512, 2)
    add("ernie-1.0-large-zh-cw", "ernie/ernie_1.0_large_zh_cw", narrow_large, "ernie")
    add("ernie-2.0-base-zh", "ernie_2.0/ernie_2.0_base_zh", _config(base, "relu", 18_000, 513, 4))
    add("ernie-2.0-large-zh", "ernie_2.0/ernie_2.0_large_zh", _config(large, "relu", 12_800, 512, 4))
    for name, size, encoder in (("base", base, "dual"), ("large", large, "cross")):
        folder, config = f"ernie_v2_{name}", _config(size, "gelu", 30_522, 512, 4)
        add(f"ernie-2.0-{name}-en", f"{folder}/ernie_v2_eng_{name}", config, folder)
        models[f"ernie-search-{name}-{encoder}-encoder-marco-en"] = models[f"ernie-2.0-{name}-en"]._replace(
            weights=f"{_SEARCH_SERVER}/ernie_search_{name}_{encoder}_encoder_marco_en.pdparams"
        )
    models["ernie-2.0-base-en-finetuned-squad"] = models["ernie-2.0-base-en"]._replace(
        weights=f"{_SERVER}/ernie_v2_base/ernie_v2_eng_base_finetuned_squad.pdparams"
    )
    for name, size in {
        "xbase": (20, 1024, 16, 4096),
        "base": base,
        "medium": (6, 768, 12, 3072),
        "mini": (6, 384, 12, 1536),
        "micro": (4, 384, 12, 1536),
        "nano": (4, 312, 12, 1248),
        "pico": (3, 128, 2, 512),
    }.items():
        if name != "pico":
            config = _config(size, "gelu", 40_000, 2048, 4, tasks=3 if name == "base" else 16)
            add(f"ernie-3.0-{name}-zh", f"ernie_3.0/ernie_3.0_{name}_zh", config)
        if name != "xbase":
            config = _config(size, "gelu", 40_000, 2048, 4)
            add(f"ernie-3.0-tiny-{name}-v2-zh", f"ernie_3.0/ernie_3.0_tiny_{name}_v2", config)
    return models


MODELS = _catalogue()
_ALIASES = {"ernie-1.0": "ernie-1.0-base-zh"} | {
    f"ernie-3.0-tiny-{size}-v1-zh": f"ernie-3.0-{size}-zh"
    for size in ("base", "medium", "mini", "micro", "nano")
}
_NOT_WORD_PIECE = ("ernie-tiny", "ernie-3.0-tiny-mini-v2-en")


def is_name(model: str) -> bool:
    """On the hub, every ERNIE has an owner before its name."""
    return model.lower().startswith("ernie-") and "/" not in model


def folder_of(model: str) -> Path:
    name = _ALIASES.get(model, model)
    if name in _NOT_WORD_PIECE:
        raise ConfigError(
            f"PaddleNLP's {model} cannot be used: its vocabulary is not WordPiece, unlike other ERNIEs'.\n"
            "Fix: use another, such as ernie-3.0-mini-zh or ernie-2.0-base-en."
        )
    if name not in MODELS:
        raise unknown_name("model", model, MODELS)
    return downloads_folder() / "paddlenlp" / name


def find_file(model: str, filename: str) -> Path | None:
    """The folder fills up as one that PaddleNLP saved, and can be copied to a machine with no network."""
    folder = folder_of(model)
    ernie, path = MODELS[folder.name], folder / filename
    if url := {"model_state.pdparams": ernie.weights, "vocab.txt": ernie.vocabulary}.get(filename):
        return download([Address(mirrored(url))], path)
    if filename != "config.json":
        return None
    content = json.dumps(ernie.config, indent=2).encode()
    if not path.is_file() or path.read_bytes() != content:
        folder.mkdir(parents=True, exist_ok=True)
        with published(path) as partial:
            partial.write_bytes(content)
    return path
