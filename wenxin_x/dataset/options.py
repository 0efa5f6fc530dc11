"""What the command line's data options mean."""

import logging
from dataclasses import replace
from typing import Any

from wenxin_x._support.files import file_of_ours
from wenxin_x._support.sentence_files import SentenceFiles, published_length
from wenxin_x.architectures.base import preset_named
from wenxin_x.data.preprocessor import PREPROCESSOR_FILE
from wenxin_x.data.tokenizers.base import read_versioned
from wenxin_x.dataset.base import Dataset
from wenxin_x.dataset.chat import decoder_config
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.dataset.settings import PLAIN_TOKENIZERS

logger = logging.getLogger("wenxin_x")

_SENTENCE_TOKENS = 512  # at most: some models read thousands, which is seldom wanted in training
_CHAT_TOKENS = 1024  # of a prompt, and of a reply. A template and a few turns would fill the usual length.


def open_dataset(
    task: str,
    *,
    data: Any = None,
    model: str | None = None,
    tokenizer: str | None = None,
    max_length: int | None = None,
    **options: Any,
) -> Dataset:
    """Return the data set with the task's defaults filled in, and truncation on. None means unset."""
    options = {name: value for name, value in options.items() if value is not None}
    kind = dataset_class(task)
    options.setdefault("truncation_strategy", True)
    if usual_length := max_length is None and "buckets" not in options:
        max_length = kind.defaults.max_length
    preset = preset_named(model or kind.defaults.model)
    if preset and preset.min_freq > 1 and tokenizer in (None, *PLAIN_TOKENIZERS):
        options.setdefault("min_freq", preset.min_freq)
    dataset = kind(data, tokenizer, max_length=max_length, **options)
    if tokenizer is None:
        info = dataset._task_info()
        if preset is None:
            tokenizer = model or info.defaults.model
            if model is None and dataset._needs_other_writer:
                logger.info(
                    "The model is %s, because %s does not have this data's language. --model names another.",
                    tokenizer,
                    kind.defaults.model,
                )
        elif info.lang == "zh":
            tokenizer = "cn-char"
        dataset._settings = replace(dataset._settings, tokenizer=tokenizer)
    dataset._settings = replace(dataset._settings, own_model=preset is None)
    if usual_length and preset is None and (length := _chat_length(dataset) or _sentence_length(dataset)):
        dataset._settings = replace(dataset._settings, max_length=length)
    return dataset


def open_for_audit(task: str, **options: Any) -> Dataset:
    """As `train` would open it, but targets that cannot be written are a finding, and no error."""
    dataset = open_dataset(task, **options)
    chosen = not (options.get("model") or options.get("tokenizer")) and dataset._needs_other_writer
    if chosen and decoder_config(model := str(dataset._settings.tokenizer)) is None:
        logger.info("%s cannot be fetched, so the data is checked against the usual model.", model)
        options["allow_unknown_targets"] = True
        return open_dataset(task, **options)
    dataset._settings = replace(dataset._settings, allow_unknown_targets=True)
    return dataset


def _sentence_length(dataset: Dataset) -> int | None:
    """A sentence model is trained at the length at which it is used."""
    if "query_prompt" not in dataset._options.rules.options or dataset._settings.plain:
        return None
    model = str(dataset._settings.tokenizer)
    if file := file_of_ours(model, PREPROCESSOR_FILE):
        own = read_versioned(file)
        return min(own["max_length"] or _SENTENCE_TOKENS, _SENTENCE_TOKENS) if "prompts" in own else None
    length = (files := SentenceFiles.find(model)) and published_length(model, files)
    return min(length, _SENTENCE_TOKENS) if length else None


def _chat_length(dataset: Dataset) -> int | None:
    """A built-in set knows how long its rows are, and keeps its own limit."""
    own_files = dataset.name == dataset.family and not dataset._is_sample
    if not own_files or not dataset._options.rules.writes_text or dataset._settings.plain:
        return None
    if (config := decoder_config(str(dataset._settings.tokenizer))) is None:
        return None
    return min(_CHAT_TOKENS, int(config.get("max_position_embeddings") or 2 * _CHAT_TOKENS) // 2)
