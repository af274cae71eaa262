"""The fast route for a quadratic problem under linear constraints.

Most assets end at a bound or at their current holding. So each asset rests at its holding, and may move
along up to four segments, up or down and long or short, on each of which all costs are linear. Coordinate
descent guesses which segments end part-way. DAQP solves for that working set with the others held at an
end; the optimality conditions are checked on all, and those that fail join the set. The set only grows, so
the search ends, at the exact optimum.
"""

from typing import Any, NamedTuple

import daqp
import numpy as np

from allocator.costs import ALL, CostRates, debt_cost, holding_cost, impact_cost, trading_cost

_ALL_AT_ONCE = 24  # segments that need no guess
_SPARE = 4  # segments that join the first set although the guess has them at an end
_RIDGE = 1e-9  # on assets with several segments in the set, which would make the Hessian singular
_SLACK = 1e-9
_HUGE = 1e30  # DAQP's infinity


class Terms(NamedTuple):
    """The objective's ingredients, all yearly."""

    mean: np.ndarray
    covariance: np.ndarray
    holdings: np.ndarray
    costs: CostRates

    def charges(self, weights: Any, xp: Any) -> list[Any]:
        """As numbers or as expressions, like the functions in `costs`."""
        trades = weights - self.holdings
        trading = [cost(self.costs, ALL, trades, xp) for cost in (trading_cost, impact_cost)]
        return [*trading, holding_cost(self.costs, ALL, weights, xp), debt_cost(self.costs, 1 - weights.sum(), xp)]

    def net_return(self, weights: np.ndarray) -> float:
        return float(self.mean @ weights - sum(charge.sum() for charge in self.charges(weights, np)))

    def variance(self, weights: np.ndarray) -> float:
        return float(weights @ self.covariance @ weights)


class Linear(NamedTuple):
    """lower <= matrix @ weights <= upper"""

    matrix: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def solve(
    terms: Terms,
    risk_aversion: float,
    lower: np.ndarray,
    upper: np.ndarray,
    linear: Linear,
    leverage: float,
    turnover: float,
) -> np.ndarray | None:
    """The optimal weights, or None if there are none or the solver's answer fails its check."""
    if (lower > upper).any():
        return None
    count, costs = len(lower), terms.costs
    sticky = turnover < np.inf or costs.trade.any()
    rest = np.clip(terms.holdings if sticky else np.zeros(count), lower, upper)
    if sticky or leverage < np.inf or costs.hold.any() or costs.borrow.any():
        up, down = np.clip(0, rest, upper), np.clip(0, lower, rest)  # where each way crosses zero
        zero = np.zeros(count)
        low = np.concatenate([zero, zero, down - rest, lower - down])
        high = np.concatenate([up - rest, upper - up, zero, zero])
        segments = np.flatnonzero(high > low)
        low, high, asset = low[segments], high[segments], segments % count
        way, side = np.array([[1.0, 1, -1, -1], [-1, 1, 1, -1]])[:, segments // count]
        slope = way * trading_cost(costs, asset, way, np) + side * holding_cost(costs, asset, side, np)
    else:
        asset = np.flatnonzero(upper > lower)
        low, high = (lower - rest)[asset], (upper - rest)[asset]
        way = side = slope = np.zeros(len(asset))

    used = linear.matrix @ rest
    matrix, floor, ceiling = linear.matrix[:, asset], linear.lower - used, linear.upper - used
    for limit, row, origin in ((leverage, side, 0), (turnover, way, terms.holdings)):
        if limit < np.inf:
            matrix, floor = np.vstack([matrix, row]), np.append(floor, -np.inf)
            ceiling = np.append(ceiling, limit - np.abs(rest - origin).sum())

    scale = terms.covariance.trace() / count or 1.0
    pull = (terms.covariance @ rest)[asset] / scale + (slope - terms.mean[asset]) / (risk_aversion * scale)
    moves = _search(
        terms.covariance, scale, (asset, pull, low, high), Linear(np.ascontiguousarray(matrix), floor, ceiling)
    )
    if moves is None:
        return None
    weights = np.clip(rest + np.bincount(asset, moves, count), lower, upper)
    weights[np.abs(weights) < 1e-10] = 0
    return weights


def _search(
    covariance: np.ndarray, scale: float, segments: tuple[np.ndarray, ...], linear: Linear
) -> np.ndarray | None:
    """Minimize z'Hz/2 + pull'z over the segments' moves z, where H is `covariance / scale` of their assets."""
    asset, pull, low, high = segments
    moves, working = np.zeros(len(asset)), np.ones(len(asset), dtype=bool)
    if not len(asset):
        return moves if (linear.lower <= _SLACK).all() and (linear.upper >= -_SLACK).all() else None

    def slopes(multipliers: np.ndarray) -> np.ndarray:
        spread = covariance @ np.bincount(asset, moves, len(covariance))
        return spread[asset] / scale + pull + multipliers @ linear.matrix

    doubtful = np.arange(len(asset))
    if len(asset) > _ALL_AT_ONCE:
        from allocator.portfolio.descent import rough_solution  # loads Numba

        fixed = np.ascontiguousarray(covariance).view()
        fixed.flags.writeable = False  # one type of array, so one compilation
        moves, multipliers = rough_solution(fixed, float(scale), segments, tuple(linear))
        working = (moves > low) & (moves < high)
        doubtful = np.argsort(np.abs(slopes(multipliers)) * ~working, kind="stable")
        working[doubtful[: working.sum() + _SPARE]] = True
    tolerance = _SLACK * max(1.0, np.abs(pull).max())
    while True:
        chosen = np.flatnonzero(working)
        names, moves[chosen] = asset[chosen], 0
        hessian = covariance[names[:, None], names] / scale
        hessian.flat[:: len(names) + 1] += _RIDGE * (np.bincount(names)[names] > 1)
        used, matrix = linear.matrix @ moves, np.ascontiguousarray(linear.matrix[:, chosen])
        bottom = np.maximum(np.concatenate([low[chosen], linear.lower - used]), -_HUGE)
        top = np.minimum(np.concatenate([high[chosen], linear.upper - used]), _HUGE)
        solution, _, status, info = daqp.solve(
            *(hessian, slopes(np.zeros(len(used)))[chosen], matrix, top, bottom, (5 * (top == bottom)).astype(np.intc)),
            primal_tol=1e-10,
            iter_limit=100 + 20 * len(top),
            time_limit=60.0,
        )
        values = np.concatenate([solution, matrix @ solution])
        if status < 1 or not ((values >= bottom - 1e-7) & (values <= top + 1e-7)).all():
            if working.all():
                return None
            working[doubtful[: 2 * len(chosen)]] = True  # the guess may have left no feasible point
            continue
        moves[chosen] = np.where(np.abs(solution) < 1e-10, 0, solution)

        gradient = slopes(info["lam"][len(chosen) :])
        gain = np.maximum(-gradient * (moves < high - 1e-7), gradient * (moves > low + 1e-7))
        if gain[chosen].max() > 1e3 * tolerance:
            return None
        gain[chosen] = 0
        missing = np.flatnonzero(gain > tolerance)
        if not len(missing):
            return moves
        working[missing[np.argsort(-gain[missing], kind="stable")[: max(_ALL_AT_ONCE, len(chosen))]]] = True
