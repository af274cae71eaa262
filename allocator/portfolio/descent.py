"""A quick, rough solution of the working-set problem. Nothing rests on its accuracy but speed."""

from typing import Any

import numpy as np

from allocator.compiling import compiled

_SWEEPS = 300
_PENALTY = 0.5  # of the augmented Lagrangian


@compiled(error_model="numpy")
def rough_solution(covariance: np.ndarray, scale: float, segments: Any, linear: Any) -> tuple[np.ndarray, np.ndarray]:
    """The segments' moves and the constraints' multipliers, by coordinate descent in a shuffled order."""
    (asset, pull, low, high), (matrix, floor, ceiling) = segments, linear
    count, rows = len(asset), len(matrix)
    moves, order, spread = np.zeros(count), np.arange(count), np.zeros(len(covariance))
    used, multipliers, state = np.zeros(rows), np.zeros(rows), 1
    for _ in range(_SWEEPS):
        largest = 0.0
        for place in range(count):
            state = state * 48271 % 2147483647  # in a fixed order, one strong market factor slows descent badly
            other = place + state % (count - place)
            order[place], order[other] = order[other], order[place]
            s = order[place]
            i = asset[s]
            slope, curvature = spread[i] + pull[s], covariance[i, i] / scale + 1e-9
            for r in range(rows):
                shifted = used[r] + multipliers[r] / _PENALTY
                slope += matrix[r, s] * _PENALTY * (shifted - min(max(shifted, floor[r]), ceiling[r]))
                curvature += _PENALTY * matrix[r, s] * matrix[r, s]
            moved = min(max(moves[s] - slope / curvature, low[s]), high[s])
            if moved != moves[s]:
                step, moves[s] = moved - moves[s], moved
                largest = max(largest, abs(step))
                for j in range(len(spread)):
                    spread[j] += covariance[i, j] * (step / scale)
                for r in range(rows):
                    used[r] += matrix[r, s] * step
        for r in range(rows):
            shifted = used[r] + multipliers[r] / _PENALTY
            updated = _PENALTY * (shifted - min(max(shifted, floor[r]), ceiling[r]))
            largest, multipliers[r] = max(largest, abs(updated - multipliers[r])), updated
        if largest < 1e-5:
            break
    return moves, multipliers
