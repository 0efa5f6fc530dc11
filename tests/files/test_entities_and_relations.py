"""Entities and relations in every spelling, read through the data set classes."""

import csv
import io
import json

import pytest

import wenxin_x
from tests.files.reading import json_lines, rows, sources
from tests.support import cli, cli_json
from wenxin_x import DataError
from wenxin_x.data.annotations import annotation_of
from wenxin_x.data.examples import Rejected
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.inputs import read_inputs

TEXT = "Ann joined Oslo Bank"
WORDS = TEXT.split()
ENTITIES = [(0, 3, "PER"), (11, 15, "LOC"), (11, 20, "ORG")]
TRIPLES = [((0, 3), "works for", (11, 20)), ((11, 20), "is in", (11, 15))]
NAMED = [{"start": start, "end": end, "label": label} for start, end, label in ENTITIES]
COUNTED = [
    {"start": a, "end": b, "type": kind} for a, b, kind in ((0, 1, "PER"), (2, 3, "LOC"), (2, 4, "ORG"))
]
BY_INDEX = [{"head": 0, "tail": 2, "type": "works for"}, {"head": 2, "tail": 1, "type": "is in"}]
STRINGS = [["Ann", "works for", "Oslo Bank"], ["Oslo Bank", "is in", "Oslo"]]
DOCCANO = {
    "entities": [
        {"id": key, "start_offset": start, "end_offset": end, "label": label}
        for key, (start, end, label) in zip((2, 1, 7), ENTITIES, strict=True)
    ],
    "relations": [
        {"id": 1, "from_id": 2, "to_id": 7, "type": "works for"},
        {"id": 2, "from_id": 7, "to_id": 1, "type": "is in"},
    ],
}


def understood(example):
    entities, relations = annotation_of(example.target)
    assert all(example.text[each.start : each.end] == each.text for each in entities if not each.is_absent)
    return [each[:3] for each in entities], [(one[:2], label, other[:2]) for one, label, other in relations]


def read(write, record, task="relations"):
    [example] = rows(task, write("a.jsonl", json_lines(record)))
    assert not isinstance(example, Rejected), example
    return understood(example)


def spo(*values):
    return dict(zip(("subject", "subject_type", "predicate", "object", "object_type"), values, strict=True))


def region(key, start, end, label):
    value = {"start": start, "end": end, "text": TEXT[start:end], "labels": [label]}
    return {"id": key, "from_name": "label", "to_name": "text", "type": "labels", "value": value}


def arrow(one, other, direction, *labels):
    return {"from_id": one, "to_id": other, "type": "relation", "direction": direction, "labels": labels}


def studio(*arrows):
    regions = [region(key, *each) for key, each in zip("abc", ENTITIES, strict=True)]
    return {"id": 1, "data": {"text": TEXT}, "annotations": [{"result": [*arrows, *regions]}]}


