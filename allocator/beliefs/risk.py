"""Covariance estimates that are always positive definite, also with late listings and few rows.

Each asset's volatility comes from its own rows and is never shrunk: pulling variances toward their mean
would make a bill fund look as risky as a bond. The estimators differ in the correlations.
"""

import warnings
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from allocator import periods
from allocator.beliefs.gaps import sum_over_common_spans
from allocator.errors import InputError, listing
from allocator.frames import as_frame, floats
from allocator.observed_returns import ObservedReturns
from allocator.settings import Settings
from allocator.unused_keys import describe_unused
from allocator.view import View

Method = Literal["ledoit_wolf", "sample", "exponential", "factor"]

AVERAGING_FACTOR = 1.5**0.5  # changes of a random walk's period averages have 2/3 of its variance

_LEAST_EIGENVALUE = 1e-6
_LEAST_VOLATILITY = 1e-7


class RiskModel(Settings):
    """How risk is estimated. `lookback` and `half_life` count rows."""

    covariance: Method = "ledoit_wolf"
    lookback: int | None = Field(None, ge=3)
    half_life: float | None = Field(None, ge=1)
    factors: int = Field(3, ge=1)

    @property
    def shapes_volatility(self) -> bool:
        """Whether these settings say which rows the volatility comes from."""
        return self.covariance == "exponential" or self.lookback is not None

    def window(self, periods_per_year: float) -> int:
        """Two years of daily rows, three of weekly ones, and else ten."""
        years = 2 if periods_per_year > 100 else 3 if periods_per_year > 20 else 10
        return self.lookback or round(years * periods_per_year)

    def find_unused_risk_keys(self) -> dict[str, str]:
        """Return the keys that the chosen estimator does not read, each with the reason."""
        readers = {"half_life": "exponential", "factors": "factor"}
        return {
            key: f'only the "{name}" covariance reads it' for key, name in readers.items() if name != self.covariance
        }

    def has_history(self, view: View) -> np.ndarray:
        """Return which assets have a price that moves, and enough returns in the window."""
        window, per_year = self.window(view.periods_per_year), view.periods_per_year
        needed = min(window, 60 if per_year > 100 else 24 if per_year > 6 else 8)
        returns = view.observed_returns.select(slice(-window, None))
        gaps = np.isnan(returns.values)
        counts = len(gaps) - (gaps.sum(axis=0) if gaps.any() else 0)
        if returns.spans is not None:
            # The rows of a gap count, so that it cannot shut an asset out of a short window, but only up to half.
            counts = np.minimum(
                np.maximum(counts, np.nansum(returns.spans, axis=0)), 2 * (returns.spans > 0).sum(axis=0)
            )
        return ~view.stale & (counts >= needed)

    def returns(self, view: View, chosen: np.ndarray) -> ObservedReturns:
        """The window's returns of some assets."""
        assets = slice(None) if chosen.all() else chosen
        returns = view.observed_returns.select(slice(-self.window(view.periods_per_year), None), assets)
        return at_period_ends(returns, view.averaged[assets])

    def estimate(
        self, returns: ObservedReturns, periods_per_year: float, yearly: np.ndarray | None = None
    ) -> np.ndarray:
        """The yearly covariance of (rows, assets) returns, in which NaN marks a row before or after listing.

        `yearly` volatilities take the place of the returns' own.
        """
        half_life = (self.half_life or self.window(periods_per_year) / 4) if self.covariance == "exponential" else None
        correlation, volatility, scores = _sample_correlation(returns, half_life)
        if self.covariance == "ledoit_wolf":
            correlation = _shrunk(correlation, scores)
        elif self.covariance == "factor":
            correlation = _factor_model(correlation, self.factors)
        else:
            correlation = _repaired(correlation)
        volatility = volatility * periods_per_year**0.5 if yearly is None else yearly
        correlation *= volatility
        correlation *= volatility[:, None]
        return correlation


def at_period_ends(returns: ObservedReturns, averaged: np.ndarray) -> ObservedReturns:
    """Returns with the spread that they would have if no price were a period's average."""
    if not averaged.any():
        return returns
    return returns._replace(values=returns.values * np.where(averaged, AVERAGING_FACTOR, 1))


