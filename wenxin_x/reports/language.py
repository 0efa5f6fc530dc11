"""A page's own words in the reader's language. English is the source, and the fallback."""

import re
import tomllib
from importlib.resources import files

from wenxin_x._support.suggest import unknown_name

LANGUAGES = {"en": "en", "zh": "zh-CN"}  # with the tag that a page declares


def check_language(name: str) -> None:
    if name not in LANGUAGES:
        raise unknown_name("report language", str(name), LANGUAGES)


class Language:
    """In `languages/NAME.toml`, each key is an English text, and `{}` stands for a value."""

    def __init__(self, name: str = "en") -> None:
        self.name, self.tag = name, LANGUAGES[name]
        source = (
            "" if name == "en" else (files(__package__) / "languages" / f"{name}.toml").read_text("utf-8")
        )
        tables = tomllib.loads(source)
        self._sentences: dict[str, str] = tables.get("sentences", {})
        self._texts: dict[str, str] = tables.get("page", {}) | self._sentences

    def __call__(self, text: str) -> str:
        """Return the translation, with its `{}` still to be filled."""
        return self._texts.get(text, text)

    def finished(self, sentence: str) -> str:
        """Translate a sentence that already holds its values.

        Runs store their notes in English, and their page may be written again later in another language.
        """
        if sentence in self._texts:
            return self._texts[sentence]
        for english, translation in self._sentences.items():
            pattern = "(.*?)".join(map(re.escape, english.split("{}")))
            if found := re.fullmatch(pattern, sentence, re.DOTALL):
                return translation.format(*found.groups())
        return sentence
