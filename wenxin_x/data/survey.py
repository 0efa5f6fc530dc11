"""Learns what must be known before the first row is encoded: labels, vocabularies and the dev split."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.earlier import UnseenHoldout, extended
from wenxin_x.data.encoders.labels import in_natural_order
from wenxin_x.data.examples import Example, Source
from wenxin_x.data.misreads import watch_labels
from wenxin_x.data.preprocessor import Preprocessor, first_reference
from wenxin_x.data.screening import Chunk, screened_chunks
from wenxin_x.data.spec import DataSpec
from wenxin_x.data.spellings import Spellings, count_labels
from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.data.tokenizers.plain import END_TOKEN, PlainTokenizer, Splitter
from wenxin_x.data.vocabulary import Vocabulary, most_frequent
from wenxin_x.errors import ConfigError

# Character-level files hold the odd longer word, such as a number.
CHARACTER_SHARE = 0.95


def chunks_of(source: Source, spec: DataSpec) -> Iterator[Chunk]:
    declared = dict.fromkeys(spec.labels) if spec.rules.has_labels and spec.labels is not None else None
    spellings = Spellings(declared, tags=spec.rules.has_words) if declared else spec.spellings
    return screened_chunks(source, skip_bad_rows=spec.skip_bad_rows, labels=declared, spellings=spellings)


def survey(sources: Mapping[str, Source], spec: DataSpec) -> tuple[Preprocessor, NDArray[np.bool_] | None]:
    """Return the preprocessor, and which training examples go to dev, if any do."""
    if "train" not in sources and (spec.counts_inputs or spec.counts_targets):
        raise ConfigError(
            f"There is no train split to count a vocabulary from; found only {', '.join(sources)}.\n"
            "Fix: use a pretrained tokenizer, give vocab=, or add a train file."
        )
    leading = [sources["train"]] if "train" in sources else list(sources.values())
    wants_labels = spec.rules.has_labels and spec.labels is None
    holdout = spec.rules.holdout() if spec.holds_out_dev(sources) else None
    if holdout and spec.earlier and len(spec.earlier.rows.trained):
        holdout = UnseenHoldout(spec.rules, spec.earlier.rows)

    opening: list[Example] = []
    found: Counter[str] = Counter()
    if wants_labels or holdout or "separate_pair" in spec.rules.options or spec.rules.has_words or spec.chat:
        for examples, *_ in watch_labels(chain(*(chunks_of(source, spec) for source in leading)), spec):
            opening = opening or examples
            if wants_labels:
                found.update(count_labels(examples))
            if holdout:
                holdout.add(examples)
            elif opening and not wants_labels:
                break
    if wants_labels and not found:  # pairwise training rows have no labels, but those to evaluate on do
        for name in (name for name in sources if name != "train"):
            for chunk in chunks_of(sources[name], spec):
                found.update(count_labels(chunk.examples))
    spellings = Spellings.commonest(found, tags=spec.rules.has_words)
    if len(spellings.labels) < len(found):  # again, so that dev is chosen as it would be from a tidy file
        return survey(sources, replace(spec, spellings=spellings))
    held = holdout.choose(spec.dev_fraction, spec.split_seed) if holdout else None

    tokenizer, target_vocabulary = _tokenizers(leading[0], spec, held)
    word_sizes = [end - start for example in opening for start, end in example.words or ()]
    has_negatives = any(example.text_negative is not None for example in opening)
    if has_negatives and not found:
        found = Counter(["0", "1"])  # triples have no labels, but the pairs that score them do: 1 is a match
    preprocessor = Preprocessor(
        family=spec.family,
        tokenizer=tokenizer,
        target_vocabulary=target_vocabulary,
        labels=(spec.labels or in_natural_order(found)) if spec.rules.has_labels else (),
        max_length=spec.max_length,
        max_pair_length=spec.max_pair_length,
        max_target_length=spec.max_target_length,
        truncation=spec.truncation,
        doc_stride=spec.doc_stride,
        prefix=spec.prefix,
        prompts=spec.prompts,
        separate_pair=any(example.text_pair is not None for example in opening)
        and "separate_pair" in spec.rules.options
        and (spec.separate_pair or has_negatives or not tokenizer.pretrained),
        character_words=word_sizes.count(1) > CHARACTER_SHARE * len(word_sizes),
        chat=spec.chat and spec.chat.for_training(tokenizer, list(map(first_reference, opening))),
    )
    return preprocessor, held if held is not None and held.any() else None


def _tokenizers(
    train: Source, spec: DataSpec, held: NDArray[np.bool_] | None
) -> tuple[Tokenizer, Tokenizer | None]:
    """Count the vocabularies that are missing, from the examples that stay in train."""
    splitter = spec.splitter
    if splitter is None or not (spec.counts_inputs or spec.counts_targets):
        assert isinstance(spec.tokenizer, Tokenizer)
        return spec.tokenizer, None
    target_splitter = replace(splitter, mark_joins=True)
    inputs: Counter[str] = Counter()
    targets: Counter[str] = Counter()
    seen = 0
    for examples, *_ in chunks_of(train, spec):
        start, seen = seen, seen + len(examples)
        kept = examples if held is None else list(compress(examples, ~held[start:seen]))
        if spec.counts_inputs:
            inputs.update(spec.rules.vocabulary_tokens(kept, splitter, spec.prefix))
        if spec.counts_targets:
            targets.update(chain.from_iterable(map(target_splitter.split, map(first_reference, kept))))

    def counted(
        rule: Splitter, counts: Counter[str], old: Vocabulary | None, *more_specials: str
    ) -> Tokenizer:
        rules = spec.vocabulary_rules
        specials = [rules.padding, rules.unknown, *more_specials]
        tokens = most_frequent(counts, specials, max_size=rules.max_size, min_freq=rules.min_freq)
        if old:
            return PlainTokenizer(rule, extended(old, tokens[len(specials) :]))
        return PlainTokenizer(rule, Vocabulary(tokens, padding=rules.padding, unknown=rules.unknown))

    old, old_targets = (
        (spec.earlier.vocabulary, spec.earlier.target_vocabulary) if spec.earlier else (None, None)
    )
    return (
        spec.tokenizer if isinstance(spec.tokenizer, Tokenizer) else counted(splitter, inputs, old),
        counted(target_splitter, targets, old_targets, END_TOKEN) if spec.counts_targets else None,
    )
