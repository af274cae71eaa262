"""The universes that the default portfolio is judged on. Each is a strategy with no settings but its data."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import real_stocks
from markets import CASH, EQUITIES, g7_table

import allocator
from allocator.portfolio.situation import Situation

CURRENCIES = {"jp": "JPY", "gb": "GBP", "ca": "CAD", "de": "EUR", "fr": "EUR"}
_FUNDS = {
    "bond": ["TLT", "IEF", "SHY", "TIP", "LQD", "HYG", "AGG", "EMB", "BIL"],
    "commodity": ["GLD", "SLV", "DBC"],
}
TEN = ["SPY", "IWM", "EFA", "VWO", "VNQ", "TLT", "IEF", "LQD", "GLD", "DBC"]


class Universe(NamedTuple):
    strategy: dict[str, Any]
    data: pd.DataFrame | list[pd.DataFrame]


def eight(folder: Path) -> dict[str, Universe]:
    g7, french = g7_table(folder), allocator.read_table(folder / "us_portfolios_monthly.csv")

    def portfolios(names: pd.Index) -> Universe:
        return Universe({"assets": {name: {"returns": name} for name in names}, "cash": {"returns": "RF"}}, french)

    return {
        "SPY, TLT, GLD": _funds(folder, ["SPY", "TLT", "GLD"]),
        "Ten funds": _funds(folder, TEN),
        "Nine sectors": _funds(folder, [f"XL{letter}" for letter in "BEFIKPUVY"]),
        "31 funds": _funds(folder),
        "G7": Universe(g7_strategy(hedged=False), g7),
        "G7, hedged bonds": Universe(g7_strategy(hedged=True), g7),
        "12 industries": portfolios(french.loc[:, "NoDur":"Other"].columns),
        "18 portfolios": portfolios(french.loc[:, "S1V1":].columns),
    }


def others(folder: Path) -> dict[str, Universe]:
    """Beside the eight: single stocks, and small sets of funds."""
    return {
        "20 stocks": stocks(folder),
        "SPY, AGG": _funds(folder, ["SPY", "AGG"]),
        "SPY, EFA, VNQ, IEF, TIP": _funds(folder, ["SPY", "EFA", "VNQ", "IEF", "TIP"]),
        "Six countries": _funds(folder, ["SPY", "EWG", "EWJ", "EWU", "EWC", "VWO"]),
    }


def stocks(folder: Path) -> Universe:
    prices = real_stocks()
    strategy = {"assets": {name: {"price": name} for name in prices}, "cash": {"rate": "DGS3MO"}}
    return Universe(strategy | {"series": {name: {"jumps": True} for name in prices}}, [prices, _bills(folder)])


def g7_strategy(hedged: bool) -> dict[str, Any]:
    """Equities and bonds in dollars at month ends. Unless the bonds are hedged, foreign cash is held too."""
    foreign = {country: code for country, code in CURRENCIES.items() if country != "fr"}
    bonds = {
        f"{country} bond": {"yield": f"{country}_yield_10y_eom", "maturity": 10}
        | ({"currency": CURRENCIES[country], "hedged": hedged} if country in CURRENCIES else {})
        for country in CASH
    }
    deposits = {f"{code} cash": {"rate": CASH[country], "currency": code} for country, code in foreign.items()}
    return {
        "data": {"currency": "USD", "start": "1970-01-01", "end": "2017-11-30"},
        "cash": {"rate": CASH["us"]},
        "currencies": {
            code: {"per_base": f"{'eur' if code == 'EUR' else country}_fx_usd_eom", "rate": CASH[country]}
            for country, code in foreign.items()
        },
        "assets": EQUITIES | bonds | ({} if hedged else deposits),
        "walk_forward": {"start": "1992-01-01"},
    }


def sixty_forty(situation: Situation) -> np.ndarray:
    equities, bonds = (situation.assets.isin(situation.groups[name]) & situation.listed for name in ("equity", "bond"))
    return 0.6 * equities / equities.sum() + 0.4 * bonds / bonds.sum()


def _funds(folder: Path, names: list[str] | None = None) -> Universe:
    prices = allocator.read_table(folder / "etf_daily_adjclose.csv")
    classes = {name: kind for kind, members in _FUNDS.items() for name in members}
    assets = {name: {"price": name, "class": classes.get(name, "equity")} for name in names or prices}
    return Universe({"assets": assets, "cash": {"rate": "DGS3MO"}}, [prices, _bills(folder)])


def _bills(folder: Path) -> pd.DataFrame:
    return allocator.read_table(folder / "us_yields_daily.csv")
