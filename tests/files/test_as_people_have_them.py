"""Tables that are easy to misread, or to refuse."""

import json
import logging

import datasets
import numpy as np
import pandas as pd
import pytest

from tests.files.reading import json_lines, labelled, rows
from tests.support import cli, cli_json
from wenxin_x.data.corrections import ReadingCorrected, watching_for_corrections
from wenxin_x.data.examples import Answer, Rejected
from wenxin_x.dataset import CLSBaseDataset, RegressionBaseDataset
from wenxin_x.dataset.inputs import read_inputs
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning

TEAMS = [("slow van", "delivery"), ("rude", "staff"), ("lost box", "delivery"), ("no reply", "staff")]
TEAM_ROWS = "".join(f"{text},{team}\n" for text, team in TEAMS)
BY_NUMBER = {"text": "1", "label": "2"}


def targets(task, path, **options):
    return [row.target for row in rows(task, path, **options)]


def checked_labels(*arguments):
    report = cli_json("check", "--tokenizer", "raw", "--dev-fraction", "0", *arguments)
    return report["splits"]["train"]["labels"]


def trained_task(path, **options):
    dataset = CLSBaseDataset(path, **options)
    dataset._sources()
    return dataset._task_info()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", json_lines({"text": "a", "labels": [1, 0, 0]}, {"text": "b", "labels": [0, 1, 1]})),
        (
            "a.json",
            '[{"text": "a", "labels": [1.0, 0.0, 0.0]}, {"text": "b", "labels": [false, true, true]}]',
        ),
        ("a.csv", 'text,labels\na,"[1, 0, 0]"\nb,[0. 1. 1.]\n'),
        ("a.tsv", "text\tlabels\na\t1 0 0\nb\t0,1,1\n"),
    ],
)
def test_vectors_of_zeros_and_ones_are_positions(write, name, content):
    path = write(name, content)
    assert targets("multilabel", path) == [("0",), ("1", "2")]
    assert targets("multilabel", path, labels="late,rude,lost") == [("late",), ("rude", "lost")]
    with pytest.raises(DataError, match=r"vectors of 3.*2 labels"):
        rows("multilabel", path, labels="late,rude")


def test_lists_of_the_labels_0_and_1_are_not_vectors(write):
    path = write("a.tsv", "text\tlabels\na\t0,1\nb\t1\nc\t0,1\n")
    assert targets("multilabel", path) == [("0", "1"), ("1",), ("0", "1")]


def test_a_vector_of_another_length_is_malformed(write):
    last = rows("multilabel", write("a.tsv", "text\tlabels\na\t1 0 0\nb\t0 1 1\nc\t0 1\n"))[-1]
    assert (last.line, "not 3 zeros and ones" in last.reason) == (4, True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,late,rude\nslow van,1,0\nboth,1.0,TRUE\nfine,,0\n"),
        ("a.csv", "文本,late,rude\nslow van,是,否\nboth,x,√\nfine,,\n"),
        (
            "a.jsonl",
            json_lines(
                {"text": "slow van", "late": 1, "rude": 0},
                {"text": "both", "late": True, "rude": 1.0},
                {"text": "fine", "late": None},
            ),
        ),
    ],
)
def test_a_column_a_label(write, name, content):
    path = write(name, content)
    assert targets("multilabel", path, label=["late", "rude"]) == [("late",), ("late", "rude"), ()]
    assert checked_labels("--task", "multilabel", "--data", path, "--label", "late", "--label", "3") == {
        "late": 2,
        "rude": 1,
    }


def test_label_columns_may_hold_the_labels_themselves(write):
    path = write("a.csv", "text,first,second\na,late,rude\nb,lost,\n")
    assert targets("multilabel", path, label=["first", "second"]) == [("late", "rude"), ("lost",)]


def test_label_columns_that_cannot_be_read_are_named(write):
    path = write("a.csv", "text,late,rude\na,1,0\nb,1,0.7\n")
    assert "'rude' holds '0.7'" in rows("multilabel", path, label=["late", "rude"])[1].reason
    with pytest.raises(DataError, match="looked for 'lost'"):
        rows("multilabel", path, label=["late", "lost"])
    with pytest.raises(ConfigError, match="give --label once"):
        RegressionBaseDataset(path, label=["late", "rude"])


def test_several_label_columns_are_levels_of_one_label(write):
    path = write("a.csv", "text,area,topic\na,money,refund\nb,other,\nc,in/out,a/b\nd,,refund\n")
    *found, gap = rows("classification", path, label=["area", "topic"])
    assert [example.target for example in found] == ["money/refund", "other", "in\uff0fout/a/b"]
    assert "'area' is empty" in gap.reason


