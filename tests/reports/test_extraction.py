"""How entities and relations are shown: in the report, and as a table."""

import json
import shutil

import pytest

import wenxin_x
from tests.files.reading import json_lines, rows
from tests.reports.pages import HOSTILE, mistakes_of, open_report, read_table, rows_of
from tests.reports.test_language import english_in
from wenxin_x.reports.drawing import drawn_lines

NAMES, CITIES = ("Ann", "Bo", "Cy", "Di"), ("Oslo", "Rome", "北京")
WORKS, WHERE = "<script>alert(1)</script>", "位于"


def record(name, city, works=WORKS):
    text, bank = f"{name} joined {city} Bank {HOSTILE[0]}", len(name) + 8
    entities = [[0, len(name), "PER"], [bank, bank + len(city) + 5, "ORG"], [bank, bank + len(city), "LOC"]]
    return {"text": text, "entities": entities, "relations": [[0, 1, works], [1, 2, WHERE]]}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The first row of dev has one relation of the wrong type."""
    folder = tmp_path_factory.mktemp("banks")
    train = [record(name, city) for name in NAMES for city in CITIES]
    (folder / "train.jsonl").write_text(json_lines(*train), "utf-8")
    (folder / "dev.jsonl").write_text(json_lines(record("Ann", "Oslo", WHERE), *train[1:3]), "utf-8")
    return folder


@pytest.fixture(scope="module")
def learn(train, data):
    return lambda output, **more: train(data, output, "relations", "cnn", max_steps=60, eval_every=60, **more)


@pytest.fixture(scope="module")
def run(learn, tmp_path_factory):
    return learn(tmp_path_factory.mktemp("runs") / "run")


def drawn(element, kind):
    found = element.xpath(f".//span[starts-with(@class, '{kind} ')]")
    return sorted((each.get("class").split()[1], each.text_content()) for each in found)


@pytest.mark.paddle
def test_the_report_draws_the_right_the_missed_and_the_false(run):
    page = open_report(run)
    [(source, _, missed, false, wrong)] = mistakes_of(page)
    assert source.endswith("dev.jsonl:1")
    assert (missed, false) == tuple([f"Ann (PER) [{label}] Oslo Bank (ORG)"] for label in (WHERE, WORKS))
    assert wrong == 2
    [drawing] = page.xpath("//*[@id='mistakes']//div[@class='drawing']")
    assert "".join(drawing.xpath(".//bdi[@class='piece']/text()")) == record("Ann", "Oslo")["text"]
    assert drawn(drawing, "entity") == [("right", "LOC"), ("right", "ORG"), ("right", "PER")]
    assert drawn(drawing, "relation") == [("false", WORKS), ("missed", WHERE), ("right", WHERE)]
    assert len(page.xpath("//*[@id='right']/div")) == 2
    assert [row[:3] for row in rows_of(page, "labels")] == [[WORKS, "2", "3"], [WHERE, "4", "3"]]
    assert [row[:3] for row in rows_of(page, "entity-types")] == [
        [k, "3", "3"] for k in ("LOC", "ORG", "PER")
    ]
    assert page.xpath("//script | //img") == []


@pytest.mark.paddle
def test_the_report_is_all_in_chinese(learn, run, tmp_path):
    page = open_report(learn(shutil.copytree(run.path, tmp_path / "run"), resume=True, report_language="zh"))
    assert mistakes_of(page)
    for drawing in page.xpath("//*[@id='right']"):
        drawing.drop_tree()
    assert english_in(page) == []


@pytest.mark.paddle
@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet"])
def test_a_table_has_a_triple_a_row_and_reads_back_as_training_data(run, tmp_path, ending):
    gold = [record("Bo", "北京"), record("Cy", "Rome")]
    (source := tmp_path / "new.jsonl").write_text(json_lines(*({"text": e["text"]} for e in gold)), "utf-8")
    wenxin_x.load(run.path).predict_file(source, output := tmp_path / f"found.{ending}")
    assert [each.target for each in rows("relations", output)] == [e.target for e in rows("relations", gold)]
    if ending == "csv":
        assert sorted(row[1:10] for row in read_table(output))[0] == [
            *("Bo", "PER", "0", "2", WORKS, "北京 Bank", "ORG", "10", "17")
        ]
        assert len(read_table(output)) == 4


@pytest.mark.paddle
def test_a_text_with_no_triple_keeps_its_row(run, tmp_path):
    (source := tmp_path / "new.jsonl").write_text(json.dumps({"id": 7, "text": ""}), "utf-8")
    wenxin_x.load(run.path).predict_file(source, tmp_path / "found.csv")
    assert read_table(tmp_path / "found.csv") == [["7", *[""] * 11]]


@pytest.mark.paddle
def test_evaluation_has_figures_for_each_relation_and_each_entity_type(run, data):
    result = wenxin_x.load(run.path).evaluate(data).to_json()
    assert {name: row["support"] for name, row in result["classes"].items()} == {WORKS: 2, WHERE: 4}
    assert list(result["entity_classes"]) == ["LOC", "ORG", "PER"]


def test_bars_cover_their_entities_and_an_arrow_goes_on_across_lines():
    text = "Oslo Bank " + "and so on " * 16 + "hired Ann"
    places = {"LOC": (0, 4), "ORG": (0, 9), "PER": (len(text) - 3, len(text))}
    entities = [{"places": [place], "label": label, "outcome": "right"} for label, place in places.items()]
    relations = [{"places": [places["PER"], places["ORG"]], "label": "at", "outcome": "missed"}]
    lines = list(drawn_lines({"text": text, "entities": entities, "relations": relations}))
    assert "".join(piece for line in lines for piece in line.pieces) == text
    bars = [("".join(line.pieces[b.first - 1 : b.past - 1]), b.lane) for line in lines for b in line.bars]
    assert bars == [("Oslo", 1), ("Oslo Bank", 2), ("Ann", 1)]
    assert [arrow.classes for line in lines for arrow in line.arrows] == [
        *("missed starts backwards", "missed ends backwards")
    ]
