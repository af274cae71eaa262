"""How well a signal orders many assets by their coming returns. Arrays are (decisions, assets)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.evidence import significance
from allocator.evidence.bootstrap import Interval

FEWEST_ASSETS = 5
_HORIZONS = (1, 2, 3, 6, 12)  # in rebalance periods


class Mean(NamedTuple):
    value: float
    interval: Interval  # at 95%


@dataclass(frozen=True)
class SignalEvidence:
    information: dict[int, Mean]  # by horizon: the rank correlation with the return over so many periods
    decay: dict[int, float]  # the same with the return in the last of those periods alone
    quantiles: list[float]  # yearly mean return over that of all ranked assets, from the lowest values to the highest
    spread: Mean  # yearly, of the highest quantile over the lowest
    turnover: float  # the share of the highest quantile that is new at a decision
    persistence: float  # the rank correlation with its own values a decision earlier
    dates: int


_UNDEFINED_MEAN = Mean(math.nan, (math.nan, math.nan))
UNDEFINED_EVIDENCE = SignalEvidence(
    information=dict.fromkeys(_HORIZONS, _UNDEFINED_MEAN),
    decay=dict.fromkeys(_HORIZONS, math.nan),
    quantiles=[],
    spread=_UNDEFINED_MEAN,
    turnover=math.nan,
    persistence=math.nan,
    dates=0,
)


def rank_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Spearman's, for each row, over the assets that have both; NaN if they are too few or all alike."""
    known = ~np.isnan(first + second)
    count = known.sum(axis=1)
    a, b = (
        np.nan_to_num(_ranks(np.where(known, values, np.nan)) - (count[:, None] + 1) / 2) for values in (first, second)
    )
    size = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    return (a * b).sum(axis=1) / np.where((count >= FEWEST_ASSETS) & (size > 0), size, np.nan)


def signal_evidence(signal: np.ndarray, prices: np.ndarray, periods_per_year: float) -> SignalEvidence | None:
    """`prices` are those of each decision's trade, as far as it has been made. None if there is too little to rank."""
    signal = signal[: len(prices)]

    def returns(start: int, end: int) -> np.ndarray:
        table = pd.DataFrame(prices, copy=False)
        return (table.shift(-end) / table.shift(-start) - 1).to_numpy()

    next_returns = returns(0, 1)
    first = rank_correlations(signal, next_returns)
    if (dates := np.count_nonzero(~np.isnan(first))) < 12:
        return None
    information, decay = {1: _mean(first, 1)}, {1: float(np.nanmean(first))}
    for horizon in (count for count in _HORIZONS[1:] if dates >= 6 * count):
        information[horizon] = _mean(rank_correlations(signal, returns(0, horizon)), horizon)
        decay[horizon] = _mean(rank_correlations(signal, returns(horizon - 1, horizon)), 1).value

    ranked = np.where(np.isnan(next_returns + first[:, None]), np.nan, signal)
    quantile = _assign_quantiles(ranked)
    groups = np.unique(quantile[~np.isnan(quantile)])
    relative = next_returns - _row_means(next_returns, ~np.isnan(ranked))[:, None]
    earned = [_row_means(relative, quantile == group) * periods_per_year for group in groups]
    highest = quantile == groups[-1]
    return SignalEvidence(
        information,
        decay,
        [_mean(values, 1).value for values in earned],
        _mean(earned[-1] - earned[0], 1),
        _mean(_row_means(~highest[:-1], highest[1:] & highest[:-1].any(axis=1, keepdims=True)), 1).value,
        _mean(rank_correlations(signal[1:], signal[:-1]), 1).value,
        int(dates),
    )


def _assign_quantiles(values: np.ndarray) -> np.ndarray:
    """Return the quantile of each value in its row, from 1 up. Each row has two distinct values or more, or none.

    Tied values share a quantile. A row's lowest and highest values are always in the first and the last one, so that
    the spread between those is defined on every date. There are no more quantiles than a row has distinct values.
    """
    counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    dense_ranks = pd.DataFrame(values, copy=False).rank(axis=1, method="dense").to_numpy()
    distinct_counts = np.fmax.reduce(dense_ranks, axis=1, keepdims=True)
    quantile_count = min(5 if np.median(counts[counts > 0]) >= 10 else 3, np.nanmax(distinct_counts))
    by_position = np.ceil((_ranks(values) - 1) / np.maximum(counts - 1, 1) * quantile_count - 1e-9)
    by_value = 1 + np.round((dense_ranks - 1) / (distinct_counts - 1) * (quantile_count - 1))
    is_extreme = (dense_ranks == 1) | (dense_ranks == distinct_counts)
    has_few_values = (distinct_counts <= quantile_count) & (distinct_counts < counts)
    return np.where(is_extreme | has_few_values, by_value, by_position)


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values, copy=False).rank(axis=1).to_numpy()


def _row_means(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    count = chosen.sum(axis=1)
    return np.sum(values, axis=1, where=chosen) / np.where(count > 0, count, np.nan)


def _mean(by_date: np.ndarray, overlap: int) -> Mean:
    """Each date counts as one observation, however many assets it has."""
    by_date = by_date[~np.isnan(by_date)]
    return Mean(float(by_date.mean()) if len(by_date) else math.nan, significance.mean_interval(by_date, overlap))
