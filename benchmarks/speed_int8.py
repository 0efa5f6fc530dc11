"""Our side of the rows in int8 of int8_speed.py: their speed, and what they lose beside fp32."""

import json
import time

import chat_decoding
import numba
import numpy as np
import speed_common as common
import speed_ours

import wenxin_x
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.kernels import threads
from wenxin_x.runtime.kernels.compiler import empty
from wenxin_x.runtime.kernels.int8 import products
from wenxin_x.runtime.kernels.int8.tile import DEPTH, PANEL, TILE_ROWS, tile

READING = {"max_length": common.WINDOW, "max_answer_tokens": common.ANSWER_TOKENS, "doc_stride": 240}


def _load(given, precision="int8", **options):
    return wenxin_x.load(given.model, device="cpu", precision=precision, **options)


def _count_operations():
    """Return a list whose item counts the int8 layers' operations. An outlier's second row does not count."""
    operations = [0]

    def counting(run, layers):
        def counted(parallel, tasks, x, *job):
            operations[0] += 2 * len(x) * sum(job[place][0].size for place in layers)
            run(parallel, tasks, x, *job)

        return counted

    products._run_product = counting(products._run_product, [0])
    products._run_tail = counting(products._run_tail, [2, 4])
    return operations


def _timed(given, model, predict, inputs, **how):
    def afresh():
        operations[0] = 0
        if memo := model._saved.preprocessor.tokenizer._memo:
            memo._forget()  # it would know every word by now

    operations = _count_operations()
    result = common.repeated(given, predict, inputs, before=afresh, **how)
    return result | {"gops": operations[0] / result["seconds"] / 1e9}


def train(given):
    class Stopwatch:
        def __init__(self):
            self.operations, self.started = _count_operations(), time.perf_counter()

        def result(self, examples):
            seconds = time.perf_counter() - self.started
            return {"rate": examples / seconds, "gops": self.operations[0] / seconds / 1e9}

    speed_ours.Stopwatch = Stopwatch
    speed_ours.train(given)


def _predict(given, inputs, key, options, **how):
    model = _load(given, **options)
    return _timed(given, model, lambda some: [each[key] for each in model.predict(some)], inputs, **how)


def classify(given):
    return _predict(given, common.sentences(), "label", {})


def answer(given):
    return _predict(given, common.questions(given.inputs), "answer", READING)


def embed(given):
    model = _load(given)
    return _timed(
        given, model, lambda texts: model.embed(texts).argmax(1).tolist(), list(common.requests("test"))
    )


def decode(given):
    options = {"max_new_tokens": common.NEW_TOKENS}
    return _predict(given, chat_decoding.PROMPTS, "output", options, count=common.tokens_of(given.model))


def _beside_fp32(result, metric):
    return {"int8": result.metrics[metric], "fp32": result.fp32_metrics[metric]}


def classify_quality(given):
    result = _load(given).evaluate(common.DATA / "sst2", task="sst2")
    return {name: round(share * result.examples) for name, share in _beside_fp32(result, "accuracy").items()}


def answer_quality(given):
    result = _load(given, **READING).evaluate(common.DATA / "xquad/xquad.en.json", task="reading")
    return _beside_fp32(result, "f1")


def embed_quality(given):
    """How often a test request's nearest train request has the same intent."""
    known, asked = common.requests("train"), common.requests("test")

    def accuracy(model):
        nearest = (model.embed(list(asked)) @ model.embed(list(known)).T).argmax(1)
        return float(np.mean(np.array(list(known.values()))[nearest] == list(asked.values())))

    return {precision: accuracy(_load(given, precision)) for precision in ("int8", "fp32")}


def decode_quality(given):
    """The perplexity of the first passage of each of XQuAD's articles, as a reply about its title."""
    articles = json.loads((common.DATA / "xquad/xquad.en.json").read_bytes())["data"]
    rows = [
        {
            "source": f"Tell me about {each['title'].replace('_', ' ')}.",
            "target": each["paragraphs"][0]["context"],
        }
        for each in articles
    ]
    result = _load(given, max_new_tokens=1).evaluate(rows, task="generation")
    return {name: float(np.exp(loss)) for name, loss in _beside_fp32(result, "loss").items()}


@numba.njit(nogil=True)
def _spin(start, stop, addresses, steps):
    for _ in range(start, stop):
        tile(TILE_ROWS, addresses, steps, 0, 0)


def peak(_):
    """Every thread multiplies the same bytes in its nearest cache, again and again."""
    open_backend("paddle", "cpu")
    steps, turns, times = 120, 2_400, []

    def spin(start, stop):
        zeros, out = empty(steps * PANEL), empty(PANEL)
        zeros[:] = out[:] = 0
        places = np.full(2 * TILE_ROWS, out.ctypes.data)
        addresses = tuple(each.ctypes.data for each in (zeros, zeros, places, zeros, zeros, zeros))
        _spin(start, stop, addresses, steps)

    for _ in range(30):
        started = time.perf_counter()
        threads.spread(spin, turns, 10**9)
        times.append(time.perf_counter() - started)
    return {"gops": 2 * turns * TILE_ROWS * steps * DEPTH * PANEL / min(times) / 1e9}


if __name__ == "__main__":
    common.serve(globals())
