"""What the two scripts here share. They import nothing of wenxin-x, and this file also runs on Python 3.7.

Each model takes two steps on the batch TRAIN and is saved. Its expected.json holds the saved model's
probabilities for ROWS, one row at a time, and those after a third step.
"""

import json
import tarfile
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np

# A row is the ids of three texts, a label, several labels, and a tag for each token of the first text.
TRAIN = [
    ([6, 7, 8, 9], [10, 6, 12], [13, 14, 15], 0, [1, 0, 1], [0, 1, 2, 2]),
    ([9, 11, 6, 18], [7, 7, 16], [17, 8, 6], 1, [0, 1, 0], [2, 0, 2, 0]),
    ([15, 14, 10, 12], [18, 9, 13], [6, 11, 7], 1, [1, 1, 0], [2, 2, 0, 1]),
]
ROWS = [
    ([7, 12, 6], [9, 8, 18, 6]),
    ([18, 6, 6, 10, 15, 13], [11, 7, 14]),
    ([8, 9, 16, 17], [8, 9, 16, 7, 6]),
]
CLS, SEP, MASK, OUTSIDE = 1, 2, 4, 2
VOCABULARY, POSITIONS, WIDTH, INNER, LABELS, RATE = 25, 16, 8, 12, 3, 0.02
CHECKPOINT, INFERENCE = "checkpoints_step_2", "inference_step_2"


def feed_of(arrays, joined, rows):
    """Rows are fed only with others of their length. A model that takes nothing but ids gets no [CLS]."""
    feed = {}
    for number, text in enumerate(["text_a", "text_b", "text_c"][: len(rows[0])]):
        ids = [[CLS, *row[number], SEP] if len(arrays) > 1 else row[number] for row in rows]
        segments = np.zeros_like(ids)
        if joined:
            ids = [[CLS, *row[0], SEP, *row[1], SEP] for row in rows]
            segments = np.array([[0] * (len(row[0]) + 2) + [1] * (len(row[1]) + 1) for row in rows])
        made = {
            "src_ids": np.array(ids),
            "sent_ids": segments,
            "task_ids": segments * 0,
            "pos_ids": segments * 0 + np.arange(len(ids[0])),
            "seq_lens": np.full(len(ids), len(ids[0])),
        }
        feed.update({f"{text}#{name}": made[name] for name in arrays})
    if len(rows[0]) > 3:
        feed["label"] = np.array([[row[3]] for row in rows])
        feed["labels"] = np.array([row[4] for row in rows], "float32")
        feed["tags"] = np.array([[OUTSIDE, *row[5], OUTSIDE] for row in rows])
    return feed


def start_of(parameter):
    """A short random run, repeated, so that large tensors compress."""
    values = np.random.RandomState(zlib.crc32(parameter.name.encode())).normal(0, 0.4, 211).round(2)
    scale = 0.25 if np.prod(parameter.shape) > 10_000 else 1
    return (np.resize(values, parameter.shape) * scale + parameter.name.endswith("scale")).astype("float32")


def finish_inference(path, inputs, framework_pb2):
    """List the inputs, and drop the call stacks, which are most of a program's bytes and hold local paths."""
    path.with_name("infer_data_params.json").write_text(json.dumps({"fields": inputs}))
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for operator in (each for block in program.blocks for each in block.ops):
        for attribute in [each for each in operator.attrs if each.name == "op_callstack"]:
            operator.attrs.remove(attribute)
    path.write_bytes(program.SerializeToString())


def _anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


@contextmanager
def archive(name):
    """Give a folder, and pack it beside this file."""
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        with tarfile.open(Path(__file__).with_name(name), "w:xz", format=tarfile.GNU_FORMAT) as packed:
            packed.add(scratch, ".", filter=_anonymous)
