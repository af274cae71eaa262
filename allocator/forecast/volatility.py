"""Volatility forecasts: an exponential average, times what one pooled ensemble has learned about its errors."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from allocator.forecast import shrinkage
from allocator.forecast.models import Fit, Networks, Sample
from allocator.forecast.samples import MOST_ROWS
from allocator.forecast.scaling import Scaling
from allocator.observed_returns import ObservedReturns
from allocator.periods import Frequency

HALF_LIVES: dict[Frequency, float] = {"daily": 21, "weekly": 10, "monthly": 6, "quarterly": 6, "yearly": 6}  # rows

# One crash decides the held-out error, and so would decide when to stop. Strong noise restrains the networks instead.
_NETWORK = {
    "loss": "qlike",
    "members": 16,
    "learning_rate": 0.001,
    "pattern_budget": 50_000,
    "early_stopping": False,
    "cleaning": 0.0,
    "noise": "gaussian",
    "noise_level": 1.0,
}
_NO_SKILL = 0.1  # the chance of that beforehand: unlike returns, volatility is known to be predictable
_REFIT_GROWTH = 1.25  # of the history, from one fit to the next
_LARGEST_RATIO = 50.0  # of a variance to the average before it, in training
_LEAST_SHARE = 0.1  # of the slow average, so that a pegged or halted price does not pass for a safe one
_LEAST_VARIANCE = 1e-14


@dataclass(frozen=True)
class VolatilityForecasts:
    """Variances of one row's return, as (rows, assets); NaN before an asset's first return."""

    rows: np.ndarray  # of the market
    values: np.ndarray
    exponential: np.ndarray
    outcomes: np.ndarray  # the mean square of the returns over the horizon; NaN until complete
    shrinkage: np.ndarray  # by row: the weight on the networks
    horizon: int

    def on(self, row: int) -> np.ndarray:
        return self.values[np.searchsorted(self.rows, row)]


class Timing(NamedTuple):
    """In rows."""

    half_life: float
    horizon: int
    delay: int


def exponential_forecasts(returns: ObservedReturns, rows: np.ndarray, timing: Timing) -> VolatilityForecasts:
    average, outcomes = _average_and_outcomes(returns, timing)
    return VolatilityForecasts(rows, average[rows], average[rows], outcomes[rows], np.zeros(len(rows)), timing.horizon)


def learned_forecasts(
    returns: ObservedReturns, rows: np.ndarray, timing: Timing, seed: int = 0, jobs: int = 1
) -> VolatilityForecasts:
    """Each forecast depends on the returns up to its row, and not on which other rows are asked for."""
    average, outcomes = _average_and_outcomes(returns, timing)
    stride = max(timing.horizon // 4, 1)  # origins this far apart hold nearly all that daily ones do
    read = np.union1d(np.arange(0, rows[-1], stride), rows)
    slow = returns.compute_exponential_variance(12 * timing.half_life)[read]
    inputs = _inputs(returns.select(slice(rows[-1] + 1)), average, slow, read, timing.half_life)
    ratios = np.minimum(outcomes[read] / average[read], _LARGEST_RATIO)
    ready = np.isfinite(inputs).all(axis=2)
    learnable = ready & ~np.isnan(ratios) & (average[read] > _LEAST_VARIANCE) & (read % stride == 0)[:, None]

    fit_rows = _fit_rows(timing, rows[-1])
    latest_fit, places = np.searchsorted(fit_rows, rows, side="right") - 1, np.searchsorted(read, rows)
    samples, blocks = [], []
    for number in np.unique(latest_fit[latest_fit >= 0]):
        block, fitted_on = np.flatnonzero(latest_fit == number), fit_rows[number]
        asset_order = np.argsort(average[fitted_on], kind="stable")  # by the data, so the listed order has no effect
        is_complete = read + timing.delay + timing.horizon <= fitted_on
        origin, rank = np.nonzero(learnable[:, asset_order] & is_complete[:, None])
        if len(np.unique(origin)) * stride < max(6 * timing.horizon, 12):
            continue
        random = np.random.default_rng([seed, fitted_on])
        kept = np.sort(random.choice(len(origin), min(len(origin), MOST_ROWS), replace=False))
        origin, asset = origin[kept], asset_order[rank[kept]]
        scaling = Scaling.fit(inputs[origin, asset])
        known = scaling.apply(inputs[origin, asset]), ratios[origin, asset], read[origin], timing.horizon
        ahead = scaling.apply(np.concatenate(inputs[places[block]]))
        samples.append(Sample(*known, ahead, (), int(random.integers(2**31)), validate=True))
        blocks.append(block)

    factors, weights = np.ones((len(rows), average.shape[1])), np.zeros(len(rows))
    for block, fit in zip(blocks, Networks("unified", _NETWORK).fit_many(samples, jobs), strict=True):
        weights[block] = _earned_weight(fit)
        factors[block] += weights[block, None] * (fit.forecasts.mean(axis=0).reshape(len(block), -1) - 1)
    values = np.maximum(average[rows] * np.where(ready[places], factors, 1), _LEAST_SHARE * slow[places])
    return VolatilityForecasts(rows, values, average[rows], outcomes[rows], weights, timing.horizon)


def qlike(forecasts: np.ndarray, outcomes: np.ndarray) -> float:
    """Patton's (2011) loss for variances: 0 for perfect forecasts, and highest for those that are far too low."""
    ratios = outcomes / forecasts
    ratios = ratios[ratios > 0]
    return float(np.mean(ratios - np.log(ratios) - 1)) if ratios.size else np.nan


