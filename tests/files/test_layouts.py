"""Each tool's exports and each corpus's files, read through the data set classes."""

import json
import logging

import pytest

import wenxin_x
from tests.files.reading import json_lines, labelled, rows, sources
from tests.support import cli, cli_json
from wenxin_x import DataError, WenxinXWarning
from wenxin_x.data.corrections import ReadingCorrected, watching_for_corrections
from wenxin_x.data.examples import Answer
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset import TaggingBaseDataset
from wenxin_x.dataset.inputs import read_inputs

SNOW = "Snow in Bergen"
TAGGED = [(SNOW, ("O", "O", "B-LOC"))]


def inputs(family, path):
    return [row.text for row in read_inputs(path, TaskInfo(name=family, family=family, metrics=()))]


def entities(example):
    pairs = zip(example.words, example.target, strict=True)
    return [(example.text[start:end], tag) for (start, end), tag in pairs if tag != "O"]


def result(kind, value, name="label"):
    return {"from_name": name, "to_name": "text", "type": kind, "value": value}


def task(text, *results, **more):
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": list(results), **more}]}


def choice(*labels, name="label"):
    return result("choices", {"choices": list(labels)}, name)


def flat(text, **fields):
    return {"text": text, "id": 1, **fields, "annotator": 1, "annotation_id": 4, "lead_time": 2.5}


@pytest.mark.parametrize(
    ("family", "content", "target"),
    [
        ("classification", {"id": 1, "text": SNOW, "label": ["cold"], "Comments": []}, "cold"),
        ("classification", {"id": 1, "text": SNOW, "label": ["cold", "cold"]}, "cold"),
        ("classification", {"id": 1, "data": SNOW, "label": ["cold"]}, "cold"),
        ("classification", {"id": 1, "text": SNOW, "annotations": [{"label": 3, "user": 1}]}, "3"),
        ("classification", {"id": 1, "text": SNOW, "cats": ["cold"], "entities": [[8, 14, "LOC"]]}, "cold"),
        ("classification", f"id,data,label\n1,{SNOW},C#\n", "C#"),
        ("multilabel", f"id,text,label,Comments\n1,{SNOW},C##cold#wet,\n", ("C#", "cold", "wet")),
        ("generation", {"id": 1, "data": SNOW, "label": ["a", "b"]}, ("a", "b")),
        ("generation", {"id": 1, "text": SNOW, "annotations": [{"text": "a", "user": 1}]}, ("a",)),
        ("tagging", {"id": 1, "data": SNOW, "label": [[8, 14, "LOC"]]}, TAGGED[0][1]),
        (
            "tagging",
            {"text": SNOW, "entities": [{"label": "LOC", "start_offset": 8, "end_offset": 14}]},
            TAGGED[0][1],
        ),
    ],
)
def test_doccano_exports(write, family, content, target):
    path = write("a.csv", content) if isinstance(content, str) else write("a.jsonl", json_lines(content))
    assert labelled(family, path) == [(SNOW, target)]
    assert sources(family, path)["train"].describe()["layout"] == "doccano"
    assert inputs(family, path) == [SNOW]


def test_doccano_texts_that_nobody_labelled_are_counted(write):
    path = write(
        "a.jsonl", json_lines(*({"id": 1, "text": "a", "label": each} for each in ([], ["x"], [*"xy"])))
    )
    unlabelled, good, several = rows("classification", path)
    assert (unlabelled.expected, good.target, several.expected) == (True, "x", False)
    assert "multilabel" in several.fix


def test_doccano_joined_labels_are_no_class(write):
    path = write("a.csv", "id,text,label,Comments\n1,a,x#y,[]\n2,b,x#x,[]\n")
    several, agreed = rows("classification", path)
    assert ("multilabel" in several.fix, agreed.target) == (True, "x")


LOC = {"start": 8, "end": 14, "labels": ["LOC"]}


