"""Asks Transformers, once, how a tokenizer behaves."""

import json
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wenxin_x._support.files import unreadable
from wenxin_x._support.hub import OTHER_SOURCES, find_model_file, import_transformers, tokenizer_folder
from wenxin_x.data.tokenizers.base import Template
from wenxin_x.data.tokenizers.pretrained import BACKEND_FILE, PretrainedTokenizer, restore
from wenxin_x.data.vocabulary import read_tokens
from wenxin_x.errors import ConfigError

FIX = "Fix: give spacy, raw, cn-char, a hub id, or a folder with tokenizer.json or vocab.txt."
_PADDLE_WORD_PIECE = ("ErnieTokenizer", "RobertaChineseTokenizer")


def convert(name: str) -> PretrainedTokenizer:
    original = _open(name)
    fast = hasattr(original, "backend_tokenizer")
    if fast:
        original.backend_tokenizer.no_truncation()
        original.backend_tokenizer.no_padding()
    with TemporaryDirectory() as folder:
        original.save_pretrained(folder)
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}

    eos_id = _first_given(original.eos_token_id, original.sep_token_id)
    pad_id = _first_given(original.pad_token_id, eos_id, 0)
    pre_tokenizer = json.loads(files[BACKEND_FILE])["pre_tokenizer"] if fast else None
    settings = {
        "fast": fast,
        "vocab_size": max(original.get_vocab().values()) + 1,
        "pad_id": pad_id,
        "unk_id": _first_given(original.unk_token_id, pad_id),
        "eos_id": eos_id,
        "pad_type_id": original.pad_token_type_id,
        "padding_side": original.padding_side,
        "truncation_side": original.truncation_side,
        "gives_type_ids": "token_type_ids" in original.model_input_names,
        "split_special_tokens": bool(original.split_special_tokens),
        # Byte-level vocabularies spell a word together with the space before it.
        "space_before_words": "ByteLevel" in json.dumps(pre_tokenizer),
        "single": _template(original, ["a"]),
        "pair": _template(original, ["a", "b"]),
    }
    return restore(name, settings, files)


def _first_given(*ids: int | None) -> int | None:
    return next((value for value in ids if value is not None), None)


def _name_broken_json(folder: Path) -> None:
    """Transformers says where a file breaks, but not which file."""
    for path in sorted(folder.glob("*.json")):
        try:
            json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise unreadable(path, error) from error


def _open(name: str) -> Any:
    folder = tokenizer_folder(name)
    find = partial(find_model_file, str(folder or name), part="tokenizer")
    # Looking for a file first reports a mistyped name in our words, before the slow import.
    if not folder and not any(map(find, ("config.json", "tokenizer_config.json", "vocab.txt"))):
        raise ConfigError(f"Unknown tokenizer {name!r}: it is not a folder, nor a model on the hub.\n{FIX}")
    transformers = import_transformers()
    fix = FIX if folder else f"{FIX} If the hub cannot be reached, {OTHER_SOURCES}"

    try:
        if vocabulary := _bare_word_piece(find, on_hub=not folder):
            ids = {token: index for index, token in enumerate(read_tokens(vocabulary))}
            lower = _json_in(find("tokenizer_config.json")).get("do_lower_case", True)
            original = transformers.BertTokenizer(vocab=ids, do_lower_case=lower)
        else:
            original = transformers.AutoTokenizer.from_pretrained(
                str(folder or name), trust_remote_code=False
            )
    except Exception as error:  # `tokenizers` raises the bare class
        if folder:
            _name_broken_json(folder)
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise ConfigError(f"Cannot load the tokenizer {name!r}: {cause}\n{fix}") from error
    # Given only a config.json, Transformers makes a tokenizer that knows no word.
    if len(original.get_vocab()) <= len(original.all_special_ids) + 1:
        raise ConfigError(f"The tokenizer {name!r} has no vocabulary file.\n{fix}")
    return original


def _json_in(path: Path | None) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path else {}


def _bare_word_piece(find: Callable[[str], Path | None], *, on_hub: bool) -> Path | None:
    """Paddle's and Wenxin's models have a BERT vocabulary that Transformers does not recognise."""
    if not on_hub and not find("vocab.txt"):
        return None
    try:
        declared = _json_in(find("tokenizer_config.json")).get("tokenizer_class")
        model_type = _json_in(find("config.json")).get("model_type")
    except ConfigError:  # the hub is out of reach, but Transformers may have all it needs in its cache
        return None
    # An ERNIE on the hub that names no class has always been left to Transformers, which can read it.
    unnamed = declared is None and (model_type is None or (model_type == "ernie" and not on_hub))
    return (
        find("vocab.txt") if (unnamed or declared in _PADDLE_WORD_PIECE) and not find(BACKEND_FILE) else None
    )


def _template(original: Any, texts: list[str]) -> Template:
    """Encode one-letter texts, and note what the tokenizer put around them."""
    encoded = original(*texts, return_special_tokens_mask=True, return_token_type_ids=True)
    tokens = zip(encoded["input_ids"], encoded["token_type_ids"], encoded["special_tokens_mask"], strict=True)
    sizes = [len(original.encode(text, add_special_tokens=False)) for text in texts]
    # Number each token by its place: even for a run of special tokens, odd for a text.
    places, seen = [], 0
    for token, segment, special in tokens:
        done = sum(seen >= sum(sizes[: count + 1]) for count in range(len(sizes)))
        places.append((2 * done + (not special), token, segment))
        seen += not special
    runs = {place: list(run) for place, run in groupby(places, key=lambda item: item[0])}
    around = [runs.get(place, []) for place in range(0, 2 * len(texts) + 1, 2)]
    return Template(
        specials=[[token for _, token, _ in run] for run in around],
        special_types=[[segment for _, _, segment in run] for run in around],
        text_types=[runs[place][0][2] for place in range(1, 2 * len(texts), 2)],
    )
