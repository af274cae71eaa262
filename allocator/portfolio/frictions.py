"""The two costs that are not linear, each brought back to problems that are."""

from collections.abc import Callable

import numpy as np

from allocator.costs import ALL, impact_cost
from allocator.portfolio.working_set import Terms

_SETTLED = 1e-9  # of wealth
_FIRST_GUESS = 0.01


def with_impact(solve: Callable[[Terms], np.ndarray | None], terms: Terms, aversion: float) -> np.ndarray | None:
    """Newton's method, for a `solve` that knows no impact. None if it fails, or the trades do not settle.

    Near a trade of some size, impact has the slope and curvature of a cost per unit plus one on the square. The first
    joins the trading costs, and the second the risk.
    """
    if not terms.costs.impact.any():
        return solve(terms)
    sizes, last = np.full(len(terms.mean), _FIRST_GUESS), np.full(len(terms.mean), np.inf)
    for _ in range(60):
        slope = 0.75 * impact_cost(terms.costs, ALL, sizes, np) / sizes
        curvature = slope / sizes
        covariance = terms.covariance + np.diag(curvature / aversion)
        mean, costs = terms.mean + curvature * terms.holdings, terms.costs.plus(trade=slope)
        if (weights := solve(Terms(mean, covariance, terms.holdings, costs))) is None:
            return None
        trades = np.abs(weights - terms.holdings)
        if np.abs(weights - last).max() < _SETTLED and np.abs(trades - sizes).max() < 1e-6:
            return weights
        sizes, last = np.maximum(trades, np.maximum(sizes / 100, 1e-7)), weights
    return None


def with_fixed_fees(
    solve: Callable[[np.ndarray], np.ndarray | None], weights: np.ndarray, terms: Terms, aversion: float
) -> np.ndarray:
    """Leave out the trades that do not earn their fee. `solve` gives the best weights with some assets kept as held.

    Trades are dropped from the least useful on, for as long as that gains, so the result may not be the best of all.
    """

    def worth(weights: np.ndarray) -> float:
        fees = terms.costs.fixed * np.count_nonzero(np.abs(weights - terms.holdings) > _SETTLED)
        return terms.net_return(weights) - aversion / 2 * terms.variance(weights) - fees

    for _ in range(8):
        trades = weights - terms.holdings
        gains = aversion / 2 * terms.covariance.diagonal() * trades**2 + impact_cost(terms.costs, ALL, trades, np) / 2
        idle = np.abs(trades) <= _SETTLED
        if not (doubtful := ~idle & (gains < 2 * terms.costs.fixed)).any():
            break
        choices = [idle | doubtful, idle | (gains <= np.median(gains[doubtful])), np.ones(len(idle), dtype=bool)]
        tried = (solve(kept) for kept in np.unique(choices, axis=0))
        best = max([weights, *(other for other in tried if other is not None)], key=worth)
        if best is weights:
            break
        weights = best
    return weights
