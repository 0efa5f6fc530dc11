import json
from pathlib import Path

import pytest

from tests.files.reading import json_lines, labelled, rows, sources
from wenxin_x.data.examples import Example
from wenxin_x.dataset.inputs import read_inputs
from wenxin_x.dataset.registry import dataset_class, list_tasks
from wenxin_x.errors import ConfigError
from wenxin_x.families.scoring import available_metrics

TASKS = [task["name"] for task in list_tasks()]
FAMILIES = ["classification", "multilabel", "pair", "regression", "tagging", "reading", "generation"]

# Rows in the copies that WENXIN_X_DATA holds; some are excerpts of the official sets.
COUNTS = {
    "afqmc": {"train": 34334, "dev": 4316, "test": 3861},
    "banking77": {"train": 10003, "test": 3080},
    "chnsenticorp": {"train": 9600, "dev": 1200, "test": 1200},
    "cluener": {"train": 10748, "dev": 1343},
    "cmeie": {"train": 3000, "dev": 585},
    "cmrc2018": {"dev": 3219, "trial": 1002},
    "cola": {"train": 8551, "dev": 1043, "test": 1063},
    "cola_public": {"train": 8551, "dev": 527, "dev_out_of_domain": 516},
    "conll04": {"train": 922, "dev": 231, "test": 288},
    "dureader": {"train": 100, "dev": 100},
    "dureader_robust": {"train": 100, "dev": 100},
    "e2e_nlg": {"dev": 547},
    "genia": {"train": 1765, "dev": 169, "test": 348},
    "goemotions": {"train": 43410, "dev": 5426, "test": 5427},
    "iflytek": {"train": 928, "dev": 690},
    "mnli": {"train": 6, "dev_matched": 5, "dev_mismatched": 5, "test_matched": 5, "test_mismatched": 5},
    "msra_ner": {"train": 800, "dev": 500},
    "multi30k": {"train": 29000, "dev": 1014, "test": 1000},
    "qnli": {"train": 5, "dev": 5463, "test": 5},
    "qqp": {"dev": 9},
    "resume_ner": {"train": 3821, "dev": 463, "test": 477},
    "rte": {"train": 2490, "dev": 277, "test": 3000},
    "squad_v2": {"dev": 6078},
    "sst2": {"train": 67349, "dev": 872, "test": 1821},
    "stsb": {"train": 5749, "dev": 1500, "test": 1379},
    "tnews": {"train": 1185, "dev": 1098, "test": 2010},
    "ud_ewt": {"dev": 2001, "test": 2077},
    "wnli": {"train": 635, "dev": 71, "test": 146},
    "wnut17": {"train": 3394, "dev": 1009, "test": 1287},
    "xquad": {"dev": 1190},
}
DROPPED = {("cmrc2018", "trial"): 2, ("dureader", "train"): 12, ("dureader", "dev"): 1}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", COUNTS)
def test_real_data_gives_its_published_counts(real_data, name):
    if not (real_data / name).is_dir():
        pytest.skip(f"WENXIN_X_DATA has no {name}")
    dataset = dataset_class(name)(real_data / name)
    found = {split: list(source) for split, source in dataset._sources().items()}
    assert {split: len(items) for split, items in found.items()} == COUNTS[name]
    for split, items in found.items():
        examples = [item for item in items if isinstance(item, Example)]
        assert len(items) - len(examples) == DROPPED.get((name, split), 0)
        assert all(item.expected for item in items if not isinstance(item, Example))
        if dataset.family == "reading":
            placed = [(row.text, answer) for row in examples for answer in row.target if answer.start >= 0]
            assert placed or (name, split) == ("dureader_robust", "dev")  # which has no offsets
            assert all(text.startswith(answer.text, answer.start) for text, answer in placed)
        elif dataset.family in ("classification", "pair"):
            assert {row.target for row in examples} <= {*dataset.labels, None}
        # Prediction, given the same file, sees the same texts.
        if split == "dev" and name != "e2e_nlg":
            inputs = read_inputs(examples[0].file, dataset._task_info())
            seen = {row.line: (row.text, row.text_pair) for row in inputs}
            assert all(seen[row.line] == (row.text, row.text_pair) for row in examples)


def test_real_data_in_detail(real_data):
    assert len(rows("cola", real_data / "cola_public", "dev")) == 1043
    assert sum(len(row.target) for row in rows("e2e_nlg", real_data / "e2e_nlg", "dev")) == 4672
    assert sum(not row.target for row in rows("squad_v2", real_data / "squad_v2", "dev")) == 3168
    emotions = (real_data / "goemotions" / "emotions.txt").read_text(encoding="utf-8").split()
    assert list(dataset_class("goemotions").label_meanings.values()) == emotions
    with (real_data / "cluener" / "dev.json").open(encoding="utf-8") as file:
        labels = [json.loads(line)["label"] for line in file]
    entities = sum(len(places) for label in labels for found in label.values() for places in found.values())
    tags = [tag for row in rows("cluener", real_data / "cluener", "dev") for tag in row.target]
    assert sum(tag.startswith("B-") for tag in tags) == entities
    assert sum(len(row.target) for row in rows("genia", real_data / "genia", "test")) == 1056
    assert sum(len(row.target.relations) for row in rows("conll04", real_data / "conll04", "test")) == 422


