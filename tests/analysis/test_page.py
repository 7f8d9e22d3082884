"""The HTML report, in a real browser."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from support import JUDGE, made_up, run, write_results

from stepeval_local.protocol.verdict import Failure
from stepeval_local.records.result import CaseError, ErrorKind

HOSTILE = "</script><img src=x onerror=document.title=1><!-- {script} <b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


def open_report(browser, *runs, options=("--by", "topic"), width=1200):
    files = [write_results(f"{number}.jsonl", results) for number, results in enumerate(runs)]
    run("report", *files, *options, "--html", "a.html", status=3)
    page = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page()
    page.problems = []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("console", lambda message: page.problems.append(message.text))
    page.on("request", lambda request: "a.html" in request.url or page.problems.append(request))
    page.goto(Path("a.html").resolve().as_uri())
    return page


def plans(size, name="plans", **more):
    def result(row):
        verdict = "error" if row == 1 else ["pass", "fail"][row % 2]
        metadata = {"topic": f"topic {row % 5}", "level": row % 3}
        return made_up(verdict, f"Goal {row}.", row, size, name, metadata=metadata, **more)

    return [*map(result, range(1, size + 1))]


def goals(page):
    return page.locator("#cases h3").all_inner_texts()


def test_ten_thousand_cases_can_be_paged_and_filtered(browser):
    page = open_report(browser, plans(10_000), options=["--by", "topic", "--by", "level"])
    page.click("#last")
    assert (len(goals(page)), goals(page)[-1]) == (50, "Goal 10000.")
    page.locator("article").last.scroll_into_view_if_needed()
    page.select_option("#verdict", "has_failure")
    page.get_by_label("by.topic").select_option("topic 2")
    assert (page.inner_text("#count"), goals(page)[0]) == ("1,000 of 10,000", "Goal 7.")
    assert 0 < page.locator("article").first.bounding_box()["y"] < 800
    page.get_by_label("by.level").select_option("1")
    page.fill("#search", "GOAL 9997.")
    assert goals(page) == ["Goal 9997."]
    assert page.locator(".reference .cited").all_inner_texts() == ["second"]
    assert page.locator(".candidate .cited").all_inner_texts() == ["plans 9997"]
    assert not page.problems


def test_the_address_holds_the_filters_and_the_case(browser):
    page = open_report(browser, plans(10, "one"), plans(10, "two & #"))
    page.select_option("#run", "two & #")
    page.select_option("#verdict", "no_failure")
    page.type("#search", "goal 4")
    page.click("#cases h3 a")
    page.reload()
    side_by_side = page.locator("#goal .candidate")
    assert side_by_side.locator("li").all_inner_texts() == ["two & # 4", "one 4"]
    assert len({each.bounding_box()["x"] for each in side_by_side.all()}) == 2
    for count, verdict in [("1", "no_failure"), ("5", "no_failure"), ("10", "")]:
        page.go_back()
        assert (page.inner_text("#count"), page.input_value("#verdict")) == (
            f"{count} of 20",
            verdict,
        )
    assert not page.problems


def test_search_finds_ids_phrases_and_all_that_is_shown(browser):
    results = plans(120)
    results[5] = replace(results[5], goal="Make cr\u00e8me  br\u00fbl\u00e9e")
    results[6] = replace(results[6], goal="Brulee, then creme")
    page = open_report(browser, results)
    expected = {
        "11": 1,
        "creme BRULEE": 2,
        '"creme brulee"': 1,
        "cr\u00e8me": 2,
        '"topic 3"': 24,
        "truncated": 1,
    }
    for query, count in expected.items():
        page.fill("#search", query)
        assert page.inner_text("#count") == f"{count} of 120", query


def test_labels_and_generators_within_topics(browser):
    Path("labels.csv").write_text("run,row,label\none,2,fail\ntwo,2,pass\n")
    page = open_report(
        browser,
        plans(10, "one"),
        plans(10, "two"),
        options=["--columns", "topic", "--labels", "labels.csv"],
    )
    assert page.locator(".cluster h3").all_inner_texts() == [f"topic {n}" for n in range(5)]
    assert page.locator(".cluster .name").all_inner_texts() == ["one", "two"] * 5
    assert page.locator("#wide tr").count() == 3
    assert page.locator("#labels tr").last.inner_text().split() == [
        "label",
        "has_failure",
        "1",
        "0",
    ]
    page.select_option("#label", "disagrees")
    assert page.locator("#cases .label").all_inner_texts() == [
        "Label: has failure, which disagrees with the verdict"
    ]


def test_every_error_an_unfinished_run_and_mixed_judges_on_a_phone(browser):
    kinds = get_args(ErrorKind)
    errors = [
        made_up(
            "error",
            None,
            n,
            9,
            "broken",
            error=CaseError(kind, "Why.", "x" * 500),
            metadata={"topic": "t"},
        )
        for n, kind in enumerate(kinds, 1)
    ]
    errors[0] = replace(errors[0], reference_steps=None, candidate_steps=None)
    other = replace(JUDGE, fingerprint="8" * 64, quant="Q8_0")
    page = open_report(browser, errors, plans(3, judge=other), width=360)
    text = page.inner_text("body")
    assert all(f"{kind}: Why." in text for kind in kinds)
    assert "broken (unfinished)" in text
    assert "judged by a/model Q8_0" in page.locator("article").last.inner_text()
    reference, candidate = (
        page.locator(f".{side}").last.bounding_box() for side in ("reference", "candidate")
    )
    assert candidate["y"] >= reference["y"] + reference["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not page.problems


def test_text_stays_text(browser):
    everywhere = {"id": HOSTILE, "reasoning": HOSTILE, "metadata": {"topic": HOSTILE}}
    everywhere |= {"candidate": [HOSTILE], "critical_failures": [Failure(HOSTILE, [], [1])]}
    page = open_report(browser, [made_up("fail", HOSTILE, 1, 2, HOSTILE, **everywhere)])
    assert page.inner_text("article").count(HOSTILE) == 7
    assert page.locator("img, b").count() == 0
    assert page.title().startswith(HOSTILE)
    assert not page.problems
