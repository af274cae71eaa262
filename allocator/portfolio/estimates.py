"""Checks on the means, covariances and scenarios that a user brings to `Markowitz`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from allocator import periods
from allocator.beliefs.gaps import impute_scenarios
from allocator.errors import InputError, listing
from allocator.frames import as_frame, floats

# Of the scenarios' standard deviation to the covariance's. Quarterly returns have 0.5, and percentages 100.
_MIN_SCENARIO_RATIO, _MAX_SCENARIO_RATIO = 0.55, 5.0


def aligned(mean: Any, covariance: Any) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """The assets, and the mean and covariance as checked arrays in their order."""
    if not isinstance(covariance, pd.DataFrame):
        labels = mean.index if isinstance(mean, pd.Series) else None
        covariance = pd.DataFrame(covariance, labels, labels)
    if not isinstance(mean, pd.Series):
        mean = pd.Series(0.0 if mean is None else mean, None if isinstance(mean, Mapping) else covariance.index)
    assets = mean.index
    if assets.empty or not (assets.is_unique and covariance.index.is_unique and covariance.columns.is_unique):
        raise InputError("mean and covariance must name each asset once.")
    if not (covariance.index.equals(assets) and covariance.columns.equals(assets)):
        for labels in (covariance.index, covariance.columns):
            if len(odd := assets.symmetric_difference(labels)):
                raise InputError(f"mean and covariance must name the same assets, but only one has {listing(odd)}.")
        covariance = covariance.loc[assets, assets]
    means, matrix = mean.to_numpy(dtype=float), np.ascontiguousarray(covariance.to_numpy(dtype=float))
    if len(unknown := np.flatnonzero(~np.isfinite(means + matrix.sum(axis=0)))):
        raise InputError(f"The mean or covariance of {listing(assets[unknown])} is not a finite number.")
    size = np.abs(matrix.diagonal()).max() or 1.0
    if np.abs(matrix - matrix.T).max() > 1e-6 * size:
        raise InputError("covariance is not symmetric.")
    try:
        np.linalg.cholesky(matrix + 1e-9 * size * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        raise InputError(
            "covariance is not positive semidefinite, so some portfolio would have a negative variance. "
            "allocator.estimate_covariance gives a valid matrix, also from returns with gaps."
        ) from None
    return assets, means, matrix


def refuse_percent(assets: pd.Index, means: np.ndarray, volatility: np.ndarray) -> None:
    """No asset is expected to earn five times its risk and half its value in a year, or has a risk of 500%."""
    if len(wrong := np.flatnonzero((np.abs(means) > 0.5) & ((np.abs(means) > 5 * volatility) | (volatility > 5)))):
        place = wrong[np.abs(means[wrong]).argmax()]
        raise InputError(
            f"The mean of {assets[place]} is {means[place]:g} and its volatility {volatility[place]:.3g}, but both "
            "are yearly fractions: 7% is 0.07. Divide means in percent by 100, and variances by 10,000."
        )


def build_scenarios(returns: Any, scenarios: Any, assets: pd.Index, covariance: np.ndarray) -> np.ndarray:
    """Return the CVaR objective's rows of returns with a year's spread, from dated `returns` or given `scenarios`."""
    if (returns is None) == (scenarios is None):
        raise InputError(
            "The cvar objective needs either returns, a DataFrame of returns by date with a column per asset, or "
            "scenarios, which are such rows scaled to a year's spread."
        )
    name = "scenarios" if returns is None else "returns"
    table = as_frame(scenarios if returns is None else returns, name)
    if len(absent := assets.difference(table.columns)):
        raise InputError(f"The cvar objective needs {name} for every asset, but {listing(absent)} has no column.")
    if returns is not None and not isinstance(table.index, pd.DatetimeIndex):
        raise InputError("returns must have a DatetimeIndex, because the dates give their scale.")
    table = table[assets].dropna(how="all")
    table = table if returns is None else table.sort_index()
    values = floats(table, name)
    if len(short := assets[(np.isfinite(values).sum(axis=0) < 2) | np.isinf(values).any(axis=0)]):
        raise InputError(f"{listing(short)} must have two or more {name}, all finite.")
    mean = np.nanmean(values, axis=0)
    regularized = covariance + np.diag(1e-6 * covariance.diagonal() + 1e-14)
    values = impute_scenarios(values - mean, regularized)
    values = values + mean if returns is None else values * periods.periods_per_year(table.index) ** 0.5
    _validate_scenario_scale(name, values, np.sqrt(covariance.diagonal()))
    return values


def _validate_scenario_scale(name: str, scenarios: np.ndarray, volatility: np.ndarray) -> None:
    is_risky = volatility > 1e-6
    ratio = float(np.median(scenarios.std(axis=0)[is_risky] / volatility[is_risky])) if is_risky.any() else 1.0
    if ratio > _MAX_SCENARIO_RATIO:
        raise InputError(
            f"On a yearly scale, {name} are {ratio:.3g} times as volatile as covariance says. Both must be in "
            "fractions, and covariance must be yearly."
        )
    if name == "scenarios" and ratio < _MIN_SCENARIO_RATIO:
        raise InputError(
            f"scenarios are only {ratio:.2g} times as volatile as covariance says, so they are not on a yearly scale. "
            "Pass daily, weekly or monthly returns as returns=, with their dates."
        )
