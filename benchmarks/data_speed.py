"""Building, batching and reopening SST-2, beside `datasets` and MindRecord.

    WENXIN_X_DATA=folder python benchmarks/data_speed.py

Every side runs in its own process, on the same files and tokenizer, and must yield the same tokens.
Building and batching are timed after a warm-up, so imports do not count; the first batch is timed from
the start of a new process. Each figure is the median of --repeats, but `map` on all cores is tried once.
"""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

BATCH = 64
MAX_LENGTH = 128
TOKEN_COLUMNS = ["input_ids", "token_type_ids", "attention_mask"]
COLUMNS = [*TOKEN_COLUMNS, "label"]
# Workers run in the scratch folder. An unlabelled test split would need a second schema in the peers.
FILES = {"train": "train.tsv", "dev": "dev.tsv"}
WARM_UP = {"train": "dev.tsv", "dev": "dev.tsv"}


def median_seconds(action, repeats, reset=lambda: None):
    seconds = []
    for _ in range(repeats):
        reset()
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def time_batches(epoch, repeats):
    """The untimed first pass is the warm-up, and sums the real tokens so that the sides can be compared."""
    totals = [0, 0, 0]
    for batch in epoch():
        assert batch["input_ids"].shape[1] == batch["attention_mask"].sum(1).max()
        sums = len(batch["label"]), batch["label"].sum(), (batch["input_ids"] * batch["attention_mask"]).sum()
        totals = [total + int(part) for total, part in zip(totals, sums, strict=True)]
    return {"batches": median_seconds(lambda: sum(1 for _ in epoch()), repeats), "totals": totals}


def load_tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained("tokenizer")


def our_batches():
    from wenxin_x import Dataset

    return Dataset.from_cache("sst2", columns_list=COLUMNS, batch_size=BATCH, pad_to_batch=True)


def ours(repeats):
    from datasets_cache import Store
    from wenxin_x.dataset.classification import SST2Dataset

    def build(files):
        SST2Dataset(files, tokenizer="./tokenizer", max_length=MAX_LENGTH, truncation_strategy=True)()

    def reset():
        for path in [entry.path for entry in Store().find("sst2")]:
            shutil.rmtree(path)

    build(WARM_UP)
    seconds = median_seconds(partial(build, FILES), repeats, reset)
    return {"build": seconds, **time_batches(our_batches().create_dict_iterator, repeats)}


def hf_build(tokenizer, files, processes=None):
    import datasets

    def encode(rows):
        return tokenizer(rows["sentence"], truncation=True, max_length=MAX_LENGTH)

    options = {"delimiter": "\t", "quoting": 3, "keep_default_na": False}
    raw = datasets.load_dataset("csv", data_files=files, cache_dir="hf", **options)
    return raw.map(encode, batched=True, num_proc=processes)


def hf_batches(split):
    """The usual loop, but padded straight into NumPy, which is quicker than `tokenizer.pad`."""
    import numpy as np

    for rows in split.select_columns(COLUMNS).shuffle(keep_in_memory=True).iter(BATCH):
        width = max(map(len, rows["input_ids"]))
        batch = {
            name: np.array([row + [0] * (width - len(row)) for row in rows[name]]) for name in TOKEN_COLUMNS
        }
        yield {**batch, "label": np.array(rows["label"])}


def hf_arrow_batches(split):
    """What an expert can get from `datasets`: Arrow batches, padded with no Python lists."""
    import numpy as np

    for rows in split.select_columns(COLUMNS).shuffle(keep_in_memory=True).with_format("arrow").iter(BATCH):
        columns = {name: rows[name].combine_chunks() for name in COLUMNS}
        lengths = np.diff(columns["input_ids"].offsets.to_numpy())
        real = np.arange(lengths.max()) < lengths[:, None]
        batch = {name: np.zeros(real.shape, np.int32) for name in TOKEN_COLUMNS}
        for name, grid in batch.items():
            grid[real] = columns[name].flatten().to_numpy()
        yield {**batch, "label": columns["label"].to_numpy()}


def hf(repeats):
    tokenizer, reset = load_tokenizer(), partial(shutil.rmtree, "hf")
    hf_build(tokenizer, WARM_UP)
    in_parallel = median_seconds(partial(hf_build, tokenizer, FILES, os.cpu_count()), 1, reset)
    alone = median_seconds(partial(hf_build, tokenizer, FILES), repeats, reset)
    # With an unused tokenizer, as in the new process that must find this result.
    train = hf_build(load_tokenizer(), FILES)["train"]
    train.save_to_disk("saved")
    return {
        "build": min(alone, in_parallel),
        **time_batches(partial(hf_batches, train), repeats),
        "arrow": time_batches(partial(hf_arrow_batches, train), repeats),
    }


def mindrecord_batches():
    from mindspore.dataset import MindDataset

    rows = MindDataset("train.mindrecord", COLUMNS, num_parallel_workers=min(8, os.cpu_count()), shuffle=True)
    return rows.padded_batch(BATCH, pad_info={}).create_dict_iterator(1, output_numpy=True)


