"""Conversations that several test files share."""

from itertools import cycle

ENGLISH = ["two", "three", "red", "green", "dogs", "cats", "sleep", "play"]
GERMAN = ["zwei", "drei", "rote", "grüne", "Hunde", "Katzen", "schlafen", "spielen"]


def messages(*texts, system=None):
    turns = [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)]
    return [{"role": "system", "content": system}, *turns] if system else turns


def translations():
    """Chats of two exchanges, each a word and its German."""
    pairs = list(zip(ENGLISH, GERMAN, strict=True))
    return [{"messages": messages(*first, *second)} for first in pairs for second in pairs]
