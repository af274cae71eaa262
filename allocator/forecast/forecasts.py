"""The result of a walk-forward run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.forecast.fitted import FittedModel

_LONGEST_HOLDING = 1.0  # years


class Viewed(NamedTuple):
    """What an investor's views did, by decision."""

    shifts: np.ndarray  # the part of the baseline that comes from them, by asset
    applied: np.ndarray  # by view


@dataclass(frozen=True)
class Forecasts:
    """Frames by decision date and asset, of outcomes over the horizon; NaN where there is no forecast."""

    values: pd.DataFrame
    baseline: pd.DataFrame  # for returns, the prior
    baseline_error: pd.DataFrame  # its standard error
    spread: pd.DataFrame  # the standard deviation over the ensemble's members
    shrinkage: pd.DataFrame  # the weight on the model; the rest is on the baseline
    outcomes: pd.DataFrame  # what followed; NaN until complete
    members: np.ndarray  # (members, dates, assets)
    rows: np.ndarray  # of the market
    horizon: int
    models: Mapping[str, FittedModel]  # the latest of each group of assets
    viewed: Viewed | None = None

    def without_model(self) -> "Forecasts":
        return replace(self, values=self.baseline, spread=self.baseline_error * 0)

    @property
    def overlap(self) -> int:
        """How many consecutive decisions' outcomes share data."""
        spacing = np.median(np.diff(self.rows)) if len(self.rows) > 1 else np.inf
        return max(int(np.ceil(self.horizon / spacing - 0.1)), 1)


def holding_years(forecasts: np.ndarray, rows: np.ndarray, horizon: int, periods_per_year: float) -> np.ndarray:
    """At each decision, how long forecasts have so far kept their size: from the horizon up to a year.

    Forecasts that keep a share ρ of themselves from one decision to the next last 1 / (1 - ρ) decisions.
    """
    known = ~np.isnan(forecasts[1:] + forecasts[:-1])
    change = np.sum(np.diff(forecasts, axis=0) ** 2, axis=1, where=known) / np.diff(rows)
    size = np.sum(forecasts[1:] ** 2 + forecasts[:-1] ** 2, axis=1, where=known)
    years = np.r_[np.inf, np.cumsum(size) / np.maximum(np.cumsum(change), 1e-30) / periods_per_year]
    return np.maximum(np.minimum(years, _LONGEST_HOLDING), horizon / periods_per_year)