def test_whole_numbers_split_at_spaces(write):
    path = write("a.tsv", "text\tlabel\na\t3 7\nb\tcard lost\nc\ttop 10, 3\n")
    assert targets("multilabel", path) == [("3", "7"), ("card lost",), ("top 10", "3")]


def test_every_other_label_separator_is_named(write):
    path = write("a.tsv", "text\tlabel\na\t慢、贵\nb\t贵|旧\nc\t慢;旧\n")
    with pytest.warns(WenxinXWarning, match="replace it with ','") as caught:
        rows("multilabel", path)
    assert {str(each.message).split("'")[1] for each in caught} == {*"、|;"}


def test_flag_columns_under_classification_point_to_multilabel(write):
    path = write("a.csv", "text,late,rude\na,1,0\nb,0,1\n")
    with pytest.warns(WenxinXWarning, match="--task multilabel"):
        assert targets("classification", path, label=["late", "rude"]) == ["1/0", "0/1"]


def test_another_label_separator_is_suggested_and_taken(write):
    path = write("a.tsv", "text\tlabel\na\t慢、贵\nb\t贵\n")
    with pytest.warns(WenxinXWarning, match="--label-separator '、'"):
        rows("multilabel", path)
    assert checked_labels("--task", "multilabel", "--data", path, "--label-separator", "、") == {
        "慢": 1,
        "贵": 2,
    }


@pytest.mark.parametrize(
    "printed",
    [
        str,
        json.dumps,
        lambda items: str(np.array(items)),
        lambda items: repr(np.array(items)),
        lambda items: repr(np.array(items, object)),
        lambda items: str(list(np.array(items))),
        lambda items: str(tuple(items)),
    ],
)
def test_lists_as_python_and_numpy_print_them(tmp_path, printed):
    words, tags = ["It's", '"wet",', "in", "Oslo"] * 9, ["O", "O", "O", "B-LOC"] * 9
    pd.DataFrame({"tokens": [printed(words)], "ner_tags": [printed(tags)]}).to_csv(tmp_path / "a.csv")
    assert labelled("tagging", tmp_path / "a.csv") == [(" ".join(words), tuple(tags))]


@pytest.mark.parametrize(
    ("task", "record", "target"),
    [
        ("multilabel", {"text": "a", "labels": [3, 17]}, ("3", "17")),
        ("generation", {"source": "a", "references": ["b c", "d"]}, ("b c", "d")),
        (
            "reading",
            {"context": "a b b", "question": "?", "answers": {"text": ["b"], "answer_start": [4]}},
            (Answer("b", 4),),
        ),
    ],
)
def test_lists_as_datasets_prints_them(tmp_path, task, record, target):
    datasets.Dataset.from_list([record]).to_csv(tmp_path / "a.csv")
    assert targets(task, tmp_path / "a.csv") == [target]


def test_a_list_that_numpy_shortened_is_malformed(write):
    (row,) = rows("multilabel", write("a.csv", f"text,labels\na,{np.arange(2000)}\n"))
    assert "'...'" in row.reason


@pytest.mark.parametrize(
    "content",
    [
        "\ufefftext,label\r\ngood,up\r\n\ufefftext,label\r\nbad,down",
        '\ufeff"text","label"\n"good","up"\n\ufeff"text","label"\n"bad","down"\n',
        "text,label\ngood,up\nText,Label,\nbad,down\n",
        "\ufeffgood,up\n\ufeffbad,down\n",
    ],
)
def test_two_joined_exports_are_their_rows(write, content):
    assert labelled("classification", write("a.csv", content)) == [("good", "up"), ("bad", "down")]


def test_joined_exports_with_a_header_of_unknown_names(write):
    path = write("a.csv", ("\ufeffWhat went wrong?,Team (final)\n" + TEAM_ROWS) * 2)
    assert labelled("classification", path, **BY_NUMBER) == TEAMS * 2
    copies = write("b.csv", "good,Up\nbad,down\n" * 5)
    assert len(rows("classification", copies, **BY_NUMBER)) == 10


def test_a_list_of_labels_without_quotes(write):
    path = write("a.tsv", "text\tlabels\na\t[late, card lost]\nb\t[late]\n")
    assert targets("multilabel", path) == [("late", "card lost"), ("late",)]


