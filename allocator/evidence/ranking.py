"""Many trials on the dates that all share, ranked with an allowance for having tried so many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator import metrics, periods
from allocator.errors import InputError
from allocator.evidence import selection
from allocator.market import Market


class Rival(NamedTuple):
    name: str
    holds: str


BUY_AND_HOLD = Rival("buy-and-hold", "Equal amounts of every asset at the start, never rebalanced.")


class Trial(NamedTuple):
    dates: pd.DatetimeIndex
    returns: dict[str, np.ndarray]  # of the strategy, buy_and_hold, cash, and the benchmark if it has one
    benchmark: Rival | None
    net: float = 1.0  # long less short positions, on average while it has any
    final_value: float | None = None  # of its account


@dataclass(frozen=True, repr=False)
class Ranking:
    trials: pd.DataFrame  # a row per trial: its varied settings, then its measures
    ranking: pd.DataFrame  # a row per setting: its median seed, the best first
    returns: pd.DataFrame  # a column per row of `trials`
    rival: Rival  # the benchmark if all trials have the same, and else buy-and-hold
    benchmark: pd.Series  # its returns
    benchmark_metrics: dict[str, float]
    overfitting_probability: float
    spa_p_value: float
    doubted_p_value: float | None  # without a cash rate: the same at a high one
    leaks: Sequence[str]  # signs that the best setting looks ahead

    @property
    def benchmark_sharpe(self) -> float:
        return self.benchmark_metrics["sharpe_ratio"]


def _p_value_at_a_high_rate(returns: np.ndarray, held: np.ndarray, pace: periods.Pace, net: np.ndarray) -> float:
    """1 if the best trial's lead may be the missing cash rate itself."""
    interest = metrics.high_interest(pace, len(held))
    invested = (returns != 0) * net  # cash would have earned the rate too
    best = np.nan_to_num(metrics.sharpe_ratio(returns, periods_per_year=pace)).argmax()
    is_cash = not held.any()
    if metrics.may_be_cash(returns[:, best], pace) or (not is_cash and metrics.may_be_cash(held, pace)):
        return 1.0
    return selection.superior_predictive_ability(
        returns - invested * interest[:, None], held if is_cash else held - interest
    )


def rank(settings: pd.DataFrame, trials: list[Trial], has_cash_rate: bool, market: Market) -> Ranking:
    """Each row of `settings` has a trial. `market` is that of any trial, and gives the length of each period."""
    calendars = {trial.dates.asi8.tobytes(): trial.dates for trial in trials}.values()
    dates = reduce(pd.DatetimeIndex.intersection, calendars)
    if len(dates) < 3 or len(set(map(periods.infer_frequency, calendars))) > 1:
        raise InputError("The trials cannot be compared: they must have one frequency, and dates in common.")

    def shared(trial: Trial, name: str) -> np.ndarray:
        return trial.returns[name][np.searchsorted(trial.dates.values, dates.values)]

    pace = periods.pace_of(market.pace, market.dates.get_indexer(dates))
    latest = max(trials, key=lambda trial: trial.dates[0])
    rival = latest.benchmark if len({trial.benchmark for trial in trials}) == 1 else None
    benchmark = shared(latest, "benchmark" if rival else "buy_and_hold")
    returns = pd.DataFrame(np.transpose([shared(trial, "strategy") for trial in trials]), dates, copy=False)
    excess = returns.to_numpy() - np.transpose([shared(trial, "cash") for trial in trials])
    held = np.round(benchmark - shared(latest, "cash"), 14)

    table = settings.assign(
        sharpe_ratio=metrics.sharpe_ratio(excess, periods_per_year=pace),
        deflated_sharpe=selection.deflated_sharpe(excess),
        annualized_return=metrics.annualized_return(returns.to_numpy(), pace),
        max_drawdown=metrics.max_drawdown(returns.to_numpy()),
    )
    if any(trial.final_value is not None for trial in trials):
        table["final_value"] = np.array([trial.final_value for trial in trials], dtype=float)
    # A seed is no setting to choose, so each setting is judged by its median seed.
    keys = [key for key in settings if key != "seed"]
    ordered = table.sort_values("sharpe_ratio", kind="stable", na_position="first")
    by_setting = ordered.groupby(keys or (lambda _: 0))["sharpe_ratio"]
    ordered = ordered.assign(lowest=by_setting.transform("min"), highest=by_setting.transform("max"))
    middles = ordered[by_setting.cumcount() == (by_setting.transform("size") - 1) // 2].sort_index()
    ranking = middles.sort_values("sharpe_ratio", ascending=False, kind="stable")
    chosen, net = excess[:, ranking.index], np.array([trials[place].net for place in ranking.index])
    return Ranking(
        table,
        ranking,
        returns,
        rival or BUY_AND_HOLD,
        pd.Series(benchmark, dates),
        metrics.summary(benchmark, shared(latest, "cash"), pace),
        selection.overfitting_probability(chosen),
        selection.superior_predictive_ability(chosen, held),
        None if has_cash_rate else _p_value_at_a_high_rate(chosen, held, pace, net),
        leaks=(),
    )
