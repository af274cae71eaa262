"""Fitting on the past and forecasting the decisions up to the next fit."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from allocator.forecast import shrinkage
from allocator.forecast.fitted import FittedModel
from allocator.forecast.forecasts import Forecasts
from allocator.forecast.models import Fit
from allocator.forecast.samples import Job, Samples, Target
from allocator.forecast.scaling import LIMIT
from allocator.forecast.settings import ForecastSettings
from allocator.market import Market

_MOST_SEPARATE = 8
# The chance of no skill beforehand, at which half the weight takes a t-statistic of 4. Every model gets a new try at
# every refit, and one false success moves an optimizer a long way.
_STRICT = 0.999

Progress = Callable[[int, int], None]


def walk_forward(
    target: Target,
    decisions: np.ndarray,
    refit_every: int,
    settings: ForecastSettings,
    seed: int = 0,
    jobs: int = 1,
    progress: Progress | None = None,
) -> Forecasts:
    """Forecast every asset on each of the `decisions` rows. A fit's seed depends only on `seed` and its row."""
    history, market = target.history, target.history.market
    shape = (len(decisions), len(market.assets))
    baseline, scale, error = (np.full(shape, np.nan) for _ in range(3))
    groups = model_groups(market, settings)
    needed, work = history.require(decisions[0]), []
    for first in range(0, len(decisions), refit_every):
        block, row = slice(first, first + refit_every), decisions[first]
        means, errors = target.baseline(row, decisions[block])
        ready = np.flatnonzero(history.has_history(row, needed))
        baseline[block, ready], error[block, ready] = means[:, ready], errors[:, ready]
        scale[block, ready] = np.maximum(np.nanstd(history.known(row)[:, ready], axis=0), 1e-12)
        # Assets are pooled in an order that comes from their data, so that the listed order has no effect.
        trainable = ready[~np.isnan(means[0, ready])]
        trainable = trainable[np.argsort(scale[first, trainable], kind="stable")]
        for name in np.unique(groups[trainable]):
            assets, window = trainable[groups[trainable] == name], history.origins(row)
            is_used = market.valued[np.ix_(decisions[block], assets)].any()
            if is_used and market.members[window.start : window.stop, assets].any(axis=1).sum() >= needed / 2:
                work.append(Job(str(name), assets, block, scale[first, assets]))
    baseline[~market.valued[decisions]] = np.nan
    outcomes = history.outcomes[decisions]
    surprises = np.clip((outcomes - baseline) / scale, -LIMIT, LIMIT)

    weight, departures = np.where(np.isnan(baseline), np.nan, 0.0), np.zeros((1, *shape), dtype=np.float32)
    raw, latest = np.full(shape, np.nan), dict[str, tuple[Fit, pd.Timestamp]]()
    fits = settings.forecaster.fit_many(Samples(target, decisions, work, settings, seed), jobs)
    for done, (fit, job) in enumerate(zip(fits, work, strict=False), start=1):
        if len(departures) < len(fit.forecasts):
            departures = np.zeros((len(fit.forecasts), *shape), dtype=np.float32)
        level = fit.sample.targets.mean() if target.trusted and settings.shrink else 0.0
        # Rounding hides the last bits, which depend on how many rows are forecast together.
        members = (fit.forecasts - level).astype(np.float32).reshape(len(departures), -1, len(job.assets))
        departures[:, job.block, job.assets], raw[job.block, job.assets] = members, members.mean(axis=0, dtype=float)
        earned = _earned_weight(target, decisions, job, fit, raw, surprises) if settings.shrink else 1.0
        weight[job.block, job.assets] += earned
        latest.pop(job.group, None)  # so that the groups stay in the order of their last fits
        latest[job.group] = fit, market.dates[decisions[job.block.start]]
        if progress:
            progress(done, len(work))

    baseline[~market.tradable[decisions]] = weight[~market.tradable[decisions]] = np.nan
    values = baseline + weight * scale * departures.mean(axis=0, dtype=float)
    departures *= weight * scale
    departures += baseline
    spread = departures.std(axis=0, dtype=float)
    tables = values, baseline, error, spread, weight, outcomes
    models = {group: FittedModel(date, settings.forecaster, fit, market.dates) for group, (fit, date) in latest.items()}
    frames = [pd.DataFrame(table, market.dates[decisions], market.assets) for table in tables]
    return Forecasts(*frames, departures, decisions, history.horizon, models)  # type: ignore[call-arg]


def model_groups(market: Market, settings: ForecastSettings) -> np.ndarray:
    """For each asset, the name of the model that forecasts it.

    A class shares one. Assets without a class may react to an input in opposite ways, so they share only
    when they are many and the model reads nothing but their own history. With signals, all share one.
    """
    share = settings.share and settings.forecaster.context == 1  # a model with memory follows one asset through time
    if share and settings.signals:
        return np.full(len(market.assets), "all")
    unclassed = sum(market.classes[name] is None for name in market.assets)
    rest = "all" if unclassed > _MOST_SEPARATE and not settings.inputs else None
    return np.array([(share and (market.classes[name] or rest)) or name for name in market.assets])


def _earned_weight(
    target: Target, decisions: np.ndarray, job: Job, fit: Fit, raw: np.ndarray, surprises: np.ndarray
) -> float:
    """The weight that held-out rows, and earlier forecasts whose outcomes are in, give to this fit."""
    history, sample, (forecast, mean) = target.history, fit.sample, fit.held_out
    held_out = shrinkage.slope(
        forecast - mean, np.clip(sample.targets - mean, -LIMIT, LIMIT), sample.times, sample.overlap
    )
    origins = history.origins(decisions[job.block.start])
    known = slice(0, np.searchsorted(decisions, origins.stop))
    times = np.repeat(decisions[known], len(job.assets))
    earlier = shrinkage.slope(
        raw[known, job.assets].ravel(), surprises[known, job.assets].ravel(), times, history.horizon
    )
    shared = np.clip((origins.stop - decisions[0]) / len(origins), 0, 1)
    return shrinkage.weight(held_out, earlier, shared, _STRICT if target.trusted else shrinkage.NO_SKILL)