def test_joined_exports_with_columns_in_another_order_are_refused(write):
    with pytest.raises(DataError, match=r"a.csv:3: .*another order"):
        rows("classification", write("a.csv", "text,label\ngood,up\nlabel,text\ndown,bad\n"))


@pytest.mark.parametrize(
    "top", ["What went wrong?,Team (final)\n", "问题,部门\n", "issue,team\n", "Survey,\n\nissue,team\n"]
)
def test_a_header_of_unknown_names_above_numbered_columns(write, caplog, top):
    path = write("a.csv", top + TEAM_ROWS)
    with caplog.at_level(logging.INFO, "wenxin_x"):
        assert labelled("classification", path, **BY_NUMBER) == TEAMS
    assert "as the header" in caplog.text
    task = trained_task(path, **BY_NUMBER)
    for inputs in (path, write("b.csv", top + "slow van,\n")):
        for options in ({}, {"text": "1"}):
            assert next(read_inputs(inputs, task, **options)).text == "slow van"


@pytest.mark.parametrize("options", [{"text": "1"}, {"header": True}])
def test_a_short_dev_file_has_the_header_that_train_has(write, options):
    train, dev = write("a.csv", "issue,team\n" + TEAM_ROWS), write("b.csv", "issue,team\nlate,delivery\n")
    assert labelled("classification", train, "dev", dev=dev, **options) == [("late", "delivery")]
    assert [example.text for example in read_inputs(dev, trained_task(train, **options))] == ["late"]

    assert labelled("classification", train, "dev", dev=dev, text="1") == [("late", "delivery")]


def test_a_first_row_with_a_rare_label_is_not_a_header(write):
    first = ("The box came open.", "packing")
    path = write("a.csv", ",".join(first) + "\n" + TEAM_ROWS)
    assert labelled("classification", path, **BY_NUMBER) == [first, *TEAMS]
    late = write("b.csv", "torn,packing\n" + TEAM_ROWS * 60 + "wet,packing\n")
    assert labelled("classification", late, **BY_NUMBER)[0] == ("torn", "packing")


def test_what_was_inferred_of_a_header_is_said_once(write):
    path = write("a.csv", "issue,team\n" + TEAM_ROWS)
    options = ("--tokenizer", "raw", "--text", "1", "--label", "2")
    assert (
        cli("check", "--task", "classification", "--data", path, *options).stderr.count("as the header") == 1
    )


def test_header_and_no_header_settle_doubt(write):
    path = write("a.csv", "torn,packing\n" + TEAM_ROWS)
    check = ("--task", "classification", "--data", path)
    assert "packing" in checked_labels(*check, "--text", "1", "--label", "2", "--no-header")
    assert checked_labels(*check, "--header") == {"delivery": 2, "staff": 2}
    inputs = read_inputs(write("a.txt", "Feedback\nlate\n"), trained_task(path), header=True)
    assert [example.text for example in inputs] == ["late"]


@pytest.mark.parametrize("delimiter", ["_!_", "|||", "::"])
def test_a_long_delimiter_is_suggested_taken_and_remembered(write, delimiter):
    lines = [("1", "sport", '"a late goal'), ("2", "money", "rates, again")]
    path = write("a.txt", "".join(delimiter.join(cells) + "\n" for cells in lines))
    columns = {"text": "3", "label": "2"}
    for options in ((), ("--text", "3", "--label", "2")):
        refused = cli("check", "--task", "classification", "--data", path, "--tokenizer", "raw", *options)
        assert f"--delimiter '{delimiter}'" in refused.stderr
    assert labelled("classification", path, delimiter=delimiter, **columns) == [(c, b) for _, b, c in lines]
    task = trained_task(path, delimiter=delimiter, **columns)
    assert [example.text for example in read_inputs(path, task)] == [text for *_, text in lines]
    assert [example.text for example in read_inputs(write("b.txt", "plain\n"), task)] == ["plain"]


def test_a_long_delimiter_in_csv_keeps_to_the_quotes(write):
    path = write("a.csv", 'text||label\n"a||b"||up\n')
    assert labelled("classification", path, delimiter="||") == [("a||b", "up")]


@pytest.mark.parametrize("header", ["text;score\n", ""])
def test_a_decimal_comma_in_a_semicolon_file(write, header):
    path = write("a.csv", header + "a;3,5\nb;-0,25\nc;1.234,5\nd;1,234\n")
    assert labelled("regression", path) == [("a", 3.5), ("b", -0.25), ("c", 1234.5), ("d", 1.234)]


