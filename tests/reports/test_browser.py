"""Both pages, in Chromium."""

from dataclasses import replace

import pytest

from tests.comparison.test_command import VERSION_1
from tests.reports.pages import HOSTILE
from wenxin_x.comparison.page import write_comparison_page
from wenxin_x.comparison.result import Comparison

pytestmark = [pytest.mark.browser, pytest.mark.paddle]


@pytest.fixture
def show(browser):
    """Open a page, and check that it holds nothing active and asks for nothing."""
    # Without the page's own policy, so that this tests the escaping and not only the second line of defence.
    with browser.new_context(offline=True, bypass_csp=True) as context:

        def open_page(path):
            page, requests = context.new_page(), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(path.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [page.url]
            assert page.locator("script, img, iframe, a, [onload], [onerror], [src]").count() == 0
            assert page.title().endswith("wenxin-x")
            for width in (390, 1200):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_page


def test_a_report_shows_chinese_and_hostile_text_as_text(show, reviews_run):
    page = show(reviews_run.path / "report.html")
    assert page.inner_text("h1") == "<i>评论"
    mistakes = page.inner_text("#mistakes")
    for text in (*HOSTILE, "差评", "评论 <b>&"):
        assert text in mistakes
    assert page.locator("#confusion thead bdi").first.get_attribute("title") == HOSTILE[0]
    for curve in page.locator("polyline").all():
        assert curve.bounding_box()["width"] > 200
    assert page.locator("polyline").count() == 3


def test_the_matrix_of_130_labels_fits_the_window(show, many_labels_run):
    page = show(many_labels_run.path / "report.html")
    box = page.locator("#confusion").bounding_box()
    assert box["width"] <= 1080
    assert box["height"] <= 800


def test_a_comparison_shows_its_first_difference_and_hostile_errors_as_text(show, tmp_path):
    comparison = replace(Comparison.open(VERSION_1), path=tmp_path)
    results, hostile = comparison.results, "内存不足 </pre>" + " ".join(HOSTILE)
    results["backends"][1] |= {"error": hostile, "log": hostile, "python": hostile}
    results["task"] = results["settings"]["model"] = results["checks"][1]["places"][0]["place"] = hostile
    write_comparison_page(comparison)

    page = show(tmp_path / "comparison.html")
    assert page.inner_text(".error") == hostile
    assert "encoder.embeddings.norm" in page.inner_text("#verdict")
    first = page.locator("#layers tr.bad").first
    assert first.is_visible()
    assert "encoder.embeddings.norm" in first.inner_text()
    assert page.locator("#layers circle.dots").count() == len(results["checks"][1]["places"])
    ours, theirs = (
        curve.bounding_box() for curve in page.locator("#curves figure >> nth=0 >> polyline").all()
    )
    assert (ours["x"], ours["width"]) == pytest.approx((theirs["x"], theirs["width"]), abs=3)


def test_the_policy_would_stop_a_script_that_escaping_missed(browser, reviews_run, tmp_path):
    source = (reviews_run.path / "report.html").read_text(encoding="utf-8")
    (tmp_path / "page.html").write_text(source.replace("<main>", f"<main>{HOSTILE[1]}"), encoding="utf-8")
    for bypass in (True, False):
        with browser.new_context(offline=True, bypass_csp=bypass) as context:
            page = context.new_page()
            page.goto((tmp_path / "page.html").as_uri())
            assert (page.title() == "run") is bypass
