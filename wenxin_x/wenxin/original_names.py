"""Which weight of the original toolkit, or of Senta, is which of ours. ERNIE's own are in `model_io`."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from wenxin_x.networks import Weights
from wenxin_x.wenxin.design import HeadKind

OUTPUT = "head.output"  # stands for the first label field's layer
CRF = "head.crf"
# Paddle numbers these layers as they are made, and counts the named ones too.
_AUTOMATIC = re.compile(r"(?P<kind>embedding|linear|conv2d|fc|gru)_(?P<number>\d+)(?P<ending>\.[wb]_\d+)")


class Source(NamedTuple):
    names: tuple[str, ...]  # a dynamic checkpoint's attribute, then the internal names that it may have
    convert: Callable[[Weights], Weights] = np.asarray  # it only moves values and changes their signs


class Original(NamedTuple):
    head: HeadKind
    sources: Mapping[str, Source]  # by our name; # stands for a number
    sizes: Mapping[str, tuple[str, int]] = {}  # the model's keys, each an axis of one of our weights
    idle: tuple[str, ...] = ()  # saved, although the original never computes with them
    reads_positions: bool = False  # the reader's; the others count from 0


def _pair(ours: str, attribute: str, *internal: tuple[str, str]) -> dict[str, Source]:
    weights, biases = zip(*internal, strict=True)
    return {
        f"{ours}.weight": Source((f"{attribute}.weight", *weights)),
        f"{ours}.bias": Source((f"{attribute}.bias", *biases)),
    }


def _linear(ours: str, attribute: str, layer: str) -> dict[str, Source]:
    return _pair(ours, attribute, (f"{layer}.w_0", f"{layer}.b_0"))


def _filters(stored: Weights) -> Weights:
    """[filters, 1, size, width] to [size * width, filters]."""
    return stored.reshape(len(stored), -1).T


def _gates(stored: Weights) -> Weights:
    """Paddle's order is update, reset, new, and its update gate is the new state's share, not the old's."""
    update, reset, new = np.split(stored, 3, axis=-1)
    return np.concatenate([reset, -update, new], axis=-1)


def _hidden_gates(stored: Weights) -> Weights:
    """Despite its shape, the tensor is the two gates' matrix and after it the new state's."""
    gates, new = np.split(stored.ravel(), [2 * len(stored) ** 2])
    return _gates(np.hstack([gates.reshape(len(stored), -1), new.reshape(len(stored), -1)]))


def _gru(number: int) -> dict[str, Source]:
    ours = f"head.gru.{number // 2}.{'backward' if number % 2 else 'forward'}"
    return {
        f"{ours}.input_weight": Source((f"fc_{number}.w_0",), _gates),
        f"{ours}.input_bias": Source((f"fc_{number}.b_0",), _gates),
        f"{ours}.hidden_weight": Source((f"gru_{number}.w_0",), _hidden_gates),
        f"{ours}.hidden_bias": Source((f"gru_{number}.b_0",), lambda stored: _gates(stored.ravel())),
    }


_WORDS = {"encoder.words.table": Source(("embedding.weight", "embedding_0.w_0"))}
_EMBEDDED = {"emb_dim": ("encoder.words.table", 1)}
_CLASSIFIER = (("cls.w_0", "cls.b_0"), ("_cls_out_w", "_cls_out_b"), ("cls_out_w", "cls_out_b"))
_SENTA = Original("label", _pair(OUTPUT, "fc_prediction", *_CLASSIFIER), reads_positions=True)