@pytest.mark.parametrize(
    ("name", "file", "content", "expected"),
    [
        ("ag_news", "train.csv", '"3","Oil up","Prices, ""again"""\n', ('Oil up. Prices, "again"', "3")),
        ("ag_news", "train.csv", "Class Index,Title,Description\n3,Oil,Up\n", ("Oil. Up", "3")),
        ("ag_news", "train.jsonl", json_lines({"text": "Oil", "label": "Business"}), ("Oil", "3")),
        ("dbpedia", "train.csv", '1,"Acme"," A firm."\n', (" A firm.", "1")),
        ("yelp_full", "train.csv", '"5","Fine, truly"\n', ("Fine, truly", "5")),
        ("yelp_polarity", "train.csv", '"2","Fine"\n', ("Fine", "2")),
        ("chnsenticorp", "train.tsv", "0\t1\t很好\n", ("很好", "1")),
        ("goemotions", "train.tsv", '"a ""b"""\t4,27\tid\n', ('a "b"', ("4", "27"))),
        ("lcqmc", "train.tsv", "甲\t乙\t1\n", ("甲", "1")),
        ("lcqmc", "train.tsv", "text_a\ttext_b\tlabel\n甲\t乙\t1\n", ("甲", "1")),
        (
            "mrpc",
            "train.tsv",
            "\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t5\t6\ta\tb\n",
            ("a", "1"),
        ),
        ("conll2003", "eng.train", "-DOCSTART- -X- O O\n\nEU NNP I-NP I-ORG\n", ("EU", ("I-ORG",))),
        ("xsum", "train.csv", 'document,summary,id\n"a\nb",c,1\n', ("a\nb", ("c",))),
        ("cnn_dailymail", "train.csv", "id,article,highlights\n1,a,b\n", ("a", ("b",))),
    ],
)
def test_published_layouts(write, name, file, content, expected):
    assert labelled(name, write(f"unpacked/{file}", content).parents[1]) == [expected]


@pytest.mark.parametrize("name", ["ocnli", "cmnli"])
def test_pairs_with_no_agreed_label_are_dropped_as_known(write, name):
    content = json_lines(
        *({"sentence1": "甲", "sentence2": "乙", "label": label} for label in ("neutral", "-"))
    )
    kept, dropped = rows(name, write("train.json", content).parent)
    assert (kept.target, dropped.line, dropped.expected) == ("neutral", 2, True)


def test_mrpc_takes_its_dev_pairs_out_of_microsofts_train_file(write):
    header = "\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n"
    write("msr_paraphrase_train.txt", header + "1\t1\t2\tstays\tx\n0\t1\t3\tmoves\tx\n")
    write("msr_paraphrase_test.txt", header + "1\t8\t9\ttest\tx\n")
    found = sources("mrpc", write("dev_ids.tsv", "1\t3\n").parent)
    texts = {split: [row.text for row in source] for split, source in found.items()}
    assert texts == {"train": ["stays"], "dev": ["moves"], "test": ["test"]}


def test_dureader_trains_on_the_closest_span_and_scores_the_free_answer(write):
    documents = [
        {"is_selected": False, "paragraphs": ["无关"]},
        {"is_selected": True, "paragraphs": ["前言。", "先洗米然后加水煮熟即可。完"]},
    ]
    record = {
        "question_id": 5,
        "question": "怎么煮饭",
        "documents": documents,
        "answers": ["先洗米，然后加水煮熟"],
    }
    path = write("search.train.json", json_lines(record))
    (trained,), (scored,) = sources("dureader", path, dev=path).values()
    assert trained.text == "前言。\n先洗米然后加水煮熟即可。完"
    assert trained.target[0] == ("先洗米然后加水煮熟", 4)
    assert scored.target == (("先洗米，然后加水煮熟", -1),)


@pytest.mark.parametrize("name", TASKS)
def test_each_set_is_credited_documented_and_scorable(name):
    dataset = dataset_class(name)()
    task = dataset._task_info()
    assert dataset.credit
    assert f"| `{name}` |" in (Path(__file__).parents[2] / "docs" / "tasks.md").read_text(encoding="utf-8")
    assert task.metrics
    assert set(task.metrics) <= set(available_metrics(task, dataset.labels or ("O", "B-X")))


def test_names_and_spellings():
    from wenxin_x.dataset.classification import CoLADataset, Coladataset, cola

    assert dataset_class("CoLA") is CoLADataset is Coladataset is cola.Coladataset
    with pytest.raises(ConfigError, match="Did you mean 'cola'"):
        dataset_class("colla")


@pytest.mark.parametrize("name", ["cola", *FAMILIES])
def test_samples_repeat_and_keep_dev_apart(name):
    train, dev = (
        [(row.text, row.text_pair) for row in rows(name, "sample", split)] for split in ("train", "dev")
    )
    assert len(set(train + dev)) == len(train) + len(dev) >= 500
    assert rows(name, "sample") == rows(name, "sample")
    assert dataset_class(name)("sample")._task_info().generated_sample


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TASKS)
def test_every_set_prepares_its_sample(name):
    prepared = dataset_class(name)("sample", "raw", max_length=64)._prepare()
    assert [split["dropped"] for split in prepared.summary()["splits"].values()] == [0, 0]


def test_no_word_gives_an_unacceptable_sentence_away():
    words = {"0": set(), "1": set()}
    for text, label in labelled("cola", "sample"):
        words[label].update(text.lower().rstrip(".").split())
    assert words["0"]
    assert words["0"] <= words["1"]