@pytest.mark.parametrize(
    ("family", "record", "target"),
    [
        ("classification", task(SNOW, choice("cold"), result("labels", LOC, "ner")), "cold"),
        ("classification", task(SNOW, result("taxonomy", {"taxonomy": [["sky", "snow"]]})), "sky/snow"),
        ("classification", {**task(SNOW, choice("cold")), "data": {"story": SNOW}}, "cold"),
        ("classification", {**task(SNOW, choice("cold")), "data": {"text": SNOW, "label": "old"}}, "cold"),
        ("classification", {"data": {"text": SNOW}, "completions": [{"result": [choice("cold")]}]}, "cold"),
        ("multilabel", task(SNOW, choice("cold, wet", "dark")), ("cold, wet", "dark")),
        ("regression", task(SNOW, result("rating", {"rating": 4})), 4.0),
        ("generation", task(SNOW, result("textarea", {"text": ["Schnee"]})), ("Schnee",)),
        ("tagging", task(SNOW, choice("cold", name="mood"), result("labels", LOC)), TAGGED[0][1]),
        ("tagging", task(SNOW), ("O", "O", "O")),
        (
            "reading",
            {**task(SNOW, result("labels", LOC)), "data": {"text": SNOW, "question": "Where?"}},
            (Answer("Bergen", 8),),
        ),
        ("classification", flat(SNOW, mood="cold"), "cold"),
        ("classification", flat(SNOW, label=[LOC], mood="cold"), "cold"),
        ("multilabel", flat(SNOW, topic={"choices": ["cold", "wet"]}), ("cold", "wet")),
        ("regression", flat(SNOW, stars=[{"rating": 4}]), 4.0),
        ("tagging", flat(SNOW, ner=[LOC], mood="cold"), TAGGED[0][1]),
    ],
)
def test_label_studio_exports(write, family, record, target):
    path = write("a.json", json.dumps([record], indent=2))
    assert labelled(family, path) == labelled(family, [record]) == [(SNOW, target)]
    assert inputs(family, path) == [SNOW]


def test_label_studio_tables_spell_their_spans_as_json(write):
    cell = json.dumps([LOC])
    path = write("a.tsv", f"text\tid\tner\tannotator\tannotation_id\n{SNOW}\t1\t{cell}\t1\t4\n")
    assert labelled("tagging", path) == TAGGED


def test_label_studio_skipped_tasks_are_counted_and_still_predicted(write):
    waiting = {"data": {"text": "c"}, "annotations": [], "predictions": [{"result": [choice("x")]}]}
    tasks = [task("a", was_cancelled=True), task("b", choice("x")), waiting, task("d", choice("y"))]
    path = write("a.json", json.dumps(tasks))
    report = cli_json("check", "--task", "classification", "--data", path, "--tokenizer", "raw")
    assert (report["splits"]["train"]["examples"], report["splits"]["train"]["dropped"]) == (2, 2)
    assert "was skipped" in report["findings"][0]["places"][0]
    assert inputs("classification", path) == [*"abcd"]


def test_label_studio_takes_the_ground_truth_or_else_the_last_annotation():
    given = [{"result": [choice(label)]} for label in "xyz"]
    tasks = [{"data": {"text": "a"}, "annotations": given}]
    assert labelled("classification", tasks) == [("a", "z")]
    given[1]["ground_truth"] = True
    assert labelled("classification", tasks) == [("a", "y")]


@pytest.mark.parametrize(
    "record",
    [task("a", choice("x", name="mood"), choice("y", name="topic")), flat("a", mood="x", topic="y")],
)
def test_label_studio_controls_that_could_both_be_meant_are_named(record):
    with pytest.raises(DataError, match=r"'mood' or of 'topic'.\nFix: .*--label"):
        rows("classification", [record])
    assert labelled("classification", [record], label="topic") == [("a", "y")]


@pytest.mark.parametrize("control", ["sentiment", "mood"])
def test_label_studio_labels_that_may_be_imported_are_warned_of(write, control):
    table = write("a.csv", f"annotation_id,annotator,id,label,{control},text\n4,1,1,old,new,a\n")
    for data in ([{"label": "old", **flat("a", **{control: "new"})}], table):
        with pytest.warns(WenxinXWarning, match=f"read from 'label'.* are in '{control}'"):
            assert labelled("classification", data) == [("a", "old")]
        assert labelled("classification", data, label=control) == [("a", "new")]
    assert labelled("classification", [{control: "old", **flat("a", label="new")}]) == [("a", "new")]


def test_label_studio_annotations_of_another_kind_do_not_pass_for_no_entities():
    with pytest.raises(DataError, match="no annotation holds spans; they hold 'mood'"):
        rows("tagging", [task(SNOW, choice("cold", name="mood"))])


@pytest.mark.parametrize("start", [5, 7])
def test_label_studio_offsets_after_emoji_may_count_utf16_units(start):
    span = {"start": start, "end": start + 6, "text": "Bergen", "labels": ["LOC"]}
    (example,) = rows("tagging", [task("😀😀 a Bergen", result("labels", span))])
    assert entities(example) == [("Bergen", "B-LOC")]


