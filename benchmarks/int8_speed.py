"""Prediction and training on a CPU, each beside the fastest peer, with what int8 loses.

    WENXIN_X_DATA=folder python benchmarks/int8_speed.py [--only sst2 xquad] [--skip quality]

It needs the extras paddle, torch and onnx, and accelerate and peft. Each side of a row is a new process with
the same threads and inputs. It warms up, and then predicts from raw text --repeats times; in training, the
sides take that many turns. Each figure is the median. Speed is measured on a part of the inputs where the
table says so, and quality on all. The peer's graphs are kept in --graphs.
"""

import argparse
import os
import platform
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from model_speed import BERT, GROUPED, MINILM, PADDED, has_bfloat16_instructions, run

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ONNX = "ONNX Runtime, fused, int8"


class Work(NamedTuple):
    title: str
    job: str  # a function of speed_int8.py, and of the peer's side
    model: str
    kind: str | None  # the Transformers class of the peer's graph; none for `generate`
    target: float
    quality: Callable[[dict], str] | None = None
    unit: str = "texts"
    alone: int = 0  # so many inputs, one a call
    peer_batch: int = 32


WORKS = {
    "sst2": Work(
        "DistilBERT on SST-2 dev",
        "classify",
        SENTIMENT,
        "AutoModelForSequenceClassification",
        1.5,
        "{int8} of 872 right (fp32 {fp32})".format_map,
    ),
    "sst2-alone": Work(
        "The first 200, one a call", "classify", SENTIMENT, "AutoModelForSequenceClassification", 1, alone=200
    ),
    "banking77": Work(
        "MiniLM vectors for BANKING77 test",
        "embed",
        MINILM,
        "AutoModel",
        1.5,
        "search accuracy {int8:.4f} (fp32 {fp32:.4f})".format_map,
    ),
    "xquad": Work(
        "DistilBERT on {inputs} questions of XQuAD",
        "answer",
        "distilbert/distilbert-base-cased-distilled-squad",
        "AutoModelForQuestionAnswering",
        1.25,
        "F1 on all {int8:.4f} (fp32 {fp32:.4f})".format_map,
        unit="questions",
        peer_batch=4,
    ),
    "smollm2": Work(
        "SmolLM2 decoding, one prompt a call",
        "decode",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        None,
        3,
        "perplexity {int8:.2f} (fp32 {fp32:.2f})".format_map,
        unit="tokens",
        alone=3,
    ),
}


class Training(NamedTuple):
    title: str
    ours: dict
    peers: list[tuple[str, float | None, dict]]  # each one's name, our target beside it, and its settings


TRAININGS = {
    "cola-lora": Training(
        "BERT-base on CoLA, LoRA of rank 8 in int8",
        {"lora": 8, "precision": "int8"},
        [
            (f"PEFT with {PADDED}", 2.5, {"lora": 8}),
            (f"PEFT with {GROUPED}", None, {"lora": 8, "grouped": True}),
        ],
    ),
    "cola": Training("Full training of BERT-base on CoLA, fp32", {}, [(GROUPED, 1.5, {"grouped": True})]),
    "cola-bf16": Training(
        "The same in bf16", {"precision": "bf16"}, [(PADDED.replace("fp32", "bf16"), 3, {"bf16": True})]
    ),
}


def measure_training(name, options, folder):
    """Yield a row for each peer. Where the processor has bf16, PEFT runs in both precisions."""
    work, native = TRAININGS[name], has_bfloat16_instructions()
    row = {"work": work.title, "unit": "examples", "quality": ""}
    if "speed" in options.skip:
        return
    if work.ours.get("precision") == "bf16" and not native:
        yield row | {"peer": "not run: the processor has no bf16"}
        return
    shared = {"task": "cola", "model": BERT, "folder": folder, "batch": 32, "lora": None, "data": None}
    shared |= {"warm_up": options.warm_up, "steps": options.steps}
    run("ours", "write_batches", shared, options.threads)
    sides = {"wenxin-x": ("int8" if work.ours.get("precision") == "int8" else "ours", work.ours)}
    for peer, _, settings in work.peers:
        sides[peer] = "peer", settings
        if native and "lora" in settings:
            sides[peer.replace("fp32", "bf16")] = "peer", settings | {"bf16": True}
    runs = {label: [] for label in sides}
    for _ in range(options.repeats):
        for label, (side, settings) in sides.items():
            runs[label].append(run(side, "train", shared | settings, options.threads))
            print(name, label, runs[label][-1], file=sys.stderr)
    medians = {
        label: {key: statistics.median(each[key] for each in done) for key in done[0]}
        for label, done in runs.items()
    }
    for peer, target, _ in work.peers:
        faster = max({peer, peer.replace("fp32", "bf16")} & set(medians), key=lambda x: medians[x]["rate"])
        yield row | {"peer": faster, "target": target, "ours": medians["wenxin-x"], "theirs": medians[faster]}


