import pytest

from tests.files.reading import json_lines, squad
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.dataset.inputs import read_inputs
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.errors import DataError


def task(name, **options):
    return dataset_class(name)("sample", **options)._task_info()


@pytest.mark.parametrize(
    ("name", "file", "content", "texts"),
    [
        ("classification", "a.txt", "好\n\n\u3000\n", ["好", "", "\u3000"]),
        ("classification", "a.txt", 'text\n"Yes, sir\na\tb\nlast', ["text", '"Yes, sir', "a\tb", "last"]),
        ("classification", "a.tsv", "text\none\n\ntwo\n", ["one", "", "two"]),
        ("classification", "a.csv", 'text\nYes, sir\n"a ""b"""\nc\n', ["Yes, sir", 'a "b"', "c"]),
        ("classification", "a.csv", "id,text,label\n1,,x\n2,b,\n", ["", "b"]),
        ("classification", "a.json", '["one", ""]', ["one", ""]),
        ("classification", "a.jsonl", json_lines({"text": None}, {"text": "b", "label": [1]}), ["", "b"]),
        ("cola", "dev.tsv", "x1\t1\t\tOne.\nx1\t0\t*\tTwo.", ["One.", "Two."]),
        ("cola", "test.tsv", "index\tsentence\n0\tOne.\n", ["One."]),
        ("cola", "a.txt", "One, two.\nThree, four.\n", ["One, two.", "Three, four."]),
        ("tagging", "a.txt", "Anna left\nBo came\n\n", ["Anna left", "Bo came", ""]),
        ("tagging", "a.txt", "Anna B-PER\nleft O\n\nBo B-PER\n", ["Anna left", "Bo"]),
        ("cluener", "a.json", json_lines({"text": "去北京"}, {"text": ""}), ["去北京", ""]),
        ("e2e_nlg", "a.csv", "mr,ref\na,x\na,y\n", ["a", "a"]),
        ("multi30k", "val.en.gz", "One.\nTwo.\n", ["One.", "Two."]),
        ("ag_news", "a.csv", '"3","Title","Body"\n', ["Title. Body"]),
        ("ag_news", "a.txt", "Plain news\n", ["Plain news"]),
        ("goemotions", "a.txt", '"Hi," he said\n"open\nthird\n', ['"Hi," he said', '"open', "third"]),
    ],
)
def test_one_example_for_each_input(write, name, file, content, texts):
    assert [example.text for example in read_inputs(write(file, content), task(name))] == texts


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("pair", "a.tsv", "first\tsecond\n"),
        ("lcqmc", "a.tsv", "first\tsecond\t1\n"),
        ("stsb", "a.txt", "first\tsecond\n"),
        ("mrpc", "a.csv", "text_a,text_b\nfirst,second\n"),
        ("squad", "a.json", squad("first", {"question": "second", "answers": [{"text": "x"}]})),
        ("reading", "a.tsv", "question\tcontext\nsecond\tfirst\n"),
    ],
)
def test_both_texts_are_read(write, name, file, content):
    (example,) = read_inputs(write(file, content), task(name))
    assert (example.text, example.text_pair) == ("first", "second")


def test_ids_are_kept(write):
    path = write("a.jsonl", json_lines({"id": 9, "text": "a"}, {"id": "007", "text": "b"}))
    assert [example.id for example in read_inputs(path, task("classification"))] == [9, "007"]


def test_the_training_columns_are_remembered_but_not_required(write):
    trained = task("classification", text="body", label="stars")
    both = write("a.csv", "text,body\nother,mine\n")
    assert next(read_inputs(both, trained)).text == "mine"
    assert next(read_inputs(both, trained, text="text")).text == "other"
    assert next(read_inputs(write("b.csv", "id,text\n1,usual\n"), trained)).text == "usual"
    numbered = task("classification", text="3", label="1")
    assert next(read_inputs(write("c.tsv", "1\tx\tthird\n"), numbered)).text == "third"


def test_a_users_declared_layout_travels_with_the_task(write):
    class Tickets(CLSBaseDataset):
        column_names = ("queue", "day", "body")
        text, label = "body", "queue"

    assert next(read_inputs(write("a.tsv", "it\tmon\thelp\n"), Tickets()._task_info())).text == "help"


def test_a_malformed_row_is_an_error_not_a_gap(write):
    inputs = read_inputs(write("a.tsv", "id\ttext\n1\ta\n2\tb\tc\n"), task("classification"))
    with pytest.raises(DataError, match=r"a.tsv:3: expected 2 columns.*\nFix: "):
        list(inputs)


def test_a_missing_file_is_refused_at_once(tmp_path):
    with pytest.raises(DataError, match="no such file"):
        read_inputs(tmp_path / "a.txt", task("cola"))