@pytest.mark.parametrize("end", [3, 4])
def test_cblue_quotes_show_whether_the_end_is_included(end):
    span = {"start_idx": 2, "end_idx": end, "type": "sym", "entity": "咳嗽"}
    (example,) = rows("tagging", [{"text": "夜里咳嗽不止", "entities": [span]}])
    assert entities(example) == [("咳", "B-sym"), ("嗽", "I-sym")]


def test_cblue_spans_with_no_quote_could_mean_two_things():
    (fault,) = rows(
        "tagging", [{"text": "夜里咳嗽", "entities": [{"start_idx": 2, "end_idx": 3, "type": "s"}]}]
    )
    assert "last character, or the one after" in fault.reason


@pytest.mark.parametrize(("start", "end"), [("8", "14"), (8.0, 14.0), ("8.00", "14,0")])
def test_spreadsheet_numbers_are_offsets(write, start, end):
    for spans in ([[start, end, "LOC"]], [{"start": start, "end": end, "label": "LOC"}]):
        assert labelled("tagging", write("a.jsonl", json_lines({"text": SNOW, "spans": spans}))) == TAGGED
    question = {"context": SNOW, "question": "?", "answer": "Bergen", "answer_start": start}
    assert labelled("reading", [question]) == [(SNOW, (Answer("Bergen", 8),))]


def test_unquoted_offsets_are_judged_by_the_edges_of_words():
    records = [{"text": "😀 to Oslo now", "spans": [[start, start + 4, "LOC"]]} for start in (5, 6, 7)]
    source = sources("tagging", records)["train"]
    assert [entities(each)[0][0] for each in source] == ["Oslo", "Oslo", "lo"]
    assert [("UTF-16" in note, count) for note, count in source.notes.items()] == [(True, 1), (False, 1)]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("telling", "shift"), [([[5, 7, "LOC"]], 1), ([[1, 3, "PER"]], 0)])
def test_utf16_offsets_are_decided_for_the_whole_file(step, telling, shift):
    either = {"text": "😀张三在北京玩", "spans": [[4 + shift, 6 + shift, "LOC"]]}
    source = sources("tagging", [either, {"text": "😀张三在北京", "spans": telling}][::step])["train"]
    assert entities(list(source)[::step][0]) == [("北", "B-LOC"), ("京", "I-LOC")]
    assert list(source.notes.values()) == [2] * shift


def test_offsets_that_fit_both_countings_are_reported():
    source = sources("tagging", [{"text": "😀在北京玩", "spans": [[2, 4, "LOC"]]}])["train"]
    assert [entities(each) for each in source] == [[("北", "B-LOC"), ("京", "I-LOC")]]
    assert ["counts it as two" in note for note in source.notes] == [True]


def test_combining_marks_stay_in_their_words():
    (example,) = rows("tagging", [{"text": "दिल्ली में", "spans": [[0, 6, " LOC "]]}])
    assert (entities(example), example.target) == ([("दिल्ली", "B-LOC")], ("B-LOC", "O"))


def test_retyped_files_make_no_silent_difference(write):
    for name, content in {
        "a.csv": "ID, Text, Label, comments\n1, a, x#y, \n",
        "a.txt": "__label__x\xa0__label__y a",
    }.items():
        assert labelled("multilabel", write(name, content)) == [("a", ("x", "y"))]
    write("b.ann", "T1\tLOC 8 14\tBergen")
    files = {"b.TXT": SNOW, "c.txt": "Snow/O\u3000in/O\xa0Bergen/B-LOC"}
    files["d.csv"] = "sent_id,word,tag\n1,Snow ,O\n 1, in,O\n1,Bergen,B-LOC \n"
    for name, content in files.items():
        assert labelled("tagging", write(name, content)) == TAGGED


def test_a_fraction_is_no_offset():
    assert "cannot read" in rows("tagging", [{"text": SNOW, "spans": [[8.5, 14, "LOC"]]}])[0].reason


def test_spans_beside_words_count_words():
    spans = [{"start": 2, "end": 3, "entity_type": "LOC", "text": "Bergen"}]
    records = [{"tokens": SNOW.split(), "entity_mentions": spans}, {"tokens": ["Hi"], "entity_mentions": []}]
    assert labelled("tagging", records) == [*TAGGED, ("Hi", ("O",))]


