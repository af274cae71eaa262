"""The pages as a reader meets them, in each browser that is installed."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import allocator
from tests.worlds import strategy, walk

NAMES = ["<script>alert(1)</script>", "$x_1$'\"", "Zürich 東京", "A" * 70]
PHONE = {"viewport": {"width": 390, "height": 800}}
CLIPPED = "[...document.querySelectorAll('html, .scroll')].filter(box => box.scrollWidth > box.clientWidth + 1).length"
SMALLEST_TEXT = """Math.min(...[...document.body.querySelectorAll('*')]
    .filter(item => item.checkVisibility() && [...item.childNodes].some(node => node.data?.trim()))
    .map(item => parseFloat(getComputedStyle(item).fontSize)))"""


@pytest.fixture(scope="module", params=["chromium", "firefox", "webkit"])
def browser(request):
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        kind = getattr(playwright, request.param)
        path = (request.param == "chromium" and shutil.which("chromium")) or kind.executable_path
        if not Path(path).exists():
            pytest.skip(f"{request.param} is not installed")
        yield kind.launch(executable_path=path, args=quiet if request.param == "chromium" else [])


@pytest.fixture(scope="module")
def results():
    table, many = walk(130, NAMES), [*NAMES, *(f"S{i}" for i in range(196))]
    forecast = {"network": {"members": 16, "epochs": 5}, "inputs": NAMES[1]}
    settings = strategy(NAMES, name=NAMES[0], forecast=forecast, walk_forward={"refit_every": 40})
    equal = strategy(NAMES, name=NAMES[1], portfolio={"rule": "equal"})
    saver = equal | {
        "name": NAMES[2],
        "account": {"start_value": 1e6, "flows": [{"amount": -4000, "every": "monthly"}]},
    }
    return [
        (allocator.audit(settings, table, shuffles=3, jobs=1), NAMES),
        (allocator.run(strategy(many, portfolio={"rule": "equal"}), walk(60, many)), NAMES),
        (allocator.rebalance(settings, {}, table, cash=1e6, as_of=table.index[-1]), NAMES),
        (allocator.tearsheet(table, prices=NAMES[0], benchmark=NAMES[1]), NAMES[:2]),
        (allocator.sweep(equal, {"name": NAMES[:2]}, table, jobs=1), NAMES[:2]),
        (allocator.compare([equal, saver], table), NAMES[1:3]),
        (allocator.project(saver, table, years=10), NAMES[2:3]),
    ]


@pytest.fixture(scope="module")
def mix():
    table = walk(400, NAMES[:2], "B")
    return allocator.run(strategy(NAMES[:2], portfolio={"weights": {NAMES[0]: 0.5, NAMES[1]: 0.3}}), table)


def opened(browser, result, tmp_path, **options):
    """The page with every table unfolded. Nothing may be fetched, logged or raised while it loads."""
    path, page, seen = tmp_path / "page.html", browser.new_page(**options), []
    path.write_text(result.page.html().replace("<details>", "<details open>"), "utf-8")
    for event in ("request", "console", "pageerror", "dialog"):
        page.on(event, lambda item: seen.append(item))
    page.goto(path.as_uri())
    assert [getattr(item, "url", item) for item in seen] == [path.as_uri()]
    return page


def test_pages_are_offline_fit_any_width_and_keep_names_as_text(browser, results, tmp_path):
    for result, names in results:
        page = opened(browser, result, tmp_path)
        for width in (360, 390, 600, 780, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert (page.title(), width, page.evaluate(CLIPPED)) == (page.title(), width, 0)
        assert len(page.query_selector_all("script")) == 1 and all(name in page.inner_text("body") for name in names)


@pytest.mark.parametrize("width", [688, 710], ids=["A4", "Letter"])
def test_printed_pages_are_light_whole_and_in_nine_points_or_more(browser, results, tmp_path, width):
    for result, _ in results[:3]:
        page = opened(browser, result, tmp_path, viewport={"width": width, "height": 1000}, color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"
        page.emulate_media(media="print")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
        assert not page.evaluate(CLIPPED) and page.evaluate(SMALLEST_TEXT) >= 12  # pixels


@pytest.mark.parametrize("gesture", ["hover", "tap"])
def test_a_chart_shows_the_values_under_the_pointer(browser, mix, tmp_path, gesture):
    page = opened(browser, mix, tmp_path, **PHONE, has_touch=gesture == "tap")
    plot = page.get_by_role("group", name="Growth of 10,000")
    width = plot.bounding_box()["width"]
    getattr(plot, gesture)(position={"x": width / 4, "y": 50})
    date, name, value, *_ = re.split(r"\n+", plot.locator(".tip").inner_text())
    assert abs(mix.wealth.index.get_loc(date) / len(mix.wealth) - 0.25) < 0.02
    assert (name, value) == ("Strategy", f"{10_000 * mix.wealth[date]:,.0f}")
    plot.press("ArrowRight")
    assert plot.locator(".tip strong").inner_text() > date
    weights = page.get_by_role("group", name="Weights", exact=True)
    getattr(weights, gesture)()
    assert NAMES[0] in weights.locator(".tip").inner_text() and not plot.locator(".tip").count()


def test_holdings_and_trades_can_be_looked_up_on_any_date(browser, mix, tmp_path):
    page, backtest = opened(browser, mix, tmp_path), mix.comparison.own.backtest
    friday = next(date for date in mix.wealth.index[100:] if date.weekday() == 4)
    traded = backtest.turnover[:friday].loc[lambda turnover: turnover > 0].index[-1]
    page.get_by_label("Date", exact=True).fill(str(friday.date() + timedelta(days=2)))
    rows = [row.split("\t") for row in page.locator("[data-positions] tbody tr").all_inner_texts()]
    held, trade = mix.holdings.loc[friday], backtest.traded.loc[traded, NAMES[0]]
    assert rows[0] == [NAMES[0], f"{held.iloc[0]:.2%}", f"{'bought' if trade > 0 else 'sold'} {abs(trade):.2%}"]
    assert rows[2][:2] == ["Cash", f"{1 - held.sum():.2%}"]
    assert re.findall(r"[\d-]{10}", page.inner_text("[data-positions] thead")) == [
        str(friday.date()),
        str(traded.date()),
    ]


def test_a_page_reads_without_scripts(browser, mix, tmp_path):
    page = opened(browser, mix, tmp_path, java_script_enabled=False)
    text = page.inner_text("body")
    assert "Holdings at each month's end" in text and "Look up a date" not in text
    assert f"{mix.holdings.iloc[-1, 0]:.1%}" in text and page.locator("svg path").first.is_visible()


def test_a_notebook_shows_the_page_apart_from_its_own(browser, mix):
    page = browser.new_page()
    page.set_content(mix._repr_html_())
    (frame,) = page.main_frame.child_frames
    assert page.get_attribute("iframe", "sandbox") == "allow-scripts" and not page.text_content("body")
    assert "Look up a date" in frame.inner_text("body")
