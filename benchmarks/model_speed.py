"""Training and prediction on Paddle and a CPU, beside Transformers on PyTorch.

    WENXIN_X_DATA=folder python benchmarks/model_speed.py [--only cola sst2] [--write]

It needs the extras paddle and torch, accelerate, peft, sentence-transformers and matplotlib. The sides take
turns, each run in a new process, with the same threads, model and rows. Each figure is the median of
--repeats runs. --write puts the table and the chart into docs/.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
BERT, MINILM = "google-bert/bert-base-cased", "sentence-transformers/all-MiniLM-L6-v2"
PADDED, GROUPED = "`Trainer`, fp32, padded per batch", "`Trainer`, fp32, grouped by length"


class Work(NamedTuple):
    title: str
    job: str  # a function of speed_ours.py, and of speed_peer.py
    model: str
    peers: dict[str, dict]  # each peer's name and settings
    recipe: dict | None = None  # for both sides of a training job: `batch`, `lora`, and a `data` file


TRAINERS = {PADDED: {}, GROUPED: {"grouped": True}}
ENCODE, ON_PAIRS = {"Sentence Transformers' `encode`": {}}, {"Sentence Transformers' trainer": {}}
WORKS = {
    "cola": Work("Train BERT-base on CoLA", "train", BERT, TRAINERS),
    "cola-bf16": Work("The same, our best precision", "train", BERT, {"`Trainer`, bf16": {"bf16": True}}),
    "cola-modernbert": Work(
        "Train ModernBERT-base on CoLA", "train", "answerdotai/ModernBERT-base", TRAINERS
    ),
    "e2e_nlg-lora": Work(
        "Train SmolLM2 with LoRA on E2E",
        "train",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        {f"PEFT with {name}": settings for name, settings in TRAINERS.items()},
        {"batch": 8, "lora": 8, "data": "e2e_nlg/devset.csv"},
    ),
    "rte": Work("Train MiniLM on RTE", "train", MINILM, TRAINERS),
    "wnut17": Work("Train MiniLM on WNUT-17", "train", MINILM, TRAINERS),
    "sst2": Work("Predict SST-2 dev, BERT-base", "classify", BERT, {"sorted by length": {"grouped": True}}),
    "xquad": Work(
        "Answer XQuAD, DistilBERT",
        "answer",
        "distilbert/distilbert-base-cased-distilled-squad",
        {"batched": {}, "sorted by length": {"grouped": True}},
    ),
    "multi30k": Work(
        "Translate Multi30k, T5-small",
        "translate",
        "google-t5/t5-small",
        {"`generate`": {}, "`generate`, sorted by length": {"grouped": True}},
    ),
    "sst2-embed": Work("Embed SST-2 dev, MiniLM", "embed", MINILM, ENCODE),
    "xquad-embed": Work("Embed XQuAD's passages, MiniLM", "embed", MINILM, ENCODE),
    "qnli-pairs": Work("Train MiniLM on question and sentence pairs", "train_on_pairs", MINILM, ON_PAIRS),
    "xquad-pairs": Work("Train MiniLM on question and passage pairs", "train_on_pairs", MINILM, ON_PAIRS),
    "start": Work("Warm start to the first step", "start", BERT, {"`Trainer` script": {}}),
}


def run(side, job, settings, threads):
    """Return the job's result. Its `rate` is work a second."""
    command = [sys.executable, HERE / f"speed_{side}.py", job, json.dumps({**settings, "now": time.time()})]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "TOKENIZERS_PARALLELISM": "true"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{side} {job} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def has_bfloat16_instructions():
    return bool(re.search(r"\b(avx512|amx)_bf16\b", Path("/proc/cpuinfo").read_text()))