@pytest.mark.parametrize(("line_end", "start"), [("\n", 4), ("\r\n", 5), ("\r\n", 4), ("\n", 5)])
def test_brat_folder_whose_line_ends_may_have_changed(write, line_end, start):
    folder = write("docs/blood_test.txt", f"Hi.{line_end}Bergen{line_end}").parent
    write("docs/blood_test.ann", f"T1\tLOC {start} {start + 6}\tBergen{line_end}#1\tAnnotatorNotes T1\tsure")
    for name, content in {
        "b.txt": "Nothing",
        "b.ann": "",
        "c.txt": "Not yet",
        "annotation.conf": "x",
    }.items():
        write(f"docs/{name}", content)
    examples = rows("tagging", folder)
    assert [(each.id, entities(each)) for each in examples] == [
        ("b", []),
        ("blood_test", [("Bergen", "B-LOC")]),
    ]
    assert inputs("tagging", folder) == ["Nothing", examples[1].text, "Not yet"]


def test_brat_discontinuous_spans_and_relations_are_counted(write):
    write("train/a.txt", "\ufeffNew\nYork, left or right arm")
    path = write(
        "train/a.ann", "T1\tLOC 1 4;5 9\tNew York\nT2\tX 11 15;25 28\tleft arm\nR1\tIn Arg1:T2 Arg2:T1\n"
    )
    source = sources("tagging", path.parent.parent)["train"]
    (example,) = source
    assert entities(example) == [("New", "B-LOC"), ("York", "I-LOC"), ("left", "B-X"), ("arm", "B-X")]
    assert [note.split()[0] for note in source.notes] == ["discontinuous", "relations"]
    assert inputs("tagging", path) == [example.text]


def test_brat_annotations_are_part_of_the_key_and_need_their_document(write):
    document = write("a.txt", SNOW)
    keys = set()
    for label in ("LOC", "CITY"):
        write("a.ann", f"T1\t{label} 8 14\tBergen\n")
        keys.add(str(sources("tagging", document)["train"].fingerprint()))
    assert len(keys) == 2
    with pytest.raises(DataError, match=r"b\.txt, is missing"):
        rows("tagging", write("b.ann", ""))


def test_fasttext_labels_lose_their_prefix(write):
    path = write("a.txt", "__label__late __label__rude No  word, sorry\n\n很慢\t__label__late\n")
    assert labelled("multilabel", path) == [("No  word, sorry", ("late", "rude")), ("很慢", ("late",))]
    several, one = rows("classification", path)
    assert ("multilabel" in several.fix, one.target) == (True, "late")
    assert inputs("classification", path) == ["No  word, sorry", "", "很慢"]


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_fasttext_under_any_name_and_with_commas(write, name):
    path = write(name, "__label__a,__label__b fine, thanks\n__label__b, __label__c so so\n__label__a no\n")
    expected = [("fine, thanks", ("a", "b")), ("so so", ("b", "c")), ("no", ("a",))]
    assert labelled("multilabel", path) == expected


def test_fasttext_labels_in_a_column_leave_a_table_a_table(write):
    path = write("a.csv", "__label__a,fine day\n__label__b,wet day\n__label__a,warm day\n")
    assert sources("classification", path)["train"].describe()["layout"] == "a table"


def test_word_slash_tag(write):
    path = write("a.txt", "明天/t 刮风/v\n19980101-01-001-001/m  [北京/ns 电台/n]nt 1/2/m ./.\n")
    assert labelled("tagging", path) == [
        ("明天 刮风", ("t", "v")),
        ("北京 电台 1/2 .", ("ns", "n", "m", ".")),
    ]
    assert inputs("tagging", path) == ["明天 刮风", "北京 电台 1/2 ."]
    assert inputs("tagging", write("b.txt", "Tea and/or coffee\n")) == ["Tea and/or coffee"]


