"""Each built-in set has a download, whose files its reader takes."""

import io
import tarfile
import zipfile
from dataclasses import replace
from pathlib import PurePosixPath

import datasets
import pytest

from tests.downloads.servers import sha256
from tests.files.reading import json_lines, labelled, sources
from tests.support import cli, cli_json
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.errors import ConfigError, DataError

PAIR = json_lines({"sentence1": "下雨了", "sentence2": "天气好", "label": "contradiction"})
UNLABELLED = json_lines({"id": 0, "sentence1": "下雨了", "sentence2": "天气好"})
ENTITY = json_lines({"text": "北京好", "label": {"address": {"北京": [[0, 1]]}}})
TAGS = "北\x02京\tB-LOC\x02I-LOC\n"
COLA = "x\t1\t\tIt rains.\n"


def test_only_a_licence_keeps_a_set_from_downloading():
    tasks = cli_json("tasks")["tasks"]
    assert [task["name"] for task in tasks if not task["downloads"] and not task["withheld"]] == []
    lines = {line.split()[0]: line.strip() for line in cli("tasks").stdout.splitlines() if line.strip()}
    assert lines["ocnli"].endswith("downloads")
    assert lines["xsum"].endswith("downloads (hub)")
    assert lines["conll2003"].endswith("needs --data (licence)")
    with pytest.raises(DataError, match="no download: Reuters licenses"):
        sources("conll2003", None)


@pytest.mark.parametrize(
    ("task", "url", "md5"),
    [
        ("msra_ner", "msra_ner.tar.gz", "f1aadbbf328ea2fa50c9c2b56db0d31e"),
        ("ocnli", "ocnli_public.zip", "acb426f6f3345076c6ce79239e7bc307"),
        ("cmnli", "cmnli_public.zip", "e0e8caefd9b3491220c18b466233f2ff"),
    ],
)
def test_a_set_is_held_to_the_checksum_that_paddlenlp_gives_for_its_address(site, task, url, md5):
    site.mirror(f"https://bj.bcebos.com/paddlenlp/datasets/{url}", b"something else")
    with pytest.raises(DataError, match=f"not the published {md5}"):
        sources(task, None)


def test_glue_comes_from_paddlenlps_mirror_when_its_own_address_fails(site):
    with pytest.raises(DataError, match=r"fbaipublicfiles.*HTTP 404.*bcebos.com/dataset/glue/SST.zip"):
        sources("sst2", None)


def packed(name, members):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for member, text in members.items():
                archive.writestr(member, text)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for member, text in members.items():
                info = tarfile.TarInfo(member)
                info.size = len(text.encode())
                archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("task", "members", "splits"),
    [
        ("msra_ner", {"msra_ner/train.tsv": TAGS, "msra_ner/test.tsv": TAGS}, "train test"),
        (
            "ocnli",
            {f"ocnli_public/{name}.json": PAIR for name in ("train.50k", "train.3k", "dev")}
            | {"ocnli_public/test.json": UNLABELLED},
            "train dev test",
        ),
        ("cmnli", {f"cmnli_public/{name}.json": PAIR for name in ("train", "dev")}, "train dev"),
        (
            "cluener",
            {f"{name}.json": ENTITY for name in ("train", "dev", "cluener_predict")}
            | {"test.json": json_lines({"id": 0, "text": "北京好"}), "README.md": "Notes"},
            "train dev test",
        ),
        (
            "cola_public",
            {
                f"cola_public/{form}/{name}.tsv": COLA
                for form in ("raw", "tokenized")
                for name in ("in_domain_train", "in_domain_dev", "out_of_domain_dev")
            },
            "train dev dev_out_of_domain",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_in_its_makers_layout_is_read(site, monkeypatch, task, members, splits):
    [item] = dataset_class(task).downloads
    site.mirror(item.url, content := packed(item.url, members))
    monkeypatch.setattr(dataset_class(task), "downloads", [replace(item, checksum=sha256(content))])
    found = {split: len(list(rows)) for split, rows in sources(task, None).items()}
    assert found == dict.fromkeys(splits.split(), 1)


@pytest.mark.parametrize(
    "task", ["banking77", "goemotions", "wnut17", "resume_ner", "multi30k", "ud_ewt", "e2e_nlg", "xquad"]
)
def test_the_real_files_pass_their_checksums_and_are_read(site, monkeypatch, real_data, task):
    kind = dataset_class(task)
    paths = {item: real_data / task / PurePosixPath(item.url).name for item in kind.downloads}
    at_hand = [item for item, path in paths.items() if path.is_file()]
    for item in at_hand:
        site.mirror(item.url, paths[item].read_bytes())
    monkeypatch.setattr(kind, "downloads", at_hand)
    fetched, given = (
        {split: next(iter(rows))[:3] for split, rows in sources(task, data).items()}
        for data in (None, real_data / task)
    )
    assert fetched == given


@pytest.mark.parametrize(
    ("task", "repository", "row", "classes", "expected"),
    [
        ("ag_news", "fancyzhx/ag_news", {"text": "Goal"}, ["World", "Sports"], ("Goal", "2")),
        (
            "dbpedia",
            "fancyzhx/dbpedia_14",
            {"title": "Eton", "content": "A school"},
            ["Company", "EducationalInstitution"],
            ("A school", "2"),
        ),
        ("yelp_full", "Yelp/yelp_review_full", {"text": "Meh"}, ["1 star", "2 star"], ("Meh", "2")),
        ("yelp_polarity", "fancyzhx/yelp_polarity", {"text": "Good"}, ["1", "2"], ("Good", "2")),
        ("xsum", "EdinburghNLP/xsum", {"document": "Long", "summary": "Short"}, None, ("Long", ("Short",))),
        (
            "cnn_dailymail",
            "abisee/cnn_dailymail",
            {"article": "Long", "highlights": "Short", "id": "a1"},
            None,
            ("Long", ("Short",)),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_copy_on_the_hub_is_read(monkeypatch, task, repository, row, classes, expected):
    rows = datasets.Dataset.from_list([row | {"label": 1} if classes else row])
    rows = rows.cast_column("label", datasets.ClassLabel(names=classes)) if classes else rows
    hub = {(repository, "3.0.0" if task == "cnn_dailymail" else None): {"train": rows}}
    monkeypatch.setattr(datasets, "load_dataset", lambda *name: hub[name])
    assert labelled(task, None) == [expected]


def test_a_set_on_a_hub_out_of_reach_names_the_ways_out(monkeypatch):
    def unreachable(*_):
        raise ConnectionError("Couldn't reach it")

    monkeypatch.setattr(datasets, "load_dataset", unreachable)
    with pytest.raises(ConfigError, match=r"\nFix: .*HF_ENDPOINT.*ModelScope.*--data PATH"):
        sources("xsum", None)


def test_a_hub_out_of_reach_is_not_retried_for_a_set(monkeypatch, point_hub_at, dead_end, tmp_path, caplog):
    point_hub_at(dead_end)
    settings = {"HF_ENDPOINT": dead_end, "HF_DATASETS_CACHE": tmp_path, "HF_HUB_OFFLINE": False}
    for name, value in settings.items():
        monkeypatch.setattr(datasets.config, name, value)
    with pytest.raises(ConfigError, match=f"the hub at {dead_end} does not answer"):
        sources("xsum", None)
    assert "Retrying" not in caplog.text
    assert datasets.config.HF_HUB_OFFLINE is False
