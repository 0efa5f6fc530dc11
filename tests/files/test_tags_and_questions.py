import json
import tracemalloc

import pytest

from tests.files.reading import json_lines, rows, sources, squad
from wenxin_x.data.examples import Answer, Rejected

PASSAGE = "上海很大，我住在上海。"


def tagged(example):
    return [
        (example.text[start:end], tag)
        for (start, end), tag in zip(example.words, example.target, strict=True)
    ]


def ask(text, start, **extra):
    return {"id": "q7", "question": "哪里？", "answers": [{"text": text, "answer_start": start}], **extra}


def test_windows_line_ends_do_not_reach_the_tags(write):
    examples = rows("tagging", write("a.txt", "京\tB-LOC\r\n\r\n好\tO\r\n"))
    assert [(row.text, row.target, row.line) for row in examples] == [
        ("京", ("B-LOC",), 1),
        ("好", ("O",), 3),
    ]


def test_words_are_joined_by_spaces_and_characters_by_nothing(write):
    content = "New B-LOC\n# O\n \t\n去 O\n\u3000 O\n  O\n京 S-LOC\n"
    english, chinese = rows("tagging", write("a.txt", content))
    assert (english.text, chinese.text) == ("New #", "去\u3000 京")
    assert tagged(chinese) == [("去", "O"), ("\u3000", "O"), (" ", "O"), ("京", "S-LOC")]


def test_a_word_without_a_tag_rejects_only_its_sentence(write):
    good, bad, last = rows("tagging", write("a.conll", "word tag\na O\n\nb O\nc\n\nd O\n"))
    assert (good.text, last.text) == ("a", "d")
    assert isinstance(bad, Rejected)
    assert bad.line == 5


def test_conllu_leaves_out_comments_ranges_and_empty_nodes(write):
    words = [("1-2", "can't", "_"), ("1", "ca", "AUX"), ("2", "n't", "PART"), ("2.1", "go", "VERB")]
    lines = ["\t".join((n, form, "_", tag, f"x{tag}", *"_____")) for n, form, tag in words]
    path = write("a.conllu", "\n".join(["# sent_id = s1", "# free comment", *lines]))
    (example,) = rows("tagging", path)
    assert (example.id, tagged(example)) == ("s1", [("ca", "AUX"), ("n't", "PART")])
    assert rows("tagging", path, label="xpos")[0].target == ("xAUX", "xPART")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", json_lines({"tokens": ["去", "北", "京"], "ner_tags": ["O", "B-LOC", "I-LOC"]})),
        ("a.jsonl", json_lines({"text": "去北京", "label": {"LOC": {"北京": [[1, 2]]}}})),
        ("a.jsonl", json_lines({"text": "去北京", "entities": [{"start": 1, "end": 3, "label": "LOC"}]})),
        ("a.jsonl", json_lines({"text": "去北京", "label": [[1, 3, "LOC"]]})),
        ("a.tsv", "去\x02北\x02京\tO\x02B-LOC\x02I-LOC\n"),
        ("a.tsv", "去 北 京\tO B-LOC I-LOC\n"),
        ("a.tsv", "text\tlabel\n去 北 京\tO B-LOC I-LOC\n"),
        ("a.csv", "text,tags\n去北京,O B-LOC I-LOC\n"),
        ("a.csv", "tokens,ner_tags\n去$%$北$%$京,O$%$B-LOC$%$I-LOC\n"),
    ],
)
def test_every_layout_of_tags_gives_the_same_example(write, name, content):
    (example,) = rows("tagging", write(name, content))
    assert (example.text, tagged(example)) == ("去北京", [("去", "O"), ("北", "B-LOC"), ("京", "I-LOC")])


def test_spans_in_english_tag_words_of_the_untouched_text(write):
    record = {"text": "Hi,  New Yorkers!", "entities": [[5, 13, "LOC"]]}
    (example,) = rows("tagging", write("a.jsonl", json_lines(record)))
    assert example.text == record["text"]
    assert tagged(example)[1:5] == [(",", "O"), ("New", "B-LOC"), ("York", "I-LOC"), ("ers", "O")]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"tokens": ["a", "b"], "tags": ["O"]}, "2 words have 1 tags"),
        ({"text": "去北京", "label": {"LOC": {"北京": [[0, 1]]}}}, "does not fit"),
        ({"text": "去北京", "label": [[0, 3, "A"], [1, 2, "B"]]}, "overlaps"),
        ({"text": "去北京", "label": [{"from": 1}]}, "cannot read the spans"),
    ],
)
def test_tags_that_do_not_fit_their_text_are_rejected(write, record, reason):
    assert reason in rows("tagging", write("a.jsonl", json_lines(record)))[0].reason


def test_a_wrong_offset_is_reported_by_question_id(write):
    (fault,) = rows("reading", write("a.json", squad(PASSAGE, ask("上海", 7))))
    assert "q7" in fault.reason
    assert "repair_answers" in fault.fix
    assert not fault.expected


def test_repair_takes_the_nearest_match_and_is_counted(write):
    path = write("a.json", squad(PASSAGE, ask("上海", 7), ask("上海", 1)))
    source = sources("reading", path, repair_answers=True)["train"]
    for _ in range(2):
        assert [row.target for row in source] == [(Answer("上海", 8),), (Answer("上海", 0),)]
        assert source.notes == {"answer offsets repaired": 2}


def test_evaluation_only_counts_a_wrong_offset(write):
    source = sources("reading", {"dev": write("a.json", squad(PASSAGE, ask("上海", 7)))})["dev"]
    assert [row.target for row in source] == [(Answer("上海", -1),)]
    assert source.notes.total() == 1


def test_unanswerable_is_not_unlabelled(write):
    path = write("a.json", squad(" 上海 ", ask("上海", 1, is_impossible=True), {"question": "?"}))
    impossible, hidden = rows("reading", {"test": path}, "test")
    assert (impossible.text, impossible.target, hidden.target) == (" 上海 ", (), None)


@pytest.mark.parametrize(
    "answers",
    [
        {"answers": {"text": ["上海"], "answer_start": [8]}},
        {"answers": ["上海"], "answer_starts": [8]},
        {"answer": "上海", "answer_start": "8"},
    ],
)
def test_flat_questions(write, answers):
    (example,) = rows(
        "reading", write("a.jsonl", json_lines({"context": PASSAGE, "question": "哪里？", **answers}))
    )
    assert (example.text_pair, example.target) == ("哪里？", (Answer("上海", 8),))


def test_answers_under_another_key_do_not_pass_for_none(write):
    record = {"context": PASSAGE, "question": "哪里？", "answers": {"texts": ["上海"]}}
    assert "have no text" in rows("reading", write("a.jsonl", json_lines(record)))[0].reason


def test_a_large_json_file_is_never_held_whole(write):
    paragraphs = [{"context": "word " * 400, "qas": [ask("word", 0)]}] * 4000
    path = write("a.json", json.dumps({"data": [{"paragraphs": paragraphs}]}))
    source = sources("reading", path)["train"]
    next(iter(source))  # imports are not what is measured
    tracemalloc.start()
    count = sum(row.target == (Answer("word", 0),) for row in source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 4000
    assert peak < path.stat().st_size / 5
