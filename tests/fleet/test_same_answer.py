"""The number of workers changes no result. Each team size is one launch, which runs every scenario."""

import json
import shutil
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.fleet.scenarios import run_all
from tests.training.tiny_models import tiny_decoder
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.runtime.workers.launching import launch

pytestmark = pytest.mark.paddle

TASKS = ("classification", "tagging", "generation")
WAYS = {
    "plain": {},
    "accumulated": {"accumulate": 2},
    "sharded": {"shard": True},
    "both": {"shard": True, "accumulate": 3},
}
# A GPU exchanges its gradients in another way than a CPU.
TOKEN_WAYS = WAYS | {f"{way} on a GPU's path": each | {"gpu_session": True} for way, each in WAYS.items()}
NINE_ROWS = [[row + 10] * (row % 4 + 1) for row in range(9)]
TOKEN_CASES = {
    # Two tokens at loss 1 and eight at loss 3; then the same two rows as a short last group.
    "means": {"rows": [[1] * 2, [3] * 8, [2] * 5], "batches": [[0, 1], [0, 1, 2], [1, 0]]},
    "uneven": {"rows": NINE_ROWS, "batches": [[0, 1], [2, 3], [4, 5], [6, 7], [8]]},
    "one row": {"rows": [[5, 6]], "batches": [[0]]},
    "rare": {"rows": [[7], [2], [2], [2], [2], [2]], "batches": [[0, 1, 2, 3, 4, 5], [1, 2], [5, 0]]},
}
OVERFLOWING = {"init_loss_scaling": 1e30, "decr_ratio": 1e-9}


def sample(task, split, count):
    examples = list(dataset_class(task)("sample")._sources()[split])[:count]
    if task == "tagging":
        words = ([example.text[start:end] for start, end in example.words] for example in examples)
        return [{"tokens": own, "tags": list(each.target)} for own, each in zip(words, examples, strict=True)]
    if task == "relations":
        return [
            {"text": each.text, "triples": [[a.text, label, b.text] for a, label, b in each.target.relations]}
            for each in examples
        ]
    label = (lambda example: example.target[0]) if task == "generation" else (lambda example: example.target)
    return [{"text": example.text, "label": label(example)} for example in examples]