def test_scores_as_people_type_them_and_a_row_of_totals(write):
    path = write("a.csv", "text,score\na,\u22120.5\nb,\uff13\uff0e\uff15\nc,1\n")
    assert targets("regression", path) == [-0.5, 3.5, 1.0]
    summed = write("b.csv", "text,score\na,1.5\nb,2\nmean,0\nTotal,3.5\n")
    assert labelled("regression", summed) == [("a", 1.5), ("b", 2.0), ("mean", 0.0)]


def test_a_space_after_every_comma_belongs_to_it(write):
    path = write("a.csv", "".join(f"{team}, {text}\n" for text, team in TEAMS))
    assert labelled("classification", path) == TEAMS


@pytest.mark.parametrize("content", ["a;2.5\nb;1,234\n", "a;2,5\nb;1.234\n"])
def test_a_score_that_may_count_thousands_is_malformed(write, content):
    good, doubtful = rows("regression", write("a.csv", "text;score\n" + content))
    assert good.target == 2.5
    assert isinstance(doubtful, Rejected)


@pytest.mark.parametrize("spell", [str, float, lambda number: f"{number}.0"])
def test_offsets_as_text_or_with_a_point(write, spell):
    span = {"text": "Rain in Oslo", "entities": [[spell(8), spell(12), "LOC"]]}
    assert targets("tagging", write("a.jsonl", json_lines(span))) == [("O", "O", "B-LOC")]
    question = {"context": "a b b", "question": "?", "answers": [{"text": "b", "answer_start": spell(4)}]}
    assert targets("reading", write("b.jsonl", json_lines(question))) == [(Answer("b", 4),)]


@pytest.mark.parametrize("encoding", ["gbk", "gb2312", "cp936"])
def test_a_gb18030_character_under_gbk_names_gb18030(write, encoding):
    path = write("a.tsv", "好\t1\n\U00020bb7野家\t0\n", "gb18030")
    with pytest.raises(DataError, match=r"a.tsv:2: .*\nFix: .*--encoding gb18030"):
        rows("classification", path, encoding=encoding)


def test_yelp_as_the_hub_names_its_stars():
    stars = datasets.ClassLabel(names=["1 star", "2 star", "3 stars", "4 stars", "5 stars"])
    hub = datasets.Dataset.from_dict({"label": [0, 1, 4], "text": list("abc")}).cast_column("label", stars)
    assert targets("yelp_full", hub) == ["1", "2", "5"]


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("multi30k", {}),
        ("generation", {"text": "translation.en", "label": "translation.de"}),
        ("generation", {"text": "translation.en"}),
    ],
)
def test_a_nested_translation_column(write, task, options):
    record = {"translation": {"de": "eins", "en": "one"}}
    for data in (datasets.Dataset.from_list([record]), write("a.jsonl", json_lines(record))):
        assert labelled(task, data, **options) == [("one", ("eins",))]


def test_a_nested_translation_column_needs_its_direction():
    with pytest.raises(DataError, match=r"'translation.de', 'translation.en'.*\nFix: .*--text"):
        rows("generation", [{"translation": {"de": "eins", "en": "one"}}])


def test_e2e_as_the_hub_names_its_columns():
    hub = [{"meaning_representation": "name[Aroma]", "human_reference": "It is called Aroma."}]
    assert labelled("e2e_nlg", hub) == [("name[Aroma]", ("It is called Aroma.",))]


@pytest.mark.parametrize(
    ("task", "misread", "right", "options"),
    [
        ("multilabel", "text,label\na,1 0 0\n", 'text,label\na,"0,1"\nb,1\n', {}),
        ("multilabel", "text,label\na,3 7\n", "text,label\na,card lost\n", {}),
        ("multilabel", "text,label\na,['x' 'y']\n", "text,label\na,\"['x', 'y']\"\n", {}),
        ("classification", "text,label\na,b\n\ufefftext,label\n", "\ufefftext,label\na,b\ntext,label\n", {}),
        ("classification", "issue,team\n" + TEAM_ROWS, "issue,stars\na,1\nb,2\n", BY_NUMBER),
        ("regression", "a;3,5\n", "a;3.5\n", {}),
    ],
)
def test_only_a_corrected_reading_is_marked_for_a_new_key(write, task, misread, right, options):
    right, misread = write("a.csv", right), write("b.csv", misread)
    with watching_for_corrections():
        rows(task, right, **options)
        with pytest.raises(ReadingCorrected):
            rows(task, misread, **options)
