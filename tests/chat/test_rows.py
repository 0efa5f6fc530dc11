"""What a chat model is given to read and to learn, held against Transformers' own templates."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest

import wenxin_x
from tests.chat.talk import messages
from tests.support import cli, cli_json
from tests.training.tiny_models import CHATML, tiny_decoder
from wenxin_x._support.hub import import_transformers
from wenxin_x.data.chat import ChatFormat
from wenxin_x.data.examples import Turn
from wenxin_x.dataset.options import open_dataset, open_for_audit
from wenxin_x.networks.continuer import whole_rows

END = "<|im_end|>"
TEMPLATES = {
    "chatml": CHATML,
    # It trims, puts a space around a reply, and refuses two questions in a row.
    "brackets": (
        "{% for m in messages %}{% if not loop.first and m.role == loop.previtem.role %}"
        "{{ raise_exception('Roles must alternate') }}{% endif %}"
        "{% if m.role == 'assistant' %}{% generation %}"
        " {{ m.content | trim }} {{ eos_token }}{% endgeneration %}"
        "{% else %}[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}"
    ),
    # The prompt ends with a space, which the reply's first word would take up.
    "names": (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token if m.role == 'assistant' }}\n"
        "{% endfor %}{{ 'assistant: ' if add_generation_prompt }}"
    ),
    # Only the last reply has its reasoning, so a longer chat does not begin with a shorter one.
    "thinking": (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' and loop.last "
        "and '</think>' not in m.content %}<think></think>{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n"
        "{{ '<think></think>' if enable_thinking is defined and not enable_thinking }}{% endif %}"
    ),
}
CHAT = messages("two dogs", "zwei Hunde", "red cats", "rote Katzen", "play", "spielen", system="Be brief.")


def prepare(model, rows, **options):
    return open_dataset("generation", data=rows, model=str(model), dev_fraction=0, **options)._prepare()


def read_and_learnt(data, row=0):
    """Return a row's text, and that of each run of tokens that is learnt."""
    ids, learnt = (each.values for each in whole_rows(data.splits["train"].take(np.array([row]))))
    edges = np.flatnonzero(np.diff(learnt, prepend=0, append=0)).reshape(-1, 2)
    texts = [ids, *(ids[start:stop] for start, stop in edges)]
    whole, *runs = (data.preprocessor.tokenizer._backend.decode(each.tolist(), False) for each in texts)
    return whole, runs


@pytest.mark.parametrize("name", TEMPLATES)
def test_prompts_are_those_of_transformers_and_only_replies_are_learnt(tmp_path, name):
    model = tiny_decoder(tmp_path, template=TEMPLATES[name])
    data, tokenizer = (
        prepare(model, [{"messages": CHAT}]),
        import_transformers().AutoTokenizer.from_pretrained(model),
    )
    prompt = tokenizer.apply_chat_template(CHAT[:-1], add_generation_prompt=True, enable_thinking=False)
    assert data.splits["train"].take(np.arange(1))["input_ids"].values.tolist() == prompt["input_ids"]
    whole, learnt = read_and_learnt(data)
    assert whole == tokenizer.apply_chat_template(CHAT, tokenize=False).rstrip("\n")
    assert [each.removesuffix(END).strip() for each in learnt] == ["zwei Hunde", "rote Katzen", "spielen"]
    assert all(each.endswith(END) for each in learnt)


def test_a_model_goes_on_reasoning_if_its_data_does(tmp_path):
    model = tiny_decoder(tmp_path, template=TEMPLATES["thinking"])
    whole, learnt = read_and_learnt(prepare(model, [("two", "<think>2</think>zwei")]))
    assert learnt == [f"<think>2</think>zwei{END}"]
    assert whole.count("<think>") == 1


