"""Works out a model's design from what the original saved, because a prediction config describes none."""

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.model_io.stored import StartingWeights
from wenxin_x.model_io.weights.paddle_saves import PaddleSave
from wenxin_x.wenxin.check_model import read_ernie, transformer_config, vocabulary_digest
from wenxin_x.wenxin.check_readers import subsection
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.design import Design, HeadDesign
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.original import OriginalWeights, as_original, matched
from wenxin_x.wenxin.original_names import ORIGINALS, OUTPUT, Original, original_of
from wenxin_x.wenxin.original_program import shown_by
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.registry import find
from wenxin_x.wenxin.schema import ErnieConfig, ModelConfig

_LABEL = "label"
_UNSEEN = {"num_attention_heads", "hidden_act"}  # keys of ERNIE's config that no weight shows


def open_original(
    save: PaddleSave, raw: Mapping[str, Any], reader: BasicDataSetReader
) -> tuple[Design, StartingWeights]:
    """Return the model that predicts for a config's reader, and its weights."""
    name = _type(save, raw, reader)
    model = find(WenxinNetwork.kind, name)
    stored = OriginalWeights(save, original_of(model))
    ernie = _ernie(stored, raw, name) if model.uses_ernie else None
    design = (
        _own(stored, name, ernie, raw, reader) if model.own_design else _usual(stored, name, ernie, reader)
    )
    if design.ernie and save.program:
        epsilon = shown_by(save.program).get("epsilon", design.ernie.epsilon)
        design = replace(design, ernie=replace(design.ernie, epsilon=epsilon))
    match = matched(save, model(design), whole=True)
    return as_original(design), match.weights()


def _usual(
    stored: OriginalWeights, name: str, ernie: ErnieConfig | None, reader: BasicDataSetReader
) -> Design:
    model, save, original = find(WenxinNetwork.kind, name), stored.save, stored.original
    if len(reader.texts) < model.texts:
        raise ConfigError(
            f"{save.path} is a {name}, which reads {model.texts} text field(s), and predict_reader has "
            f"{len(reader.texts)}.\nFix: give it the text fields that the model was trained with."
        )
    texts = reader.texts[: model.texts]
    first, settings = reader.fields[texts[0]], _settings(stored, original, model.defaults)
    vocab_size = ernie.vocab_size if ernie else _size(stored, "encoder.words.table", 0)
    if first.tokenizer and first.tokenizer.vocabulary.size > vocab_size:
        message = f"{first.config.vocab_path} has more tokens than the {vocab_size:,} of {save.path}."
        warnings.warn(message, WenxinXWarning, stacklevel=2)
    outputs = 2 if original.head == "ranking" else _size(stored, f"{OUTPUT}.weight", 1)
    return Design(
        type=name,
        settings=settings | ({} if ernie else {"vocab_size": vocab_size}),
        texts=texts,
        heads=[HeadDesign(field=_LABEL, kind=original.head, outputs=outputs)],
        vocab_size=vocab_size,
        pad_id=first.config.padding_id,
        specials=3 if model.joined_pair else max(first.specials, 2 * model.uses_ernie),
        vocabularies={text: vocabulary_digest(reader.fields[text]) for text in texts},
        ernie=transformer_config(ernie, first.first_position) if ernie else None,
        pooler=not ernie or ernie.has_pooler,
    )


def _own(
    stored: OriginalWeights,
    name: str,
    ernie: ErnieConfig | None,
    raw: Mapping[str, Any],
    reader: BasicDataSetReader,
) -> Design:
    """A generator's prediction config has the `model` section and the reader's keys that training had."""
    notes, section = ConfigNotes(f"The config for {stored.save.path}"), subsection(raw, "model")
    sharing = {"weight_sharing": not stored.find(f"{OUTPUT}.weight")}
    config, design = notes.parse(ModelConfig, section | sharing | {"type": name}, "model"), None
    if config and read_ernie(notes, config):
        design = find(WenxinNetwork.kind, name).own_design(notes, config, ernie, {"train_reader": reader})
    notes.raise_faults("give the config the model section and the reader's extra_params of its training.")
    return cast(Design, design)


