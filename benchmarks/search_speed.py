"""The time and memory of a search as the corpus grows, and the approximate index's recall. Linux only.

    python benchmarks/search_speed.py                  # 100,000 and 1,000,000 texts; needs 2 GB in TMPDIR
    python benchmarks/search_speed.py --approximate    # the index, over 100,000
    python benchmarks/search_speed.py --recall         # the index on BANKING77, every vector the model's own
    python benchmarks/search_speed.py --rerank         # the reranker's scores beside CrossEncoder's

Encoding a million texts takes long, and a warm search does not depend on the vectors' values. So the first
two fill the cache with GENERATED vectors of the model's width for all but the first 200 rows. Queries are
encoded by the model. Each measurement runs in a new process.
"""

import argparse
import csv
import ctypes
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from data_scale import WORDS

MODEL, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
REAL_ROWS, TOPICS, HIDDEN_WIDTH, MANY = 200, 500, 24, 256


def sentences(count, seed):
    generator = random.Random(seed)
    return [f"{' '.join(generator.choices(WORDS, k=9))} {number}" for number in range(count)]


def seconds(function, *arguments, **keywords):
    started = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - started


def median_ms(function, queries):
    return 1000 * statistics.median(seconds(function, query) for query in queries)


def private_mb():
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def with_growth(function):
    """Return the function's seconds, and the most private memory that it added, sampled every 5 ms."""
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would hide the growth
    samples, done = [private_mb()], threading.Event()

    def sample():
        while not done.wait(0.005):
            samples.append(private_mb())

    threading.Thread(target=sample).start()
    try:
        return seconds(function), max(*samples, private_mb()) - samples[0]
    finally:
        done.set()


def fill(model, corpus, options):
    """The vectors cluster by topic in a space of few dimensions, because pure noise has no neighbours."""
    import numpy as np

    texts = sentences(options.size, 0)
    corpus.write_text("".join(f"{text}\n" for text in texts))
    width = model.cached_vectors(texts[:REAL_ROWS], prompt="document").shape[1]
    generator = np.random.default_rng(0)
    topics = generator.standard_normal((TOPICS, HIDDEN_WIDTH), np.float32)
    spread = generator.standard_normal((HIDDEN_WIDTH, width), np.float32)

    def generated(chunk, prompt):
        noise = generator.standard_normal((len(chunk), HIDDEN_WIDTH), np.float32)
        vectors = (topics[generator.integers(TOPICS, size=len(chunk))] + noise) @ spread
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    model._searcher.embedder.embed = generated
    del texts
    first, memory = with_growth(lambda: model.open_corpus(corpus))
    return {"first search, less the encoding (s)": first, "  private memory added (MB)": memory}


def exact(model, corpus, options):
    import numpy as np

    queries = sentences(options.repeats, 1)
    width = model.embed(sentences(MANY, 2)).shape[1]
    alone = private_mb()
    opening, memory = with_growth(lambda: model.search(queries[0], corpus))
    many, more = with_growth(lambda: model.search(sentences(MANY, 2), corpus))
    figures = {
        "private memory with the model alone (MB)": alone,
        "first query of a new process (s)": opening,
        "  private memory that it adds (MB)": memory,
        f"{MANY} queries in one call (s)": many,
        "  private memory that they add (MB)": more,
    }
    matrix = np.random.default_rng(0).random((options.size, width), np.float32)
    vector, listed = model.embed(queries[:1])[0], sentences(options.size, 0)
    assert model.search(queries[0], listed) == model.search(queries[0], corpus)
    jobs = {
        "encoding a query (ms)": lambda query: model.embed([query]),
        "one NumPy product (ms)": lambda query: matrix @ vector,
        "the two in turn (ms)": lambda query: matrix @ model.embed([query])[0],
        "warm query of a file (ms)": lambda query: model.search(query, corpus),
        "warm query of a list (ms)": lambda query: model.search(query, listed),
    }
    rounds = [{name: median_ms(job, queries) for name, job in jobs.items()} for _ in range(3)]
    times = {name: statistics.median(each[name] for each in rounds) for name in jobs}
    encoding, product, in_turn, warm, _ = times.values()
    ratios = {"file / (encoding + product)": warm / (encoding + product), "file / in turn": warm / in_turn}
    return figures | times | ratios


def approximate(model, corpus, options):
    queries = sentences(options.repeats, 1)
    opened = model.open_corpus(corpus)
    building, memory = with_growth(lambda: model.open_corpus(corpus, approximate=True))
    indexed = model.open_corpus(corpus, approximate=True)
    return {
        "building the index (s)": building,
        "  private memory that it adds (MB)": memory,
        "recall of the top 10 among generated vectors": indexed.recall,
        "encoding a query (ms)": median_ms(lambda query: model.embed([query]), queries),
        "warm exact query (ms)": median_ms(lambda query: opened.search([query]), queries),
        "warm approximate query (ms)": median_ms(lambda query: indexed.search([query]), queries),
    }


def banking(split):
    with Path(os.environ["WENXIN_X_DATA"], f"banking77/{split}.csv").open(newline="") as file:
        return [row["text"] for row in csv.DictReader(file)]


def recall(model, *_):
    corpus = model.open_corpus(banking("train"), approximate=True)
    return {
        "texts": len(corpus),
        "recall of the top 10, its own passages as queries": corpus.recall,
        "recall of the top 10, every 12th test text as a query": corpus.measure_recall(banking("test")[::12]),
    }


def rerank(model, *_):
    queries = banking("test")[::400]
    results = model.search(queries, banking("train")[::40], rerank=RERANKER, candidates=10)
    hits = [(query, hit) for query, result in zip(queries, results, strict=True) for hit in result["hits"]]
    from sentence_transformers import CrossEncoder

    theirs = CrossEncoder(RERANKER).predict([(query, hit["text"]) for query, hit in hits]).tolist()
    gaps = [abs(hit["score"] - score) for (_, hit), score in zip(hits, theirs, strict=True)]
    return {"pairs": len(hits), "largest difference from CrossEncoder": max(gaps)}


JOBS = {job.__name__: job for job in (fill, exact, approximate, recall, rerank)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+")
    parser.add_argument("--repeats", type=int, default=40, help="queries in each of three rounds")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--backend", default="paddle")
    for name in ("approximate", "recall", "rerank"):
        parser.add_argument(f"--{name}", dest="measure", action="store_const", const=name)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    parser.add_argument("--size", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        import wenxin_x

        corpus = Path(os.environ["WENXIN_X_CACHE"], "corpus.txt")
        print(json.dumps(JOBS[options.job](wenxin_x.load(MODEL, backend=options.backend), corpus, options)))
        return
    real = options.measure in ("recall", "rerank")
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), options.threads)
    for size in [0] if real else options.sizes or [100_000] + [1_000_000] * (not options.measure):
        print("BANKING77" if real else f"{size:,} texts; all but {REAL_ROWS} have generated vectors")
        with tempfile.TemporaryDirectory() as cache:
            for job in [options.measure] if real else ["fill", options.measure or "exact"]:
                command = [sys.executable, *sys.argv, "--job", job, "--size", str(size)]
                environment = os.environ | threads | {"WENXIN_X_CACHE": cache}
                printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
                for name, figure in json.loads(printed.splitlines()[-1]).items():
                    print(f"  {name:56}{figure:,.5g}", flush=True)
            stored = sum(file.stat().st_size for file in Path(cache, "entries").rglob("*") if file.is_file())
            print(f"  {'the cache on disk (MB)':56}{stored / 1e6:,.0f}")


if __name__ == "__main__":
    main()