def test_every_layout_gives_the_same_row(llama):
    speakers = {"user": "human", "assistant": "gpt"}
    pairs = [["two dogs", "zwei Hunde"], ["red cats", "rote Katzen"]]
    layouts = [
        CHAT,
        {
            "system": "Be brief.",
            "conversations": [{"from": speakers[m["role"]], "value": m["content"]} for m in CHAT[1:]],
        },
        {"prompt": CHAT[:-1], "completion": CHAT[-1:]},
        {"system": "Be brief.", "history": pairs, "instruction": "play", "input": "", "output": "spielen"},
        {"history": CHAT[:-2], "instruction": "play", "output": "spielen"},
        {"system": "Be brief.", "history": list(map(tuple, pairs)), "query": "play", "response": "spielen"},
        {"system": "Be brief.", "history": pairs, "prompt": "play", "response": "spielen"},
    ]
    expected = read_and_learnt(prepare(llama, [{"messages": CHAT}]))
    assert [read_and_learnt(prepare(llama, [row])) for row in layouts] == [expected] * len(layouts)
    assert read_and_learnt(prepare(llama, [{"source": "two", "target": "zwei"}], prefix="German: ")) == (
        f"<|im_start|>user\nGerman: two{END}\n<|im_start|>assistant\nzwei{END}",
        [f"zwei{END}"],
    )


def test_a_base_model_gets_the_plain_format(tmp_path):
    data = prepare(tiny_decoder(tmp_path, template=None), [{"messages": CHAT[:5]}])
    assert read_and_learnt(data) == (
        f"System:\nBe brief.\n\nUser:\ntwo dogs\n\nAssistant:\nzwei Hunde{END}\n\nUser:\nred cats\n\n"
        f"Assistant:\nrote Katzen{END}",
        [f"zwei Hunde{END}", f"rote Katzen{END}"],
    )


def test_long_rows_lose_old_turns_then_text_but_never_the_template(llama):
    rows = [CHAT, messages("dogs " * 200, "zwei"), messages("two", "Hunde " * 50), messages("two", "zwei")]
    data = prepare(llama, rows, max_length=45, max_target_length=6)
    (shorter, replies), (cut, _), (_, [unfinished]) = (read_and_learnt(data, row) for row in range(3))
    assert shorter.startswith("<|im_start|>system\nBe brief.")
    assert replies == [f"rote Katzen{END}", f"spielen{END}"]
    assert cut.endswith(f"dogs{END}\n<|im_start|>assistant\nzwei{END}")
    assert unfinished.split() == ["Hunde"] * 6
    info = data.splits["train"].info
    assert (info.truncated, info.longest["input_ids"], sorted(info.notes.values())) == (3, 45, [1, 2])
    with pytest.raises(wenxin_x.ConfigError, match="no room for text beside the 8 tokens"):
        prepare(llama, rows[3:], max_length=6)


def test_a_conversation_that_the_template_refuses_is_named(tmp_path):
    rows = [messages("two", "zwei"), [*messages("red"), *messages("two", "zwei")]]
    with pytest.raises(wenxin_x.DataError, match=r"<list>:2: .*Roles must alternate"):
        prepare(tiny_decoder(tmp_path, template=TEMPLATES["brackets"]), rows)


def test_a_broken_template_is_blamed_and_not_the_data(tmp_path):
    with pytest.raises(wenxin_x.ConfigError, match=r"chat template of .* cannot spell"):
        wenxin_x.load(tiny_decoder(tmp_path, template="{% if %}"))


def test_the_template_and_the_roles_are_in_the_key(llama, tmp_path):
    other = Path(shutil.copytree(llama, tmp_path / "other"))
    rows, respoken = [messages("a", "b", "c", "d")], [messages("c", "d", system="a\nb")]
    assert prepare(other, rows).key == prepare(llama, rows).key != prepare(llama, respoken).key
    (other / "chat_template.jinja").write_text(TEMPLATES["names"])
    assert prepare(other, rows).key != prepare(llama, rows).key
    # A model that knows no roles reads the same lines from both, also with a chat model's tokenizer.
    borrowed = [prepare("seq2seq", each, tokenizer=str(llama)) for each in (rows, respoken)]
    assert borrowed[0].key == borrowed[1].key
    assert borrowed[0].preprocessor.chat is None