TYPED = {
    "characters": {"text": TEXT, "entities": NAMED, "relations": BY_INDEX},
    "SpERT": {"tokens": WORDS, "entities": COUNTED, "relations": BY_INDEX},
    "text and words": {"text": TEXT, "tokens": WORDS, "entities": COUNTED, "relations": BY_INDEX},
    "text, words, characters": {"text": TEXT, "tokens": WORDS, "entities": NAMED, "relations": BY_INDEX},
    "lists": {"text": TEXT, "entities": ENTITIES, "relations": [[0, 2, "works for"], [2, 1, "is in"]]},
    "numbers retyped": {
        "text": TEXT,
        "entities": [[0.0, 3.0, "PER"], ["11", "15", "LOC"], [11, 20, "ORG"]],
        "relations": [[0.0, 2.0, "works for"], {"head": "2", "tail": 1.0, "type": "is in"}],
    },
    "strings beside offsets": {"text": TEXT, "entities": NAMED, "triples": STRINGS},
    "strings with types": {
        "text": TEXT,
        "entities": {"PER": ["Ann"], "LOC": ["Oslo"], "ORG": ["Oslo Bank"]},
        "relations": STRINGS,
    },
    "quoted words": {
        "text": TEXT,
        "entities": [each | {"text": " ".join(WORDS[each["start"] : each["end"]])} for each in COUNTED],
        "relations": BY_INDEX,
    },
    "DuIE 1": {
        "text": TEXT,
        "spo_list": [
            spo("Ann", "PER", "works for", "Oslo Bank", "ORG"),
            spo("Oslo Bank", "ORG", "is in", "Oslo", "LOC"),
        ],
    },
    "DuIE 2": {
        "text": TEXT,
        "spo_list": [
            spo("Ann", "PER", "works for", {"@value": "Oslo Bank"}, {"@value": "ORG"}),
            spo("Oslo Bank", "ORG", "is in", {"@value": "Oslo"}, {"@value": "LOC"}),
        ],
    },
    "predictions": {
        "text": TEXT,
        "entities": NAMED,
        "relations": [
            {
                "label": each["type"],
                "score": 0.9,
                "subject": NAMED[each["head"]],
                "object": NAMED[each["tail"]],
            }
            for each in BY_INDEX
        ],
    },
    "by field": {
        "text": TEXT,
        "entities": {name: [each[name] for each in NAMED] for name in NAMED[0]},
        "relations": {name: [each[name] for each in BY_INDEX] for name in BY_INDEX[0]},
    },
    "ids first": {
        "text": TEXT,
        "entities": [[key, *each] for key, each in zip((2, 1, 7), ENTITIES, strict=True)],
        "relations": DOCCANO["relations"],
    },
    "quoted words, the end included": {
        "tokens": WORDS,
        "entities": [
            each | {"end": each["end"] - 1, "text": " ".join(WORDS[each["start"] : each["end"]])}
            for each in COUNTED
        ],
        "relations": BY_INDEX,
    },
    "NYT": {
        "sentText": TEXT,
        "entityMentions": [
            {"start": number, "label": label, "text": TEXT[start:end]}
            for number, (start, end, label) in enumerate(ENTITIES)
        ],
        "relationMentions": [
            {"em1Text": one, "label": label, "em2Text": other}
            for one, label, other in (*STRINGS, ["Ann", "None", "Oslo"])
        ],
    },
    "doccano": {"id": 1, "text": TEXT, **DOCCANO, "Comments": []},
    "older doccano": {"id": 1, "data": TEXT, "label": DOCCANO},
    "Label Studio": studio(arrow("a", "c", "right", "works for"), arrow("b", "c", "left", "is in")),
}


@pytest.mark.parametrize("name", TYPED)
def test_every_spelling_gives_the_same_entities_and_triples(write, name):
    assert read(write, TYPED[name]) == (ENTITIES, TRIPLES)
    assert read(write, TYPED[name], "spans") == (ENTITIES, [])
    assert [understood(each) for each in rows("relations", [TYPED[name]])] == [(ENTITIES, TRIPLES)]
    task = TaskInfo(name="relations", family="relations", metrics=())
    assert [each.text for each in read_inputs(write("b.json", json.dumps([TYPED[name]])), task)] == [TEXT]


@pytest.mark.parametrize("name", ["SpERT", "DuIE 2", "doccano"])
def test_lists_that_were_printed_into_a_table_are_read(write, name):
    csv.writer(out := io.StringIO()).writerows([TYPED[name], TYPED[name].values()])
    assert [understood(each) for each in rows("relations", write("a.csv", out.getvalue()))] == [
        (ENTITIES, TRIPLES)
    ]


def test_triples_need_no_entity_types(write):
    untyped = ([(*each[:2], "") for each in ENTITIES], TRIPLES)
    wenxin = [{"predicate": label, "subject": one, "object": other} for one, label, other in TRIPLES]
    assert read(write, {"text": TEXT, "spo_list": wenxin}) == untyped
    assert read(write, {"text": TEXT, "triple_list": STRINGS}) == untyped
    assert [understood(each) for each in rows("relations", [(TEXT, STRINGS)])] == [untyped]
    assert read(write, {"text": "Ann, 1990", "triples": [["Ann", "born", 1990]]})[1] == [
        ((0, 3), "born", (5, 9))
    ]


def test_a_year_beside_a_string_names_no_entity_by_its_place(write):
    record = {"text": "Ann, 1990", "entities": [["Ann", "PER"], [1990, "DATE"]]}
    assert read(write, record | {"triples": [["Ann", "born", 1990]]}) == (
        [(0, 3, "PER"), (5, 9, "DATE")],
        [((0, 3), "born", (5, 9))],
    )


def test_a_type_may_be_a_number(write):
    assert read(write, {"text": TEXT, "entities": [[0, 3, 7]]}, "spans") == ([(0, 3, "7")], [])


