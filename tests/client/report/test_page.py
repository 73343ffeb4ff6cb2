"""The report in a real browser."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[3]
GEMMTUNE = Path(os.environ.get("GEMMTUNE_BUILD_DIR", ROOT / "build")).resolve() / "bin/gemmtune"
# The name of a file, which must stay text.
TITLE = "<img src=x onerror=alert(1)><!--<script>.csv"
SHAPES = "M,N,K,count\n1,64,64,5\n1,1024,64,300\n67,129,255,40\n"


def gemmtune(*arguments):
    subprocess.run([GEMMTUNE, *arguments], check=True, timeout=600)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    """The arguments that name a tuned workload and its store."""
    directory = tmp_path_factory.mktemp("store")
    (directory / TITLE).write_text(SHAPES)
    arguments = [directory / TITLE, "--db", directory / "winners.db"]
    gemmtune("batch", *arguments, "--device", "cpu")
    return arguments


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. It must log no error, and ask for nothing but itself."""
    page = browser.new_page()
    errors, requests = [], []
    page.on("pageerror", errors.append)
    page.on("console", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    path = tmp_path / "report.html"

    def open_report(*arguments):
        gemmtune("report", *arguments, "--output", path)
        page.goto(path.as_uri())
        return page

    yield open_report
    assert (errors, requests) == ([], [path.as_uri()])
    page.close()


def column(page, number):
    return page.locator(f"tr.winner td:nth-child({number})").all_inner_texts()


def test_headings_sort_both_ways_and_the_filter_narrows(show, workload):
    page = show(*workload)
    page.get_by_role("button", name="Count").click()
    assert column(page, 2) == ["300", "40", "5"]
    page.get_by_role("button", name="Count").click()
    assert column(page, 2) == ["5", "40", "300"]
    page.get_by_role("button", name="Problem").click()
    assert [text.split()[1] for text in column(page, 1)] == ["1x64x64", "1x1024x64", "67x129x255"]
    page.get_by_label("Filter").fill("BF16 129")
    assert column(page, 2) == ["40"]


def test_a_row_opens_its_heat_map_and_skip_reasons(show, workload):
    page = show(*workload)
    row = page.get_by_role("button", name="67x129x255")
    row.click()
    assert page.locator(".heat .won").count() == 1
    assert "is not a multiple of" in page.locator(".outcomes").inner_text()
    page.locator(".heat .won").hover()
    assert "the winner" in page.get_by_role("tooltip").inner_text()
    row.click()
    assert page.locator(".heat").count() == 0


def test_a_tip_stays_until_a_scroll_takes_its_cell_from_under_the_pointer(show, workload):
    page = show(*workload)
    page.get_by_role("button", name="67x129x255").click()
    page.locator(".heat .won").hover()
    page.evaluate("dispatchEvent(new Event('scroll'))")
    tip = page.get_by_role("tooltip").filter(has_text="the winner")
    assert tip.is_visible()
    page.evaluate("scrollTo(0, 0)")
    tip.wait_for(state="hidden")


def test_a_point_of_the_roofline_opens_its_problem(show, workload):
    page = show(*workload)
    assert page.locator("circle.winner").count() == 3
    page.get_by_label("Filter").fill("no such problem")
    page.locator("circle.winner").last.click()
    assert page.locator(".details").count() == 1


def test_it_names_the_baseline_and_keeps_text_as_text(show, workload):
    page = show(*workload)
    assert page.locator("h1").inner_text() == TITLE
    assert "default candidate" in page.locator("#basis").inner_text()


def test_it_fits_a_phone(show, workload):
    page = show(*workload)
    page.set_viewport_size({"width": 360, "height": 740})
    page.locator("tr.winner button").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_empty_store_says_what_to_do(show, tmp_path):
    page = show("--db", tmp_path / "empty.db")
    assert "gemmtune batch FILE" in page.locator("main").inner_text()