@pytest.fixture(scope="module")
def results(bert, t5, tmp_path_factory):
    """Map a number of workers to every scenario's result."""
    root = tmp_path_factory.mktemp("teams")
    llama = str(tiny_decoder(root / "llama", tie_word_embeddings=True))

    def training(task, **options):
        # 15 rows in batches of 7 leave a last batch of one row, fewer than there are workers.
        data = {"train": sample(task, "train", 15), "dev": sample(task, "train", 11)}
        inputs = [row.get("text") or " ".join(row["tokens"]) for row in data["dev"]]
        model = str(t5 if task == "generation" else bert)
        usual = {"batch_size": 7, "epochs": 2, "eval_every": 6, "learning_rate": 3e-3, "dropout": 0.0}
        lengths = {"max_target_length": 8} if task == "generation" else {}
        return {"task": task, "data": data, "model": model, "inputs": inputs, **usual, **lengths, **options}

    def stopped_copy(finished, name, workers):
        """As if the run had been killed after its checkpoint of step 4."""
        copy = Path(shutil.copytree(finished["path"], root / str(workers) / name))
        (copy / "metrics.json").unlink()
        shutil.rmtree(copy / "checkpoints/step-6")

    def run_scenarios(workers):
        ways = WAYS if workers > 1 else {"plain": {}}
        runs = {f"{task} {way}": training(task, save_every=2, **ways[way]) for task in TASKS for way in ways}
        runs["recomputed"] = training("classification", recompute=True)
        runs["overflow"] = training("classification", loss_scaling=OVERFLOWING, shard=workers == 3)
        runs["overflow on a gpu"] = runs["overflow"] | {"gpu_session": True, "shard": workers == 2}
        runs["gpu session"] = training("classification", gpu_session=True, shard=workers == 3)
        # Twin towers run each recomputed layer twice in one pass.
        pairs = [row | {"text_pair": row["text"][::-1]} for row in runs["recomputed"]["data"]["train"]]
        inputs = [[row["text"], row["text_pair"]] for row in pairs[:11]]
        towers = {"task": "pair", "data": {"train": pairs, "dev": pairs}, "inputs": inputs}
        runs["towers"] = training("classification", separate_pair=True, recompute=workers > 1) | towers
        runs["towers"]["gpu_session"] = workers == 2
        runs["relations"] = training("relations", learning_rate=1e-2)
        # The last batch has two texts, so one of three workers has none. Each mines a share.
        answers = [{"query": row["text"], "answer": row["text_pair"]} for row in pairs]
        embedding = {"task": "embedding", "data": {"train": answers, "dev": answers}}
        runs["embedding"] = training("classification", gpu_session=workers == 3) | embedding
        runs["mined"] = runs["embedding"] | {"hard_negatives": 2, "accumulate": workers, "gpu_session": False}
        runs["not finite"] = training("classification", learning_rate=1e30)
        runs["few-shot"] = training("classification", few_shot=True, learning_rate=1e-4)
        runs["lora"] = training("classification", lora=2, save_every=2)
        if workers < 3:
            runs["int8"] = runs["lora"] | {
                "precision": "int8",
                "recompute": workers > 1,
                "shard": workers > 1,
            }
        if workers > 1:
            stopped_copy(of(workers - 1)["lora"], "lora", workers)
            runs["lora"] |= {"resume": True, "recompute": True, "shard": True, "gpu_session": workers == 3}
            earlier = of(workers - 1)["classification sharded" if workers == 3 else "classification plain"]
            for name, on_gpu in (("resumed", False), ("resumed on a gpu", True)):
                stopped_copy(earlier, name, workers)
                runs[name] = training(
                    "classification", save_every=2, resume=True, shard=workers == 2, gpu_session=on_gpu
                )
            runs["unlike"] = training("classification", seed_by_rank=True)
            runs["occupied"] = training("classification", save_every=2, seed=1, resume=True)
        scenarios = {
            name: (
                "trained",
                {"output": str(root / str(workers) / name.replace("occupied", "resumed")), **options},
            )
            for name, options in runs.items()
        }
        chat = training("generation", model=llama, save_every=2, output=str(root / str(workers) / "chat"))
        scenarios["chat"] = "chatted", chat
        if workers > 1:
            stopped_copy(of(workers - 1)["chat"], "chat", workers)
            chat |= {"resume": True, "recompute": True, "shard": workers == 2, "gpu_session": workers == 3}
            scenarios["chat split"] = "split", {"path": of(1)["chat"]["path"], "inputs": chat["inputs"]}
        for case, options in TOKEN_CASES.items():
            scenarios |= {
                f"{case} {way}": ("token_steps", options | each) for way, each in TOKEN_WAYS.items()
            }
        if workers > 1:
            kinds = ["local_gradients", "owned_moments", "slow_leader"] + ["listeners", "averages"] * (
                sys.platform == "linux"
            )
            scenarios |= {kind: (kind, {}) for kind in kinds}
            scenarios["apart"] = "on_other_machines", TOKEN_CASES["rare"]
            for task in TASKS:
                alone = {"path": of(1)[f"{task} plain"]["path"], "inputs": runs[f"{task} plain"]["inputs"]}
                scenarios[f"{task} split"] = "split", {"beams": workers - 1, **alone}
            return launch(run_all, {"scenarios": scenarios}, workers=workers, backend="paddle", device="cpu")
        return json.loads(json.dumps(run_all(scenarios)))

    @cache
    def outcome(workers):
        try:
            return run_scenarios(workers)
        except Exception as error:  # kept, so that a failed launch is not repeated for every test
            return error

    def of(workers):
        if isinstance(found := outcome(workers), Exception):
            raise found
        return found

    return of


