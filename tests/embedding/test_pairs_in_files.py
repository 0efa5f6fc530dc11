"""Files of pairs, triples, scored pairs and labelled texts, and the dev split that is held out of them."""

import json

import pytest

import wenxin_x
from wenxin_x.dataset import EmbeddingBaseDataset

pytestmark = pytest.mark.filterwarnings("ignore:There is no dev file")

Q, A, N = "How do I pay?", "With a card.", "On Monday."
PAIR = [(Q, A, None, True)]
QUESTIONS = [{"question": Q, "answers": []}, {"question": "Why?", "is_impossible": True}]
FILES = {
    "query.csv": (f"query,answer\n{Q},{A}\n", PAIR),
    "turned.tsv": (f"id\tpassage\tquestion\n1\t{A}\t{Q}\n", PAIR),
    "faq.csv": (f"问题,答案,category\n{Q},{A},3\n", PAIR),
    "topics.csv": (f"question,answer,label\n{Q},{A},billing\n", PAIR),
    "bare.tsv": (f"{Q}\t{A}\n{Q}\t{N}\n{Q}\t{A}\n", [*PAIR, (Q, N, None, True), *PAIR]),
    "triples.csv": (
        f"anchor,positive,negative\n{Q},{A},{N}\n{Q},{A},\n",
        [(Q, A, N, True), (Q, A, "", True)],
    ),
    "bare3.tsv": ("".join(f"{Q}\t{A}\t{n}.\n" for n in "xyz"), [(Q, A, f"{n}.", True) for n in "xyz"]),
    "numbered.csv": (f"query,positive,negative_1,negative_2\n{Q},{A},{N},x\n", [(Q, A, None, (N, "x"))]),
    "lists.jsonl": (
        json.dumps({"query": Q, "pos": [A, "x"], "neg": [{"title": "T", "text": N}]}),
        [(Q, answer, None, (f"T {N}",)) for answer in (A, "x")],
    ),
    "scored.csv": (f"sentence1,sentence2,score\n{Q},{A},4.5\n", [(Q, A, None, 4.5)]),
    "nli.csv": (f"premise,hypothesis,label\n{Q},{A},contradiction\n", [(Q, A, None, 0.0)]),
    "qnli.tsv": (f"question\tsentence\tlabel\n{Q}\t{A}\tentailment\n", [(Q, A, None, 1.0)]),
    "labelled.csv": (f"text,category\n{Q},7\n", [(Q, None, None, "7")]),
    "bare2.tsv": (f"{Q}\tpay\n{A}\tpay\n{N}\tpay\n", [(each, None, None, "pay") for each in (Q, A, N)]),
    "squad.json": (json.dumps({"data": [{"paragraphs": [{"context": A, "qas": QUESTIONS}]}]}), PAIR),
    "flat.jsonl": (json.dumps({"question": Q, "context": A, "answer": "card"}), PAIR),
}


def splits_of(data, **options):
    splits = EmbeddingBaseDataset(data, "raw", **options)()._prepared.splits
    return {name: list(split.all_examples()) for name, split in splits.items()}


@pytest.mark.parametrize("name", FILES)
def test_a_usual_file_needs_no_option(tmp_path, name):
    content, expected = FILES[name]
    (tmp_path / name).write_text(content, "utf-8")
    found = splits_of(tmp_path / name)["train"]
    assert [(each.text, each.text_pair, each.text_negative, each.target) for each in found] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"query,answer\n{Q},{A}\n{Q}, \n", r"rows.csv:3: the second text is empty"),
        (f"query,answer,score\n{Q},{A},1\n{Q},{N},high\n", r"rows.csv:3: the score 'high' is not a number"),
        (f"query,reply text\n{Q},{A}\n", r"(?s)rows.csv:1: found no column.*--text-pair"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "rows.csv").write_text(content)
    with pytest.raises(wenxin_x.DataError, match=message):
        splits_of(tmp_path / "rows.csv")


def test_dev_shares_no_query_or_passage_with_train():
    # Each passage has three questions, and one of them is also answered by its neighbour, in other case.
    rows = [{"query": f"q{n}-{k}", "passage": f"p{n}"} for n in range(60) for k in range(3)]
    rows += [{"query": f"Q{n}-0", "passage": f"P{n + 1}"} for n in range(0, 60, 2)]
    train, dev = (
        {text.lower() for each in examples for text in (each.text, each.text_pair)}
        for examples in splits_of(rows).values()
    )
    assert len(dev) == 3 * 8
    assert not train & dev


def test_pairs_that_cannot_be_parted_give_a_dev_of_new_queries_and_a_warning():
    rows = [{"query": f"q{n}", "answer": f"a{n % 3}"} for n in range(60)]
    with pytest.warns(wenxin_x.WenxinXWarning, match="answers are also in train"):
        splits = splits_of(rows)
    assert len(splits["dev"]) == 6


def test_a_labelled_dev_text_has_another_of_its_label_to_find():
    rows = [{"text": f"t{n}", "label": f"l{n % 20}"} for n in range(120)] * 2
    splits = splits_of(rows)
    labels = [label for _, label in {(each.text, each.target) for each in splits["dev"]}]
    assert len(labels) == 12
    assert {labels.count(label) for label in labels} == {2}
    assert not {each.text for each in splits["dev"]} & {each.text for each in splits["train"]}
