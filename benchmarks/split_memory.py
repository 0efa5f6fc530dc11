"""The memory that a model's weights take in one process, and in each of two workers that split it.

    python benchmarks/split_memory.py

The model is a random stand-in of BERT-large's size. A figure is a process's peak resident memory, mapped
files included, less that of the same job with a tiny model. It needs Linux and Transformers.
"""

import argparse
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import wenxin_x
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.workers.joining import join_team
from wenxin_x.runtime.workers.launching import launch

TEXTS = ["A quiet film that earns its ending.", "Two hours that I will not get back."]


def write_stand_in(folder: str, layers: int, width: int) -> None:
    import transformers

    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": width // 64}
    config = transformers.BertConfig(num_hidden_layers=layers, **sizes)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("google/bert_uncased_L-2_H-128_A-2").save_pretrained(folder)


def measure(model: str) -> tuple[list[float], list[float]]:
    """Return each worker's peak in MiB, and the scores."""
    team = join_team(open_backend("paddle", "cpu"))
    loaded = wenxin_x.load(model, device="cpu", workers=team.size, split_model=team.size > 1)
    scores = [score for prediction in loaded.predict(TEXTS) for score in prediction["scores"].values()]
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return team.gather(peak), scores


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--width", type=int, default=1024)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as large, tempfile.TemporaryDirectory() as tiny:
        in_new_process(write_stand_in, large, options.layers, options.width)
        in_new_process(write_stand_in, tiny, 1, 64)
        in_new_process(measure, tiny)  # so that no figure includes compiling the kernels
        print(f"Weights: {Path(large, 'model.safetensors').stat().st_size / 2**20:,.0f} MiB")
        ([floor], _), ([peak], expected) = (in_new_process(measure, model) for model in (tiny, large))
        print(f"One process: {peak - floor:,.0f} MiB")
        (floors, _), (peaks, scores) = (
            launch("split_memory:measure", {"model": model}, workers=2, backend="paddle", device="cpu")
            for model in (tiny, large)
        )
    for rank, (low, high) in enumerate(zip(floors, peaks, strict=True)):
        print(f"Worker {rank}: {high - low:,.0f} MiB, {(high - low) / (peak - floor):.0%} of one process")
    difference = max(abs(ours - theirs) for ours, theirs in zip(scores, expected, strict=True))
    print(f"Largest difference in a score: {difference:.1e}")


if __name__ == "__main__":
    main()
