import pytest
from playwright.sync_api import sync_playwright

from tests.builders import cluster_queue
from tests.servers.programs import require
from tests.simulator.support import LENDERS, RECLAIM_TRACE, simulate, whatif


def test_both_reports_in_a_browser(tmp_path):
    chromium = require("chromium", "chromium-browser", install="Chromium")
    one, two = tmp_path / "simulate.html", tmp_path / "whatif.html"
    simulate(
        tmp_path, LENDERS, RECLAIM_TRACE, "--report", one, "--journal", tmp_path / "journal.jsonl"
    )
    whatif(tmp_path, [cluster_queue("b", 2, cohort="all")], "--report", two)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=str(chromium)).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))

        page.goto(one.as_uri())
        assert page.locator("figcaption").all_inner_texts() == ["All queues", "a", "b"]
        # Queue a has 2 cpu of its own, and borrows as much again.
        chart = page.locator("svg").nth(1)
        own, whole = (chart.locator(kind).bounding_box() for kind in (".own", ".borrowed"))
        assert whole["height"] == pytest.approx(2 * own["height"], rel=0.02)
        assert page.locator(".waits span").nth(2).inner_text() == "30.0m / 30.0m"

        page.goto(two.as_uri())
        assert page.locator("figcaption").all_inner_texts()[2:4] == ["a before", "a after"]
        rows = page.locator("table").last.locator("tbody tr").all_inner_texts()
        assert [row.split() for row in rows] == [
            ["default/own", "b", "0s", "1.0h", "0", "0"],
            ["default/big", "a", "30.0m", "0s", "1", "0"],
        ]
        assert fetched == [one.as_uri(), two.as_uri()]
