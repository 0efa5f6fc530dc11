"""How a conversation is spelt for a model that continues text. It is stored with the data and the model."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from wenxin_x.data.examples import Turn
from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.errors import ConfigError

FORMAT_VERSION = 1  # raise it when the same conversation would give other rows
# For a base model that has no template. docs/chat.md shows what it gives.
PLAIN_TEMPLATE = (
    "{% for message in messages %}"
    "{{ message['role'] | capitalize ~ ':\\n' ~ message['content'] }}"
    "{{ eos_token if message['role'] == 'assistant' }}{{ '\\n\\n' }}"
    "{% endfor %}"
    "{{ 'Assistant:\\n' if add_generation_prompt }}"
)
_WITHOUT_THINKING = "{% if enable_thinking is not defined %}{% set enable_thinking = false %}{% endif %}"
STAND_IN = "\ue000reply\ue000"  # for a turn's text, to see what a template puts around it
_EXCHANGE = Turn("user", "Hello"), Turn("assistant", STAND_IN)


class TemplateFault(Exception):
    """The template cannot spell this conversation."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatFormat:
    template: str  # in Jinja, as Transformers reads it
    tokens: Mapping[str, str]  # the special ones, by the names that templates use, such as `eos_token`
    end_ids: tuple[int, ...]  # each ends a reply
    repetition_penalty: float = 1.0

    def spell(self, turns: Iterable[Turn], *, ask: bool) -> str:
        """With `ask`, the text ends where the next reply begins."""
        messages = [{"role": role, "content": text} for role, text in turns]
        try:
            template = _compiled(self.template)
            given = {"messages": messages, "add_generation_prompt": ask, "tools": None, "documents": None}
            return str(template.render(**self.tokens, **given))
        except Exception as error:  # a template is a program, and may raise anything
            raise TemplateFault(str(error).rstrip(".") or type(error).__name__) from error

    def check(self, model: str) -> None:
        """So that a template that spells nothing is blamed, and not the user's first row."""
        try:
            self.spell(_EXCHANGE, ask=False)
        except TemplateFault as fault:
            raise ConfigError(
                f"The chat template of {model} cannot spell a question and its reply ({fault}).\n"
                "Fix: correct chat_template.jinja, or chat_template in tokenizer_config.json."
            ) from None

    def reply_end(self, tokenizer: Tokenizer) -> tuple[int, str]:
        """Return the id and the text of the token with which the template closes a reply."""
        spelt = self.spell(_EXCHANGE, ask=False)
        added, after = (
            tokenizer.added_tokens(),
            tokenizer.ids([spelt.rpartition(STAND_IN)[2]]).values.tolist(),
        )
        for token in (*after, *self.end_ids):
            if added.get(token, "").strip():
                return token, added[token]
        raise ConfigError(
            f"The tokenizer {tokenizer.name} has no token that ends a reply.\n"
            "Fix: name one as eos_token in its tokenizer_config.json."
        )

    def for_training(self, tokenizer: Tokenizer, replies: Sequence[str]) -> "ChatFormat":
        """A tuned model ends, repeats and reasons as its data does, whatever the published one did."""
        template = self.template.removeprefix(_WITHOUT_THINKING)
        if "enable_thinking" in template and not any("</think>" in reply for reply in replies):
            template = _WITHOUT_THINKING + template
        end_ids = tuple(dict.fromkeys([self.reply_end(tokenizer)[0], *self.end_ids]))
        return replace(self, template=template, end_ids=end_ids, repetition_penalty=1.0)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ChatFormat":
        if stored["format_version"] > FORMAT_VERSION:
            raise ConfigError("This model's chat format is of a later release.\nFix: upgrade wenxin-x.")
        settings = {name: value for name, value in stored.items() if name != "format_version"}
        return cls(**{**settings, "end_ids": tuple(stored["end_ids"])})


@lru_cache(maxsize=8)
def _compiled(template: str) -> Any:
    """A template comes with a download, so it runs in a sandbox. It gets what Transformers gives one."""
    from jinja2.ext import Extension, loopcontrols
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class ReplyMarks(Extension):
        """Some templates wrap replies in a `generation` block, which adds nothing to the text."""

        tags = {"generation"}

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    def refuse(message: str) -> NoReturn:
        raise TemplateFault(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[ReplyMarks, loopcontrols]
    )
    environment.filters["tojson"] = lambda value, **how: json.dumps(value, **{"ensure_ascii": False, **how})
    offered = {"raise_exception": refuse, "strftime_now": lambda form: datetime.now().strftime(form)}
    return environment.from_string(template, offered)
