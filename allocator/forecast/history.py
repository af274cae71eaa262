"""Which outcomes a model may learn from at each decision."""

import numpy as np
import pandas as pd

from allocator.errors import InputError
from allocator.forecast.settings import WalkForwardSettings
from allocator.market import Market

_USUAL_YEARS = {"daily": 2, "weekly": 2, "monthly": 5, "quarterly": 8, "yearly": 20}


class History:
    """Outcomes by origin and asset, with running totals, so that any window's moments cost nothing.

    The outcome of origin t is complete at the close of t + delay + horizon.
    """

    def __init__(
        self,
        market: Market,
        outcomes: np.ndarray,
        walk: WalkForwardSettings,
        horizon: int,
        delay: int,
        trains: bool = True,
    ) -> None:
        self.market, self.walk, self.horizon, self.delay = market, walk, horizon, delay
        self.outcomes = np.where(market.valued, outcomes, np.nan)
        self.first = int(market.dates.searchsorted(pd.Timestamp(walk.train_start))) if walk.train_start else 0
        self.least = walk.min_history or max(12 if market.periods_per_year < 6 else 24, 4 * horizon)
        if walk.window and walk.window < self.least:
            raise InputError(f"walk_forward.window is {walk.window}, but a model needs at least {self.least} rows.")
        usual = max(round(_USUAL_YEARS[market.frequency] * market.periods_per_year), 8 * horizon)
        self.usual = walk.min_history or (min(usual, walk.window or usual) if trains else self.least)
        is_known = ~np.isnan(self.outcomes)
        self._first_known = np.where(is_known.any(axis=0), is_known.argmax(axis=0), len(is_known))
        values = np.nan_to_num(self.outcomes)
        self._totals = np.zeros((3, len(values) + 1, len(market.assets)))
        for totals, terms in zip(self._totals, (is_known, values, values**2), strict=True):
            np.cumsum(terms, axis=0, out=totals[1:])

    def origins(self, decision: int) -> range:
        """Rows of the training window whose tradable outcome is complete at the close of row `decision`."""
        stop = max(decision - self.delay - self.horizon + 1, 0)
        return range(min(max(self.first, stop - (self.walk.window or stop)), stop), stop)

    def known(self, decision: int) -> np.ndarray:
        origins = self.origins(decision)
        return self.outcomes[origins.start : origins.stop]

    def counts(self, decision: int) -> np.ndarray:
        origins = self.origins(decision)
        return self._totals[0, origins.stop] - self._totals[0, origins.start]

    def has_history(self, decision: int, row_count: int) -> np.ndarray:
        """Return which assets have been priced for `row_count` rows of the training window.

        Rows inside a gap count for up to half of them, so that a gap does not shut an asset out of a rolling window.
        """
        origins = self.origins(decision)
        elapsed = origins.stop - np.maximum(self._first_known, origins.start)
        return (elapsed >= row_count) & (self.counts(decision) >= row_count / 2)

    def moments(self, decision: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean, standard deviation and number of each asset's known outcomes; all NaN if it has none."""
        origins = self.origins(decision)
        count, total, squares = self._totals[:, origins.stop] - self._totals[:, origins.start]
        count[count == 0] = np.nan
        return total / count, np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)), count

    def require(self, decision: int) -> int:
        """How many known outcomes an asset needs for a forecast, if decisions start on this row."""
        most = int(self.counts(decision).max())
        if most < self.least:
            raise InputError(
                f"Too little history: on {self.market.dates[decision]:%Y-%m-%d} only {most} rows have a known "
                f"{self.horizon}-row outcome, but a model needs {self.least}. Supply more data, set a later "
                "walk_forward.start, or shorten forecast.horizon."
            )
        return min(most, self.usual)