def decisions(predictions):
    return [{key: value for key, value in each.items() if key != "scores"} for each in predictions]


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, abs=1e-5) if isinstance(value, float) else value


def assert_same_run(run, alone):
    assert len(run["losses"]) == 6
    assert run["losses"] == pytest.approx(alone["losses"], abs=1e-4)
    assert run["dev"] == pytest.approx(alone["dev"], abs=1e-4)
    assert len(run["predictions"]) == 11
    assert decisions(run["predictions"]) == decisions(alone["predictions"])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("workers", [2, 3])
def test_losses_and_predictions_equal_those_of_one_worker(results, workers, task, way):
    assert_same_run(results(workers)[f"{task} {way}"], results(1)[f"{task} plain"])


@pytest.mark.parametrize("workers", [2, 3])
def test_workers_choose_the_thresholds_that_one_does(results, workers):
    shared, alone = (results(each)["relations"] for each in (workers, 1))
    assert shared["losses"] == pytest.approx(alone["losses"], abs=1e-4)
    assert shared["dev"] == pytest.approx(alone["dev"], abs=1e-4)
    ours, theirs = (json.loads(Path(each["path"], "metrics.json").read_bytes()) for each in (shared, alone))
    assert ours["fitted"] == theirs["fitted"]
    assert theirs["fitted"]["entity_threshold"] != 0.5


@pytest.mark.parametrize("scenario", ["embedding", "mined"])
@pytest.mark.parametrize("workers", [2, 3])
def test_workers_share_their_negatives(results, workers, scenario):
    shared, alone = (results(each)[scenario] for each in (workers, 1))
    assert min(alone["losses"][:2]) > 0.5
    assert shared["losses"] == pytest.approx(alone["losses"], abs=1e-4)
    assert shared["dev"] == pytest.approx(alone["dev"])
    vectors = ([each["vector"] for each in run["predictions"]] for run in (shared, alone))
    np.testing.assert_allclose(*vectors, atol=1e-3)


@pytest.mark.parametrize("workers", [2, 3])
def test_sharded_predictions_keep_their_order(results, workers):
    shared, alone = (results(each)["classification plain"]["predictions"] for each in (workers, 1))
    assert len({tuple(each["scores"].values()) for each in alone}) > 8
    assert [each["scores"] for each in shared] == [pytest.approx(each["scores"], abs=1e-4) for each in alone]


@pytest.mark.parametrize("workers", [2, 3])
def test_a_chat_model_resumes_on_other_workers_and_samples_alike(results, workers):
    assert_same_run(results(workers)["chat"], results(1)["chat"])
    assert results(workers)["chat"]["sampled"] == results(1)["chat"]["sampled"]


@pytest.mark.parametrize("task", [*TASKS, "chat"])
@pytest.mark.parametrize("workers", [2, 3])
def test_a_split_model_answers_as_the_whole_one_does(results, workers, task):
    found = results(workers)[f"{task} split"]
    whole, split = found["predictions"]
    assert len(split) == 11
    assert split == approximately(whole)
    assert found["metrics"][1] == pytest.approx(found["metrics"][0], abs=1e-5)
    assert max(found["held"]) < 1 / workers + 0.1


