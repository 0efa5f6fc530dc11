"""Our side of model_speed.py."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import speed_common as common

import wenxin_x
from datasets_cache import Ragged
from wenxin_x.networks.continuer import whole_rows
from wenxin_x.runtime.backend import open_backend


class Stopwatch:
    """From its making on, also counts the operations and time of the linear layers' products."""

    def __init__(self):
        from wenxin_x_paddle.cpu import products

        self.operations = self.in_products = 0
        multiply = products.product

        def counted(left, right, onto=None):
            started = time.perf_counter()
            product = multiply(left, right, onto)
            self.in_products += time.perf_counter() - started
            self.operations += 2 * left.size * right.shape[1]
            return product

        products.product = counted
        self.started = time.perf_counter()

    def result(self, examples):
        seconds = time.perf_counter() - self.started
        return {
            "rate": examples / seconds,
            "gflops": self.operations / seconds / 1e9,
            "in_products": self.in_products / seconds,
        }


def _data(given):
    return given.data and common.DATA / given.data


def write_batches(given):
    """Give the peer the rows of our steps; and, for grouping by length, as many batches from 50 sorted."""
    from wenxin_x.dataset.given import as_dataset
    from wenxin_x.training.schedule import Schedule
    from wenxin_x.training.settings import TrainSettings

    data = as_dataset(_data(given), given.task, given.model, {})._prepare()
    split = data.splits["train"]
    settings = TrainSettings(model="", epochs=1, batch_size=given.batch, learning_rate=common.RATE, metric="")
    schedule = Schedule(settings, split.num_rows)
    ours = [schedule.rows(step) for step in range(1, given.warm_up + given.steps + 1)]
    pool = np.concatenate([schedule.rows(step) for step in range(1, 51)])
    pool = pool[np.argsort(-split.lengths()[pool], kind="stable")].reshape(50, -1)
    picked = ((np.arange(given.steps) + 0.5) * 50 / given.steps).astype(int)
    grouped = [*np.resize(pool[picked], (given.warm_up, given.batch)), *pool[picked]]

    def listed(batches):
        rows = split.take(np.concatenate(batches))
        if data.preprocessor.chat:  # only the reply is learnt
            ids, learnt = whole_rows(rows)
            rows = {"input_ids": ids, "tags": Ragged(np.where(learnt.values, ids.values, -100), ids.offsets)}
        names = {"input_ids": "input_ids", "token_type_ids": "token_type_ids", "tags": "labels"}
        columns = {
            theirs: [part.tolist() for part in np.split(rows[name].values, rows[name].offsets[1:-1])]
            for name, theirs in names.items()
            if name in rows
        }
        return columns | ({"labels": rows["label"].tolist()} if "label" in rows else {})

    content = {"labels": len(data.labels), "padded": listed(ours), "grouped": listed(grouped)}
    Path(given.folder, "batches.json").write_text(json.dumps(content))
    return {}


def _train(given, **data):
    options = {"precision": given.precision} if hasattr(given, "precision") else {}
    wenxin_x.train(
        **data or {"data": _data(given), "task": given.task},
        model=given.model,
        lora=given.lora,
        batch_size=given.batch,
        learning_rate=common.RATE,
        device="cpu",
        output=tempfile.mkdtemp(dir=given.folder),
        **options,
    )


def train(given, **data):
    from wenxin_x.training.stepper import Stepper

    update, watches = Stepper._update, []

    def timed(self, step, rate):
        update(self, step, rate)
        if step == given.warm_up:
            watches.append(Stopwatch())
        if step == given.warm_up + given.steps:
            common.finish(watches[0].result(given.batch * given.steps))

    Stepper._update = timed
    _train(given, **data)


def write_pairs(given):
    """Give the peer the pairs of our steps, in their order."""
    from wenxin_x.training.schedule import Schedule
    from wenxin_x.training.settings import TrainSettings

    pairs = common.pairs_to_learn(given.task)
    settings = TrainSettings(model="", epochs=1, batch_size=given.batch, learning_rate=common.RATE, metric="")
    order = map(Schedule(settings, len(pairs)).rows, range(1, given.warm_up + given.steps + 1))
    Path(given.folder, "pairs.json").write_text(json.dumps([pairs[row] for rows in order for row in rows]))
    return {}


def train_on_pairs(given):
    train(given, data=common.pairs_to_learn(given.task), task="embedding", dev_fraction=0)


def start(given):
    from wenxin_x.training.stepper import Stepper

    Stepper._backward = lambda *_, **__: common.finish({"rate": 1 / (time.time() - given.now)})
    _train(given)


def _predict(given, inputs, key, **options):
    model = wenxin_x.load(given.model, device="cpu", **options)
    model.predict(inputs[:16])
    watch = Stopwatch()
    predictions = model.predict(inputs)
    return watch.result(len(inputs)) | {"outputs": [each[key] for each in predictions]}


def classify(given):
    return _predict(given, common.sentences(), "label", batch_size=common.BATCH)


def embed(given):
    model, texts = wenxin_x.load(given.model, device="cpu"), common.texts_to_embed(given.task)
    model.embed(texts[:16])
    watch = Stopwatch()
    vectors = model.embed(texts)
    return watch.result(len(texts)) | {"outputs": vectors.argmax(1).tolist()}


def answer(given):
    options = {"max_length": common.WINDOW, "max_answer_tokens": common.ANSWER_TOKENS, "doc_stride": 240}
    return _predict(
        given, common.questions(given.inputs), "answer", batch_size=common.ANSWER_BATCH, **options
    )


def translate(given):
    options = {"prefix": common.PREFIX, "max_new_tokens": common.NEW_TOKENS}
    return _predict(
        given, common.sources(4 * given.inputs), "output", batch_size=common.TRANSLATE_BATCH, **options
    )


def peak(_):
    open_backend("paddle", "cpu")
    from wenxin_x_paddle.cpu.products import linear

    square = np.random.default_rng(0).random((common.SQUARE,) * 2, np.float32)
    return common.best_product(lambda: linear(square, square))


if __name__ == "__main__":
    common.serve(globals())
