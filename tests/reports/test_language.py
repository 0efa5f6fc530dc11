"""The report in Chinese."""

import re
import shutil
import tomllib
from importlib.resources import files

import pytest

import wenxin_x
from tests.reports.pages import mistakes_of, open_report, rows_of, text_of, write_table
from wenxin_x.families.base import all_families
from wenxin_x.reports.language import Language

REPORTS = files("wenxin_x.reports")
CATALOGUE = tomllib.loads((REPORTS / "languages" / "zh.toml").read_text("utf-8"))


def english_in(page):
    """Return the page's own texts that hold two English words in a row."""
    for data in page.xpath("//style | //*[@id='settings'] | //*[@id='mistakes']//td//bdi | //code"):
        data.drop_tree()
    return [text for text in page.itertext() if re.search(r"\b[a-z]{2,} [a-z]{2,}\b", text, re.IGNORECASE)]


def test_every_text_of_the_templates_and_the_audit_is_translated():
    source = "".join(each.read_text("utf-8") for each in (REPORTS / "templates").iterdir())
    texts = re.findall(r'\b_\("([^"]+)"', source)
    assert len(texts) > 40
    texts += [text for family in all_families() for text in family.audited.values()]
    assert [text for text in texts if Language("zh")(text) == text] == []


def test_a_translation_keeps_every_value():
    for english, chinese in (CATALOGUE["page"] | CATALOGUE["sentences"]).items():
        values = [f"<{number}>" for number in range(english.count("{}"))]
        assert all(value in chinese.format(*values) for value in values), english
    for english, chinese in CATALOGUE["sentences"].items():  # and no earlier key takes its place
        assert Language("zh").finished(english.format(*"1234")) == chinese.format(*"1234")


def test_a_plug_ins_wording_stays_english():
    assert Language("zh").finished("picks the {first} choice") == "picks the {first} choice"


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("family", "model"),
    [
        *((family, "bow") for family in ("multilabel", "pair", "regression", "embedding")),
        ("tagging", "cnn"),
        ("reading", "bert"),
        ("generation", "seq2seq"),
    ],
)
def test_a_familys_report_is_all_in_chinese(train, tmp_path, bert, family, model):
    options = {"max_target_length": 8} if family == "generation" else {}
    model = bert if model == "bert" else model
    page = open_report(train("sample", tmp_path / "run", family, model, report_language="zh", **options))
    assert page.get("lang") == "zh-CN"
    assert mistakes_of(page)
    assert english_in(page) == []


@pytest.mark.paddle
def test_a_finished_run_is_reported_again_in_another_language(train, tmp_path):
    # These labels are also words of the page, and must stay as they are.
    labels = ["nothing", "label", *(f"n{number}" for number in range(25))]
    write_table(path := tmp_path / "rows.csv", [(f"w{row}", labels[row % 27]) for row in range(270)])
    english = open_report(run := train(path, tmp_path / "run"))
    again = train(path, shutil.copytree(run.path, tmp_path / "again"), resume=True, report_language="zh")
    chinese = open_report(again)
    assert "Confusion matrix" in text_of(english)
    assert "混淆矩阵" in text_of(chinese)
    assert [row[:6] for row in rows_of(chinese, "labels")] == [row[:6] for row in rows_of(english, "labels")]
    assert mistakes_of(chinese) == mistakes_of(english)
    assert english_in(chinese) == []


def test_an_unknown_language_is_refused_before_any_work(tmp_path):
    with pytest.raises(wenxin_x.ConfigError, match="zh"):
        wenxin_x.train(tmp_path / "absent", task="classification", report_language="cn")