def _average_and_outcomes(returns: ObservedReturns, timing: Timing) -> tuple[np.ndarray, np.ndarray]:
    variance = np.maximum(returns.compute_rolling_variance(timing.horizon), 0)
    outcomes, lead = np.full(variance.shape, np.nan), timing.delay + timing.horizon
    outcomes[: max(len(variance) - lead, 0)] = variance[lead:]
    return np.maximum(returns.compute_exponential_variance(timing.half_life), _LEAST_VARIANCE), outcomes


def _fit_rows(timing: Timing, last: int) -> np.ndarray:
    first = max(12 * timing.horizon, 6 * timing.half_life)
    rows = (round(first * _REFIT_GROWTH**number) for number in itertools.count())
    return np.array(list(itertools.takewhile(lambda row: row <= last, rows)), dtype=int)


def _inputs(
    observed: ObservedReturns, average: np.ndarray, slow: np.ndarray, rows: np.ndarray, half_life: float
) -> np.ndarray:
    """(rows, assets, inputs), all free of units, so that one model serves every asset. `slow` is on `rows`."""
    returns = observed.scale_to_one_row()
    squares, sizes, variance = returns**2, np.abs(returns), average[rows]
    deviation, scores = np.sqrt(variance), np.full(returns.shape, np.nan)
    scores[1:] = np.clip(returns[1:] / np.sqrt(average[: len(returns) - 1]), -5, 5)
    young = np.cumsum(~np.isnan(returns), axis=0)[rows] < 2 * half_life
    absent = young | np.isnan(returns[rows])

    def mean(values: np.ndarray, span: float) -> np.ndarray:
        return np.where(absent, np.nan, observed.compute_exponential_mean(values, span * half_life)[rows])

    def variance_ratio(other: np.ndarray) -> np.ndarray:
        return np.log(np.where(absent, np.nan, other) / variance + 0.01)

    def size_ratio(span: float) -> np.ndarray:
        """One jump, as on a day of earnings, moves this far less than it does a mean of squares."""
        return np.log(mean(sizes, span) / deviation + 0.1)

    def drift(span: float) -> np.ndarray:
        return mean(returns, span) / deviation * (span * half_life) ** 0.5

    def own_part(values: np.ndarray) -> np.ndarray:
        """What all assets share of a slow input has been seen too few times to learn from."""
        return values - _over_assets(values, extra=1)

    market = _over_assets(scores if observed.spans is None else np.where(observed.spans > 0, scores, np.nan))
    market_variance = ObservedReturns(market[:, :1]).compute_exponential_variance(6 * half_life)[rows]
    # Volatility rises as prices fall mainly in assets that move with the market.
    exposure = mean(scores * market, 6) / np.sqrt(mean(scores**2, 6) * market_variance + 1e-12)
    skew = mean(returns * sizes, 0.5) / (mean(squares, 0.5) + _LEAST_VARIANCE)
    fast_size, fast_drift = size_ratio(0.25), drift(0.25)
    columns = [
        variance_ratio(mean(squares, 0.1)),
        *(own_part(variance_ratio(mean(squares, 3))), own_part(variance_ratio(slow))),
        *(fast_size, size_ratio(1), size_ratio(3)),
        *(exposure, exposure * fast_drift, exposure * drift(1), exposure * skew),
        *(_over_assets(fast_size), _over_assets(fast_drift)),
    ]
    return np.stack(columns, axis=-1, dtype=np.float32)


def _over_assets(values: np.ndarray, extra: int = 0) -> np.ndarray:
    """Each row's mean, in every column, as if there were `extra` more assets at 0."""
    known = ~np.isnan(values)
    means = np.sum(values, axis=1, where=known) / np.maximum(known.sum(axis=1) + extra, 1)
    return np.broadcast_to(means[:, None], values.shape)


def _earned_weight(fit: Fit) -> float:
    """From held-out rows. Errors count relative to the forecast, as they do in QLIKE."""
    sample, forecast = fit.sample, np.maximum(fit.held_out[0], _LEAST_SHARE)
    found = shrinkage.slope(1 - 1 / forecast, (sample.targets - 1) / forecast, sample.times, sample.overlap)
    return shrinkage.weight(found, no_skill=_NO_SKILL)
