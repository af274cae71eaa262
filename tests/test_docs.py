"""The examples in the README and the manual run as written, and the reference leaves out no key."""

import re

import pytest

from allocator import Strategy
from allocator.beliefs.priors import PRIORS
from allocator.beliefs.settings import BeliefSettings
from allocator.costs import Costs
from allocator.data import settings as data
from allocator.data.factors import FactorSettings
from allocator.forecast.cleaning.settings import CleaningSettings
from allocator.forecast.settings import ForecastSettings, WalkForwardSettings
from allocator.forecast.vgbp.settings import VGBPSettings
from allocator.formulas.functions import FUNCTIONS
from allocator.ledger.account import AccountSettings
from allocator.orders.settings import OrderSettings
from allocator.portfolio.settings import RULES, PortfolioSettings
from tests.examples import run_examples
from tests.worlds import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SECTIONS = {
    ("strategy", "`[data]`"): [data.DataSettings],
    ("strategy", "`[series]`"): [data.SeriesSettings],
    ("strategy", "`[signals]`"): [data.SignalSettings],
    ("strategy", "`[factors]`"): [FactorSettings],
    ("strategy", "`[assets]`"): [data.AssetSettings],
    ("strategy", "`[forecast]`"): [ForecastSettings],
    ("strategy", "`[walk_forward]`"): [WalkForwardSettings],
    ("strategy", "`[beliefs]`"): [BeliefSettings, *PRIORS.values()],
    ("strategy", "`[portfolio]`"): [PortfolioSettings, *RULES.values()],
    ("strategy", "`[costs]`"): [Costs],
    ("strategy", "`[account]`"): [AccountSettings],
    ("strategy", "`[orders]`"): [OrderSettings],
    ("strategy", "Cash and currencies"): [data.CashSettings, data.CurrencySettings],
    ("methods", "Cleaning with noise"): [CleaningSettings],
    ("methods", "Violation-guided learning"): [VGBPSettings],
}


def section(page, heading):
    return (ROOT / "docs" / f"{page}.md").read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text("utf-8")], ids=lambda page: page.stem
)
def test_examples_run(page, cli):
    assert run_examples(page, cli)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\(([\w./]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        assert target.exists()
        assert not anchor or anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize(("place", "kinds"), SECTIONS.items(), ids=[heading for _, heading in SECTIONS])
def test_every_key_is_documented_in_its_own_section(place, kinds):
    text, keys = section(*place), {key for kind in kinds for key in kind.known_keys()}
    if place[1].startswith("`["):  # each key has a row, and no row is left over from an old one
        tables = re.findall(r"(?m)^\| Key .*\n((?:\|.*\n)+)", text)
        assert set(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|(.*?)\|", "".join(tables))))) == keys
    else:
        assert keys <= set(re.findall(r"`(\w+)(?:`| = )", text))


def test_every_section_is_documented():
    text = (ROOT / "docs" / "strategy.md").read_text("utf-8")
    assert all(
        f"`[{key}]`" in text or f"`{key}` defaults" in text or f"`{key}` to" in text for key in Strategy.known_keys()
    )


def test_every_function_of_formulas_is_documented():
    assert all(f"`{name}(" in section("signals", "Formulas") for name in FUNCTIONS)
