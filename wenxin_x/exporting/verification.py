"""Holds an export's logits and answers against the run's own."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x._support.files import read_json_object
from wenxin_x._support.hub import ADAPTER_CONFIG
from wenxin_x.errors import ConfigError, WenxinXError
from wenxin_x.exporting.agreement import choices
from wenxin_x.exporting.observation import Inputs, Observation, flattened, observe, probe_batches
from wenxin_x.exporting.probes import Probes
from wenxin_x.graphs.host import HostOps
from wenxin_x.model_io.exported import DESCRIPTION
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.weights.adapters import HEAD_CONFIG
from wenxin_x.model_io.weights.config import read_model_config
from wenxin_x.networks import Batch, Layout, Scope
from wenxin_x.networks.continuer import whole_rows
from wenxin_x.networks.vectors import SentenceVectors

BATCH_SIZES = (1, 7, 128)
TOLERANCE = 2e-4  # times the largest logit, if that is above 1; fp32 rounding stays ten times lower
INT8_TOLERANCE = 0.25  # of the logits' root mean square; a model that rounding suits stays five times lower
_LEAST_SIZE = 0.02  # the logits of a head that has hardly trained are the difference of much larger sums


class ExportMismatchError(WenxinXError):
    """The exported model does not predict what the run does."""

    def __init__(self, cause: str, fix: str = "choose another --format") -> None:
        super().__init__(
            f"The export failed its check: {cause}. Nothing was published, and the run is unchanged.\n"
            f"Fix: {fix}, and report this with the output of `wenxin-x doctor`."
        )


def observe_run(run: str, backend: str, probes: Probes) -> Observation:
    expected = observe(run, backend, probes.inputs, BATCH_SIZES[-1:])
    if not np.isfinite(expected["logits"]).all():
        raise ConfigError(
            f"{run}: this model's outputs are not finite numbers.\n"
            "Fix: train again with a lower --learning-rate."
        )
    return expected


def verify(
    folder: Path, engine: str, probes: Probes, expected: Observation, *, rounded: bool = False
) -> dict[str, Any]:
    """Return the measurements, or raise `ExportMismatchError`. A `rounded` export may change answers."""
    found = observe(str(folder), engine, probes.inputs, BATCH_SIZES)
    if found["labels"] != expected["labels"]:
        raise ExportMismatchError(f"its labels are {found['labels']}, and the run's {expected['labels']}")
    sizes = {"texts": len(probes.inputs), "real_texts": probes.real, "batch_sizes": list(BATCH_SIZES)}
    return sizes | (_compare_rounded(found, expected) if rounded else _compare(found, expected, probes))


def logit_error(found: Observation, expected: Observation) -> float:
    """Return the root mean square of the differences, as a share of that of the logits."""
    size = max(float(np.mean(np.square(expected["logits"]))) ** 0.5, _LEAST_SIZE)
    return float(np.mean(_differences(found["logits"], expected["logits"]) ** 2) ** 0.5 / size)


def _compare_rounded(found: Observation, expected: Observation) -> dict[str, Any]:
    if not (error := logit_error(found, expected)) <= INT8_TOLERANCE:
        raise ExportMismatchError(
            f"in int8 its logits are off by {error:.0%} of their size, and {INT8_TOLERANCE:.0%} is allowed",
            "leave out --precision",
        )
    largest = float(_differences(found["logits"], expected["logits"]).max())
    [wanted] = expected["answers"]
    differing = max(
        sum(choices(one) != choices(own) for one, own in zip(answers, wanted, strict=True))
        for answers in found["answers"]
    )
    return {"max_logit_difference": largest, "logit_error": error, "differing_answers": differing}


def _compare(found: Observation, expected: Observation, probes: Probes) -> dict[str, Any]:
    difference = _compare_logits("its", found["logits"], expected["logits"])
    [wanted], ties = expected["answers"], 0
    for size, answers in zip(BATCH_SIZES, found["answers"], strict=True):
        pairs = zip(probes.inputs, answers, wanted, strict=True)
        differing = [each for each in pairs if not _alike(each[1], each[2], _allowance(expected["logits"]))]
        # The logits agree, so one text in dozens may have two answers that tie to within rounding.
        if len(differing) > 1:
            given, answer, own = differing[0]
            raise ExportMismatchError(
                f"at batch size {size}, {len(differing)} of {len(wanted)} answers differ; for "
                f"{given['text']!r:.60} it gives {answer!r:.200}, and the run {own!r:.200}"
            )
        ties = max(ties, len(differing))
    return {"max_logit_difference": difference, "differing_answers": ties}


def _allowance(logits: Sequence[float]) -> float:
    return TOLERANCE * max(1.0, float(np.abs(logits).max()))


def _differences(found: Sequence[float], expected: Sequence[float]) -> NDArray[np.float64]:
    if len(found) != len(expected):
        raise ExportMismatchError(f"the same texts give it {len(found)} logits, and the run {len(expected)}")
    return np.abs(np.subtract(found, expected))


def _compare_logits(whose: str, found: Sequence[float], expected: Sequence[float]) -> float:
    difference, allowed = float(_differences(found, expected).max()), _allowance(expected)
    if not difference <= allowed:
        raise ExportMismatchError(f"{whose} logits are off by {difference:.2g}, and {allowed:.2g} is allowed")
    return difference


def _alike(found: Any, expected: Any, allowed: float) -> bool:
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(
            _alike(found[key], value, allowed) for key, value in expected.items()
        )
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(partial(_alike, allowed=allowed), found, expected))
    return bool(abs(found - expected) <= allowed if isinstance(expected, float) else found == expected)


def _in_peft(folder: Path, auto_class: Any) -> Any:
    described = read_json_object(folder / DESCRIPTION)
    head = described[HEAD_CONFIG] | {"ignore_mismatched_sizes": True}  # the base may have a head of its own
    their_log = import_module("transformers").logging
    level = their_log.get_verbosity()
    their_log.set_verbosity_error()  # or it warns that the head is missing, which the adapter then brings
    try:
        base = auto_class.from_pretrained(described["base"], dtype="float32", **head)
    finally:
        their_log.set_verbosity(level)
    # The adapted model itself, because PEFT's wrapper for questions drops the segment ids.
    return import_module("peft").PeftModel.from_pretrained(base, str(folder)).get_base_model()


def _pooled(model: SavedModel, tokens: Any, batch: Batch) -> Any:
    """Make sentence vectors of Transformers' token vectors. It has no pooling or dense layers of its own."""
    assert model.network.vectors, "the caller checks"
    encoder: Any = SimpleNamespace(width=tokens.shape[1], tokens=lambda *_: tokens)
    return SentenceVectors(Scope(), encoder, model.network.vectors)(HostOps(model.weights), batch)


