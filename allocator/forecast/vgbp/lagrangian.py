"""The constrained formulation (eq. 3 and 4) and its augmented Lagrangian (eq. 5)."""

from typing import NamedTuple

import numpy as np

from allocator.forecast.vgbp import kernel
from allocator.forecast.vgbp.network import Shape

_ON_TRACK = 0.01  # a loop's squared error at one step, over the series' variance
_MOST_GROWTH = 30.0  # a step of the loops counts as an error of at most so many times the single-step one
_MOST_STRAY = 10.0  # and one loop's error as at most so many times the usual at that step
_LOOP_SHARE = 0.5  # the weight of all iterated rows together, beside that of all patterns
_SMALL_ERROR = 1e-4  # squared; columns below it count alike, or the best would be served at the cost of the others
_JUDGED_LOOPS, _JUDGED_STEPS = 20, 50


class Point(NamedTuple):
    """Weights, and what the network does with them."""

    weights: np.ndarray
    states: np.ndarray
    errors: np.ndarray  # (rows, outputs): open-loop rows, then each iterated window's; 0 where there is no target
    constraints: np.ndarray  # h of each pattern, then the nMSE of each single-step and each iterated window


class Lagrangian:
    """One constraint per pattern, and on each validation window a single-step and perhaps an iterated one.

    The windows lie inside the training span, so their patterns are trained on too.
    """

    def __init__(
        self, shape: Shape, inputs: np.ndarray, targets: np.ndarray, windows: int, length: int, iterated: bool
    ) -> None:
        self.shape, self.x, self.steps = shape, inputs.ravel().copy(), len(inputs)
        self.known = ~np.isnan(targets).any(axis=1) & (np.arange(self.steps) >= shape.lags - 1)
        self.patterns = int(self.known.sum())
        self.length = min(length, self.steps - shape.lags + 1)
        starts = np.unique(np.linspace(self.steps - self.length, shape.lags - 1, windows).astype(np.int64))
        spans = starts[:, None] + np.arange(self.length)
        self.spans = spans[self.known[spans].all(axis=1)]
        self.starts = self.spans[: len(self.spans) * iterated, 0].copy()
        self.targets = np.nan_to_num(np.vstack([targets, *targets[self.spans[: len(self.starts)]]]))
        self.counted = np.r_[self.known, np.ones(len(self.starts) * self.length)][:, None]
        # A short window can be nearly flat, so nMSE divides by the variance of the whole span.
        self.per_error = 1 / (max(targets[self.known].var(axis=0).sum(), 1e-12) * self.length)
        self.columns = np.ones(shape.outputs)  # a factor on the errors of each
        self.augmented = 1.0  # the factor on the squared violations of eq. 5
        self.multipliers = np.ones(self.steps + len(self.spans) + len(self.starts))
        self.tolerances = np.zeros(len(self.multipliers))
        self.kinds = np.split(np.arange(len(self.multipliers)), [self.steps, self.steps + len(self.spans)])

    def at(self, weights: np.ndarray) -> Point:
        states, single, iterated = kernel.outputs(tuple(self.shape), weights, self.x, self.starts, self.length)
        outputs = np.concatenate([single, iterated.ravel()]).reshape(self.targets.shape)
        errors = np.where(self.counted, outputs - self.targets, 0)  # a lost loop may have overflowed
        errors *= self.counted * self.columns
        squares = np.einsum("ij,ij->i", errors, errors)
        windows = np.concatenate([squares[self.spans], squares[self.steps :].reshape(-1, self.length)])
        return Point(
            weights, states, errors, np.concatenate([squares[: self.steps], windows.sum(axis=1) * self.per_error])
        )

    def violations(self, point: Point) -> np.ndarray:
        return np.maximum(point.constraints - self.tolerances, 0)

    def value(self, point: Point) -> float:
        """Eq. 5."""
        over = self.violations(point)
        return float(over[: self.steps].sum() / self.patterns + over @ (self.multipliers + self.augmented * over / 2))

    def error_weights(self, point: Point) -> np.ndarray:
        """For each row of errors, eq. 5's derivative by its square."""
        over = self.violations(point)
        slopes = self.multipliers + self.augmented * over
        slopes[: self.steps] += 1 / self.patterns
        slopes *= over > 0
        single, iterated = (np.repeat(slopes[kind], self.length) * self.per_error for kind in self.kinds[1:])
        return np.concatenate([slopes[: self.steps] + np.bincount(self.spans.ravel(), single, self.steps), iterated])

    def gradient(self, point: Point, error_weights: np.ndarray) -> np.ndarray:
        """Of the weighted sum of squared errors; weights for the open-loop rows alone leave the windows out."""
        return self._derivatives(
            point, 2 * error_weights[:, None] * self.columns * point.errors[: len(error_weights)], 1
        )[0]

    def jacobian(self, point: Point, factors: np.ndarray) -> np.ndarray:
        """Of the errors, each row times its factor."""
        each = factors[:, None] * self.counted * self.columns
        return self._derivatives(point, each, each.size)

    def _derivatives(self, point: Point, factors: np.ndarray, rows: int) -> np.ndarray:
        result = np.empty((rows, self.shape.size))
        starts = self.starts[: (len(factors) - self.steps) // self.length]
        kernel.derivatives(
            tuple(self.shape), point.weights, self.x, point.states, starts, self.length, factors.ravel(), result
        )
        return result

    def weigh_columns(self, point: Point) -> None:
        """Scale each column's errors to the geometric mean of all, so that a noisy one does not drown the others."""
        squares = ((point.errors[: self.steps] / self.columns) ** 2).sum(axis=0) / self.patterns
        sizes = np.sqrt(np.maximum(squares, _SMALL_ERROR))
        self.columns = np.exp(np.log(sizes).mean()) / sizes

    def weigh_loops(self, weights: np.ndarray) -> None:
        """Count each iterated window only while it stays on track, and let no step or window dominate.

        On a chaotic or noisy series, the steps after that give a gradient that points nowhere.
        """
        if not len(self.starts):
            return
        self.counted[self.steps :] = 1
        squares = np.nan_to_num((self.at(weights).errors ** 2).sum(axis=1), nan=np.inf)
        single, loops = squares[: self.steps].sum() / self.patterns, squares[self.steps :].reshape(-1, self.length)
        on_track = np.cumprod(loops * self.per_error * self.length < _ON_TRACK, axis=1)
        size = np.maximum(np.median(loops, axis=0), loops / _MOST_STRAY) + 1e-300
        self.counted[self.steps :, 0] = (on_track * np.sqrt(np.minimum(1, _MOST_GROWTH * single / size))).ravel()
        self.multipliers[self.kinds[2]] = _LOOP_SHARE * self.patterns / loops.size / self.per_error

    def loop_error(self, weights: np.ndarray, lags: int) -> float:
        """The geometric mean of the squared errors of closed loops, from rows that have `lags` inputs."""
        length = min(_JUDGED_STEPS, self.steps - lags + 1)
        starts = np.linspace(self.steps - length, lags - 1, _JUDGED_LOOPS).astype(np.int64)
        loops = kernel.outputs(tuple(self.shape), weights, self.x, starts, length)[2]
        with np.errstate(all="ignore"):
            actual = self.targets[starts[:, None] + np.arange(length)]
            squares = ((loops.reshape(actual.shape) - actual) ** 2).mean(axis=1)
            return float(np.exp(np.log(np.fmin(squares, 10) + 1e-30).mean()))

    def relax(self, point: Point) -> None:
        """Start each kind of constraint loose."""
        for kind in self.kinds:
            self.tolerances[kind] = 0.8 * point.constraints[kind].max(initial=0)

    def tighten(self, point: Point) -> None:
        """Lower τ for each kind of constraint that is nearly met."""
        for kind in self.kinds:
            if len(kind) and point.constraints[kind].max() <= 1.1 * self.tolerances[kind[0]]:
                self.tolerances[kind] *= 0.95

    def ascend(self, point: Point) -> None:
        """Raise the multiplier of each violated constraint. At τ = 0 all are, so then only of the worst."""
        for kind in self.kinds:
            if len(kind):
                values = point.constraints[kind]
                self.multipliers[kind] += values > (1.1 * self.tolerances[kind[0]] or 10 * values.mean())
