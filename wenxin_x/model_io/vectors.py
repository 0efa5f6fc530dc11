"""Any model as a maker of vectors: a sentence model, a plain encoder, or a run of another family."""

import logging
from dataclasses import replace

from wenxin_x._support.sentence_files import SentenceFiles, published_length
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.prompts import Prompts
from wenxin_x.data.task import TaskInfo
from wenxin_x.data.tokenizers.loading import load_pretrained
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import family_named
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.stored import StoredModel

logger = logging.getLogger("wenxin_x")

FAMILY = "embedding"


def _task(lang: str = "en") -> TaskInfo:
    return TaskInfo(name=FAMILY, family=FAMILY, metrics=family_named(FAMILY).metrics, lang=lang)


def _require_encoder(config: NetworkConfig, model: str) -> None:
    if not config.architecture.gives_vectors:
        raise ConfigError(
            f"{model} is a {config.body.kind} network, which gives no sentence vectors.\n"
            "Fix: use a sentence model such as sentence-transformers/all-MiniLM-L6-v2, or an encoder."
        )


def open_for_vectors(checkpoint: StoredModel, files: SentenceFiles | None) -> SavedModel:
    """Without `files`, it is a plain encoder, and is pooled as its architecture suggests."""
    family, model = family_named(FAMILY), checkpoint.name
    config = NetworkConfig(body=checkpoint.body, head=family.head_name, outputs=1)
    _require_encoder(config, model)
    checkpoint = checkpoint.with_modules(files)
    if files is None:
        logger.info("No modules.json was found for %s, so it is taken for a plain encoder.", model)
    config = replace(config, vectors=checkpoint.vectors)
    limits = published_length(model, files), config.architecture.longest_row(config.body)
    preprocessor = Preprocessor(
        family=FAMILY,
        tokenizer=load_pretrained(model),
        max_length=min(filter(None, limits), default=family.foreign_max_length),
        prompts=Prompts.published(files),
    )
    return SavedModel(
        network=config,
        task=_task(),
        preprocessor=preprocessor,
        weights=checkpoint.weights_for(None, family.network(config).params, keep_head=True, seed=0),
        headless=None if files else model,
    )


def as_vector_model(model: SavedModel) -> SavedModel:
    """Return the model that gives the vectors of this one's encoder. It needs no further weight."""
    if model.task.family == FAMILY:
        return model
    if model.open_graphs:
        raise ConfigError(
            f"This export's graph gives only its answers for {model.task.family}, and no vectors.\n"
            "Fix: use the run folder that it was made from."
        )
    network, old = model.network, model.preprocessor
    _require_encoder(network, "This model")
    prompts = old.prompts or Prompts()
    if old.prompts and old.prefix:  # its vectors were learnt with this prompt
        prompts = replace(prompts.with_named(trained=old.prefix), default="trained")
    config = NetworkConfig(
        body=network.body,
        head=family_named(FAMILY).head_name,
        outputs=1,
        vectors=network.vectors or network.architecture.usual_vectors,
    )
    return SavedModel(
        network=config,
        task=_task(model.task.lang),
        preprocessor=Preprocessor(
            family=FAMILY, tokenizer=old.tokenizer, max_length=old.max_length, prompts=prompts
        ),
        weights=model.weights,
    )
