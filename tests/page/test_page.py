"""The live page, in Chromium, on a real service. Each test has a pool of its own."""

import re
from itertools import count

import msgspec
import pytest
from playwright.sync_api import expect

from tests import builders as b
from tests.builders import cluster_queue, configured, node, submitted
from tests.explain.helpers import fairlog, written
from tests.service.running import embedded

MARKUP = '<img src="x" onerror="document.title=1"><b id="injected">bold</b>'
TOKEN = "a-token-for-this-test-only"

_numbers = count()


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    with embedded(tmp_path_factory.mktemp("page")) as running:
        yield running


@pytest.fixture
def give(up):
    """Publishes to a fresh pool, whose page is at `give.url`."""
    pool = f"pool-{next(_numbers)}"

    def give(*events):
        for event in events:
            up.publish(msgspec.to_builtins(event), pool)

    give.url = f"{up.url}/#pool={pool}"
    return give


def research():
    """`vision` borrows 4, of the 6 that `speech` offers and the 2 that `robots` does."""
    return [
        configured(
            b.cohort("research", parent="company"),
            cluster_queue("vision", 4, cohort="research", borrow=4),
            cluster_queue("speech", 10, cohort="research", lend=6, reclaim="Any"),
            cluster_queue("robots", 2, cohort="company"),
        ),
        submitted("train", "vision", 8),
    ]


def figures(page, name):
    """Used and quota, borrowed, lent, share, admitted and pending."""
    return (
        page.locator("#tree tr").filter(has=page.get_by_title(name, exact=True)).locator(".number")
    )


def test_the_tree_shows_own_borrowed_and_lent_and_follows_the_pool(page, give):
    none = "\N{EN DASH}"
    give(*research())
    page.goto(give.url)
    expect(page.locator("#tree a")).to_have_text(
        ["company", "research", "speech", "vision", "robots"]
    )
    expect(figures(page, "vision")).to_have_text(["8 / 4", "4", none, "334", "1", none])
    expect(figures(page, "speech")).to_have_text(["0 / 10", none, "4", none, none, none])
    expect(figures(page, "robots")).to_have_text(["0 / 2", none, none, none, none, none])

    give(submitted("listen", "speech", 7))
    expect(figures(page, "research")).to_have_text(["15 / 14", "1", none, "84", "2", none])
    expect(figures(page, "robots").nth(2)).to_have_text("1")
    expect(page.locator("#feed li").first).to_contain_text("admitteddefault/listen")

    page.get_by_label("Members of research").click()
    expect(page.locator("#tree a")).to_have_text(["company", "research", "robots"])


def test_use_over_time_is_drawn_from_the_samples(page, tmp_path):
    """The journal is made on a virtual clock, since samples are ten seconds apart."""
    events = [*research(), b.at(60, b.finished("train")), b.at(120, submitted("x", "vision", 2))]
    fairlog("restore", written(tmp_path, events), "--data", tmp_path / "data")
    with embedded(tmp_path) as restored:
        page.goto(f"{restored.url}/#queue=vision")
        expect(page.locator("#chart .subject")).to_have_text("vision")
        expect(page.locator(".plot text[text-anchor=end]").nth(2)).to_have_text("8")
        outline = page.locator(".plot path").get_attribute("d")
    full, idle, quarter, *_ = map(float, re.findall(r"V([\d.]+)", outline))
    assert (idle - quarter) / (idle - full) == 2 / 8


def test_a_line_is_in_order_and_an_explanation_one_click_away(page, give):
    give(*research(), submitted("early", "vision"), submitted("urgent", "vision", 2, priority=5))
    page.goto(give.url)
    page.locator("#tree").get_by_text("vision").click()
    expect(page.locator("#workloads tbody th")).to_have_text(["1default/urgent", "2default/early"])

    page.locator("#workloads").get_by_text("default/early").click()
    drawer = page.locator("#explanation")
    expect(drawer.locator(".lead")).to_contain_text("needs 1 cpu of plain; none is available")
    expect(drawer.locator(".facts")).to_contain_text("In line2 of 2")
    expect(drawer.locator(".suggestion")).to_contain_text("Raise the borrowingLimit of vision")
    page.keyboard.press("Escape")
    expect(drawer).to_be_hidden()