def test_tags_that_are_numbers_get_a_warning(write):
    path = write("a.jsonl", json_lines({"tokens": WORDS, "ner_tags": [1, 0, 3, 4]}))
    result = cli("check", "--task", "spans", "--data", path, "--tokenizer", "raw", "--dev-fraction", 0)
    assert "The tags are the numbers 0 to 4" in result.stderr


@pytest.mark.parametrize(
    "triples",
    [
        [["Ann", "in", ["Oslo", "Bank"]]],
        [{"subject": "Ann", "predicate": "in", "object": ["Oslo", "Bank"]}],
        [{"subject": "Ann", "predicate": "in", "object": {"@value": ["Oslo", "Bank"]}}],
        [[[0, 3, "Ann"], "in", [11, 15, "Oslo"]], [[0, 3, "Ann"], "in", [16, 20, "Bank"]]],
    ],
)
def test_a_string_of_the_text_is_not_taken_for_a_type(write, triples):
    assert read(write, {"text": TEXT, "triples": triples}) == (
        [(0, 3, ""), (11, 15, ""), (16, 20, "")],
        [((0, 3), "in", (11, 15)), ((0, 3), "in", (16, 20))],
    )


def test_an_absent_string_is_not_taken_for_a_type(write):
    record = {"text": "林安的公司", "entities": [["林安", "人"], ["远山", "公司"]]}
    assert read(write, record, "spans")[0] == [(-1, -1, "公司"), (0, 2, "人")]
    record = {"text": "林安的公司", "entities": [["人", "林安"]]}
    assert read(write, record, "spans")[0] == [(0, 2, "人")]


def test_an_object_with_an_empty_value_is_a_miss(write):
    record = {"text": TEXT, "spo_list": [spo("Ann", "PER", "in", {"@value": ""}, {"@value": "LOC"})]}
    assert read(write, record) == ([(-1, -1, "LOC"), (0, 3, "PER")], [((0, 3), "in", (-1, -1))])


@pytest.mark.parametrize("relations", [[STRINGS[0]], [{"head": 0, "tail": 1, "type": "works for"}]])
def test_tags_beside_relations_are_their_entities(write, relations):
    record = {"tokens": WORDS, "ner_tags": ["B-PER", "O", "B-ORG", "I-ORG"], "relations": relations}
    assert read(write, record) == (ENTITIES[::2], TRIPLES[:1])


def test_tacreds_ends_are_their_last_words(write):
    places = {"subj_start": 0, "subj_end": 0, "obj_start": 2, "obj_end": 3}
    record = {"token": WORDS, "relation": "works for", "subj_type": "PER", "obj_type": "ORG", **places}
    assert read(write, record) == (ENTITIES[::2], TRIPLES[:1])


def test_a_start_alone_chooses_the_occurrence(write):
    table = "sentence,relation,head,head_offset,tail,tail_offset\n北京的林安爱北京,爱,林安,3,北京,6\n"
    assert understood(*rows("relations", write("a.csv", table)))[1] == [((3, 5), "爱", (6, 8))]


def test_a_table_of_predictions_is_read_past_its_apostrophes_and_empty_lines(write):
    table = "id,text,entity,entity_type,entity_start,entity_end\n1,'@bo met Ann,'@bo,PER,0,3\n2,,,,,\n"
    [example] = rows("spans", write("a.csv", table + "1,'@bo met Ann,Ann,PER,8,11\n"))
    assert (example.text, understood(example)[0]) == ("@bo met Ann", [(0, 3, "PER"), (8, 11, "PER")])


def test_each_slot_of_an_object_is_a_relation(write):
    slots = {"@value": "小鱼", "inWork": "远山", "onDate": None}
    triple = spo("林安", "演员", "饰演", slots, {"@value": "人物", "inWork": "作品"})
    assert read(write, {"text": "林安在远山中演小鱼", "spo_list": [triple]}) == (
        [(0, 2, "演员"), (3, 5, "作品"), (7, 9, "人物")],
        [((0, 2), "饰演", (7, 9)), ((0, 2), "饰演_inWork", (3, 5))],
    )


def test_a_repeated_string_is_an_entity_each_time_and_the_closest_two_are_related(write):
    record = {"text": "Ann left. Annika saw Ann in Oslo", "triples": [["Ann", "in", "Oslo"]]}
    source = sources("relations", write("a.jsonl", json_lines(record)))["train"]
    [example] = source
    assert understood(example) == ([(0, 3, ""), (21, 24, ""), (28, 32, "")], [((21, 24), "in", (28, 32))])
    assert example.target.by_string
    assert [count for note, count in source.notes.items() if "several times" in note] == [1, 1]
    # Inside a longer string, it counts only if it stands nowhere else.
    record = {"text": "感冒了，先吃感冒药", "triples": [["感冒", "用药", "感冒药"]]}
    assert read(write, record) == ([(0, 2, ""), (6, 9, "")], [((0, 2), "用药", (6, 9))])


