"""What `--few-shot` means for the data: a sentence model for its language, and no dev split held out."""

import copy
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wenxin_x.architectures.base import preset_named
from wenxin_x.data.batching import Splits
from wenxin_x.data.language import ENGLISH_SENTENCE_MODEL, MULTILINGUAL_SENTENCE_MODEL, is_english
from wenxin_x.dataset.base import DEV_FRACTION, Dataset
from wenxin_x.dataset.settings import PLAIN_TOKENIZERS
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import all_families, family_named

logger = logging.getLogger("wenxin_x")


def for_few_shot(
    dataset: Dataset | Splits, model: str | None, options: Mapping[str, Any] | None
) -> tuple[Dataset | Splits, str]:
    """Return the data set to train on, and the model. If only a tokenizer is named, it names the model too.

    `options` are those that the data set was opened with, or None if it is the user's own object.
    """
    if isinstance(dataset, Splits):  # prepared already, so its splits and its tokens stay as they are
        tokenizer = dataset._prepared.preprocessor.tokenizer
        _require_able(dataset._prepared.task.family, model, None if tokenizer.pretrained else tokenizer.name)
        return dataset, model or tokenizer.name
    if options is None:
        dataset, settings = copy.copy(dataset), dataset._settings
        named, held_out = settings.tokenizer, settings.dev_fraction * (settings.dev_fraction != DEV_FRACTION)
    else:
        named, held_out = options.get("tokenizer"), options.get("dev_fraction") or 0
    name = named and os.fspath(named)
    _require_able(dataset.family, model, name if name in PLAIN_TOKENIZERS else None)
    model = model or name or sentence_model_for(dataset, "few-shot", ENGLISH_SENTENCE_MODEL)
    dataset._settings = replace(
        dataset._settings, tokenizer=name or model, dev_fraction=held_out, few_shot=True
    )
    return dataset, model


def _require_able(family: str, model: str | None, plain_tokenizer: str | None) -> None:
    if not family_named(family).few_shot:
        able = " and ".join(each.name for each in all_families() if each.few_shot)
        raise ConfigError(f"--few-shot is for {able}, and this is {family}.\nFix: leave out --few-shot.")
    if preset_named(model):
        raise ConfigError(
            f"--few-shot builds on what a pretrained model knows, and {model} trains from scratch.\n"
            "Fix: leave out --model, or name a sentence model or an encoder."
        )
    if plain_tokenizer:
        raise ConfigError(
            f"--few-shot needs a pretrained model's own tokenizer, and the data's is {plain_tokenizer}.\n"
            "Fix: leave out --tokenizer (tokenizer= in Python), or give it the model's name."
        )


def sentence_model_for(dataset: Dataset, purpose: str, for_english: str) -> str:
    english = dataset.lang.partition("-")[0] == "en" and (
        dataset._lang_given or is_english(next(iter(dataset._sources().values())))
    )
    model = for_english if english else MULTILINGUAL_SENTENCE_MODEL
    reason = "is English" if english else "may not be English"
    logger.info("The %s model is %s, because the text %s. --model names another.", purpose, model, reason)
    return model
