"""Finds out from a model's small files whether it continues text, and how it is to be spoken to."""

import json
import logging
from pathlib import Path
from typing import Any

from wenxin_x._support.files import file_of_ours, unreadable
from wenxin_x._support.hub import find_model_file
from wenxin_x.architectures.base import ARCHITECTURES, NetworkConfig
from wenxin_x.data.chat import PLAIN_TEMPLATE, ChatFormat
from wenxin_x.data.preprocessor import PREPROCESSOR_FILE
from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.data.tokenizers.pretrained import PretrainedTokenizer
from wenxin_x.errors import ConfigError

logger = logging.getLogger("wenxin_x")


def _read(path: Path | None) -> dict[str, Any]:
    if path is None or not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise unreadable(path, error) from error


def decoder_config(model: str) -> dict[str, Any] | None:
    """Return None unless the model continues text. One of our own folders gives only its limit."""
    if network := _read(file_of_ours(model, "model.json")).get("network"):
        own = NetworkConfig.from_json(network)
        longest = own.architecture.longest_row(own.body)
        return {"max_position_embeddings": longest} if own.architecture.continues else None
    try:
        config = _read(find_model_file(model, "config.json", "tokenizer"))
    except ConfigError:  # a tokenizer needs no config; a model's is read again, and the fault reported then
        return None
    types = [name for each in ARCHITECTURES if each.continues for name in each.model_types]
    return config if config.get("model_type") in types else None


def generation_config(model: str) -> dict[str, Any]:
    return _read(find_model_file(model, "generation_config.json"))


def chat_format(model: str, tokenizer: Tokenizer) -> ChatFormat | None:
    """Return None for a model that reads its source apart from what it writes."""
    if stored := _read(file_of_ours(model, PREPROCESSOR_FILE)).get("chat"):
        return ChatFormat.from_json(stored)
    if not isinstance(tokenizer, PretrainedTokenizer) or (config := decoder_config(model)) is None:
        return None
    generation, added, tokens = generation_config(model), tokenizer.added_tokens(), tokenizer.special_tokens()
    ends: Any = (generation.get("eos_token_id"), config.get("eos_token_id"), tokenizer.eos_id, [])
    end = next(each for each in ends if each is not None)
    end_ids = tuple(end) if isinstance(end, list) else (end,)
    if "eos_token" not in tokens and end_ids and end_ids[0] in added:
        tokens["eos_token"] = added[end_ids[0]]
    if (template := tokenizer.chat_template()) is None:
        logger.info("%s has no chat template, so turns are spelt as User: and Assistant: lines.", model)
        opening = "".join(added.get(token, "") for token in tokenizer.single.specials[0])
        template = ("{{ " + json.dumps(opening) + " }}") * bool(opening) + PLAIN_TEMPLATE
    penalty = generation.get("repetition_penalty") or 1.0
    chat = ChatFormat(template=template, tokens=tokens, end_ids=end_ids, repetition_penalty=penalty)
    chat.check(model)
    return chat
