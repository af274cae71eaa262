"""Generated markets with the defects of real ones, and a strategy for every rule."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import allocator
from allocator.portfolio.rules import Rule
from allocator.portfolio.situation import Decision

ASSETS = list("ABCDEF")
FOREIGN_ASSET, GAPPED_ASSET, HALTED_ASSET, LATE_ASSET, CONSTANT_ASSET = "BCDEF"
DEFECTS = ("holidays", "gaps", "halt", "late_listing", "constant_price", "currency")
TREND = "change(price, 20)"


class Case(NamedTuple):
    prices: pd.DataFrame
    settings: dict

    def run(self, **options):
        return allocator.run(self.settings, self.prices, jobs=1, **options)


def generate_prices(seed, defects=DEFECTS, row_count=420):
    """Return correlated daily prices, an exchange rate and a cash rate. `defects` do not change the other values."""
    random = np.random.default_rng(seed)
    dates = pd.bdate_range("2019-01-01", periods=row_count + 8, name="date")
    dates = dates.delete(random.choice(np.arange(1, len(dates) - 1), 8, replace=False))
    common = random.standard_normal((row_count, 1)) * random.uniform(0.2, 0.9, len(ASSETS))
    returns = (common + random.standard_normal(common.shape)) * random.uniform(0.004, 0.012, len(ASSETS)) + 0.0004
    prices = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates, ASSETS)
    prices["fx"] = np.cumprod(1 + 0.004 * random.standard_normal(row_count))
    prices["rate"] = 2.0
    is_holiday, is_gap = random.random((2, row_count)) < [[0.05], [0.25]]
    is_holiday[0] = is_gap[0] = False
    halt_start, halt_length, listing_row = random.integers([row_count // 2, 12, 40], [row_count - 90, 40, 200])
    if "holidays" in defects:
        prices.loc[is_holiday, FOREIGN_ASSET] = np.nan
    if "gaps" in defects:
        prices.loc[is_gap, GAPPED_ASSET] = np.nan
    if "halt" in defects:
        prices.loc[dates[halt_start : halt_start + halt_length], HALTED_ASSET] = np.nan
    if "late_listing" in defects:
        prices.loc[dates[:listing_row], LATE_ASSET] = np.nan
    if "constant_price" in defects:
        prices[CONSTANT_ASSET] = 1.0
    if "seven_day_asset" in defects:
        every_day = pd.date_range(dates[0], dates[-1], name="date")
        prices = prices.reindex(every_day).assign(A=prices["A"].reindex(every_day).interpolate())
    if "sunday_thursday_asset" in defects:
        shifted = prices["A"].set_axis(dates.where(dates.day_of_week != 4, dates + pd.Timedelta(days=2)))
        prices = prices.drop(columns="A").join(shifted, how="outer")[prices.columns].loc[: dates[-1]]
    return prices


def generate_case(seed, rule_name, defects=DEFECTS, **portfolio):
    """Return the strategy `rule_name` on a generated market. `portfolio` adds keys to that section."""
    settings = {
        "assets": {name: {"price": name} for name in ASSETS},
        "cash": {"rate": "rate"},
        **STRATEGIES[rule_name],
    }
    settings["portfolio"] = settings["portfolio"] | portfolio
    if "currency" in defects:
        settings["assets"][FOREIGN_ASSET]["currency"] = "EUR"
        settings |= {"data": {"currency": "USD"}, "currencies": {"EUR": {"in_base": "fx"}}}
    return Case(generate_prices(seed, defects), settings)


class TrailingStop:
    """Holds each asset until it has fallen 6% from its peak at a decision, and never buys it again."""

    def __init__(self):
        self.peaks, self.stopped = {}, set()

    def __call__(self, situation):
        for name, price in situation["price"].ffill().iloc[-1].dropna().items():
            self.peaks[name] = max(self.peaks.get(name, price), price)
            if price < 0.94 * self.peaks[name]:
                self.stopped.add(name)
        return {name: 1 / len(situation.assets) for name in self.peaks if name not in self.stopped}


class EveryOtherDecision(Rule):
    """Rebalances to equal weights on odd decisions, and makes no trade on the others."""

    _call_count: int = 0

    def decide(self, situation):
        self._call_count += 1
        return Decision(situation.listed / situation.listed.sum() if self._call_count % 2 else None)


def _build_markowitz(model="ridge", **portfolio):
    return {
        "portfolio": {"rule": "markowitz", **portfolio},
        "forecast": {"model": model},
        "beliefs": {"volatility": "exponential"},
        "walk_forward": {"min_history": 100, "refit_every": 4},
    }


_WINDOW = {"beliefs": {"volatility": "window"}}
_NETWORKS = {"forecast": {"shrink": False}, "walk_forward": {"min_history": 200}}
STRATEGIES = {
    "equal": {"portfolio": {"rule": "equal"}},
    "fixed": {"portfolio": {"weights": {"A": 0.3, "B": 0.2, "C": 0.1, "D": 0.2, "F": 0.2}}},
    "fixed_scaled": {"portfolio": {"weights": {"A": 0.5, "C": 0.3, "F": 0.2}, "target_volatility": 0.05}, **_WINDOW},
    "sign": {"portfolio": {"signal": TREND, "long_only": False, "asset_volatility": 0.1}, **_WINDOW},
    "sign_networks": {"portfolio": {"rule": "sign"}, **_NETWORKS},
    "rank": {"portfolio": {"signal": TREND, "top": 2, "bottom": 1, "shares": "inverse_volatility"}, **_WINDOW},
    "rank_ties": {"portfolio": {"signal": f"{TREND} > 0", "top": 2, "hold_if": "price > mean(price, 30)"}},
    "inverse_volatility": {"portfolio": {"rule": "inverse_volatility"}},
    "risk_parity": {"portfolio": {"rule": "risk_parity", "covariance": "exponential"}},
    "hierarchical": {"portfolio": {"rule": "hierarchical_risk_parity"}, **_WINDOW},
    "utility": _build_markowitz(),
    "min_variance": _build_markowitz("mean", objective="min_variance", max_weight=0.4),
    "max_sharpe": _build_markowitz("mean", objective="max_sharpe"),
    "target_volatility": _build_markowitz("mean", target_volatility=0.06),
    "cvar": _build_markowitz("mean", objective="cvar"),
    "turnover": _build_markowitz("mean", constraints=[{"type": "turnover", "max": 0.05}], inertia=0),
    "stateful_object": {"portfolio": {"rule": TrailingStop()}},
    "stateful_no_trade": {"portfolio": {"rule": EveryOtherDecision()}},
}
