"""Scores of entities and triples, from files to figures."""

from random import Random

import pytest
from sklearn.metrics import precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from tests.files.reading import rows
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.families.scoring import make_scorer

TEXT = "Ann met Bo in Oslo, and Ann left"


def entity(start, end, label, text=TEXT):
    return {"start": start, "end": end, "label": label, "text": text[start:end], "score": 0.9}


def triple(subject, label, other):
    return {"label": label, "score": 0.9, "subject": subject, "object": other}


def scored(task, records, predictions):
    scorer = make_scorer(dataset_class(task)(records)._task_info(), ())
    for example, prediction in zip(rows(task, records), predictions, strict=True):
        scorer.add(example, prediction)
    return scorer


ANN, BO, OSLO = entity(0, 3, "PER"), entity(8, 10, "PER"), entity(14, 18, "LOC")
ANN_AGAIN = entity(24, 27, "PER")


def test_entities_score_as_scikit_learn_scores_sets():
    random, text = Random(0), "一二三四五"
    every = [(start, end, kind) for end in range(6) for start in range(end) for kind in "AB"]
    gold, found = ([random.sample(every, random.randrange(9)) for _ in range(40)] for _ in range(2))
    records = [{"text": text, "entities": each} for each in gold]
    scorer = scored("spans", records, [{"entities": [entity(*e, text) for e in each]} for each in found])
    result = scorer.result()

    def expected(kinds):
        def marks(side):
            names = [[str(each) for each in row if each[2] in kinds] for row in side]
            return MultiLabelBinarizer(classes=[*map(str, every)]).fit_transform(names)

        return pytest.approx(precision_recall_fscore_support(marks(gold), marks(found), average="micro")[:3])

    assert (result["precision"], result["recall"], result["f1"]) == expected("AB")
    for kind, row in scorer.tables()["classes"].items():
        assert (row["precision"], row["recall"], row["f1"]) == expected(kind)
    inner = [
        each in guesses
        for row, guesses in zip(gold, found, strict=True)
        for each in row
        if any(a <= each[0] and each[1] <= b and (a, b) != each[:2] for a, b, _ in row)
    ]
    assert result["nested_recall"] == pytest.approx(sum(inner) / len(inner))


@pytest.mark.parametrize(
    ("found", "f1", "untyped_f1"),
    [
        (triple(ANN, "in", OSLO), 1, 1),
        (triple(ANN, "in", OSLO | {"label": "ORG"}), 0, 1),
        (triple(OSLO, "in", ANN), 0, 0),
        (triple(ANN, "left", OSLO), 0, 0),
        (triple(ANN_AGAIN, "in", OSLO), 0, 0),
    ],
)
def test_a_triple_with_offsets_needs_its_places_types_and_direction(found, f1, untyped_f1):
    record = {"text": TEXT, "relations": [triple(ANN, "in", OSLO)]}
    result = scored("relations", [record], [{"entities": [], "relations": [found]}]).result()
    assert (result["f1"], result["untyped_f1"]) == (f1, untyped_f1)


def test_strings_are_right_at_any_occurrence_and_count_once():
    twice = {"relations": [triple(ANN, "in", OSLO), triple(ANN_AGAIN, "in", OSLO)]}
    records = [{"text": TEXT, "triples": []}, {"text": TEXT, "triples": [["Ann", "in", "Oslo"]]}]
    result = scored("relations", records, [twice, twice]).result()
    assert (result["precision"], result["recall"], result["entity_precision"]) == (0.5, 1, 0.5)
    record = {"text": TEXT, "entities": [["Ann", "PER"]]}
    assert scored("spans", [record], [{"entities": [ANN_AGAIN]}]).result()["f1"] == 1


def test_an_absent_string_counts_against_recall():
    record = {"text": TEXT, "triples": [["Ann", "met", "Bo"], ["Ann", "met", "Cy"], ["Ann", "met", "Di"]]}
    scorer = scored("relations", [record], [{"relations": [triple(ANN, "met", BO)]}])
    assert (scorer.result()["precision"], scorer.result()["recall"]) == (1, pytest.approx(1 / 3))
    assert scorer.tables()["classes"]["met"]["support"] == 3
    assert scorer.notes()[-1].endswith("count as missed: 2.")


def test_cmeie_ignores_the_entities_types_as_its_published_rule_does():
    spo = {"subject": "Ann", "subject_type": "ORG", "predicate": "in", "object": {"@value": "Oslo"}}
    records = [{"text": TEXT, "spo_list": [spo | {"object_type": {"@value": "LOC"}}]}]
    found = [{"relations": [triple(ANN, "in", OSLO)]}]
    ours, theirs = (scored(task, records, found).result() for task in ("relations", "cmeie"))
    assert (ours["f1"], theirs["f1"], theirs["strict_f1"]) == (0, 1, 0)


def test_cmeie_ignores_case_and_the_marks_around_a_title():
    text = "ct见《指南》，CT"
    records = [{"text": text, "triples": [["CT", "见", "指南"]]}]
    found = [{"relations": [triple(entity(0, 2, "", text), "见", entity(3, 7, "", text))]}]
    ours, theirs = (scored(task, records, found).result() for task in ("relations", "cmeie"))
    assert (ours["untyped_f1"], theirs["f1"], theirs["strict_f1"]) == (0, 1, 0)