@pytest.mark.parametrize(
    "content",
    [
        "# id 7 domain=en\n# O\nBergen B-LOC\n\n# two words\n#rain O\n",
        "# id 7\tdomain=en\n#\tO\nBergen\tB-LOC\n\n# id 8\tdomain=en\n#rain\tO\n",
        "# id 7 domain=en\n# _ _ O\nBergen _ _ B-LOC\n\n#id=8\n#rain _ _ O\n",
        "# exported\nword tag\n# O\nBergen B-LOC\n\n\ufeffword tag\n#rain O\n",
    ],
)
def test_conll_comments_are_skipped_and_a_hash_word_is_kept(write, content):
    assert labelled("tagging", write("a.txt", content)) == [("# Bergen", ("O", "B-LOC")), ("#rain", ("O",))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "sentence_id,words,labels\n0,Snow,O\n0,Bergen,B-LOC\n1,NA,O\n"),
        ("a.tsv", "sentence_id\twords\tlabels\n0\tSnow\tO\n0\tBergen\tB-LOC\n1\tNA\tO\n"),
        ("a.csv", "Sentence #,Word,POS,Tag\nSentence: 1,Snow,NN,O\n,Bergen,NNP,B-LOC\nSentence: 2,NA,NN,O\n"),
        ("a.csv", "doc_id;sentence;token;tag\na;1;Snow;O\na;1;Bergen;B-LOC\nb;1;NA;O\n"),
        ("a.csv", "word,tag\nSnow,O\nBergen,B-LOC\n,\nNA,O\n"),
    ],
)
def test_a_word_a_row_is_grouped_by_its_sentence(write, name, content):
    path = write(name, content)
    assert labelled("tagging", path) == [("Snow Bergen", ("O", "B-LOC")), ("NA", ("O",))]
    assert inputs("tagging", path) == ["Snow Bergen", "NA"]


def test_untagged_sentences_of_one_document_are_not_taken_for_words(write):
    assert inputs("tagging", write("a.csv", "doc_id,text\n1,明天刮风\n1,后天下雪\n")) == [
        "明天刮风",
        "后天下雪",
    ]
    assert inputs("tagging", write("b.csv", "sentence_id,words\n1,明天\n1,刮风\n")) == ["明天 刮风"]


def test_a_word_a_row_whose_sentence_comes_back_could_mean_two_things():
    *_, fault = rows("tagging", [{"sentence_id": key, "words": "a", "labels": "O"} for key in (0, 0, 1, 0)])
    assert (fault.line, "sort the rows" in fault.fix) == (4, True)


@pytest.mark.parametrize(
    ("column", "keys", "roles"),
    [
        ("messages", ("role", "content"), ("user", "assistant")),
        ("conversations", ("from", "value"), ("human", "gpt")),
    ],
)
def test_chat_rows_take_the_last_reply_as_the_target(write, column, keys, roles):
    turns = [dict(zip(keys, (roles[n % 2], text), strict=True)) for n, text in enumerate("abcd")]
    path = write("a.jsonl", json_lines(*({column: turns[:count]} for count in (2, 4, 3, 1))))
    *examples, fault = rows("generation", path)
    assert [(each.text, each.target) for each in examples] == [
        ("a", ("b",)),
        ("a\nb\nc", ("d",)),
        ("a", ("b",)),
    ]
    assert "no reply" in fault.reason
    assert inputs("generation", path) == ["a", "a\nb\nc", "a\nb\nc", "a"]


def test_an_instruction_leads_the_source(write):
    path = write("a.csv", "instruction,input,output\nShorten,Rain all day,Rain\nGreet me,,Hello\n")
    assert labelled("generation", path) == [("Shorten\nRain all day", ("Rain",)), ("Greet me", ("Hello",))]
    assert rows("generation", path, text="input")[0].text == "Rain all day"
    assert labelled("generation", [{"instruction": "a", "context": "b", "response": "c"}]) == [
        ("a\nb", ("c",))
    ]
    assert inputs("generation", path) == ["Shorten\nRain all day", "Greet me"]


def test_copies_of_a_row_in_another_form_stay_out_of_its_source():
    assert labelled("generation", [{"instruction": "a", "output": "b", "text": "Q: a A: b"}]) == [
        ("a", ("b",))
    ]
    turns = [{"role": "user", "content": "x"}, {"role": "assistant", "content": "y"}]
    assert labelled("generation", [{"source": "a", "target": "b", "messages": turns}]) == [("a", ("b",))]


def test_squad_paragraphs_alone(write):
    paragraph = {
        "context": SNOW,
        "qas": [{"question": "?", "answers": [{"text": "Bergen", "answer_start": 8}]}],
    }
    files = [
        json.dumps([paragraph]),
        json.dumps({"data": [paragraph]}),
        json_lines({"header": {}}, paragraph),
    ]
    for data in (*(write(f"{n}.json", text) for n, text in enumerate(files)), [{"paragraphs": [paragraph]}]):
        assert labelled("reading", data) == [(SNOW, (Answer("Bergen", 8),))]