@pytest.mark.parametrize(
    ("source", "target", "model"),
    [
        ("Two green dogs", "Zwei grüne Hunde", "google-t5/t5-small"),
        ("今天下雨了", "下雨", "Qwen/Qwen3-0.6B"),
        ("Two dogs", "两只狗", "Qwen/Qwen3-0.6B"),
        ("Две собаки", "Two dogs", "Qwen/Qwen3-0.6B"),
        ("Two small dogs", "Dwa małe psy", "Qwen/Qwen3-0.6B"),
    ],
)
def test_the_default_model_has_the_datas_language(monkeypatch, caplog, source, target, model):
    monkeypatch.setattr("wenxin_x.dataset.chat.find_model_file", lambda *_: None)  # the hub is not asked
    with caplog.at_level(logging.INFO, "wenxin_x"):
        dataset = open_dataset("generation", data=[(source, target)] * 3)
    assert dataset._task_info().defaults.model == dataset._settings.tokenizer == model
    assert (f"The model is {model}" in caplog.text) == ("Qwen" in model)


def test_check_audits_the_model_that_train_would_take(monkeypatch, llama):
    def audited():
        return open_for_audit("generation", data=[("Two dogs", "两只狗")] * 3)._settings

    monkeypatch.setattr("wenxin_x.dataset.base.MULTILINGUAL_WRITER", str(llama))
    assert (audited().tokenizer, audited().allow_unknown_targets) == (str(llama), True)
    monkeypatch.setattr("wenxin_x.dataset.chat.find_model_file", lambda *_: None)
    assert audited().tokenizer == "google-t5/t5-small"


@pytest.mark.parametrize(("end", "first"), [("\r", "two"), ("\n", "two " * 20_000)], ids=["returns", "long"])
def test_bare_lists_of_messages_stay_apart_and_check_shows_their_roles(llama, tmp_path, end, first):
    rows = [messages(first, "zwei"), CHAT]
    (path := tmp_path / "chats.txt").write_text(end.join(map(json.dumps, rows)) + end, newline="")
    options = "check", "--task", "generation", "--data", path, "--model", llama, "--dev-fraction", 0
    _, second = cli_json(*options)["splits"]["train"]["first_examples"]
    assert (second["turns"], second["target"]) == (CHAT[:-1], ["spielen"])
    assert "system: 'Be brief.', user: 'two dogs', assistant: 'zwei Hunde', ..." in cli(*options).stdout


@pytest.mark.paddle
def test_user_messages_with_no_other_turn_are_separate_inputs(llama):
    model = wenxin_x.load(llama, max_new_tokens=3)
    assert model.predict([*messages("two"), *messages("red")]) == model.predict(["two", "red"])


@pytest.mark.paddle
def test_scoring_a_model_does_not_choose_another(llama, caplog):
    with caplog.at_level(logging.INFO, "wenxin_x"):
        wenxin_x.load(llama, max_new_tokens=1).evaluate([("Two dogs", "两只狗")])
    assert "The model is" not in caplog.text


def test_what_a_turn_holds_beside_its_text_is_counted(llama):
    question, reply = messages("two", "zwei")
    rows = [
        [question, {"role": "function_call", "content": '{"name": "count"}'}, reply],
        [question, reply | {"reasoning_content": "Two is zwei."}],
        [question, reply | {"weight": 0}],
        [question, reply | {"weight": 1, "tool_calls": None, "reasoning_content": ""}],
    ]
    data = prepare(llama, rows)
    assert read_and_learnt(data, 0) == read_and_learnt(data, 3)
    assert list(data.splits["train"].info.notes.values()) == [1, 1, 1]


def test_the_first_stored_format_still_spells_as_it_did():
    stored = json.loads((Path(__file__).parent / "version1/preprocessor.json").read_bytes())
    chat = ChatFormat.from_json(stored["chat"])
    assert chat.end_ids == (2,)
    assert (
        chat.spell([Turn("user", "two")], ask=True) == f"<|im_start|>user\ntwo{END}\n<|im_start|>assistant\n"
    )
