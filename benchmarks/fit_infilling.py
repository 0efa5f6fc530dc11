"""Checks that ERNIE-GEN on bert-base-chinese can memorise 50 rows, and write them again by beam search.

    python benchmarks/fit_infilling.py WENXIN/tasks/text_generation/data/ernie_gen_dureader/dev.tsv

A query that saw its own token in training, or a wrong cache, would make that impossible. So that one core
does it in minutes, each source is cut to 14 pieces. A row counts only if every piece of its target is right.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from huggingface_hub import hf_hub_download

from wenxin_x import wenxin

MODEL, ROWS = "google-bert/bert-base-chinese", 50


def reader(data, encoder, **batching):
    params = {"vocab_path": str(encoder / "vocab.txt"), "tgt_type_id": 7, "max_src_len": 16}
    return {
        "type": "InfillingGenReader",
        "config": {"data_path": str(data), "extra_params": params, **batching},
    }


def training(data, encoder, output, epochs):
    return {
        "dataset_reader": {"train_reader": reader(data, encoder, shuffle=True, batch_size=10, epoch=epochs)},
        "model": {
            "type": "ErnieInfillingGeneration",
            "is_dygraph": 1,
            "embedding": {"config_path": str(encoder / "config.json")},
            "optimization": {"learning_rate": 2e-4, "use_lr_decay": True},
            "label_smooth": 0.1,
            "beam_size": 4,
        },
        "trainer": {
            **dict.fromkeys(("eval_step", "save_model_step"), 10**6),
            **dict.fromkeys(("is_eval_dev", "is_eval_test"), 0),
            "train_log_step": 5,
            "pre_train_model": [{"params_path": str(encoder)}],
            "output_path": str(output),
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--precision", default="fp32")
    given = parser.parse_args()
    for name in ("config.json", "model.safetensors", "vocab.txt"):
        encoder = Path(hf_hub_download(MODEL, name)).parent
    lines = given.data.read_bytes().splitlines(keepends=True)[: ROWS + 1]
    with tempfile.TemporaryDirectory() as folder:
        data, written = Path(folder, "rows.tsv"), Path(folder, "written.txt")
        data.write_bytes(b"".join(lines))
        config, started = training(data, encoder, Path(folder, "run"), given.epochs), time.process_time()
        run = wenxin.train(config, precision=given.precision)
        seconds = time.process_time() - started
        inference = {"inference_model_path": run.metrics["inference_model"], "output_path": str(written)}
        wenxin.predict({"dataset_reader": {"predict_reader": reader(data, encoder)}, "inference": inference})
        answers = [line.split("\t") for line in written.read_text(encoding="utf-8").splitlines()]
        tokenizer = wenxin.open_reader(config).fields["tgt"].tokenizer
    targets = [tokenizer.tokenize(line.decode().rstrip().rpartition("\t")[2]) for line in lines[1:]]
    wrong = [pair for pair in zip(targets, answers, strict=True) if pair[0] != pair[1]]
    result = {
        "rows": len(targets),
        "exact": len(targets) - len(wrong),
        "training_cpu_seconds": round(seconds),
    }
    print(json.dumps(result | {"wrong": [list(map(" ".join, pair)) for pair in wrong]}, ensure_ascii=False))


if __name__ == "__main__":
    main()
