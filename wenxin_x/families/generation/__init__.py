"""A source text, and the text to write from it."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, cast

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.encoders.chats import ChatEncoder
from wenxin_x.data.encoders.texts import encode_single, target_template
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import TEXT_NAMES, ReadOptions
from wenxin_x.data.formats.values import as_text
from wenxin_x.data.preprocessor import Preprocessor, first_reference
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import Defaults, TaskInfo
from wenxin_x.families.base import Decoding, Family, Outputs, Prediction
from wenxin_x.families.confidence import Confidence, no_confidence
from wenxin_x.families.findings import Baseline, Findings, TextFindings, Wording, overlap_bands
from wenxin_x.families.generation.scoring import GenerationScorer
from wenxin_x.families.generation.tally import TextTally
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.tallies import Tally
from wenxin_x.networks import Batch, Network, Ops, Scope
from wenxin_x.networks.choosing import Rules
from wenxin_x.networks.search import Request, requests_for, search

_NUMBERS = {"two": "zwei", "three": "drei", "four": "vier", "five": "fünf", "six": "sechs"}
_COLOURS = {"red": "rote", "green": "grüne", "black": "schwarze", "white": "weiße", "small": "kleine"}
_ANIMALS = {"dogs": "Hunde", "cats": "Katzen", "birds": "Vögel", "horses": "Pferde", "goats": "Ziegen"}
_ACTIONS = {"sleep": "schlafen", "play": "spielen", "eat": "fressen", "wait": "warten"}
_TIMES = {"here": "hier", "today": "heute", "outside": "draußen"}
_CUTS = {
    "input": "prompts over --max-length, which lost their oldest turns or the end of a long one",
    "target": "replies over --max-target-length, which are learnt without their end",
}


def _end_ids(preprocessor: Preprocessor) -> tuple[int, ...]:
    if preprocessor.chat:
        return preprocessor.chat.end_ids
    assert preprocessor.target_tokenizer.eos_id is not None, "the targets end with it"
    return (preprocessor.target_tokenizer.eos_id,)


class WrongOutputs(TextFindings):
    kind = "text"
    wording = Wording(
        "The worst outputs", "ROUGE-L", "%.2f", width=28, note="", outcomes=overlap_bands("ROUGE-L")
    )

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        exact, overlap = self.overlap(example, prediction, "rouge_l")
        if not exact:
            references, output = cast(Sequence[str], example.target), prediction["output"]
            self._mistakes.add(
                example,
                -overlap,
                shown=overlap,
                expected=references[:2],
                predicted=[output] if output else [],
            )


class Generation(Family):
    description = "a source text and a target text"
    columns = {
        "text": f"source src input article mr prompt {TEXT_NAMES} 原文 meaning_representation",
        "label": "target tgt output summary highlights ref reference references label text_b 摘要 译文 "
        "human_reference",
    }
    options = ("max_target_length", "max_pair_length", "prefix", "group_references")
    reads = ("texts",)
    target_noun = "target text"
    targets_repeat = False
    stepwise = True
    metrics = ("bleu", "rouge_l")
    defaults = Defaults(model="google-t5/t5-small", batch_size=16, learning_rate=3e-4)
    needs, head_name, transformers_class = "decoding", "text", "Seq2SeqLM"

    def read_target(self, cell: Any, options: ReadOptions) -> tuple[str, ...] | None:
        texts = (
            as_text(item, "target text") for item in (cell if isinstance(cell, list | tuple) else [cell])
        )
        return tuple(text for text in texts if text.strip()) or None

    def encode(self, preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
        if preprocessor.chat is None:
            return super().encode(preprocessor, examples, targets)
        limit, prefix = preprocessor.max_length, preprocessor.prefix
        encoder = ChatEncoder(preprocessor.chat, preprocessor.tokenizer, examples, prefix=prefix, limit=limit)
        rows = encoder.inputs()
        if targets:
            rows |= encoder.targets(
                list(map(first_reference, examples)), preprocessor.max_target_length or limit
            )
        return Encoded(examples, rows)

    def build_notes(self, encoded: Encoded) -> Mapping[str, int]:
        if "earlier_replies" not in (rows := encoded.rows):
            return {}
        counts = {
            note: int((rows[f"{n}_length"] > rows[f"{n}_ids"].lengths).sum()) for n, note in _CUTS.items()
        }
        return {note: count for note, count in counts.items() if count}

    def encode_targets(self, preprocessor: Preprocessor, examples: list[Example]) -> dict[str, Any]:
        tokenizer, limit = (
            preprocessor.target_tokenizer,
            preprocessor.max_target_length or preprocessor.max_length,
        )
        texts = [first_reference(example) for example in examples]
        return encode_single(tokenizer, texts, limit, "target", target_template(tokenizer))

    def sample(self, random: Random) -> list[Example]:
        """English to German, word for word."""
        pairs = [
            random.choice(tuple(words.items())) for words in (_NUMBERS, _COLOURS, _ANIMALS, _ACTIONS, _TIMES)
        ]
        english, german = (" ".join(words) for words in zip(*pairs, strict=True))
        return [Example(english, (german,))]

    def outputs(self, preprocessor: Preprocessor) -> int:
        return preprocessor.target_tokenizer.vocab_size

    def network(self, config: NetworkConfig) -> Network:
        writer = config.architecture.generator(Scope(), config.body, config.outputs)
        return writer.but(habits=config.habits) if config.habits else writer

    def generate(
        self, ops: Ops, network: Any, batch: Batch, preprocessor: Preprocessor, decoding: Decoding
    ) -> Outputs:
        wanted = self._wanted(network, batch, preprocessor, decoding)
        return search(ops, network, batch.inputs, **wanted, batch_size=decoding.batch_size)

    def requests(
        self, network: Any, batch: Batch, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Request]:
        return requests_for(batch.inputs, **self._wanted(network, batch, preprocessor, decoding))

    def _wanted(
        self, network: Any, batch: Batch, preprocessor: Preprocessor, decoding: Decoding
    ) -> dict[str, Any]:
        limit = decoding.max_new_tokens or preprocessor.max_target_length or preprocessor.max_length or 128
        rules = Rules(
            end_ids=_end_ids(preprocessor),
            beams=decoding.beams,
            repetition_penalty=(preprocessor.chat or network.habits).repetition_penalty,
            habits=network.habits,
            temperature=(decoding.temperature or 1.0) if decoding.samples else 0.0,
            top_p=decoding.top_p or 1.0,
        )
        seeds = [(decoding.seed, *draw) for draw in batch.rows["draw"].tolist()] if decoding.samples else None
        return {"rules": rules, "limit": limit, "seeds": seeds}

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        tokenizer, end_ids = preprocessor.target_tokenizer, _end_ids(preprocessor)
        return [
            {"output": tokenizer.decode(ids[:-1].tolist())}
            if ids[-1] in end_ids
            else {"output": tokenizer.decode(ids.tolist()), "unfinished": True}
            for ids in outputs
        ]

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return GenerationScorer()

    def confidence(self) -> Confidence:
        raise no_confidence(self.name, "it writes free text, with no probability that it is right")

    def tally(self, task: TaskInfo, labels: Sequence[str]) -> Tally:
        return TextTally()

    def baseline(self, data: TaskData) -> Baseline:
        return Baseline("copies its input", lambda example: {"output": example.text})

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return WrongOutputs(data, baseline)
