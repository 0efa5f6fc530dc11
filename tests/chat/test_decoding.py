"""The search with its cache, held against whole passes of the same network."""

import json
from collections import Counter
from functools import partial

import numpy as np
import pytest

import wenxin_x
from datasets_cache import Ragged
from tests.chat.talk import ENGLISH, messages
from tests.support import read_lines
from tests.training.tiny_models import tiny_decoder
from wenxin_x.networks import Batch
from wenxin_x.networks.choosing import Rules, Text
from wenxin_x.networks.search import Request, Search, search

# They begin alike, two are the same, and the last is too long for the kernel of a few new tokens.
PROMPTS = [[5, 6, 7, 8], [5, 6, 9], [11], [5, 6, 7, 8], [5, 6, 7, 8, 12, 13], list(range(5, 125))]
LIMITS = np.array([3, 40, 9, 1, 30, 4])
ENDLESS = Rules(end_ids=())


@pytest.fixture(scope="module")
def predictor(tmp_path_factory, backend_name):
    window = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
    model = tiny_decoder(tmp_path_factory.mktemp("qwen3"), model_type="qwen3", **window)
    return wenxin_x.load(model, backend=backend_name)._predictor


def searched(predictor, rules, **options):
    source = Batch({"input_ids": Ragged.from_lists(PROMPTS)}).inputs
    found = predictor.session.run(
        partial(search, network=predictor.network, source=source, rules=rules, **options)
    )
    return [ids.tolist() for ids in found]


def logits(predictor, prompts, replies):
    batch = Batch({"input_ids": Ragged.from_lists(prompts), "target_ids": Ragged.from_lists(replies)})
    return predictor.session.run(lambda ops: ops.to_numpy(predictor.network.logits(ops, batch)))


@pytest.mark.backend
def test_cached_equals_uncached_and_packed_equals_alone(predictor):
    replies = searched(predictor, ENDLESS, limit=LIMITS, batch_size=2)
    assert list(map(len, replies)) == LIMITS.tolist()
    assert searched(predictor, ENDLESS, limit=LIMITS) == replies
    packed = logits(predictor, PROMPTS, replies)
    assert packed.argmax(axis=1).tolist() == [token for reply in replies for token in reply]
    alone = [logits(predictor, [prompt], [reply]) for prompt, reply in zip(PROMPTS, replies, strict=True)]
    np.testing.assert_allclose(packed, np.concatenate(alone), atol=1e-4)


@pytest.mark.backend
def test_a_search_streams_refills_and_drops(predictor):
    running, steps = Search(predictor.network, batch_size=2), []
    for key, limit in enumerate([2, 40, 3, 9]):
        ids = np.array(PROMPTS[key])
        running.add(Request(key, ids, ids * 0, ENDLESS, limit))
    running.drop(3)
    while running.busy:
        steps.append(predictor.session.run(running.step))
        if len(steps) == 4:
            running.drop(1)
    lengths = [{each.key: len(each.ids) for each in step} for step in steps]
    assert lengths == [{0: 1, 1: 1}, {0: 2, 1: 2}, {1: 3, 2: 1}, {1: 4, 2: 2}, {2: 3}]
    assert steps[-1] == [(2, tuple(searched(predictor, ENDLESS, limit=3)[2]), True)]


@pytest.mark.backend
@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_a_sampled_answer_depends_on_its_seed_and_not_on_its_batch(request, backend_name, kind):
    def answers(inputs, **options):
        usual = {"backend": backend_name, "max_new_tokens": 4, "temperature": 5.0, "top_p": 0.95}
        return wenxin_x.load(request.getfixturevalue(kind), **usual | options).predict(inputs)

    inputs = [*ENGLISH[:4], "two"]
    found = answers(inputs)
    assert answers(inputs, batch_size=2) == found != answers(inputs, seed=1)
    assert answers(inputs[3:1:-1]) == found[3:1:-1]
    assert found[0] != found[-1]
    assert answers(inputs, top_p=1e-6) == answers(inputs, temperature=0)


@pytest.mark.parametrize(
    ("top_p", "kept"), [(1.0, [9, 16, 1, 4]), (0.8, [9, 16, 0, 0]), (0.9, [9, 16, 0, 4])]
)
def test_draws_follow_the_tempered_probabilities_of_the_nucleus(top_p, kept):
    rules, drawn = Rules(end_ids=(), temperature=0.5, top_p=top_p), Counter()
    for seed in range(1500):
        text = Text(rules=rules, limit=1, read=np.arange(0), seed=[seed])
        text.extend(np.log(np.array([[0.3, 0.4, 0.1, 0.2]], np.float32)))
        drawn[text.settled[0]] += 1 / 1500
    assert [drawn[token] for token in range(4)] == pytest.approx(np.divide(kept, sum(kept)), abs=0.03)
    assert [token in drawn for token in range(4)] == list(map(bool, kept))


@pytest.mark.backend
def test_an_input_is_a_message_or_a_list_of_them_from_python_or_a_file(llama, backend_name, tmp_path):
    model = wenxin_x.load(llama, backend=backend_name, max_new_tokens=4)
    chat = messages("red", "rote", "two", system="Be brief.")
    text, whole, named, one = model.predict(
        [{"messages": messages("two")}, chat, {"messages": chat, "id": 7}, "two"]
    )
    assert text == one != whole
    assert named == {"id": 7, **whole}
    assert model.predict(chat) == [whole]
    (tmp_path / "chats.jsonl").write_text(
        f"{json.dumps(chat)}\n{json.dumps({'messages': messages('two')})}\n"
    )
    model.predict_file(tmp_path / "chats.jsonl", tmp_path / "answers.jsonl")
    assert read_lines(tmp_path / "answers.jsonl") == [whole, one]
    with pytest.raises(wenxin_x.DataError, match="Input 2: cannot read the turn"):
        model.predict(["two", [{"content": "two"}]])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"temperature": -1}, "temperature is -1"),
        ({"top_p": 0}, "top_p is 0"),
        ({"top_p": 0.9, "beams": 2}, "leave out --beams"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_impossible_sampling_is_refused(llama, options, words):
    with pytest.raises(wenxin_x.ConfigError, match=words):
        wenxin_x.load(llama, **options)


@pytest.mark.paddle
def test_weights_are_read_by_halves_only_where_that_loses_nothing():
    from wenxin_x_paddle.cpu.few_rows import halves_of, product

    random = np.random.default_rng(0)
    tuned, x = random.standard_normal((250, 204), np.float32), random.standard_normal((3, 250), np.float32)
    published = (tuned.view(np.uint32) & 0xFFFF0000).view(np.float32)
    for weight, transposed in ((published, False), (published.T.copy(), True)):
        halves = halves_of(weight, transposed=transposed, may_round=False)
        np.testing.assert_allclose(product(x, halves), x.astype(float) @ published, atol=2e-5)
    published[-1, -1] = tuned[-1, -1]
    assert halves_of(published, transposed=False, may_round=False) is None
