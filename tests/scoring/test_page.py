"""The HTML report, in a real browser."""

import shutil
from pathlib import Path

import pytest
from support import made_up, run, write_results

from stepeval_local.protocol.verdict import Failure

HOSTILE = "</script><img src=x onerror=document.title=1><!-- {script} <b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


def open_report(browser, results):
    run("report", write_results("a.jsonl", results), "--by", "topic", "--html", "a.html", status=3)
    page = browser.new_context(offline=True).new_page()
    page.problems = []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("console", lambda message: page.problems.append(message.text))
    page.on(
        "request", lambda request: request.url.endswith("a.html") or page.problems.append(request)
    )
    page.goto(Path("a.html").resolve().as_uri())
    return page


def test_ten_thousand_cases_can_be_searched_and_filtered(browser):
    def result(row):
        verdict = "error" if row == 1 else ["pass", "fail"][row % 2]
        return made_up(verdict, f"Goal {row}.", row, 10_000, metadata={"topic": f"topic {row % 5}"})

    page = open_report(browser, [*map(result, range(1, 10_001))])
    assert (page.locator("article").count(), page.locator(".point").count()) == (50, 5)
    page.click("#more")
    assert page.locator("article").count() == 100
    page.select_option("#verdict", "has_failure")
    page.select_option("#group", label="topic 2")
    assert page.inner_text("#count") == "1,000 of 10,000"
    page.fill("#search", "GOAL 9997.")
    assert page.locator("article h3").all_inner_texts() == ["Goal 9997."]
    assert page.locator(".reference .cited").all_inner_texts() == ["second"]
    assert page.locator(".candidate .cited").all_inner_texts() == ["plans 9997"]
    assert not page.problems


def test_text_stays_text(browser):
    everywhere = {"id": HOSTILE, "reasoning": HOSTILE, "metadata": {"topic": HOSTILE}}
    everywhere |= {"candidate": [HOSTILE], "critical_failures": [Failure(HOSTILE, [], [1])]}
    page = open_report(browser, [made_up("fail", HOSTILE, 1, 2, HOSTILE, **everywhere)])
    assert page.inner_text("article").count(HOSTILE) == 6
    assert page.locator("img, b").count() == 0
    assert page.title().startswith(HOSTILE)
    assert not page.problems
