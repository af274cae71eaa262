"""Seeded strategies on messy calendars: holidays at period ends, other trading weeks, gaps and mixed frequencies."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

START, END = "2019-01-01", "2021-10-31"
WEEKMASKS = ["Mon Tue Wed Thu Fri", "Sun Mon Tue Wed Thu", "Mon Tue Wed Thu Fri Sat Sun", "Mon Tue Wed Thu Fri"]
ASSETS = ["A", "B", "C"]


class Scenario(NamedTuple):
    """`series` and `signals` hold the raw data by name; `trading_days` are the days on which asset A trades."""

    settings: dict[str, Any]
    series: dict[str, pd.Series]
    signals: dict[str, pd.DataFrame]
    trading_days: pd.DatetimeIndex

    def build_strategy(self) -> dict[str, Any]:
        files = {name: self.settings["signals"][name] | {"file": table} for name, table in self.signals.items()}
        return self.settings | {"signals": self.settings["signals"] | files}

    def transform_data(self, function) -> "Scenario":
        """Return the scenario with `function` applied to each series and to each signal's table."""
        series = {name: function(values) for name, values in self.series.items()}
        return self._replace(series=series, signals={name: function(table) for name, table in self.signals.items()})


def generate_trading_days(random: np.random.Generator, weekmask: str) -> pd.DatetimeIndex:
    days = pd.bdate_range(START, END, freq="C", weekmask=weekmask)
    is_last_of_month = np.diff(days.month, append=0) != 0
    is_holiday = random.random(len(days)) < np.where(is_last_of_month, 0.4, 0.01)
    return days if len(weekmask.split()) == 7 else days[~is_holiday]


def generate_prices(random: np.random.Generator, dates: pd.DatetimeIndex) -> pd.Series:
    return pd.Series(100 * np.exp(random.normal(0, 0.008, len(dates)).cumsum()), dates)


def generate_scenario(seed: int) -> Scenario:
    random = np.random.default_rng(seed)
    trading_days, calendar_days = generate_trading_days(random, WEEKMASKS[seed % 4]), pd.date_range(START, END)

    def choose(*options):
        return options[random.integers(len(options))]

    def generate_slow_dates() -> pd.DatetimeIndex:
        last_trading_days = trading_days[np.diff(trading_days.month, append=0) != 0]
        regular_dates = [pd.date_range(START, END, freq=code) for code in ("ME", "BME", "MS", "QE", "W-FRI", "W-SAT")]
        return choose(last_trading_days, *regular_dates)

    gap_start, listing_index = random.integers(200, 500), random.integers(20, 300)
    series = {
        "A": generate_prices(random, trading_days),
        "B": generate_prices(random, trading_days).drop(trading_days[gap_start : gap_start + choose(1, 4, 16)]),
        "C": generate_prices(random, choose(trading_days, calendar_days)[listing_index:]),
        "bill": generate_prices(random, choose(trading_days, pd.bdate_range(START, END))) / 50,
        "fast": generate_prices(random, choose(trading_days, calendar_days)),
        "slow": generate_prices(random, generate_slow_dates()),
    }
    score_dates, member_dates = generate_slow_dates(), calendar_days[np.r_[0, np.arange(1, 12) ** 2 * 7 + seed % 7]]
    signals = {
        "score": pd.DataFrame(random.standard_normal((len(score_dates), 3)), score_dates, ASSETS),
        "members": pd.DataFrame(random.random((len(member_dates), 3)) < 0.7, member_dates, ASSETS).astype(float),
    }
    signals["members"].iloc[0] = [1, 1, 0]
    settings = {
        "data": [{"frequency": "monthly"}, {}, {"frequency": "weekly"}][seed % 3],
        "assets": {name: {"price": name} for name in ASSETS},
        "cash": {"rate": "bill"},
        "series": {"fast": {"lag": choose(0, 2)}, "slow": {"lag": choose(None, 0, 1), "week_dated": "end"}},
        "signals": {
            "score": {"lag": choose(None, 0, 0, 1, "20d")},
            "members": {},
            "trend": "price / mean(price, '3m') + change(fast, '2m') + deviation(returns, 3)",
            "blend": "zscore(score) + rank(trend) * slow",
        },
        "universe": "members",
        "portfolio": {"rule": "equal", "delay": choose(None, None, 0, 1)},
    }
    if (frequency := settings["data"].get("frequency")) and seed % 5 >= 3:  # an asset that is itself that slow
        slow_dates = pd.date_range(START, END, freq=choose("ME", "BME") if frequency == "monthly" else "W-FRI")
        series["C"] = generate_prices(random, slow_dates)
    return Scenario(settings, series, signals, trading_days)