def measure(name, options, _folder):
    """Yield the work's row."""
    work = WORKS[name]
    given = {"model": work.model, "kind": work.kind, "alone": work.alone, "inputs": options.inputs}
    given |= {"repeats": options.repeats, "peer_batch": options.peer_batch or work.peer_batch}
    row = {"work": work.title.format(**given), "peer": ONNX if work.kind else "`generate`, fp32"}
    row |= {"unit": work.unit, "target": work.target, "quality": ""}
    if "speed" not in options.skip:
        if work.kind:
            seven_bits = not re.search(r"\bavx(512)?_vnni\b", Path("/proc/cpuinfo").read_text())
            graph = options.graphs.expanduser() / f"{work.model.replace('/', '--')}-{8 - seven_bits}-bits"
            given |= {"graph": str(graph), "seven_bits": seven_bits}
            if not graph.exists():
                graph.parent.mkdir(parents=True, exist_ok=True)
                run("onnx", "convert", given, options.threads)
        row["theirs"] = run("onnx" if work.kind else "peer", work.job, given, options.threads)
        row["ours"] = run("int8", work.job, given, options.threads)
        pairs = list(zip(row["ours"].pop("outputs"), row["theirs"].pop("outputs"), strict=True))
        differing = sum(one != other for one, other in pairs)
        print(name, row["ours"], row["theirs"], f"{differing} of {len(pairs)} differ", file=sys.stderr)
        if work.kind and differing > len(pairs) / 3:  # a written text goes its own way after one token
            sys.exit(f"{name}: too many outputs differ, so the sides did different work.")
    if work.quality and "quality" not in options.skip:
        row["quality"] = work.quality(run("int8", f"{work.job}_quality", given, options.threads))
    yield row


def processor():
    description = Path("/proc/cpuinfo")
    named = description.exists() and re.search(r"model name\s*: (.*)", description.read_text())
    return named[1] if named else platform.processor()


def line(row, peak):
    figures = [""] * 6
    if "ours" in row:
        ours, theirs = row["ours"], row["theirs"]
        figures = [
            *(f"{each['rate']:,.1f}" for each in (theirs, ours)),
            f"{ours['rate'] / theirs['rate']:.2f}" + (f" ({row['target']:g})" if row["target"] else ""),
            *(f"{each['mib']:,.0f}" for each in (theirs, ours)),
            f"{ours['gops'] / peak:.0%}" if ours.get("gops") else "",
        ]
    cells = [f"{row['work']}, {row['unit']}/s", row["peer"], *figures, row["quality"]]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    measures = dict.fromkeys(WORKS, measure) | dict.fromkeys(TRAININGS, measure_training)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--skip", nargs="+", choices=["speed", "quality"], default=[])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--warm-up", type=int, default=2, help="training steps that are not timed")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument(
        "--inputs", type=int, default=96, help="questions that are timed, from all through XQuAD"
    )
    parser.add_argument(
        "--peer-batch", type=int, help="replaces the batch sizes that suited ONNX Runtime best"
    )
    parser.add_argument("--graphs", type=Path, default=Path("~/.cache/wenxin-x-benchmarks"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if not Path(os.environ.get("WENXIN_X_DATA", ""), "sst2").is_dir():
        parser.error("set WENXIN_X_DATA to a folder of data sets, one folder a task")
    peak = run("int8", "peak", {}, options.threads)["gops"]
    print(f"{processor()}, {options.threads} threads. Its int8 peak is {peak:,.0f} GOP/s.\n")
    print(
        "| Work | Peer | Its rate | wenxin-x | Times as fast (target) | Peak MiB, peer | Peak MiB, wenxin-x "
        "| Share of int8 peak | Quality |\n|---|---|--:|--:|--:|--:|--:|--:|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            for row in measures[name](name, options, folder):
                print(line(row, peak), flush=True)


if __name__ == "__main__":
    main()