def mindrecord(repeats):
    import numpy as np
    from mindspore.mindrecord import FileWriter
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file("tokenizer/tokenizer.json")
    tokenizer.enable_truncation(MAX_LENGTH)
    tokenizer.no_padding()
    schema = {name: {"type": "int32", "shape": [-1]} for name in TOKEN_COLUMNS} | {"label": {"type": "int32"}}

    def build(files):
        for split, file in files.items():
            writer = FileWriter(f"{split}.mindrecord", overwrite=True)
            writer.add_schema(schema)
            cells = (line.split("\t") for line in Path(file).read_text("utf-8").split("\n")[1:] if line)
            while chunk := list(islice(cells, 4096)):
                encodings = tokenizer.encode_batch_fast([text for text, _ in chunk])
                rows = [
                    {
                        "input_ids": np.array(encoding.ids, np.int32),
                        "token_type_ids": np.array(encoding.type_ids, np.int32),
                        "attention_mask": np.array(encoding.attention_mask, np.int32),
                        "label": int(label),
                    }
                    for encoding, (_, label) in zip(encodings, chunk, strict=True)
                ]
                writer.write_raw_data(rows)
            writer.commit()

    build(WARM_UP)
    return {
        "build": median_seconds(partial(build, FILES), repeats),
        **time_batches(mindrecord_batches, repeats),
    }


def hf_saved_batches():
    import datasets

    return hf_batches(datasets.load_from_disk("saved"))


SIDES = {"ours": ours, "hf": hf, "mindrecord": mindrecord}
REOPEN = {
    "ours": lambda: our_batches().create_dict_iterator(),
    "hf": lambda: hf_batches(hf_build(load_tokenizer(), FILES)["train"]),
    "hf-saved": hf_saved_batches,
    "mindrecord": mindrecord_batches,
}


def work(folder, *arguments):
    environment = {
        **os.environ,
        "WENXIN_X_CACHE": str(folder / "cache"),
        "HF_HUB_OFFLINE": "1",  # `datasets` would otherwise wait on the network
        "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    }
    command = [sys.executable, Path(__file__).resolve(), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{arguments} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def first_batch_seconds(folder, side, repeats):
    mapped = set(folder.glob("hf/**/*.arrow"))
    seconds = [-time.time() + work(folder, "--reopen", side) for _ in range(repeats)]
    assert set(folder.glob("hf/**/*.arrow")) == mapped, "`datasets` missed its cache, which would be unfair"
    return statistics.median(seconds)


def compare(folder, options):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(options.tokenizer)
    if tokenizer.pad_token_id != 0 or "token_type_ids" not in tokenizer("a"):
        sys.exit("The peers' loops assume a BERT-style tokenizer.")
    tokenizer.save_pretrained(folder / "tokenizer")
    counts = {}
    for split, name in FILES.items():
        with Path(os.environ["WENXIN_X_DATA"], "sst2", name).open("rb") as file:
            lines = list(islice(file, options.rows and options.rows + 1))
        (folder / name).write_bytes(b"".join(lines))
        counts[split] = len(lines) - 1

    sides = [side for side in SIDES if side != "mindrecord" or importlib.util.find_spec("mindspore")]
    results = {side: work(folder, "--side", side, "--repeats", options.repeats) for side in sides}
    results["hf-arrow"] = results["hf"].pop("arrow")
    totals = {side: result["totals"] for side, result in results.items()}
    assert all(total == totals["ours"] for total in totals.values()), f"the sides disagree: {totals}"
    for side in [*sides, "hf-saved"]:
        results.setdefault(side, {})["first"] = first_batch_seconds(folder, side, options.repeats)

    jobs = {
        "build": ("Read, tokenise and store", sum(counts.values())),
        "batches": (f"Shuffled padded batches of {BATCH}", counts["train"]),
        "first": ("New process to first batch", None),
    }
    peers = [
        ("build", "hf", "`datasets`: `load_dataset`, `map` (the better of one and all cores)"),
        ("build", "mindrecord", "`tokenizers`, MindRecord's `FileWriter`"),
        ("batches", "hf", "`datasets`: `shuffle`, `iter`"),
        ("batches", "hf-arrow", "`datasets`: Arrow format, vectorised padding"),
        ("batches", "mindrecord", "`MindDataset.padded_batch`"),
        ("first", "hf", "`datasets`: cached `load_dataset` and `map`"),
        ("first", "hf-saved", "`datasets`: `load_from_disk`"),
        ("first", "mindrecord", "`MindDataset`"),
    ]
    print(f"SST-2, {counts['train']:,} train and {counts['dev']:,} dev rows, {options.tokenizer}, ", end="")
    print(f"{os.cpu_count()} cores, median of {options.repeats}.\n")
    print("| Job | Peer | Peer's figure | wenxin-x | Times as fast |\n|---|---|--:|--:|--:|")
    for job, side, peer in peers:
        title, rows = jobs[job]
        if side not in results:
            print(f"| {title} | {peer} | not installed | | |")
            continue
        theirs, mine = results[side][job], results["ours"][job]
        figures = [
            f"{rows / seconds:,.0f} rows/s" if rows else f"{seconds:.2f} s" for seconds in (theirs, mine)
        ]
        print(f"| {title} | {peer} | {figures[0]} | {figures[1]} | {theirs / mine:.1f} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, help="use only the first rows of each split")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tokenizer", default="google-bert/bert-base-cased")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--reopen", choices=REOPEN, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        print(json.dumps(SIDES[options.side](options.repeats)))
    elif options.reopen:
        next(REOPEN[options.reopen]())
        print(time.time())
    elif not os.environ.get("WENXIN_X_DATA"):
        parser.error("set WENXIN_X_DATA to a folder that holds sst2/train.tsv and sst2/dev.tsv")
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), options)


if __name__ == "__main__":
    main()