def measure(name, options, folder):
    """Yield a row for each of the work's peers."""
    work, ours = WORKS[name], {}
    shared = {
        "task": "cola" if work.job == "start" else name.split("-")[0],
        "model": work.model,
        "folder": folder,
    }
    shared |= {"warm_up": options.warm_up, "steps": options.steps, "inputs": options.inputs}
    shared |= {"batch": 32, "lora": None, "data": None} | (work.recipe or {})
    if work.job == "train":
        run("ours", "write_batches", shared, options.threads)
    if work.job == "train_on_pairs":
        run("ours", "write_pairs", shared, options.threads)
    if work.job == "classify":
        shared["model"] = run("peer", "add_head", shared, options.threads)["path"]
    if name == "cola-bf16" and has_bfloat16_instructions():
        ours = {"precision": "bf16"}
    sides = {None: ("ours", ours)} | {peer: ("peer", settings) for peer, settings in work.peers.items()}
    runs = {label: [] for label in sides}
    for repeat in range(-1 if work.job == "start" else 0, options.repeats):  # a first start fills the caches
        for label, (side, settings) in sides.items():
            result = run(side, work.job, shared | settings, options.threads)
            runs[label] += [result] * (repeat >= 0)
            print(name, label or "wenxin-x", result | {"outputs": None}, file=sys.stderr, flush=True)
    medians = {
        label: {key: statistics.median(each[key] for each in done) for key in done[0] if key != "outputs"}
        for label, done in runs.items()
    }
    for peer in work.peers:
        pairs = list(zip(*(runs[label][0].get("outputs", []) for label in (None, peer)), strict=True))
        if (differing := sum(one != other for one, other in pairs)) > len(pairs) / 20:
            sys.exit(f"{name}: {differing} of {len(pairs)} outputs differ, so the sides did different work.")
        yield work, peer, medians[None], medians[peer]


def tables(rows, peak):
    lines = [
        "| Work | Peer | Peer | wenxin-x | Times as fast | Peak MiB, peer | Peak MiB, wenxin-x |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for work, peer, ours, theirs in rows:
        shown = [
            f"{1 / each['rate']:.1f} s" if work.job == "start" else f"{each['rate']:.1f}/s"
            for each in (theirs, ours)
        ]
        ratio, memory = ours["rate"] / theirs["rate"], f"{theirs['mib']:,.0f} | {ours['mib']:,.0f}"
        lines.append(f"| {work.title} | {peer} | {shown[0]} | {shown[1]} | {ratio:.2f} | {memory} |")
    lines += [
        "",
        f"The machine's best float32 matrix product reached {peak:.0f} GFLOP/s.",
        "",
        "| Work | Share of that peak | Time in the linear layers' products | Times as fast, at the peak |",
        "|---|--:|--:|--:|",
    ]
    for work, peer, ours, theirs in rows:
        if peer == next(iter(work.peers)) and work.job != "start":
            share = ours["gflops"] / peak
            ceiling = ours["rate"] / theirs["rate"] / share
            lines.append(f"| {work.title} | {share:.0%} | {ours['in_products']:.0%} | {ceiling:.2f} |")
    return "\n".join(lines)


def write_docs(rows, text):
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(9, 0.42 * len(rows) + 0.8), layout="constrained")
    names = [f"{work.title}\n{peer.replace('`', '')}" for work, peer, *_ in rows]
    bars = axes.barh(names, [ours["rate"] / theirs["rate"] for *_, ours, theirs in rows], color="#3b6ea5")
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="Times as fast as Transformers on PyTorch", xmargin=0.1)
    axes.tick_params(axis="y", labelsize=8)
    axes.invert_yaxis()
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
    page, mark = DOCS / "benchmarks.md", "<!-- model_speed.py -->"
    before, _, after = page.read_text("utf-8").split(mark)
    page.write_text(f"{before}{mark}\n{text}\n{mark}{after}", "utf-8")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--warm-up", type=int, default=5, help="training steps that are not timed")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--inputs", type=int, default=96, help="questions; four times as many translations")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    if not Path(os.environ.get("WENXIN_X_DATA", ""), "cola").is_dir():
        parser.error("set WENXIN_X_DATA to a folder of data sets, one folder a task")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in options.only for row in measure(name, options, folder)]
    peak = max(run(side, "peak", {}, options.threads)["gflops"] for side in ("ours", "peer"))
    print(text := tables(rows, peak))
    if options.write:
        write_docs(rows, text)


if __name__ == "__main__":
    main()