def test_an_absent_string_stays_in_the_gold_and_is_reported_by_line(write):
    records = [{"text": TEXT, "triples": STRINGS}, {"text": "Bo left", "triples": [["Bo", "left", "Rome"]]}]
    records.append(
        {"text": "Cy left", "triples": [{"predicate": "left", "subject": [0, 2], "object": [-1, 3]}]}
    )
    path = write("a.jsonl", json_lines(*records))
    options = "--task", "relations", "--data", path, "--tokenizer", "raw", "--dev-fraction", 0
    report = cli_json("check", *options)
    [finding] = [each for each in report["findings"] if each["kind"] == "absent_strings"]
    assert (finding["count"], finding["places"]) == (2, [f"{path}:2", f"{path}:3"])
    train = report["splits"]["train"]
    assert train["relations"] == 4
    assert any(note.startswith("line 2: 'Rome' is not in the text") for note in train["notes"])
    assert train["first_examples"][1]["described"] == "Bo [left] Rome"


def test_offsets_count_the_users_own_text(write):
    record = {"text": "Ann  joined\tOslo Bank", "tokens": WORDS, "entities": COUNTED}
    assert read(write, record, "spans")[0] == [(0, 3, "PER"), (12, 16, "LOC"), (12, 21, "ORG")]
    assert read(write, {"text": TEXT, "entities": [[10, 16, "LOC"]]}, "spans")[0] == [(11, 15, "LOC")]


def test_a_row_that_fits_both_countings_of_an_emoji_follows_the_others(write):
    def record(text):
        return {"text": text, "entities": [[4, 6, "LOC"], [2, 3, "PER"]], "relations": [[1, 0, "去"]]}

    found = rows("relations", write("a.jsonl", json_lines(record("😀安去北京了"), record("😀安去北京"))))
    assert [understood(each)[1] for each in found] == [[((1, 2), "去", (3, 5))]] * 2


def test_label_studios_arrows_may_point_both_ways_and_have_several_labels_or_none(write):
    assert read(write, studio(arrow("a", "b", "bi"), arrow("a", "c", "right", "leads", "owns")))[1] == [
        ((0, 3), "leads", (11, 20)),
        ((0, 3), "owns", (11, 20)),
        ((0, 3), "related", (11, 15)),
        ((11, 15), "related", (0, 3)),
    ]
    short = {"text": TEXT, "label": NAMED, "annotator": 1, "annotation_id": 1}
    with pytest.raises(DataError, match="export the project as JSON"):
        read(write, short)


def test_brats_relations_are_read(write):
    entities = "T1\tPER 0 3\tAnn\nT2\tLOC 11 15\tOslo\nT3\tORG 11 20\tOslo Bank\n"
    path = write("a.txt", TEXT)
    write("a.ann", f"R1\tin Arg2:T2 Arg1:T3\t\n{entities}*\tsame T1 T2\n")
    assert understood(*rows("relations", path)) == (
        ENTITIES,
        [((0, 3), "same", (11, 15)), ((11, 15), "same", (0, 3)), ((11, 20), "in", (11, 15))],
    )
    assert understood(*rows("spans", path)) == (ENTITIES, [])
    write("a.ann", f"{entities}R1\tin Arg1:T3 Arg2:T9\n")
    [fault] = rows("relations", path)
    assert (fault.line, "T9" in fault.reason) == (4, True)


