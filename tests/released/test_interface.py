"""Programs written against the first release keep working: the interface may only gain.

interface.json spells a parameter as Python does. A default that is no plain value is `...`.
"""

import inspect
from enum import Enum
from pkgutil import resolve_name

import numpy as np
import pytest

from datasets_cache import Store
from tests.released.recorded import STORED, recorded
from tests.support import cli_command
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.wenxin import open_reader

INTERFACE = recorded("interface.json")


def plain(value):
    value = value.value if isinstance(value, Enum) else value
    return repr(value) if value is None or isinstance(value, str | int | float | tuple) else "..."


def parameters(function):
    """Return the parameters that go by position, in order, and the others."""
    ordered, others = [], []
    for each in inspect.signature(function).parameters.values():
        default = "" if each.default is each.empty else f"={plain(each.default)}"
        if each.kind is each.VAR_POSITIONAL:
            others.append("*")
        elif each.kind is each.VAR_KEYWORD:
            others.append("**")
        elif each.kind is each.KEYWORD_ONLY:
            others.append(each.name + default)
        elif each.name != "self":
            ordered.append(("_" if each.kind is each.POSITIONAL_ONLY else each.name) + default)
    return ordered, others


def options(command):
    """Return a command's arguments, in order, and its flags; `[]` marks one that takes several values."""
    ordered, others = [], []
    for each in cli_command(*command.split()).params:
        several = "[]" if each.multiple or each.nargs != 1 else ""
        tail = several + ("" if each.required else f"={plain(each.default)}")
        if each.param_type_name == "argument":
            ordered.append(each.name + tail)
        else:
            value = "" if each.is_flag else " VALUE"
            others += [flag + value + tail for flag in (*each.opts, *each.secondary_opts)]
    return ordered, others


def assert_accepts_old_calls(new, old):
    (ordered, others), (old_ordered, old_others) = new, old
    assert ordered[: len(old_ordered)] == old_ordered
    assert ordered == old_ordered or "*" not in old_others
    rest = {*ordered[len(old_ordered) :], *others}
    assert set(old_others) <= rest
    assert not [each for each in rest - {*old_others, "*", "**"} if "=" not in each], "new and required"


def returned_objects():
    """Objects that are returned, and whose classes have no public name or no public constructor."""
    writers = []

    def build(writer):
        writers.append(writer)
        writer.append("rows", {"label": np.array([1])})

    entry, _ = Store().get_or_build("mine", {}, build)
    data = CLSBaseDataset([("so good", 1), ("so bad", 0)], "raw", dev_fraction=0)
    field = {
        "name": "text_a",
        "data_type": "string",
        "reader": {"type": "CustomTextFieldReader"},
        "tokenizer": {"type": "CustomTokenizer", "unk_token": "[UNK]"},
        "vocab_path": str(STORED / "sources" / "vocab.txt"),
    }
    files = {"data_path": str(STORED / "sources" / "vocab.txt"), "batch_size": 2}
    section = {"type": "BasicDataSetReader", "fields": [field], "config": files}
    reader = open_reader({"dataset_reader": {"train_reader": section}})
    return {
        "data set": data,
        "splits": data(),
        "split": data["train"],
        "writer": writers[0],
        "entry": entry,
        "table": entry.table("rows"),
        "reader": reader,
        "field": reader.fields["text_a"],
        "tokenizer": reader.fields["text_a"].tokenizer,
    }


@pytest.mark.parametrize("module", INTERFACE["names"])
def test_a_module_keeps_its_names(module):
    found, names = resolve_name(module), INTERFACE["names"][module]
    assert not [name for name in names if not hasattr(found, name)]
    assert set(names) <= set(getattr(found, "__all__", names))


@pytest.mark.parametrize("name", INTERFACE["bases"])
def test_a_class_keeps_its_public_bases(name):
    kind, bases = resolve_name(name), INTERFACE["bases"][name]
    assert [base for base in bases if issubclass(kind, resolve_name(base))] == bases
    if "wenxin_x:Dataset" in bases:
        assert_accepts_old_calls(parameters(kind), INTERFACE["parameters"]["wenxin_x:Dataset"])


@pytest.mark.parametrize("name", INTERFACE["aliases"])
def test_two_names_of_one_object_stay_so(name):
    assert resolve_name(name) is resolve_name(INTERFACE["aliases"][name])


@pytest.mark.parametrize("name", INTERFACE["parameters"])
def test_a_callable_keeps_its_parameters(name):
    assert_accepts_old_calls(parameters(resolve_name(name)), INTERFACE["parameters"][name])


@pytest.mark.parametrize("name", INTERFACE["members"])
def test_a_class_keeps_its_documented_members(name):
    kind = resolve_name(name)
    declared = {member for base in kind.__mro__ for member in inspect.get_annotations(base)}
    assert set(INTERFACE["members"][name]) <= {*dir(kind), *declared}


@pytest.mark.parametrize("name", INTERFACE["returned"])
def test_a_returned_object_keeps_its_documented_members(name):
    found = returned_objects()[name]
    for member, old in INTERFACE["returned"][name].items():
        assert hasattr(found, member), member
        if old is not None:
            assert_accepts_old_calls(parameters(getattr(found, member)), old)


def test_from_cache_keeps_the_arguments_that_its_signature_hides():
    key = CLSBaseDataset([("good", 1), ("bad", 0), ("dull", 0)], "raw", dev_fraction=0)().key
    keywords = {"buckets": [4], "pad_to_batch": False, "shuffle": False, "seed": 1}
    ordered = {"columns_list": ["label"], "test_columns_list": None, "repeat_dataset": 2, "batch_size": 3}
    for splits in (
        CLSBaseDataset.from_cache(*ordered.values(), 1, **keywords),
        CLSBaseDataset.from_cache(key, *ordered.values(), **keywords),
        CLSBaseDataset.from_cache(entry=key, num_parallel_workers=1, **ordered, **keywords),
    ):
        assert [label.ravel().tolist() for (label,) in splits["train"]] == [[1, 0, 0]] * 2


@pytest.mark.parametrize("name", INTERFACE["constants"])
def test_constants_keep_their_values(name):
    expected = INTERFACE["constants"][name]
    assert {member: getattr(resolve_name(name), member) for member in expected} == expected


@pytest.mark.parametrize("command", INTERFACE["commands"])
def test_a_command_keeps_its_arguments_and_flags(command):
    assert_accepts_old_calls(options(command), INTERFACE["commands"][command])


@pytest.mark.parametrize(
    ("changed", "accepted"),
    [
        (lambda a, b=1, d=0, *, e=3, c=2: None, True),
        (lambda a, b=1, *, c=2, e: None, False),
        (lambda a, d=0, b=1, *, c=2: None, False),
        (lambda a, b=2, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, b=1: None, False),
    ],
)
def test_only_additions_are_accepted(changed, accepted):
    both = parameters(changed), parameters(lambda a, b=1, *, c=2: None)
    if accepted:
        assert_accepts_old_calls(*both)
    else:
        with pytest.raises(AssertionError):
            assert_accepts_old_calls(*both)
