"""Several strategies on the dates that all share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from allocator import metrics, periods
from allocator.errors import InputError
from allocator.evidence import bootstrap
from allocator.evidence.bootstrap import Interval
from allocator.evidence.edge import sharpe_gain

if TYPE_CHECKING:  # importing it would load Numba
    from allocator.ledger.ledger import Backtest

Pair = tuple[str, str]


@dataclass(frozen=True, repr=False)
class Contest:
    returns: pd.DataFrame  # a column for each strategy
    cash: pd.DataFrame  # what each one's cash earned
    start: pd.Timestamp  # of the first return
    metrics: dict[str, dict[str, float]]
    leads: dict[Pair, tuple[float, Interval]]  # in Sharpe ratio, the better one first; the intervals hold all at once
    doubted: dict[Pair, Interval] | None  # without a cash rate: the same intervals at a high one

    @property
    def correlations(self) -> pd.DataFrame:
        return (self.returns - self.cash).corr()


def contest(backtests: Mapping[str, "Backtest"], has_cash_rate: bool) -> Contest:
    dates, pace = _find_common_calendar(backtests)

    def on_dates(levels: Mapping[str, pd.Series]) -> pd.DataFrame:
        return pd.DataFrame({name: series.reindex(dates, method="ffill") for name, series in levels.items()})

    wealth = on_dates({name: backtest.wealth for name, backtest in backtests.items()})
    returns = wealth.pct_change().iloc[1:].fillna(0)  # nothing is earned after ruin
    cash = on_dates({name: backtest.cash_index for name, backtest in backtests.items()}).pct_change().iloc[1:]
    years, measures = len(returns) / periods.mean_pace(pace), {}
    for name, backtest in backtests.items():
        measures[name] = metrics.summary(returns[name].to_numpy(), cash[name].to_numpy(), pace)
        measures[name]["turnover"] = float(backtest.turnover.loc[dates[0] : dates[-1]].sum() / years)

    order = sorted(backtests, key=lambda name: -np.nan_to_num(measures[name]["sharpe_ratio"]))
    excess = (returns - cash)[order]
    intervals, doubted = bootstrap.joint_leads(excess, pace), None
    if not has_cash_rate:
        invested = on_dates({name: backtest.holdings.sum(axis=1) for name, backtest in backtests.items()})[order]
        interest = metrics.high_interest(pace, len(excess))
        doubted = bootstrap.joint_leads(excess - invested.to_numpy()[:-1] * interest[:, None], pace)
        calm = {name for name in order if metrics.may_be_cash(excess[name].to_numpy(), pace)}
        # A pair without any interval is left out, since the cash rate is not what prevents its verdict.
        doubted = {
            pair: interval for pair, interval in doubted.items() if not np.isnan(interval + intervals[pair]).all()
        }
        doubted |= {pair: bootstrap.UNKNOWN for pair in intervals if calm & set(pair)}
    leads = {
        pair: (float(sharpe_gain(*(measures[name]["sharpe_ratio"] for name in pair))), interval)
        for pair, interval in intervals.items()
    }
    return Contest(returns, cash, dates[0], measures, leads, doubted)


def _find_common_calendar(backtests: Mapping[str, "Backtest"]) -> tuple[pd.DatetimeIndex, periods.Pace]:
    """Return the shared dates of the coarsest calendar, and their pace. A ruined strategy does not end the others."""
    indexes = {name: pd.DatetimeIndex(backtest.wealth.index) for name, backtest in backtests.items()}
    start = max(dates[0] for dates in indexes.values())
    lasting = [dates for name, dates in indexes.items() if not backtests[name].ruined]
    end = min(dates[-1] for dates in lasting) if lasting else max(dates[-1] for dates in indexes.values())
    rows = {
        name: np.flatnonzero((dates >= start) & (dates <= end)) for name, dates in indexes.items() if dates[-1] >= end
    }
    coarsest_name = min(rows, key=lambda name: len(rows[name]))
    dates = indexes[coarsest_name][rows[coarsest_name]]
    if len(dates) < 4 or any(dates[-1] <= start for dates in indexes.values()):
        spans = "; ".join(f"{name} from {own[0]:%Y-%m-%d} to {own[-1]:%Y-%m-%d}" for name, own in indexes.items())
        raise InputError(f"The strategies have too few dates in common: {spans}.")
    return dates, periods.pace_of(backtests[coarsest_name].pace, rows[coarsest_name][:-1])