def test_a_texts_rows_are_gathered_wherever_they_are(write):
    table = (
        f"Text,Subject,Subject Type,Relation,Object,Object Type\n{TEXT},Ann,PER,works for,Oslo Bank,ORG\n"
        f"It rains,,,,,\n{TEXT} ,Ann,PER,works for,Oslo Bank,ORG\n,Oslo Bank,ORG,is in,Oslo,LOC\n"
    )
    path = write("a.csv", table)
    assert [understood(each) for each in rows("relations", path)] == [(ENTITIES, TRIPLES), ([], [])]
    assert [understood(each)[0] for each in rows("spans", path)] == [ENTITIES, []]
    fault, *_ = rows("relations", write("b.csv", f"{table}{TEXT},Ann,PER,,Oslo,LOC\n"))
    assert (fault.line, fault.reason) == (6, "a relation has no type")
    table = "text\tstart\tend\tlabel\n" + "".join(f"{TEXT}\t{a}\t{b}\t{kind}\n" for a, b, kind in ENTITIES)
    assert understood(*rows("spans", write("a.tsv", table))) == (ENTITIES, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "Ann\tB-PER\njoined\tO\nOslo\tB-ORG\nBank\tI-ORG\n"),
        ("a.txt", "Ann/S-PER joined/O Oslo/B-ORG Bank/E-ORG\n"),
        ("a.csv", "sentence_id,word,tag\n1,Ann,B-PER\n1,joined,O\n1,Oslo,B-ORG\n1,Bank,I-ORG\n"),
        ("a.tsv", f"text\tlabel\n{TEXT}\tB-PER O B-ORG I-ORG\n"),
        ("a.jsonl", json_lines({"tokens": WORDS, "ner_tags": ["I-PER", "O", "I-ORG", "I-ORG"]})),
        ("a.jsonl", json_lines({"text": TEXT, "tokens": WORDS, "tags": ["U-PER", "O", "B-ORG", "L-ORG"]})),
        (
            "a.jsonl",
            json_lines({"text": TEXT, "label": {"PER": {"Ann": [[0, 2]]}, "ORG": {TEXT[11:]: [[11, 19]]}}}),
        ),
        (
            "a.jsonl",
            json_lines({"text": TEXT, "entities": [["Ann", "PER"], {"text": TEXT[11:], "type": "ORG"}]}),
        ),
    ],
)
def test_spans_reads_tagging_files(write, name, content):
    assert understood(*rows("spans", write(name, content))) == ([(0, 3, "PER"), (11, 20, "ORG")], [])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"entities": NAMED, "relations": [{"head": 0, "tail": 3, "type": "in"}]}, "names the entity 3"),
        ({"entities": NAMED, "relations": [{"head": 0, "tail": 1}]}, "no type"),
        ({"entities": DOCCANO["entities"][:2], "relations": DOCCANO["relations"]}, "names the entity 7"),
        (
            {"entities": NAMED, "relations": [{"from_id": "T1", "to_id": "T2", "type": "in"}]},
            "names the entity",
        ),
        ({"entities": [[11, 99, "ORG"]], "relations": []}, "does not fit"),
        ({"entities": [[3, 4, "ORG"]], "relations": []}, "only spaces"),
        ({"relations": [["Ann", "Oslo"]]}, "cannot read the relations"),
        ({"relations": [["Ann", "in", ""]]}, "neither offsets nor a text"),
        ({"relations": "Ann is in Oslo"}, "cannot read the relations"),
        ({"relations": None}, "missing"),
    ],
)
def test_a_bad_row_is_named_and_the_others_are_kept(write, cells, cause):
    good, bad = rows("relations", write("a.jsonl", json_lines(TYPED["characters"], {"text": TEXT, **cells})))
    assert understood(good) == (ENTITIES, TRIPLES)
    assert (bad.line, cause in bad.reason) == (2, True), bad


def test_the_wrong_family_names_the_right_one(write):
    source = sources("tagging", write("a.jsonl", json_lines(TYPED["characters"])))["train"]
    assert "--task spans" in next(iter(source)).fix
    assert "--task relations" in source.describe()["ignored"][0]
    with pytest.raises(DataError, match="--task spans"):
        rows("relations", write("a.conll", "Ann\tB-PER\nleft\tO\n"))
    [fault] = rows("relations", write("b.jsonl", json_lines({"text": TEXT, "label": ENTITIES})))
    assert "--task spans" in fault.fix


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", json_lines({"text": TEXT, "triples": STRINGS})),
        ("a.csv", f"text,subject,relation,object\n{TEXT},Ann,in,Oslo\n"),
    ],
)
def test_texts_whose_triples_quote_them_are_not_augmented(write, tmp_path, name, content):
    with pytest.raises(DataError, match="would not fit a changed text"):
        wenxin_x.augment(write(name, content), tmp_path / f"more-{name}")


def test_columns_that_only_share_a_triples_names_do_not_stop_augmenting(write, tmp_path):
    table = write("a.csv", f"text,subject,object,label\n{TEXT},Travel,Visa,news\n")
    wenxin_x.augment(table, tmp_path / "more.csv")
    assert (tmp_path / "more.csv").read_text().count("Travel,Visa,news") > 1