def _type(save: PaddleSave, raw: Mapping[str, Any], reader: BasicDataSetReader) -> str:
    if named := subsection(raw, "model").get("type") or save.meta.get("net_type"):
        try:
            if original_of(find(WenxinNetwork.kind, str(named))):
                return str(named)
        except ConfigError:
            pass
        cause = f"is a {named}, whose weights are not known here"
    elif fitting := [name for name in ORIGINALS if _fits(save, name, reader)]:
        return fitting[0]
    else:
        cause = "has no model.meta, and its weights are those of no known model"
    raise ConfigError(
        f'{save.path} {cause}.\nFix: if it computes as one of these does, add "model": {{"type": …}} to the '
        f"config: {', '.join(ORIGINALS)}."
    )


def _fits(save: PaddleSave, name: str, reader: BasicDataSetReader) -> bool:
    """Whether the save has just this type's layers, and its program ends as this type's does."""
    original = ORIGINALS[name]
    stored, model = OriginalWeights(save, original), find(WenxinNetwork.kind, name)
    sources = [stored.find(each.replace("#", "0")) for each in original.sources]
    used = {source.names[0] for source in sources if source} | set(stored.ernie.values())
    numbered = any("#" in each for each in original.sources)
    if not all(sources) or bool(stored.ernie) != model.uses_ernie or len(reader.texts) < model.texts:
        return False
    if not numbered and any(each not in used and not stored.is_idle(each) for each in save.weights):
        return False
    if not (save.program and model.uses_ernie):
        return True
    takes_positions = any(each.endswith("#pos_ids") for each in save.inputs)
    return (original.head == "crf" or takes_positions == original.reads_positions) and (
        original.head == "labels"
    ) == bool(save.program.named("sigmoid"))


def _size(stored: OriginalWeights, name: str, axis: int) -> int:
    if not stored.find(name) or len(shape := stored.read(name).shape) != 2:
        raise ConfigError(
            f"{stored.save.path} has no matrix for {name}.\n"
            "Fix: check the model's type, and that the model was copied whole."
        )
    return int(shape[axis])


def _settings(stored: OriginalWeights, original: Original, defaults: Mapping[str, Any]) -> dict[str, Any]:
    settings = {**defaults, **{key: _size(stored, *place) for key, place in original.sizes.items()}}
    if "filter_sizes" in settings:
        names = itertools.takewhile(stored.find, (f"encoder.filters.{n}.weight" for n in itertools.count()))
        settings["filter_sizes"] = [_size(stored, name, 0) // settings["emb_dim"] for name in names]
    return settings


def _ernie(stored: OriginalWeights, raw: Mapping[str, Any], model: str) -> ErnieConfig:
    """Sizes come from the weights. Heads and activation come from the program, or else ERNIE's config."""

    def rows(table: str, *, needed: bool = False) -> int:
        name = f"encoder.embeddings.{table}.table"
        return _size(stored, name, 0) if needed or stored.find(name) else 0

    save = stored.save
    notes, shown = ConfigNotes(f"The ERNIE in {save.path}"), shown_by(save.program) if save.program else {}
    if not shown.keys() >= _UNSEEN:
        if not (file := subsection(raw, "model", "embedding").get("config_path")):
            raise ConfigError(
                f"{save.path} does not say how many attention heads it has, or its activation.\nFix: use an "
                'inference_step_N folder, or add "model": {"embedding": {"config_path": …}} to the config.'
            )
        given = notes.parse(ModelConfig, {"type": model, "embedding": {"config_path": file}}, "model")
        if described := given and read_ernie(notes, given):
            shown = described.model_dump(include=_UNSEEN) | shown
        notes.raise_faults()
    segments, tasks = rows("segments"), rows("tasks")
    blocks = {name.split(".")[2] for name in stored.ernie if name.startswith("encoder.layer.")}
    sizes = {
        "vocab_size": rows("words", needed=True),
        "hidden_size": _size(stored, "encoder.embeddings.words.table", 1),
        "num_hidden_layers": len(blocks),
        "max_position_embeddings": rows("positions", needed=True),
        "intermediate_size": _size(stored, "encoder.blocks.0.expand.weight", 1),
        "sent_type_vocab_size": segments,
        "use_sent_id": segments,
        "task_type_vocab_size": tasks,
        "use_task_id": tasks,
        "has_pooler": bool(stored.find("head.pooler.weight")),
    }
    ernie = notes.parse(ErnieConfig, sizes | shown, "ernie")
    notes.raise_faults("use a model that the original toolkit or Senta saved, with its own configuration.")
    assert ernie is not None
    return ernie
