"""A chat model's greedy answers beside those of Transformers' `generate`: are they equal, and how fast?

    python benchmarks/chat_decoding.py [--only alone batch alone-tuned] [--repeats 2]

It needs the extras paddle and torch. Both sides compute in fp32 on a CPU, each in its own process with the
same threads, from raw text to text. Each figure is the median of --repeats. It fails if any answer differs.

    alone        one prompt a call
    batch        64 prompts in one call; `generate` pads them on the left
    alone-tuned  as alone, after a little noise has filled the weights' lower bits, as fine-tuning does
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

QUESTIONS = (
    "Tell me about {}.",
    "Describe {} in one sentence.",
    "Write a short poem about {}.",
    "Give three facts about {}, as a numbered list.",
    "My daughter is six years old and keeps asking about {}. What should I tell her?",
    "Translate into French: I am reading a book about {}.",
    "Is there anything dangerous about {}? Answer yes or no.",
    "Suggest a title for an essay on {}.",
)
TOPICS = ("the moon", "honey bees", "volcanoes", "the violin", "ancient Rome", "chess", "rice", "lighthouses")
# Neighbours differ in both, so that any first few prompts are varied.
PROMPTS = [QUESTIONS[n % 8].format(TOPICS[(n + n // 8) % 8]) for n in range(64)]


def ours(model, new_tokens):
    import wenxin_x

    loaded = wenxin_x.load(model, device="cpu", max_new_tokens=new_tokens)
    return lambda prompts: [each["output"] for each in loaded.predict(prompts)]


def open_in_transformers(model):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model, padding_side="left")
    return tokenizer, transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)


def peer(model, new_tokens):
    import torch

    tokenizer, network = open_in_transformers(model)

    @torch.inference_mode()
    def answer(prompts):
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        how = {"add_generation_prompt": True, "padding": True, "return_tensors": "pt", "return_dict": True}
        batch = tokenizer.apply_chat_template(chats, **how)
        ids = network.generate(**batch, max_new_tokens=new_tokens, do_sample=False)
        return tokenizer.batch_decode(ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)

    return answer


def write_tuned(model, folder):
    import torch

    tokenizer, network = open_in_transformers(model)
    torch.manual_seed(0)
    for weight in network.requires_grad_(False).parameters():
        weight.mul_(1 + 1e-4 * torch.randn_like(weight))
    tokenizer.save_pretrained(folder)
    network.save_pretrained(folder)


def timed(side, model, new_tokens, calls, repeats):
    answer = {"ours": ours, "peer": peer}[side](model, new_tokens)
    answer(["What is two and two?"])  # compiles kernels and touches the weights
    times = []
    for _ in range(repeats):
        started = time.perf_counter(), time.process_time()
        answers = [text for prompts in calls for text in answer(prompts)]
        times.append((time.perf_counter() - started[0], time.process_time() - started[1]))
    seconds, cpu = map(statistics.median, zip(*times, strict=True))
    return {"answers": answers, "seconds": seconds, "cpu": cpu}


def apart(threads, function, **arguments):
    command = [sys.executable, __file__, "--call", json.dumps([function, arguments])]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{function} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(name, options, folder):
    """Print the work's row, and return whether all its answers are equal."""
    model = options.model
    if name == "alone-tuned":
        apart(options.threads, "write_tuned", model=model, folder=(model := folder))
    calls = [PROMPTS[: options.batch]] if name == "batch" else [[each] for each in PROMPTS[: options.alone]]
    work = {"model": model, "new_tokens": options.new_tokens, "calls": calls, "repeats": options.repeats}
    theirs, own = (apart(options.threads, "timed", side=side, **work) for side in ("peer", "ours"))
    differing = [pair for pair in zip(theirs["answers"], own["answers"], strict=True) if pair[0] != pair[1]]
    for pair in differing:
        print("generate: {!r}\nwenxin-x: {!r}".format(*pair), file=sys.stderr)
    count, ratios = len(own["answers"]), (theirs[key] / own[key] for key in ("seconds", "cpu"))
    cells = [
        name,
        f"{count - len(differing)} of {count}",
        *(f"{each['seconds']:.1f} s" for each in (theirs, own)),
    ]
    print("|", " | ".join([*cells, *(f"{ratio:.2f}" for ratio in ratios)]), "|", flush=True)
    return not differing


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    works = ["alone", "batch", "alone-tuned"]
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--alone", type=int, default=5, help="prompts that are asked one at a time")
    parser.add_argument("--batch", type=int, default=len(PROMPTS))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        function, arguments = json.loads(options.call)
        print(json.dumps({"timed": timed, "write_tuned": write_tuned}[function](**arguments)))
        return
    print("| Work | Equal answers | `generate` | wenxin-x | Times as fast | By CPU time |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        equal = [compare(name, options, folder) for name in options.only]
    sys.exit(not all(equal))


if __name__ == "__main__":
    main()
