"""Trains Wenxin's relation extraction demo with bert-base-chinese as the encoder, and prints its token F1.

    python benchmarks/extraction_demo.py WENXIN/tasks/information_extraction_many_to_many

Every dev text of the demo also occurs in train, so the score shows only that the model learns.
"""

import copy
import json
import logging
import os
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub import hf_hub_download

from wenxin_x.wenxin import train

CONFIG = "examples/many_to_many_ie_relation_ernie_fc_ch.json"
MODEL, FILES = "google-bert/bert-base-chinese", ("config.json", "vocab.txt", "model.safetensors")
# The config has 5 epochs in batches of 2 at 5e-5, and scores every 50 steps. These suit one CPU core.
OVERRIDES = {"epochs": 4, "batch_size": 8, "learning_rate": 1e-4, "eval_every": 125, "save_every": 10_000}


def with_bert(config):
    sizes, vocabulary, weights = (hf_hub_download(MODEL, name) for name in FILES)
    readers = config["dataset_reader"]
    readers["dev_reader"] = copy.deepcopy(readers["test_reader"])
    readers["dev_reader"]["config"]["data_path"] = "./data/entity_relation_data/dev_data/"
    for reader in readers.values():
        reader["config"]["extra_params"]["vocab_path"] = vocabulary
    config["model"]["embedding"]["config_path"] = sizes
    pretrained = [{"name": MODEL, "params_path": str(Path(weights).parent)}]
    config["trainer"] |= {"pre_train_model": pretrained, "is_eval_dev": 1, "is_eval_test": 0}
    return config


def main():
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    os.chdir(sys.argv[1])
    config = with_bert(json.loads(Path(CONFIG).read_bytes()))
    with tempfile.TemporaryDirectory() as folder:
        run = train(config, device="cpu", precision="bf16", output=folder, **OVERRIDES)
    print(json.dumps({"dev": run.metrics["dev"], "cpu_seconds": round(time.process_time())}))


if __name__ == "__main__":
    main()