ORIGINALS: Mapping[str, Original] = {
    "BowClassification": Original(
        "label",
        _WORDS
        | _linear("encoder.first", "fc_1", "linear_0")
        | _linear("encoder.second", "fc_2", "linear_1")
        | _linear(OUTPUT, "fc_prediction", "linear_2"),
        _EMBEDDED | {"hid_dim": ("encoder.first.weight", 1), "hid_dim2": ("encoder.second.weight", 1)},
    ),
    "CNNClassification": Original(
        "label",
        _WORDS
        | _linear("encoder.filters.#", "cnn_encoder.convs.#", "conv2d_#")
        | {"encoder.filters.#.weight": Source(("cnn_encoder.convs.#.weight", "conv2d_#.w_0"), _filters)}
        | _linear("encoder.hidden", "fc_1", "linear_0")
        | _linear(OUTPUT, "fc_prediction", "linear_1"),
        _EMBEDDED | {"hid_dim": ("encoder.filters.0.weight", 1), "hid_dim2": ("encoder.hidden.weight", 1)},
    ),
    "BowMatchingPairwise": Original(
        "ranking",
        _WORDS | _linear("encoder.hidden", "fc", "linear_0"),
        _EMBEDDED | {"hid_dim": ("encoder.hidden.weight", 1)},
    ),
    "ErnieClassification": Original("label", _pair(OUTPUT, "fc_prediction", *_CLASSIFIER)),
    "MultiLabelClassification": Original("labels", _pair(OUTPUT, "fc_layer", *_CLASSIFIER)),
    "ErnieMatchingFcPointwise": Original(
        "label", _linear("head.match", "fc_prediction", "cls") | _linear(OUTPUT, "fc", "linear_0")
    ),
    "ErnieMatchingSiamesePointwise": Original(
        "label",
        _pair("head.compare", "concat_fc", ("concat_fc.w", "concat.b"))
        | _linear(OUTPUT, "output_layer", "linear_0"),
    ),
    "ErnieMatchingSiamesePairwise": Original("ranking", {}),
    "ErnieFcSeqLabel": Original(
        "tags",
        _pair(OUTPUT, "fc_prediction", ("cls_seq_label_out_w", "cls_seq_label_out_b")),
        idle=("fc.weight", "fc.bias", "linear_0.w_0", "linear_0.b_0"),
    ),
    "ErnieFcIe": Original("triples", _linear(OUTPUT, "fc_prediction", "cls_ie_out")),
    "ErnieInfillingGeneration": Original(
        "infilling",
        _linear("head.transform", "mask_lm_trans_fc", "mask_lm_trans_fc")
        | _linear(OUTPUT, "mask_lm_out_fc", "mask_lm_out_fc")
        | {
            "head.norm.scale": Source(("mask_lm_trans_layer_norm_scale",)),
            "head.norm.bias": Source(("mask_lm_trans_layer_norm_bias",)),
            "head.roles.table": Source(("role_embedding",)),
            "head.turns.table": Source(("turn_embedding",)),
        },
        reads_positions=True,
    ),
    "ErnieCrfSeqLabel": Original(
        "crf",
        {name: source for number in range(4) for name, source in _gru(number).items()}
        | _linear(OUTPUT, "fc_4", "fc_4")
        | {
            f"{CRF}.edges": Source(("crfw",), lambda stored: stored[:2]),
            f"{CRF}.transitions": Source(("crfw",), lambda stored: stored[2:]),
        },
        reads_positions=True,
    ),
    "ErnieOneSentClassificationCh": _SENTA,
    "ErnieOneSentClassificationEn": _SENTA,
    "RobertaOneSentClassificationEn": _SENTA,
    "RobertaClassification": _SENTA,
    "ErnieTwoSentClassificationCh": _SENTA,
    "ErnieTwoSentClassificationEn": _SENTA,
}


def original_of(model: type) -> Original | None:
    """A user's class has the weights of the class that it derives from."""
    return next((ORIGINALS[each.__name__] for each in model.__mro__ if each.__name__ in ORIGINALS), None)


def source_of(original: Original, name: str) -> Source | None:
    """Return where one of our weights comes from, unless it is ERNIE's."""
    if name in original.sources:
        return original.sources[name]
    number = re.search(r"\d+", name)
    if not (number and (source := original.sources.get(name.replace(number[0], "#", 1)))):
        return None
    return source._replace(names=tuple(each.replace("#", number[0]) for each in source.names))


def counted_from_zero(names: Iterable[str]) -> dict[str, str]:
    """Return the saved names by those of the table, where each kind of automatic name starts at 0."""
    found = {name: _AUTOMATIC.fullmatch(name) for name in names}
    numbered = [(each["kind"], int(each["number"])) for each in found.values() if each]
    first = dict(sorted(numbered, reverse=True))
    return {
        f"{each['kind']}_{int(each['number']) - first[each['kind']]}{each['ending']}" if each else name: name
        for name, each in found.items()
    }
