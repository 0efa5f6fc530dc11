"""Build time and peak private memory as generated data grows. Linux only.

    python benchmarks/data_scale.py

Each build and each read runs in a new process, whose anonymous memory (RssAnon) is sampled every 5 ms.
Mapped cache files are not private: the kernel shares them, and drops them when it needs the room. The
kernel's own peak, which counts them and the libraries, is shown too. The full size needs 2 GB in TMPDIR.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORDS = """the a of and in to was is film story city river people year music school light house small good
long early never often found made written played across between although remarkable unconvincing""".split()  # noqa: SIM905
MAX_LENGTH = {"classification": 128, "reading": 384}
QUESTIONS_A_PASSAGE = 5


def write_rows(path, count, seed):
    generator = random.Random(seed)
    phrases = [" ".join(generator.choices(WORDS, k=generator.randint(1, 8))) for _ in range(20_000)]
    with path.open("w", encoding="utf-8") as file:
        file.write("text\tlabel\n")
        for number in range(count):
            file.write(f"{generator.choice(phrases)} {generator.choice(phrases)}\t{number % 3}\n")


def write_questions(path, count, seed):
    """One line and one article, which is the hardest shape to stream."""
    generator = random.Random(seed)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"version": "1.1", "data": [{"title": "generated", "paragraphs": [')
        for first in range(0, count, QUESTIONS_A_PASSAGE):
            words = generator.choices(WORDS, k=120)
            questions = []
            for number in range(first, min(count, first + QUESTIONS_A_PASSAGE)):
                at = generator.randrange(1, len(words) - 2)
                answer = {"text": " ".join(words[at : at + 2]), "answer_start": len(" ".join(words[:at])) + 1}
                question = " ".join(generator.choices(WORDS, k=10)) + "?"
                questions.append({"id": f"q{number}", "question": question, "answers": [answer]})
            file.write(("," if first else "") + json.dumps({"context": " ".join(words), "qas": questions}))
        file.write("]}]}")


def build(family, train, dev, tokenizer):
    from wenxin_x.dataset.base import CLSBaseDataset, ReadingBaseDataset

    base = ReadingBaseDataset if family == "reading" else CLSBaseDataset
    files = {"train": train, "dev": dev}
    return base(files, tokenizer=tokenizer, max_length=MAX_LENGTH[family], truncation_strategy=True)().key


def read(key):
    """One shuffled pass over every row."""
    from wenxin_x import Dataset

    batches = Dataset.from_cache(key, batch_size=64, pad_to_batch=True).create_dict_iterator()
    return sum(len(batch["input_ids"]) for batch in batches)


def megabytes(process, field):
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0  # absent once the process has ended


def measure(folder, *job):
    """Return the job's result, its seconds, and its peak private and total megabytes."""
    command = [sys.executable, __file__, "--job", *map(str, job)]
    environment = {**os.environ, "WENXIN_X_CACHE": str(folder / "cache")}
    private, start = 0, time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            private = max(private, megabytes(process.pid, "RssAnon"))
            time.sleep(0.005)
        if process.returncode:
            sys.exit(f"{job} failed.")
        result, total = json.loads(process.stdout.read())
    return result, time.perf_counter() - start, private, total


def report(title, job, count, seconds, private, total):
    cells = [title, job, f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{private:,.0f}", f"{total:,.0f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def run(folder, options):
    print(f"Generated data, {options.tokenizer}, {os.cpu_count()} cores. Times include starting Python.\n")
    print("| Data | Job | Seconds | Examples/s | Peak private MB | Peak MB with mapped files |")
    print("|---|---|--:|--:|--:|--:|")
    # The first use of a tokenizer loads it through Transformers, which would distort the smallest size.
    cases = [("classification", 100, "rows, first use of the tokenizer")]
    cases += [("classification", count, "rows") for count in sorted(options.rows)]
    cases += [("reading", options.questions, "questions in one JSON file")] if options.questions else []
    build_seconds = {}
    for seed, (family, count, unit) in enumerate(cases):
        write, suffix = (write_questions, "json") if family == "reading" else (write_rows, "tsv")
        train, dev = folder / f"train.{suffix}", folder / f"dev.{suffix}"
        write(train, count, seed)
        write(dev, 100, "dev")
        key, *built = measure(folder, "build", family, train, dev, options.tokenizer)
        report(f"{count:,} {unit}", "build", count, *built)
        if seed:
            rows, *figures = measure(folder, "read", key)
            assert rows >= count if family == "reading" else rows == count, (
                f"{rows} rows of {count} came back"
            )
            report(f"{count:,} {unit}", "read", count, *figures)
        if unit == "rows":
            build_seconds[count] = built[0]
    small, large = min(build_seconds), max(build_seconds)
    ratio = build_seconds[large] / build_seconds[small]
    print(f"\n{large / small:.1f} times the rows took {ratio:.1f} times as long to build.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--questions", type=int, default=200_000, help="0 leaves the JSON file out")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-cased")
    parser.add_argument("--job", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        result = {"build": build, "read": read}[options.job[0]](*options.job[1:])
        print(json.dumps([result, megabytes("self", "VmHWM")]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder), options)


if __name__ == "__main__":
    main()
