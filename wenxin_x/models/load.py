"""Opens a model that is ready to predict: one of ours, or a fine-tuned Hugging Face checkpoint."""

from pathlib import Path

from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import ConfigError
from wenxin_x.models.fit import longest_row
from wenxin_x.models.folder import SavedModel, find_model_folder, read_model_folder
from wenxin_x.models.foreign_config import trained_family
from wenxin_x.models.sources import Checkpoint, summarise
from wenxin_x.networks.assemble import build_network
from wenxin_x.networks.config import NetworkConfig


def open_trained(model: str) -> SavedModel:
    if folder := find_model_folder(Path(model)):
        return read_model_folder(folder)
    checkpoint = Checkpoint.open(model)
    family = trained_family(checkpoint.foreign or {})
    if family is None or checkpoint.head is None:
        raise ConfigError(
            f"{model} is pretrained only: it has no head for a task.\n"
            f"Fix: fine-tune it with `wenxin-x train --model {model}`, then use the run folder."
        )
    outputs = {"regression": 1, "reading": 2}.get(family, len(checkpoint.labels))
    network = NetworkConfig(body=checkpoint.body, head=checkpoint.head, outputs=outputs)
    weights = checkpoint.weights_for(network, build_network(network).params, keep_head=True, seed=0)
    if weights.new:
        raise ConfigError(
            f"{model}: its head is missing ({summarise(weights.new)}), so its predictions would be random.\n"
            "Fix: use a checkpoint that was saved with its head."
        )
    length = min(384 if family == "reading" else 512, longest_row(checkpoint.body) or 512)
    return SavedModel(
        network=network,
        task=TaskInfo(name=family, family=family, metrics=()),
        preprocessor=Preprocessor.for_pretrained(family, model, labels=checkpoint.labels, max_length=length),
        weights=weights,
        paired={"reading": True, "tagging": False, "generation": False}.get(family),
    )