def estimate_covariance(
    returns: pd.DataFrame,
    method: Method = "ledoit_wolf",
    *,
    periods_per_year: float | None = None,
    half_life: float | None = None,
    factors: int = 3,
) -> pd.DataFrame:
    """The yearly covariance of returns, which may have gaps. Periods a year come from the dates unless given."""
    returns = as_frame(returns, "returns")
    if isinstance(returns.index, pd.DatetimeIndex) and not returns.index.is_monotonic_increasing:
        returns = returns.sort_index()
    values = floats(returns, "returns")
    short = (np.isfinite(values).sum(axis=0) < 2) | np.isinf(values).any(axis=0)
    if short.any():
        raise InputError(f"{listing(returns.columns[short])} must have two or more returns, all finite.")
    if periods_per_year is None and not isinstance(returns.index, pd.DatetimeIndex):
        raise InputError("The returns have no dates. Pass a DataFrame with a DatetimeIndex, or periods_per_year.")
    model = RiskModel(covariance=method, lookback=max(len(values), 3), half_life=half_life, factors=factors)
    for message in describe_unused(model, model.find_unused_risk_keys()):
        warnings.warn(message, stacklevel=2)
    matrix = model.estimate(ObservedReturns(values), periods_per_year or periods.periods_per_year(returns.index))
    return pd.DataFrame(matrix, returns.columns, returns.columns, copy=False)


def _sample_correlation(returns: ObservedReturns, half_life: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Correlations over each pair's common spans, volatilities, and the standardized returns."""
    values, spans = returns
    weights = 0.5 ** (np.arange(len(values))[::-1] / half_life) if half_life else np.ones(len(values))
    spans = ~np.isnan(values) if spans is None else np.nan_to_num(spans)
    if not (spans == 1).all():
        return _correlate_with_gaps(np.nan_to_num(values), spans.astype(float), weights)
    total, scores = weights.sum(), np.array(values, order="C")  # one layout, so one order of summation
    scores -= weights @ scores / total
    if half_life:
        scores *= np.sqrt(weights)[:, None]
    deviation = np.maximum(np.sqrt(np.einsum("ij,ij->j", scores, scores) / total), _LEAST_VOLATILITY)
    scores /= deviation
    correlation = scores.T @ scores / total
    np.fill_diagonal(correlation, 1)
    return correlation, deviation / np.sqrt(1 - weights @ weights / total**2), scores


def _correlate_with_gaps(
    values: np.ndarray, spans: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `_sample_correlation` for `values` that cover `spans` rows each. Both are 0 where there is no return."""
    total = weights @ spans
    scores = values - spans * (weights @ values / total)
    deviation = np.maximum(np.sqrt(weights @ scores**2 / total), _LEAST_VOLATILITY)
    scores /= deviation
    products, squares = sum_over_common_spans(scores, spans, weights)
    # Each pair is scaled by its own spans, since a late listing may have seen only calm or only storm.
    correlation = _repaired(products / np.maximum(np.sqrt(np.abs(squares * squares.T)), 1e-12))
    np.fill_diagonal(correlation, 1)
    degrees_of_freedom_share = np.maximum(1 - weights**2 @ spans**2 / total**2, 1e-9)
    return correlation, deviation / np.sqrt(degrees_of_freedom_share), scores * np.sqrt(weights)[:, None]


def _repaired(correlation: np.ndarray) -> np.ndarray:
    """The matrix itself if it is safely positive definite, and else with its low eigenvalues raised."""
    np.fill_diagonal(correlation, 1)
    try:
        np.linalg.cholesky(correlation - _LEAST_EIGENVALUE / 2 * np.eye(len(correlation)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlation)
        root = vectors * np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        return root @ root.T
    return correlation


def _shrunk(correlation: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Ledoit and Wolf's (2004) shrinkage toward the identity, applied to standardized returns."""
    lengths = np.einsum("ij,ij->i", scores, scores)
    rows, size = max(np.count_nonzero(lengths), 1), float(np.vdot(correlation, correlation))
    noise, distance = (lengths @ lengths / rows - size) / rows, size - len(correlation)
    correlation *= 1 - min(max(noise / max(distance, 1e-12), _LEAST_EIGENVALUE), 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _factor_model(correlation: np.ndarray, factors: int) -> np.ndarray:
    """The leading principal components, plus risk of each asset's own."""
    values, vectors = np.linalg.eigh(correlation)
    loadings = vectors[:, -factors:] * np.sqrt(np.maximum(values[-factors:], 0) * (1 - _LEAST_EIGENVALUE))
    common = loadings @ loadings.T
    np.fill_diagonal(common, 1)
    return common