def verify_in_transformers(
    folder: Path, model: SavedModel, inputs: Inputs, expected: Observation
) -> float | None:
    """Return how far Transformers' logits are from the run's, or None if what runs them is not installed."""
    is_adapter = (folder / ADAPTER_CONFIG).is_file()
    if find_spec("torch") is None or (is_adapter and find_spec("peft") is None):
        return None
    import transformers

    tokenizer, texts = model.preprocessor.tokenizer, [each["text"] for each in inputs]
    theirs = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, add_special_tokens=False, verbose=False
    )
    ours = tokenizer.ids(texts)
    for number, text in enumerate(texts):
        if theirs["input_ids"][number] != ours.row(number).tolist():
            raise ExportMismatchError(f"AutoTokenizer gives other ids for {text!r:.60}")

    task_class = model.network.architecture.auto_class(model.family.transformers_class or "")
    if not task_class and read_model_config(str(folder)).get("is_encoder_decoder"):
        task_class = "TextEncoding"
    auto_class = getattr(transformers, f"AutoModelFor{task_class}" if task_class else "AutoModel")
    network = _in_peft(folder, auto_class) if is_adapter else auto_class.from_pretrained(folder)
    network, logits = network.requires_grad_(False), []
    body, architecture, by_token = (
        model.network.body,
        model.network.architecture,
        model.build_network().by_token,
    )
    for rows in probe_batches(model, inputs):
        replies = None
        if architecture.continues and "target_ids" in rows:
            whole, learnt = whole_rows(rows)
            rows, replies = {"input_ids": whole}, learnt.padded(0)[:, 1:] > 0
        real = Layout(rows["input_ids"].lengths).real
        arrays = {"input_ids": rows["input_ids"].padded(tokenizer.pad_id), "attention_mask": real}
        if "token_type_ids" in rows and architecture.segments(body):
            arrays["token_type_ids"] = rows["token_type_ids"].padded(0)
        if tokenizer.pad_id in rows["input_ids"].values:
            arrays |= architecture.foreign_inputs(body, real)
        if "target_ids" in rows:
            arrays["labels"] = rows["target_ids"].padded(0)
        lists = {name: array.astype(int).tolist() for name, array in arrays.items()}
        outputs = network(**transformers.BatchEncoding(lists, tensor_type="pt"))
        if model.network.vectors:
            values = _pooled(model, outputs.last_hidden_state.numpy()[real], Batch(rows))
        elif "start_logits" in outputs:
            values = np.stack([outputs.start_logits.numpy(), outputs.end_logits.numpy()], -1)
        else:
            values = outputs.logits.numpy()
        if replies is not None:
            values = values[:, :-1][replies]
        logits.append(values[real] if by_token else values.reshape(-1, values.shape[-1]))
    return _compare_logits("in Transformers, its", flattened(logits), expected["logits"])
