"""What the sides of model_speed.py and int8_speed.py share: their inputs, and how they report."""

import csv
import gzip
import json
import os
import resource
import statistics
import sys
import time
from pathlib import Path
from types import SimpleNamespace

DATA = Path(os.environ["WENXIN_X_DATA"])
BATCH, RATE = 32, 2e-5
PREFIX, NEW_TOKENS, TRANSLATE_BATCH = "translate English to German: ", 64, 64
WINDOW, ANSWER_TOKENS, ANSWER_BATCH = 384, 30, 16
SQUARE = 2048


def sentences():
    lines = (DATA / "sst2/dev.tsv").read_text("utf-8").splitlines()[1:]
    return [line.split("\t")[0] for line in lines]


def _spread_out(items, count):
    return [items[len(items) * number // count] for number in range(count)]


def questions(count):
    """(context, question) pairs from all through the file."""
    articles = json.loads((DATA / "xquad/xquad.en.json").read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    return _spread_out(
        [(each["context"], qa["question"]) for each in paragraphs for qa in each["qas"]], count
    )


def texts_to_embed(task):
    """No text comes twice, as we would run it only once."""
    return list(dict.fromkeys(sentences() if task == "sst2" else (each for each, _ in questions(1190))))


def pairs_to_learn(task):
    """A question, and a sentence or a passage that answers it."""
    if task == "xquad":
        return [{"question": question, "passage": passage} for passage, question in questions(1190)]
    rows = (line.split("\t") for line in (DATA / "qnli/dev.tsv").read_text("utf-8").splitlines())
    return [{"question": row[1], "passage": row[2]} for row in rows if row[3] == "entailment"]


def sources(count):
    return _spread_out(
        gzip.decompress((DATA / "multi30k/val.en.gz").read_bytes()).decode().splitlines(), count
    )


def requests(split):
    """Each distinct request of BANKING77, with its intent."""
    with (DATA / f"banking77/{split}.csv").open(encoding="utf-8", newline="") as file:
        return {row["text"]: row["category"] for row in csv.DictReader(file)}


def tokens_of(model):
    """Return what counts the tokens of some texts."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    return lambda texts: sum(map(len, tokenizer.encode_batch(texts, add_special_tokens=False)))


def repeated(given, predict, inputs, *, before=lambda: None, count=len):
    """Time `predict` on all the inputs, or on the first `given.alone` in a call each."""
    predict(inputs[-1:] if given.alone else inputs[-32:])
    calls, times = [[each] for each in inputs[: given.alone]] or [inputs], []
    for _ in range(given.repeats):
        before()
        started = time.perf_counter(), time.process_time()
        outputs = [output for call in calls for output in predict(call)]
        times.append((time.perf_counter() - started[0], time.process_time() - started[1]))
    seconds, cpu = map(statistics.median, zip(*times, strict=True))
    return {"rate": count(outputs) / seconds, "seconds": seconds, "cpu": cpu, "outputs": outputs}


def best_product(multiply):
    """`multiply` takes the product of two square matrices."""
    times = []
    for _ in range(30):
        started = time.perf_counter()
        multiply()
        times.append(time.perf_counter() - started)
    return {"gflops": 2 * SQUARE**3 / min(times) / 1e9}


def finish(result):
    """Report, and leave at once: what a job would do after its timed part only costs time."""
    print(
        json.dumps({**result, "mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}), flush=True
    )
    os._exit(0)


def serve(jobs):
    finish(jobs[sys.argv[1]](SimpleNamespace(**json.loads(sys.argv[2]))))