def test_a_preemption_and_the_past(page, give):
    give(*research(), node("big", 12), submitted("placed", "robots", 2))
    give(submitted("owner", "speech", 10))
    page.goto(give.url)
    page.locator("#feed li", has_text="preempted").get_by_text("default/train").click()
    drawer = page.locator("#explanation")
    expect(drawer).to_contain_text("was preempted by default/owner")
    expect(drawer.locator(".badge")).to_have_text("Stopping")
    drawer.locator(".timeline a").first.click()
    expect(drawer.locator(".past")).to_contain_text("As it was at seq 2")
    expect(drawer.locator(".badge")).to_have_text("Running")


def test_a_node_shows_its_use_its_holds_and_its_workloads(page, give):
    give(configured(cluster_queue("main", 9, within="LowerPriority")))
    give(node("a", 4), node("b", unschedulable=True), submitted("low", cpu=3))
    page.goto(give.url)
    expect(page.locator(".tile")).to_have_text(["a3 / 4", "b0 / 4 cordoned"])
    page.locator(".tile").first.click()
    expect(page.locator("#workloads tbody th")).to_have_text(["default/low"])
    give(submitted("high", cpu=2, priority=1))
    expect(page.locator(".tile").first).to_have_attribute("title", re.compile("for default/high"))
    expect(page.locator(".tile .held")).to_have_count(1)


def test_users_text_stays_text_and_nothing_comes_from_outside(page, give, up):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    give(*research(), b.finished("train", message=MARKUP), submitted(MARKUP[:40]))
    page.goto(f"{give.url}&workload=default/train")
    expect(page.locator(".timeline")).to_contain_text(MARKUP)
    expect(page.locator("#feed")).to_contain_text(MARKUP[:40])
    page.get_by_label("Close").click()
    page.get_by_label("Workload to explain").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#explanation h2")).to_have_text(MARKUP)
    expect(page.locator("#injected, main img, aside img")).to_have_count(0)
    assert page.title() == "fairlog"
    assert [url for url in asked if not url.startswith(f"{up.url}/")] == []


def test_a_thousand_queues_and_a_long_line_draw_few_rows(page, give):
    queues = [cluster_queue(f"q{n:04}", 1, cohort=f"c{n % 10}", borrow=0) for n in range(1001)]
    give(configured(*queues), b.batch(*(submitted(f"w{n:03}", "q0999") for n in range(120))))
    page.goto(give.url)
    expect(page.locator("#summary")).to_contain_text("1,001 queues")
    expect(page.locator("#tree a")).to_have_count(30)
    page.locator("#tree").evaluate("tree => { tree.scrollTop = tree.scrollHeight }")
    expect(page.locator("#tree a").last).to_have_text("q0999")
    page.locator("#tree a").last.click()
    expect(page.locator("#workloads [aria-current]")).to_have_text("Line119")
    expect(page.locator("#workloads tbody tr")).to_have_count(50)
    page.get_by_text("Next").click()
    expect(page.locator("#workloads tbody th").first).to_have_text("default/w051")
    page.get_by_placeholder("Filter").fill("Q1000")
    expect(page.locator("#tree a")).to_have_text(["c0", "q1000"])


def test_an_empty_pool_and_an_unknown_one_say_so(page, up):
    page.goto(up.url)
    expect(page.locator("#tree")).to_contain_text("This pool has no queues yet")
    page.goto(f"{up.url}/#pool=nowhere")
    expect(page.get_by_role("alert")).to_have_text("There is no pool nowhere.")


def test_it_asks_for_a_token_and_outlives_a_restart(page, tmp_path):
    (tokens := tmp_path / "tokens.yaml").write_text(
        f"tokens: [{{name: me, role: admin, token: {TOKEN}}}]"
    )
    with embedded(tmp_path, "--tokens", tokens, token=TOKEN) as locked:
        locked.publish(msgspec.to_builtins(research()[0]))
        page.goto(locked.url)
        for token, shown in (("mistyped", "does not know that token"), (TOKEN, "speech")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(shown)).to_be_visible()
        assert TOKEN not in page.url

        locked.kill()
        expect(page.locator("#status")).to_have_text("not live")
        locked.start().publish(msgspec.to_builtins(research()[1]))
        expect(figures(page, "vision").first).to_have_text("8 / 4")
        expect(page.locator("#alert")).to_be_hidden()
