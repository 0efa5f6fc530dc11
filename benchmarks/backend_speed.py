"""Time a training step on each back end, from the same weights and batches.

    WENXIN_X_DATA=DIR python benchmarks/backend_speed.py [--backends paddle,mindspore,torch]

Each back end runs in its own process, one after another. The ratio is to the first one named.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial

from wenxin_x.dataset.options import open_dataset
from wenxin_x.networks import Batch
from wenxin_x.runtime.backend import open_backend
from wenxin_x.training.blueprint import draw_up
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.settings import resolve_settings
from wenxin_x.training.stepper import share_of_loss


def measure(name, options):
    backend = open_backend(name, options.device)
    data = open_dataset(options.task, model=options.model)._prepare()
    steps = options.warm_up + options.steps
    settings = resolve_settings(
        data, {"model": options.model, "batch_size": options.batch_size, "max_steps": steps}
    )
    job = TrainingJob(data=data, settings=settings, blueprint=draw_up(data, settings))
    session, _ = job.start(backend)
    network, schedule, train = job.blueprint.network, job.schedule, data.splits["train"]

    def step(number):
        batch = Batch(train.take(schedule.rows(number)))
        share = partial(share_of_loss, network, batch, network.loss_weight(batch))
        loss = float(session.backward(share, schedule.dropout(number, 0)))
        session.update(schedule.learning_rate(number))
        return loss

    seconds = []
    for number in range(1, steps + 1):
        started = time.perf_counter()
        loss = step(number)
        seconds.append(time.perf_counter() - started)
    median = statistics.median(seconds[options.warm_up :])
    return {"version": backend.version, "device": backend.device, "seconds": median, "loss": loss}


def measure_apart(name, threads):
    command = [sys.executable, __file__, *sys.argv[1:], "--worker", name]
    environment = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backends", default="paddle,mindspore,torch")
    parser.add_argument("--task", default="cola")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--warm-up", type=int, default=4, help="steps that are not timed")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(measure(options.worker, options)))
        return

    results = {name: measure_apart(name, options.threads) for name in options.backends.split(",")}
    baseline = next(iter(results.values()))["seconds"]
    print(
        f"{options.model} on {options.task}, batch {options.batch_size}, {options.threads} threads; "
        f"median of {options.steps} steps after {options.warm_up} of warm-up.\n"
    )
    print("| Back end | Device | Step (ms) | Ratio | Last loss |\n|---|---|---:|---:|---:|")
    for name, result in results.items():
        print(
            f"| {name} {result['version']} | {result['device']} | {result['seconds'] * 1000:.0f} "
            f"| {result['seconds'] / baseline:.2f} | {result['loss']:.5f} |"
        )


if __name__ == "__main__":
    main()
