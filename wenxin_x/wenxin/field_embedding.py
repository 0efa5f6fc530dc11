"""A text field's `embedding`, which with `use_reader_emb` decides the model's table of words."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from wenxin_x.errors import ConfigError
from wenxin_x.model_io.stored import StartingWeights
from wenxin_x.networks import Param, Weights
from wenxin_x.training.word_vectors import VectorStart
from wenxin_x.wenxin.check_config import CheckedConfig
from wenxin_x.wenxin.constants import EmbeddingType
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.fields import FieldReader
from wenxin_x.wenxin.original import is_own
from wenxin_x.wenxin.output import OutputFolder
from wenxin_x.wenxin.schema import Count, Flag, Section, Text

_TABLE = "encoder.words.table"
_WITHOUT_VECTOR = 0.05  # such a token starts within this of 0


class _FieldEmbedding(Section):
    type: Literal["CustomFluidTokenEmbedding", "CustomTokenEmbedding"]
    use_reader_emb: Flag
    emb_dim: Count | None = None
    vec_path: Text = ""


def with_field_embedding(config: CheckedConfig) -> tuple[CheckedConfig, VectorStart | None]:
    """Give the design the width that its texts' fields ask for, and read their vectors if it starts anew."""
    trainer, notes = config.trainer, config.notes
    saved = trainer.load_checkpoint or trainer.load_parameters
    # The original's models never used a field's table, so those that it saved have the model's own width.
    if config.design.ernie or (saved and not is_own(Path(saved))) or not (asked := _asked_for(config)):
        return config, None
    path, field, embedding = asked
    vectors, width = None, embedding.emb_dim
    if embedding.type == "CustomTokenEmbedding" and saved:
        width = Design.load(Path(saved)).settings.get("emb_dim")
    elif embedding.type == "CustomTokenEmbedding":
        vectors = VectorStart.resumed(OutputFolder(config.output)) if config.options.resume else None
        with notes.faults_at(f"{path}.vec_path"):
            vectors = vectors or _read(embedding.vec_path, field, config.design.vocab_size)
        notes.raise_faults()
        width = vectors.width if vectors else None
        if embedding.emb_dim not in (None, width):
            notes.ignored[f"{path}.emb_dim"] = "the width is that of the vectors"
    if width is None:
        return config, None
    notes.ignore("model", config.model, ["emb_dim"], "the field's embedding decides the width")
    design = replace(config.design, settings=config.design.settings | {"emb_dim": width})
    return replace(config, design=design), vectors


def _asked_for(config: CheckedConfig) -> tuple[str, FieldReader, _FieldEmbedding] | None:
    notes, reader = config.notes, config.readers["train_reader"]
    found: list[tuple[str, FieldReader, _FieldEmbedding]] = []
    for name in reader.texts:
        field = reader.fields[name]
        given = dict(field.config.embedding)
        if not given.get("use_reader_emb") or field.embedding_type == EmbeddingType.ERNIE_EMBEDDING:
            continue
        path = f"dataset_reader.train_reader.fields[{reader.names.index(name)}].embedding"
        notes.ignored.pop(path, None)
        if isinstance(given.get("emb_params"), dict):  # configs have its keys there, or beside it
            given |= given.pop("emb_params")
        if embedding := notes.parse(_FieldEmbedding, given, path):
            found.append((path, field, embedding))
    for path, _, embedding in found:
        if "emb_dim" not in config.design.settings:
            notes.fault(path, f"{config.design.type} has no emb_dim among its defaults")
        elif embedding != found[0][2]:
            notes.fault(path, f"the texts share one table, so it must equal {found[0][0]}")
        elif embedding.type == "CustomTokenEmbedding" and not embedding.vec_path:
            notes.fault(f"{path}.vec_path", "this key is required by CustomTokenEmbedding")
        elif embedding.type != "CustomTokenEmbedding" and embedding.vec_path:
            notes.ignored[f"{path}.vec_path"] = "only CustomTokenEmbedding reads vectors"
    notes.raise_faults()
    return found[0] if found else None


def _read(file: str, field: FieldReader, rows: int) -> VectorStart:
    if field.tokenizer is None:
        raise ConfigError("the field has no vocabulary to name its ids.\nFix: give it a vocab_path.")
    tokens = field.tokenizer.vocabulary.tokens
    return VectorStart.read(file, {index: token for index, token in tokens.items() if index < rows})


def starting_from(vectors: VectorStart, params: Sequence[Param], seed: int) -> StartingWeights:
    if not any(each.name == _TABLE and each.shape[1] == vectors.width for each in params):
        raise ConfigError(
            "The model has no table for the field's vectors.\n"
            'Fix: declare it as self.embedding("words", self.settings["emb_dim"]).'
        )
    params = [replace(each, init=_small) if each.name == _TABLE else each for each in params]
    return vectors.placed_in(StartingWeights.from_seed(params, seed), _TABLE)


def _small(random: np.random.Generator, shape: tuple[int, ...]) -> Weights:
    return random.uniform(-_WITHOUT_VECTOR, _WITHOUT_VECTOR, shape).astype(np.float32)
