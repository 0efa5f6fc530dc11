import logging
import os
import re
import subprocess
import sys

import pytest

from tests.files.reading import labelled, rows, sources
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.dataset.declaration import Example
from wenxin_x.errors import ConfigError, DataError

ROWS = [{"text": "room 101", "label": "a"}, {"text": "fine", "label": "b"}]
PAIRS = [(row["text"], row["label"]) for row in ROWS]
TSV = "text\tlabel\nroom 101\ta\nfine\tb\n"


def fingerprint(paths, task="classification", **options):
    return sources(task, paths, **options)["train"].fingerprint()


def compiled(code):
    namespace = {"re": re, "__name__": "users_script"}
    exec(code, namespace)
    return namespace["clean"]


def test_a_folder_is_split_by_its_file_names(write):
    for name in ("my_Train.tsv", "validation.tsv", "testset.tsv", "README.md", "contest.tsv", "~$train.tsv"):
        path = write(f"data/{name}", TSV)
    found = sources("classification", path.parent)
    assert {
        split: os.fspath(next(iter(source)).file).rpartition(os.sep)[2] for split, source in found.items()
    } == {
        "train": "my_Train.tsv",
        "dev": "validation.tsv",
        "test": "testset.tsv",
    }


@pytest.mark.parametrize("pattern", ["train-0000{}-of-00002.tsv", "train_data/part{}.tsv"])
def test_shards_are_read_in_name_order(write, tmp_path, pattern):
    write(pattern.format(1), "second\t1\n")
    write(pattern.format(0), "first\t0\n")
    assert labelled("classification", tmp_path) == [("first", "0"), ("second", "1")]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.tsv", "train_old.tsv"], "cannot tell"),
        (["train_dev.tsv"], "cannot tell"),
        (["a.tsv"], "a.tsv"),
    ],
)
def test_an_unclear_folder_is_refused(write, tmp_path, names, message):
    for name in names:
        write(name, TSV)
    with pytest.raises(DataError, match=message):
        sources("classification", tmp_path)


def test_a_dev_file_replaces_the_folders_own(write):
    write("data/dev.tsv", TSV)
    folder = write("data/train.tsv", TSV).parent
    assert labelled("classification", folder, "dev", dev=write("other.tsv", "x\t1\n")) == [("x", "1")]


def test_lists_tuples_and_generator_functions():
    def generate():
        yield from ROWS

    for data in (ROWS, PAIRS, generate):
        assert labelled("classification", data) == PAIRS
    with pytest.raises(ConfigError, match="generator function itself"):
        sources("classification", generate())


def test_a_dataframe_with_a_missing_value():
    import pandas as pd

    first, second = rows("classification", pd.DataFrame({"Text": ["a", None], "label": [1, 0]}))
    assert (first.text, first.target, second.line, second.reason) == ("a", "1", 2, "the text is empty")


def test_datasets_give_label_names_in_memory_in_parquet_and_by_id(tmp_path):
    import datasets

    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["a", "b"]))
    data = datasets.Dataset.from_list(ROWS, features=features)
    assert labelled("classification", data.select([1, 0])) == PAIRS[::-1]
    assert list(sources("classification", datasets.DatasetDict(validation=data, train=data))) == [
        "train",
        "dev",
    ]
    data.to_parquet(tmp_path / "set" / "train.parquet")
    assert labelled("classification", tmp_path / "set") == PAIRS
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
        patch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        assert labelled("classification", f"hf:{tmp_path / 'set'}") == PAIRS


def test_the_fingerprint_follows_bytes_and_columns_but_not_the_path(write):
    path = write("a.tsv", TSV)
    source = sources("classification", path)["train"]
    before = source.fingerprint()
    assert fingerprint(write("moved/b.tsv", TSV), encoding="UTF8") == before
    assert fingerprint(path, text="label", label="text") != before
    write("a.tsv", TSV.replace("fine", "FINE"))
    assert source.fingerprint() != before


def test_a_generator_is_known_by_its_code_and_its_rows():
    data = list(ROWS)

    def generate():
        yield from data

    before = fingerprint(generate)
    assert fingerprint(generate) == before != fingerprint(lambda: iter(data))
    data.pop()
    assert fingerprint(generate) != before


def test_editing_a_cleaning_hook_rebuilds_and_says_why(write, caplog):
    def prepare(code):
        return CLSBaseDataset(write("a.tsv", TSV), "raw", dev_fraction=0, clean=compiled(code))._prepare()

    keeps, drops = "def clean(text): return text", r"def clean(text): return re.sub(r'\d', '', text)"
    assert not prepare(keeps).hit
    assert prepare(f"# moved down a line\n{keeps}").hit
    with caplog.at_level(logging.INFO):
        assert not prepare(drops).hit
    assert "changed" in caplog.text or "differ" in caplog.text
    assert labelled("classification", write("a.tsv", TSV), clean=compiled(drops))[0] == ("room ", "a")


@pytest.mark.parametrize(
    "code",
    [
        "PATTERN = re.compile('{}')\ndef clean(text): return PATTERN.sub('', text)",
        "def helper(text): return text.strip('{}')\ndef clean(text): return helper(text)",
        "def make(junk): return lambda text: text.strip(junk)\nclean = make('{}')",
        "import functools\nclean = functools.partial(re.compile('{}').sub, '')",
        "class Clean:\n  def __call__(self, text): return text.strip('{}')\nclean = Clean()",
    ],
)
def test_a_hook_is_known_by_what_it_uses(code):
    one, same, other = (fingerprint(ROWS, clean=compiled(code.format(digit))) for digit in "001")
    assert one == same != other


def test_a_hooks_fingerprint_ignores_the_hash_seed():
    code = (
        "from tests.files.reading import sources\n"
        "STOP = {'a', 'an', 'the', 'of'}\n"
        "clean = lambda text: 'x' if text in STOP or text in {'b', 'c', 'd'} else text\n"
        "print(sources('classification', [('a', 1)], clean=clean)['train'].fingerprint())"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1


def test_a_users_own_declaration_and_reader(write):
    class Notes(CLSBaseDataset):
        mark = "|"

        def read(self, path):
            for line in path.read_text(encoding="utf-8").splitlines():
                yield Example(*line.split(self.mark))

        def adjust(self, example):
            return example._replace(target=example.target.upper())

    path = write("a.notes", "one|x\ntwo|y\n")
    assert [(row.text, row.target, row.line) for row in rows(Notes, path)] == [
        ("one", "X", 1),
        ("two", "Y", 2),
    ]
    before = fingerprint(path, Notes)
    assert fingerprint(path, Notes, batch_size=3) == before
    Notes.mark = ";"
    assert fingerprint(path, Notes) != before