def test_numbered_tags_are_named_by_labels_or_warned_of():
    records = [{"tokens": SNOW.split(), "ner_tags": [0, 0, 1]}]
    assert labelled("tagging", records, labels="O,B-LOC,I-LOC") == TAGGED
    assert labelled("tagging", records, labels="1,0") == [(SNOW, ("0", "0", "1"))]
    for _ in ("build", "hit"):
        with pytest.warns(WenxinXWarning, match="--labels O,B-LOC"):
            TaggingBaseDataset(records, "raw", dev_fraction=0)()


def test_an_ignored_column_of_annotations_gets_one_note(caplog):
    records = [{"text": SNOW, "label": "cold", "entities": [[8, 14, "LOC"]], "relations": [{"type": "in"}]}]
    with caplog.at_level(logging.INFO, "wenxin_x"):
        TaggingBaseDataset({"train": records, "dev": records}, "raw", label="entities")()
    assert sum("'relations' is ignored" in message for message in caplog.messages) == 1
    notes = sources("classification", records)["train"].describe()["ignored"]
    assert any("'entities'" in note and "--task tagging" in note for note in notes)


def test_check_and_the_log_name_the_layout_and_show_examples_on_a_hit_too(write):
    train = write("a.json", json.dumps([task(SNOW, result("labels", LOC))]))
    command = ["check", "--task", "tagging", "--data", train, "--dev", write("b.txt", "\x1b[2J O\n")]
    for _ in ("build", "hit"):
        printed = cli(*command, "--tokenizer", "raw")
        for text in (printed.stdout, printed.stderr):
            assert all(part in text for part in ("Label Studio", "CoNLL", "Snow/O in/O Bergen/B-LOC"))
            assert "\x1b[2J" not in text
    split = cli_json(*command, "--tokenizer", "raw")["splits"]["train"]
    assert (split["layout"], split["first_examples"][0]["words"]) == ("Label Studio", SNOW.split())


@pytest.mark.parametrize(
    ("family", "name", "content", "corrected"),
    [
        ("generation", "a.csv", "instruction,input,output\na,b,c\n", True),
        ("tagging", "a.csv", "sentence_id,words,labels\n0,a,O\n0,b,O\n", True),
        ("tagging", "a.txt", "明天/t 刮风/v\n", True),
        ("tagging", "a.txt", "# id 7\tdomain=en\na\tO\nb\tO\n", True),
        ("classification", "a.txt", "a b\t__label__x\n", True),
        ("multilabel", "a.csv", "id,text,label,Comments\n1,a,x#y,\n", True),
        ("multilabel", "a.jsonl", json_lines({"id": 1, "text": "a", "label": ["x"], "Comments": []}), False),
        ("classification", "a.json", json.dumps([flat("a", sentiment="x")]), False),
        ("tagging", "a.jsonl", json_lines({"id": 1, "text": SNOW, "label": [[8, 14, "LOC"]]}), False),
        ("tagging", "a.jsonl", json_lines({"text": "去北京", "label": {"LOC": {"北京": [[1, 2]]}}}), False),
        ("tagging", "a.txt", "word\ttag\n#\tSYM\na\tDET\n\nb\tX\n", False),
        ("reading", "a.csv", f"context,question,answer,answer_start\n{SNOW},?,Bergen,8.0\n", False),
    ],
)
def test_only_files_that_were_misread_count_as_corrected(write, family, name, content, corrected):
    source = sources(family, write(name, content))["train"]
    try:
        with watching_for_corrections():
            list(source)
    except ReadingCorrected:
        assert corrected
    else:
        assert not corrected


@pytest.mark.paddle
@pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")
def test_a_model_predicts_on_layouts_from_python_and_into_a_table(write, tmp_path):
    path = write("a.csv", "instruction,output\n" + "say a,a\nsay b,b\n" * 4)
    options = {"model": "seq2seq", "tokenizer": "raw", "epochs": 1, "output": tmp_path / "run"}
    wenxin_x.train(path, task="generation", **options)
    model = wenxin_x.load(tmp_path / "run", max_new_tokens=3)
    plain = model.predict(["say a"])
    assert model.predict([{"instruction": "say a"}]) == plain
    assert model.predict([{"messages": [{"role": "user", "content": "say a"}]}]) == plain
    model.predict_file(path, tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    assert [line.split(",")[:2] for line in lines] == [
        line.split(",") for line in path.read_text().splitlines()
    ]
