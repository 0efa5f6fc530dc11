"""The two pages, in Chromium."""

import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from importlib.resources import files

import pytest

from tests.reports.pages import HOSTILE
from tests.serving.servers import CALIBRATED, RECORDED, RELATIONS, RELEASED, VECTORS, serving
from tests.training.tiny_models import tiny_encoder
from wenxin_x.model_io.calibration import model_digest, read_calibration, write_calibration
from wenxin_x.reports.language import Language


@pytest.fixture
def visit(browser):
    """Serve a model and open its page. Nothing may be asked of another host, and no script may fail."""

    @contextmanager
    def opened(model, *, locale="en-GB", bypass_csp=False, **options):
        with (
            serving(model, **options) as server,
            browser.new_context(locale=locale, bypass_csp=bypass_csp) as c,
        ):
            page, asked, faults = c.new_page(), [], []
            page.on("request", lambda request: asked.append(request.url))
            page.on("pageerror", faults.append)
            page.goto(str(server.base_url))
            yield page, server
            assert page.locator("img, iframe, [onload], [onerror], [src]").count() == 0
            page.set_viewport_size({"width": 390, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            assert [url for url in asked if not url.startswith((str(server.base_url), "data:"))] == []
            assert faults == []

    return opened


def ask(page, text):
    page.fill("#text", text)
    page.press("#text", "Control+Enter")
    page.wait_for_selector("#result[aria-busy=false]")


def rows_of(page, table):
    return page.eval_on_selector_all(
        f"table.{table} tbody tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def test_every_text_of_the_page_is_translated():
    source = (files("wenxin_x.serving") / "templates" / "try.html").read_text("utf-8")
    texts = re.findall(r'\b_\("([^"]+)"', source)
    assert len(texts) > 30
    assert [text for text in texts if Language("zh")(text) == text] == []


@pytest.mark.paddle
@pytest.mark.browser
def test_entities_and_relations_are_shown_in_place_after_an_emoji(visit):
    text = "Anna Chen founded 😀 runs the Bank of Paris."
    with visit(RELATIONS) as (page, server):
        ask(page, text)
        [prediction] = server.predict([text])
        marked = {at for each in prediction["entities"] for at in range(each["start"], each["end"])}
        assert "Bank of Paris" in "".join(page.locator("mark").all_text_contents())
        assert "".join(page.locator("mark").all_text_contents()) == "".join(text[at] for at in sorted(marked))
        assert page.text_content("mark.nested") == "Paris"
        assert page.text_content(".text") == text
        triples = [[r["subject"]["text"], r["label"], r["object"]["text"]] for r in prediction["relations"]]
        assert [row[:3] for row in rows_of(page, "relations")] == triples != []

        page.click("text=API")
        assert "POST /predict" in page.locator("h2").all_text_contents()
        assert "text_pair" in page.inner_text("table")


@pytest.mark.paddle
@pytest.mark.browser
def test_labels_with_markup_stay_text_in_chinese_and_behind_a_key(visit, tmp_path, monkeypatch):
    monkeypatch.setenv("WENXIN_X_API_KEY", "sesame")
    model = tiny_encoder(tmp_path, labels=HOSTILE, architectures=["BertForSequenceClassification"])
    # Without the page's own policy, so that this tests the first line of defence.
    with visit(model, locale="zh-CN", bypass_csp=True) as (page, server):
        assert page.inner_text("h1") == "试用模型"
        page.fill("#key", "wrong")
        ask(page, "good film")
        assert page.inner_text("#result") == "API 密钥不正确。"
        page.fill("#key", "sesame")
        ask(page, HOSTILE[0])
        server.headers["Authorization"] = "Bearer sesame"
        [prediction] = server.predict([HOSTILE[0]])
        assert page.text_content(".verdict") == prediction["label"]
        ranked = sorted(prediction["scores"].items(), key=lambda each: -each[1])
        assert [row[:2] for row in rows_of(page, "scores")] == [[a, f"{b:.4f}"] for a, b in ranked]
        assert page.locator("#result script, #result b, #result i").count() == 0
        assert page.title() == "试用模型 · wenxin-x"


@pytest.mark.paddle
@pytest.mark.browser
def test_what_a_calibrated_model_is_unsure_of_is_marked(visit, tmp_path):
    model = shutil.copytree(RELEASED / "multilabel", tmp_path / "model")
    fitted = read_calibration(CALIBRATED / "model")
    fitted = replace(fitted, temperature=1.0, threshold={"food": 0.6, "music": 0.9})
    write_calibration(model, fitted, model_digest(model))
    with visit(model) as (page, _):
        ask(page, "Anna wrote about jazz and soup.")
        assert page.inner_text(".verdict") == "food, music (not confident)"
        assert page.inner_text(".confidence").startswith("Not confident")
        ask(page, "We like soup.")
        assert [page.inner_text(each) for each in (".verdict", ".confidence")] == [
            "food",
            "The model is confident.",
        ]


@pytest.mark.paddle
@pytest.mark.browser
def test_hits_and_answers_are_shown(visit):
    corpus = ["Anna was in Paris", "<img src=x>", "<b>&amp;</b>"]
    with visit(VECTORS, corpus=corpus, bypass_csp=True) as (page, server):
        ask(page, "Anna was in Paris")
        hits = server.post("/search", json={"query": "Anna was in Paris"}).json()["hits"]
        assert [row[1] for row in rows_of(page, "hits")] == [hit["text"] for hit in hits]
        assert {hit["text"] for hit in hits} == set(corpus)

    given, recorded = (RECORDED["reading"][key][0] for key in ("inputs", "predictions"))
    passage, question = (given["context"], given["question"]) if isinstance(given, dict) else given
    with visit(RELEASED / "reading") as (page, _):
        page.click("text=中文")
        page.get_by_label("问题").fill(question)
        ask(page, passage)
        assert page.text_content(".verdict") == page.text_content("mark") == recorded["answer"]
