"""A conversation's row: the prompt, the reply that follows it, and where the prompt holds earlier replies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.chat import STAND_IN, ChatFormat, TemplateFault
from wenxin_x.data.encoders.arrays import Numbers, never_empty
from wenxin_x.data.examples import Example, Turn
from wenxin_x.data.rows import Column
from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.errors import ConfigError, DataError


@contextmanager
def _placed(example: Example) -> Iterator[None]:
    try:
        yield
    except TemplateFault as fault:
        raise DataError(
            f"{example.file}:{example.line}: the model's chat template refuses this conversation: {fault}.\n"
            "Fix: give it the roles and the order of turns that the model expects, or remove the row."
        ) from None


class ChatEncoder:
    """Encodes the prompts of some examples at once. Their replies are encoded only if they are wanted."""

    def __init__(
        self,
        chat: ChatFormat,
        tokenizer: Tokenizer,
        examples: Sequence[Example],
        *,
        prefix: str,
        limit: int | None,
    ) -> None:
        self._chat, self._tokenizer, self._examples = chat, tokenizer, examples
        self._turns, self._prompts = [], []
        for example in examples:
            *earlier, (role, text) = example.turns or [Turn("user", example.text)]
            self._turns.append([*(Turn(*turn) for turn in earlier), Turn(role, prefix + text)])
            with _placed(example):
                self._prompts.append(chat.spell(self._turns[-1], ask=True))
        self._ids = self._tokenised(self._prompts)
        self._uncut = self._ids.lengths.astype(np.int32)
        if limit is not None and len(too_long := np.flatnonzero(self._uncut > limit)):
            for row in too_long.tolist():
                with _placed(examples[row]):
                    self._turns[row] = self._fitted(self._turns[row], limit)
                    self._prompts[row] = chat.spell(self._turns[row], ask=True)
            self._ids = self._tokenised(self._prompts)

    def _tokenised(self, texts: Sequence[str]) -> Ragged:
        return never_empty(self._tokenizer.ids(texts), self._tokenizer.unk_id)

    def _length(self, turns: Sequence[Turn]) -> int:
        return len(self._tokenizer.ids([self._chat.spell(turns, ask=True)]).values)

    def _fitted(self, turns: list[Turn], limit: int) -> list[Turn]:
        """Leave out the oldest exchanges, then cut the longest turns. The template's own text stays whole."""
        system = turns[:1] if turns[0].role == "system" else []
        questions = [at for at, turn in enumerate(turns) if turn.role == "user"]
        kept = turns
        for number, start in enumerate(reversed(questions)):
            longer = [*system, *turns[start:]]
            if number and self._length(longer) > limit:
                break
            kept = longer
        while (excess := self._length(kept) - limit) > 0:
            kept = self._shortened(kept, excess, limit)
        return kept

    def _shortened(self, turns: list[Turn], excess: int, limit: int) -> list[Turn]:
        ids = self._tokenizer.ids([turn.text for turn in turns])
        levels = np.arange(1, ids.lengths.max())
        fitting = levels[np.maximum(ids.lengths[:, None] - levels, 0).sum(axis=0) >= excess]
        if not len(fitting):
            own = limit + excess - len(ids.values)
            raise ConfigError(
                f"max_length is {limit}, which leaves no room for text beside the {own} tokens that the chat "
                f"template adds.\nFix: use a --max-length well above {own}."
            )
        most, shortened = fitting[-1], []
        for row, (role, text) in enumerate(turns):
            if ids.lengths[row] > most:
                # Decoding only measures the part to keep, so that it stays as it was typed.
                size = len(self._tokenizer.decode(ids.row(row)[:most]).rstrip("\ufffd"))
                text = text[: min(size, len(text) - 1)]
            shortened.append(Turn(role, text))
        return shortened

    def inputs(self) -> dict[str, Column]:
        numbers = np.arange(len(self._examples), dtype=np.int64)
        return {"example": numbers, "input_ids": self._ids, "input_length": self._uncut}

    def targets(self, replies: Sequence[str], limit: int | None) -> dict[str, Column]:
        """A reply that is cut loses its end token too, or the model would learn to stop in mid-sentence."""
        end = self._chat.reply_end(self._tokenizer)[1]
        texts = [self._spelt_reply(row, reply, end) for row, reply in enumerate(replies)]
        # A reply by itself might gain a leading space. But the prompt's tokens must be those of prediction.
        together = self._tokenizer.ids([a + b for a, b in zip(self._prompts, texts, strict=True)])
        rows = []
        for row, text in enumerate(texts):
            prompt, whole = self._ids.row(row), together.row(row)
            follows = np.array_equal(whole[: len(prompt)], prompt)
            rows.append(whole[len(prompt) :] if follows else self._tokenizer.ids([text]).values)
        return {
            "target_ids": Ragged.from_lists([ids[:limit].tolist() for ids in rows]),
            "target_length": np.array(list(map(len, rows)), np.int32),
            "earlier_replies": Ragged(self._earlier_replies(end), self._ids.offsets),
        }

    def _spelt_reply(self, row: int, reply: str, end: str) -> str:
        prompt = self._prompts[row]
        with _placed(self._examples[row]):
            whole = self._chat.spell([*self._turns[row], Turn("assistant", reply)], ask=False)
        text, found, _ = whole[len(prompt) :].rpartition(end)
        return (text if found and whole.startswith(prompt) else reply) + end

    def _earlier_replies(self, end: str) -> Numbers:
        """Return 1 for each token of the prompts that is part of a reply or closes one, and else 0."""
        marks = np.zeros(len(self._ids.values), np.int32)
        rows = [row for row, turns in enumerate(self._turns) if any(t.role == "assistant" for t in turns)]
        if rows:
            spans = self._tokenizer.spans([self._prompts[row] for row in rows])
            for number, row in enumerate(rows):
                own = marks[self._ids.offsets[row] : self._ids.offsets[row + 1]]
                for start, stop in self._reply_places(row, end):
                    first = np.searchsorted(spans.end.row(number), start, side="right")
                    own[max(first, 1) : np.searchsorted(spans.start.row(number), stop)] = 1
        return marks

    def _reply_places(self, row: int, end: str) -> Iterator[tuple[int, int]]:
        """A template may rewrite a reply, so each is found by the text that lies between the replies."""
        prompt = self._prompts[row]
        blanked = (Turn(role, STAND_IN if role == "assistant" else text) for role, text in self._turns[row])
        first, *following = self._chat.spell(blanked, ask=True).split(STAND_IN)
        start = len(first) if prompt.startswith(first) else -1
        for between in following:
            if start < 0 or (stop := prompt.find(between, start)) < 0:
                return
            gap, found, _ = between.partition(end)
            yield start, stop + (len(gap + end) if found and not gap.strip() else 0)
            start = stop + len(between)
