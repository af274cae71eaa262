"""Comparing the returns of assets whose prices are missing on different rows."""

from typing import NamedTuple

import numpy as np


class PairSums(NamedTuple):
    """Sums over the spans on which both assets of a pair have a return, as (assets, assets) matrices."""

    products: np.ndarray
    squares: np.ndarray  # of the asset that the matrix row stands for


def sum_over_common_spans(scores: np.ndarray, spans: np.ndarray, row_weights: np.ndarray) -> PairSums:
    """Sum the weighted products and squares of each pair's returns over the same spans.

    `scores` are centred returns, 0 where `spans`, the number of rows that each covers, is 0. A return across a gap is
    paired with the other asset's summed returns over those rows, if that asset has a price at both ends.
    """
    is_single = spans == 1
    single = np.where(is_single, scores, 0.0) * np.sqrt(row_weights)[:, None]
    products, squares = single.T @ single, (single**2).T @ is_single.astype(float)

    rows, assets = np.nonzero((spans > 1) & (spans <= np.arange(1, len(spans) + 1)[:, None]))
    if not len(rows):
        return PairSums(products, squares)
    lengths, stops = np.unique([spans[rows, assets].astype(int), rows + 1], axis=1)
    starts = stops - lengths
    summed_scores, summed_spans = (np.cumsum(np.insert(part, 0, 0.0, axis=0), axis=0) for part in (scores, spans))
    is_priced = (spans[stops - 1] > 0) & (summed_spans[stops] - summed_spans[starts] == lengths[:, None])
    moves = np.where(is_priced, summed_scores[stops] - summed_scores[starts], 0.0)
    moves *= np.sqrt(row_weights[stops - 1])[:, None]
    # Two assets that both have prices inside the span have already been compared there.
    is_subdivided = is_priced & (spans[stops - 1] != lengths[:, None])
    subdivided = moves * is_subdivided
    products += moves.T @ moves - subdivided.T @ subdivided
    squares += (moves**2).T @ is_priced.astype(float) - (subdivided**2).T @ is_subdivided.astype(float)
    return PairSums(products, squares)


def impute_scenarios(scenarios: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Fill each NaN in centred (rows, assets) `scenarios`, so that an asset with few returns keeps its whole risk.

    A missing value is its regression on the row's known values, plus the residual of that regression in a complete
    row. The complete rows serve in turn.
    """
    is_missing = np.isnan(scenarios)
    incomplete_rows = np.flatnonzero(is_missing.any(axis=1))
    if not len(incomplete_rows):
        return scenarios
    donors = np.delete(scenarios, incomplete_rows, axis=0)
    donors = donors if len(donors) else np.zeros((1, scenarios.shape[1]))
    donors = donors[np.arange(len(incomplete_rows)) % len(donors)]
    volatility = np.sqrt(covariance.diagonal())
    precision = np.linalg.inv(covariance / np.outer(volatility, volatility))
    patterns, pattern_index = np.unique(is_missing[incomplete_rows], axis=0, return_inverse=True)
    filled = scenarios.copy()
    for index, missing in enumerate(patterns):
        rows, donor = incomplete_rows[pattern_index == index], donors[pattern_index == index]
        slopes = -np.linalg.solve(precision[np.ix_(missing, missing)], precision[np.ix_(missing, ~missing)])
        differences = (scenarios[rows] - donor)[:, ~missing] / volatility[~missing]
        filled[np.ix_(rows, missing)] = donor[:, missing] + differences @ slopes.T * volatility[missing]
    return filled
