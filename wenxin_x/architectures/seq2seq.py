"""An LSTM encoder and decoder with attention."""

from dataclasses import replace
from typing import Any, cast

from wenxin_x.architectures.base import Architecture, ArchitectureConfig, Preset
from wenxin_x.architectures.scratch import LstmEncoder, ScratchConfig
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.networks import Generator, Indices, Linear, Memory, Ops, Scope, Tensor, Tokens, normal
from wenxin_x.networks.layers import Lstm
from wenxin_x.networks.ops import LstmState


class LstmSeq2Seq(Generator[LstmState]):
    """Attention follows the decoder's LSTM and does not feed it, so a whole target takes one pass."""

    def __init__(self, scope: Scope, config: ScratchConfig, target_vocab_size: int) -> None:
        super().__init__(scope)
        self.encoder = LstmEncoder(scope / "encoder", config)
        decoder = scope / "decoder"
        # One table embeds the target words and scores them.
        self.words = decoder.param("words", (target_vocab_size, config.embedding_width), normal(0.1))
        self.lstm = Lstm(decoder / "lstm", config.embedding_width, config.width)
        self.key = Linear(decoder / "key", config.width, config.width, bias=False)
        self.combine = Linear(decoder / "combine", 2 * config.width, config.embedding_width)
        self.start_id, self.dropout = config.start_id, config.dropout

    def encode(self, ops: Ops, source: Tokens) -> tuple[list[Memory], LstmState]:
        x, last = self.encoder.read(ops, source)
        return [ops.memory(self.key(ops, x), x, source.layout, heads=1)], last

    def decode(
        self, ops: Ops, tokens: Tokens, source: list[Memory], past: LstmState
    ) -> tuple[Tensor, LstmState]:
        words = ops.read(self.words)
        x, past = self.lstm(ops, ops.dropout(ops.take(words, tokens.ids), self.dropout), tokens.layout, past)
        context = ops.observe("decoder.mix", ops.attention(x, tokens.layout, source[0], scale=1.0))
        x = ops.dropout(ops.apply("tanh", self.combine(ops, ops.concat([x, context], 1))), self.dropout)
        return ops.matmul(x, words, transpose_right=True), past

    def select_past(self, ops: Ops, past: LstmState, rows: Indices) -> LstmState:
        return LstmState(*(ops.take(part, rows) for part in past))


class Seq2Seq(Architecture):
    config = ScratchConfig
    serves = ("decoding",)
    embeddings = ("encoder.words.", "decoder.words")
    word_table = "encoder.words.table"
    preset = Preset(
        config=ScratchConfig(embedding_width=192, width=256, dropout=0.2), learning_rate=3e-3, min_freq=2
    )

    def new_config(self, preprocessor: Preprocessor) -> ArchitectureConfig:
        config: Any = super().new_config(preprocessor)
        return cast(ScratchConfig, replace(config, start_id=preprocessor.target_tokenizer.pad_id))

    def generator(self, root: Scope, config: ScratchConfig, target_vocab_size: int) -> Generator[Any]:
        return LstmSeq2Seq(root, config, target_vocab_size)
