"""The networks that train from scratch, with recipes that suit them."""

from dataclasses import dataclass

from wenxin_x.networks.config import Head, ScratchConfig

_SENTENCE_HEADS: tuple[Head, ...] = ("label", "labels", "score", "ranking")


@dataclass(frozen=True, slots=True, kw_only=True)
class Preset:
    body: ScratchConfig  # the vocabulary's size is filled in from the data
    heads: tuple[Head, ...]
    head_dropout: float = 0.5
    crf: bool = False
    learning_rate: float = 2e-3
    epochs: int = 8


_LSTM = ScratchConfig(kind="lstm", vocab_size=0, embedding_width=128, width=384, dropout=0.3)

PRESETS = {
    "bow": Preset(
        body=ScratchConfig(kind="bow", vocab_size=0, embedding_width=128, width=128, dropout=0.2),
        heads=_SENTENCE_HEADS,
        head_dropout=0.2,
    ),
    "cnn": Preset(
        body=ScratchConfig(
            kind="cnn", vocab_size=0, embedding_width=128, width=384, dropout=0.2, filter_sizes=(2, 3, 4)
        ),
        heads=(*_SENTENCE_HEADS, "tags"),
    ),
    "lstm": Preset(body=_LSTM, heads=(*_SENTENCE_HEADS, "tags"), head_dropout=0.3),
    "bilstm-crf": Preset(body=_LSTM, heads=("tags",), head_dropout=0.3, crf=True, learning_rate=5e-3),
    "seq2seq": Preset(
        body=ScratchConfig(kind="seq2seq", vocab_size=0, embedding_width=192, width=256, dropout=0.2),
        heads=("text",),
        learning_rate=3e-3,
    ),
}
