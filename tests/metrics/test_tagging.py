import itertools
import random

import pytest
from seqeval import metrics as reference
from seqeval import scheme as schemes
from seqeval.metrics.sequence_labeling import get_entities

from tests.metrics.scoring import scored
from wenxin_x.families.tagging.schemes import entity_spans


def tag_set(prefixes):
    return ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("LOC", "creative-work"))]


def tagged(gold, predicted, labels):
    return scored("tagging", map(tuple, gold), [{"tags": tags} for tags in predicted], labels=labels)


def strict_reference(tags, scheme):
    return [(each.start, each.end, each.tag) for each in schemes.Tokens(list(tags), scheme).entities]


@pytest.mark.parametrize(("prefixes", "scheme"), [("BI", schemes.IOB2), ("BIES", schemes.IOBES)])
def test_spans_equal_seqeval_on_every_short_sequence(prefixes, scheme):
    labels = tag_set(prefixes)
    for tags in itertools.product(labels, repeat=4):
        assert entity_spans(tags) == [
            (start, last + 1, kind) for kind, start, last in get_entities(list(tags))
        ]
        assert entity_spans(tags, strict=True, labels=labels) == strict_reference(tags, scheme)


def generated_sentence(draw, name):
    tags = []
    for _ in range(draw.randint(1, 5)):
        kind, length = draw.choice(["LOC", "creative-work"]), draw.randint(1, 3)
        tags += ["O"] * draw.randint(0, 2)
        if name == "BIOES":
            prefixes = "S" if length == 1 else "B" + "I" * (length - 2) + "E"
        else:
            needs_b = name == "BIO" or (tags and tags[-1].endswith(kind))
            prefixes = ("B" if needs_b else "I") + "I" * (length - 1)
        tags += [f"{prefix}-{kind}" for prefix in prefixes]
    return tags


@pytest.mark.parametrize(
    ("name", "prefixes", "scheme"),
    [("BIO", "BI", schemes.IOB2), ("IOB1", "BI", schemes.IOB1), ("BIOES", "BIES", schemes.IOBES)],
)
def test_scores_equal_seqeval(name, prefixes, scheme):
    draw, labels = random.Random(0), tag_set(prefixes)
    gold = [generated_sentence(draw, name) for _ in range(500)]
    predicted = [[draw.choice(labels) if draw.random() < 0.3 else tag for tag in tags] for tags in gold]
    scorer = tagged(gold, predicted, labels)
    assert scorer.result() == pytest.approx(
        {
            "f1": reference.f1_score(gold, predicted),
            "strict_f1": reference.f1_score(gold, predicted, mode="strict", scheme=scheme),
            "precision": reference.precision_score(gold, predicted),
            "recall": reference.recall_score(gold, predicted),
            "macro_f1": reference.f1_score(gold, predicted, average="macro"),
            "accuracy": reference.accuracy_score(gold, predicted),
        }
    )
    assert f"well-formed {name} entities" in scorer.notes()[0]


def test_an_entity_without_its_begin_tag_passes_only_the_lenient_score():
    scorer = tagged([["O", "B-LOC", "I-LOC"]], [["O", "I-LOC", "I-LOC"]], tag_set("BI"))
    assert (scorer.result()["f1"], scorer.result()["strict_f1"]) == (1, 0)
    assert "lenient (conlleval-style)" in scorer.notes()[0]


def test_gold_entities_that_strict_scoring_drops_are_counted():
    gold = [["B-LOC", "O", "B-LOC", "O", "I-LOC"]]
    assert tagged(gold, gold, tag_set("BI")).notes()[-1].endswith("left out of strict_f1: 1.")


def test_entities_past_the_length_limit_still_count():
    gold, predicted = ["O"] * 40, ["O"] * 40
    gold[2] = gold[35] = predicted[2] = "B-LOC"
    scorer = tagged([gold], [predicted], tag_set("BI"))
    assert scorer.result()["recall"] == 0.5
    assert "2 gold, 1 predicted, 1 correct" in scorer.notes()[1]
    with pytest.raises(ValueError, match="16 tags for 40 words"):
        tagged([gold], [predicted[:16]], tag_set("BI"))


@pytest.mark.parametrize(
    ("tags", "spans"),
    [
        ("B-ORG M-ORG E-ORG S-ORG O", [(0, 3, "ORG"), (3, 4, "ORG")]),
        ("B-ORG I-ORG L-ORG U-ORG O", [(0, 3, "ORG"), (3, 4, "ORG")]),
        ("B_PER.NAM I_PER.NAM O", [(0, 2, "PER.NAM")]),
        ("A1-B A1-I T-B", [(0, 2, "A1"), (2, 3, "T")]),
        ("B M E S", [(0, 3, "SPAN"), (3, 4, "SPAN")]),
        (
            "NN NN M M -LRB- IN",
            [(at, at + 1, tag) for at, tag in enumerate(["NN", "NN", "M", "M", "-LRB-", "IN"])],
        ),
        ("", []),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_other_spellings_of_a_scheme(tags, spans, strict):
    assert entity_spans(tags.split(), strict=strict) == spans


def test_parts_of_speech_are_scored_word_by_word():
    scorer = tagged(
        [["NOUN", "NOUN", "VERB", "INTJ"]], [["NOUN", "VERB", "VERB", "INTJ"]], ["NOUN", "VERB", "INTJ"]
    )
    assert scorer.result()["f1"] == scorer.result()["strict_f1"] == scorer.result()["accuracy"] == 0.75
    assert "mark no spans" in scorer.notes()[0]