@pytest.mark.parametrize("workers", [2, 3])
def test_a_sharded_checkpoint_holds_the_whole_optimiser(results, workers):
    for file in ("means", "variances"):
        sharded, alone = (
            load_file(Path(run["path"], f"checkpoints/step-4/{file}.safetensors"))
            for run in (results(workers)["classification sharded"], results(1)["classification plain"])
        )
        assert alone
        assert sharded.keys() == alone.keys()
        for name, expected in alone.items():
            np.testing.assert_allclose(sharded[name], expected, rtol=1e-2, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("scenario", ["resumed", "resumed on a gpu", "recomputed", "gpu session"])
@pytest.mark.parametrize("workers", [2, 3])
def test_resuming_recomputing_and_the_gpus_step_change_nothing(results, workers, scenario):
    assert_same_run(results(workers)[scenario], results(1)["classification plain"])


@pytest.mark.parametrize("workers", [2, 3])
def test_lora_resumes_on_other_workers_with_shards_and_recomputation(results, workers):
    assert_same_run(results(workers)["lora"], results(1)["lora"])


def test_lora_in_int8_is_the_same_in_a_team(results):
    assert_same_run(results(2)["int8"], results(1)["int8"])


@pytest.mark.parametrize("workers", [2, 3])
def test_a_few_shot_head_starts_alike_in_every_worker(results, workers):
    assert_same_run(results(workers)["few-shot"], results(1)["few-shot"])


@pytest.mark.parametrize("workers", [2, 3])
def test_shared_layers_may_be_recomputed(results, workers):
    assert_same_run(results(workers)["towers"], results(1)["towers"])


@pytest.mark.parametrize("workers", [2, 3])
@pytest.mark.parametrize("scenario", ["overflow", "overflow on a gpu"])
def test_all_workers_skip_a_step_that_overflows(results, workers, scenario):
    assert results(1)[scenario]["losses"] != pytest.approx(
        results(1)["classification plain"]["losses"], abs=1e-3
    )
    assert_same_run(results(workers)[scenario], results(1)[scenario])


@pytest.mark.parametrize(
    ("scenario", "words"),
    [("not finite", "The loss became"), ("occupied", "seed was 42"), ("unlike", "differ in: seed.")],
)
@pytest.mark.parametrize("workers", [2, 3])
def test_every_worker_raises_the_same_error(results, workers, scenario, words):
    assert [words in error for error in results(workers)[scenario]["errors"]] == [True] * workers


@pytest.mark.parametrize("way", TOKEN_WAYS)
@pytest.mark.parametrize("case", ["means", "uneven", "one row"])
@pytest.mark.parametrize("workers", [1, 2, 3])
def test_every_token_weighs_once(results, workers, case, way):
    rows, batches = TOKEN_CASES[case].values()
    expected = [np.concatenate([rows[row] for row in batch]).mean() for batch in batches]
    assert case != "means" or expected[0] == 2.6
    for measure in ("loss", "weight"):  # the gradient of this loss equals the loss
        assert [step[measure] for step in results(workers)[f"{case} {way}"]] == pytest.approx(expected)


@pytest.mark.parametrize("way", TOKEN_WAYS)
@pytest.mark.parametrize("workers", [2, 3])
def test_a_parameter_that_only_one_part_reaches_gets_its_gradient(results, workers, way):
    assert [step["rare"] for step in results(workers)[f"rare {way}"]] == pytest.approx([1 / 6, 0, 1 / 2])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the shared memory")
@pytest.mark.parametrize("workers", [2, 3])
def test_workers_of_one_machine_average_arrays_of_any_size(results, workers):
    assert results(workers)["averages"] == [True] * workers


@pytest.mark.parametrize("workers", [2, 3])
def test_workers_that_share_no_memory_take_the_same_steps(results, workers):
    found = results(workers)["apart"]
    assert found["shared"] == [False] * workers
    assert found["steps"] == [pytest.approx(step) for step in results(1)["rare plain"]]


def test_accumulation_exchanges_gradients_only_in_the_last_part(results):
    accumulating, last = results(2)["local_gradients"]
    assert accumulating[1] == 2 * accumulating[0]
    assert last == [6, 6]


def test_workers_keep_in_touch_while_one_is_busy(results):
    """Gloo would otherwise give up after 30 seconds of a large save or a long evaluation."""
    assert [(beats >= 5, result) for beats, result in results(3)["slow_leader"]] == [(True, "done")] * 3


def test_sharding_splits_the_optimisers_state(results):
    assert results(2)["owned_moments"] == [1, 1]
    assert results(3)["owned_moments"] == [1, 1, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can confine Paddle's store")
def test_workers_listen_on_loopback_only(results):
    listeners = results(2)["listeners"]
    assert listeners
    assert [each for each in listeners if each[0] not in ("127.0.0.1", "::1") and each[1] != "lo"] == []
