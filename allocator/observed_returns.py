"""Returns between real prices, for estimating risk where some prices are missing."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class ObservedReturns(NamedTuple):
    """Returns by row and asset, with the whole move across a gap on the row of the next real price.

    `spans` has the number of rows that each return covers. On a row whose price is only carried forward, the return and
    its span are both 0. Both are NaN where the asset has no value. Without any gap, `spans` is None.
    """

    values: np.ndarray
    spans: np.ndarray | None = None

    def select(self, rows: slice, assets: np.ndarray | slice = slice(None)) -> "ObservedReturns":
        return ObservedReturns(self.values[rows, assets], None if self.spans is None else self.spans[rows, assets])

    def mask_gaps(self) -> np.ndarray:
        """Return the values that cover exactly one row, and NaN elsewhere."""
        return self.values if self.spans is None else np.where(self.spans == 1, self.values, np.nan)

    def scale_to_one_row(self) -> np.ndarray:
        """Return each value divided by the square root of its span, so that all have the variance of one row."""
        return self.values if self.spans is None else self.values / np.sqrt(np.maximum(self.spans, 1))

    def compute_exponential_mean(self, row_values: np.ndarray, half_life: float) -> np.ndarray:
        """Return the exponential mean down each column of `row_values`, each weighted by the span of its return.

        The mean thus stays as it is during a gap, and the return across the gap counts for all of its rows.
        """
        if self.spans is None:
            return _smooth(row_values, half_life)
        weights = np.where(np.isnan(row_values), np.nan, self.spans)
        total_weight = _smooth(weights, half_life)
        return _smooth(row_values * weights, half_life) / np.where(total_weight > 0, total_weight, np.nan)

    def compute_exponential_variance(self, half_life: float) -> np.ndarray:
        """Return the exponential mean square of one row's return."""
        return self.compute_exponential_mean(self.scale_to_one_row() ** 2, half_life)

    def compute_rolling_variance(self, row_count: int) -> np.ndarray:
        """Return the mean square of one row's return over the last `row_count` rows."""
        mean_squares = pd.DataFrame(self.values**2, copy=False).rolling(row_count).mean().to_numpy()
        if self.spans is None:
            return mean_squares
        mean_spans = pd.DataFrame(self.spans, copy=False).rolling(row_count).mean().to_numpy()
        return mean_squares / np.where(mean_spans > 1e-9, mean_spans, np.nan)


def compute_observed_returns(
    prices: np.ndarray, carried_returns: np.ndarray, cash_returns: np.ndarray
) -> ObservedReturns:
    """Correct `carried_returns`, which are over cash and come from forward-filled prices, for the gaps in `prices`."""
    is_missing = np.isnan(prices)
    gapped = np.flatnonzero((is_missing[1:] & ~is_missing[:-1]).any(axis=0))
    if not len(gapped):
        return ObservedReturns(carried_returns)
    values, spans = carried_returns.copy(), np.where(np.isnan(carried_returns), np.nan, 1.0)
    cash_index = np.cumprod(1 + cash_returns)
    for asset in gapped:
        is_carried = is_missing[:, asset] & ~np.isnan(values[:, asset])
        values[is_carried, asset] = spans[is_carried, asset] = 0.0
        priced_rows = np.flatnonzero(~is_missing[:, asset])
        gaps = np.flatnonzero(np.diff(priced_rows) > 1)
        start, end = priced_rows[gaps], priced_rows[gaps + 1]
        values[end, asset] = prices[end, asset] / prices[start, asset] - cash_index[end] / cash_index[start]
        spans[end, asset] = end - start
    return ObservedReturns(values, spans)


def _smooth(values: np.ndarray, half_life: float) -> np.ndarray:
    return pd.DataFrame(values, copy=False).ewm(halflife=half_life).mean().to_numpy()
