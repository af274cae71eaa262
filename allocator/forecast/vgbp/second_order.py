"""The second-order search for a saddle point of the Lagrangian."""

from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from allocator.forecast.vgbp.decay import Decay
from allocator.forecast.vgbp.lagrangian import Lagrangian, Point
from allocator.forecast.vgbp.search import Expected, Search

_DECAY_EVERY = 5  # steps
_RELAXED_STEPS = 15  # with relax-and-tighten; these steps outpace its tightening, so then τ falls to 0
_SETTLED = 1e-3  # the search ends when the error has changed by less than this share in ten steps
_PROBE = 0.1  # the share of a step at which its bend is measured
_LEAST_FREE = 0.15  # a network that leaves a smaller share of its rows free has learned them by heart
_HOPELESS = 1e30  # the error to expect of it
_LOOP_ROUNDS, _LOOP_STEPS = 2, 6


class SecondOrderSearch(Search):
    """Levenberg-Marquardt steps with geodesic acceleration, on the Lagrangian plus a weight decay.

    The decay vanishes on a clean series, and keeps a noisy one from being learned by heart. The squared violations
    of eq. 5 are left out: at τ = 0 they are fourth powers of the errors, with which one outlier decides the fit.
    """

    def __init__(self, *start: Any, overlap: int, rest: np.ndarray) -> None:
        super().__init__(*start)
        self.overlap, self.step_size, self.tried = overlap, 1e-2, 0
        self.decay, self.recent = Decay(self.problem.shape, float(overlap), rest), list[float]()
        self.problem.augmented = 0.0

    def move_to(self, problem: Lagrangian) -> None:
        problem.augmented, problem.columns = 0.0, self.problem.columns
        super().move_to(problem)
        self.recent = []

    def validate(self, problem: Lagrangian) -> None:
        """Go on under validation constraints, whose loops are weighed anew as they improve."""
        self.move_to(problem)
        for _ in range(_LOOP_ROUNDS):
            problem.weigh_loops(self.point.weights)
            self.move_to(problem)
            self.run(_LOOP_STEPS)

    def expected_errors(self, lags: int) -> Expected:
        """Each row is left out in turn, in the network's linear approximation.

        That is too kind to a flexible network, so the charge grows with the weights that the rows determine.
        """
        problem, width = self.problem, self.problem.shape.outputs
        jacobian = problem.jacobian(self.point, np.sqrt(problem.error_weights(self.point)))
        factor = self._factor(jacobian.T @ jacobian)
        free = 1 - self.decay.used / self._independent
        if factor is None or free < _LEAST_FREE:
            return Expected(_HOPELESS, _HOPELESS)
        rows = lags - 1 + np.flatnonzero(problem.known[lags - 1 :])
        places = (width * rows[:, None] + np.arange(width)).ravel()
        leverage = (solve_triangular(factor, jacobian[places].T, lower=True, check_finite=False) ** 2).sum(axis=0)
        left_out = self.point.errors.ravel()[places] / np.maximum(1 - leverage, 1e-9)
        error = max(float(np.mean(left_out**2)), 1e-30)
        return Expected(error, error / free**2)

    @property
    def _independent(self) -> float:
        return max(self.problem.patterns * self.problem.shape.outputs / self.overlap, 2)

    def _step(self) -> bool:
        problem, self.tried = self.problem, self.tried + 1
        if self.tried == _RELAXED_STEPS:
            problem.tolerances[:] = 0
        is_reviewed = self.tried % _DECAY_EVERY == 0 and not problem.tolerances[0]
        if is_reviewed and problem.shape.outputs > 1:
            problem.weigh_columns(self.point)
            self.point = problem.at(self.point.weights)
        point = self.point
        roots = np.sqrt(problem.error_weights(point))
        jacobian, errors = problem.jacobian(point, roots), (roots[:, None] * point.errors).ravel()
        curvature = jacobian.T @ jacobian
        if not np.isfinite(curvature).all():
            self.finished = True
            return False
        if is_reviewed:
            self._set_decay(curvature, errors[: problem.steps * problem.shape.outputs])
            self.recent = [*self.recent[-2:], self.nmse]
            self.finished = len(self.recent) == 3 and np.ptp(self.recent) < _SETTLED * self.nmse
        slope, before = errors @ jacobian + self.decay.slope(point.weights), self._penalized(point)
        for attempt in range(15):
            if (factor := _cholesky(curvature, self.decay.rates + 1 / self.step_size)) is not None:
                step = -_solved(factor, slope)
                probed = (roots[:, None] * problem.at(point.weights + _PROBE * step).errors).ravel()
                bend = -_solved(factor, ((probed - errors) / _PROBE - jacobian @ step) @ jacobian) / _PROBE
                trial = problem.at(point.weights + (step + bend if 4 * bend @ bend < step @ step else step))
                if self._penalized(trial) < before:
                    self.point, self.step_size = trial, min(self.step_size * (1.5 if attempt else 3), 1e14)
                    return not attempt
            self.step_size /= 4
        self.step_size, self.finished = 1.0, not problem.tolerances[0]
        return False

    def _penalized(self, point: Point) -> float:
        return self.problem.value(point) + self.decay.penalty(point.weights)

    def _factor(self, curvature: np.ndarray) -> np.ndarray | None:
        return _cholesky(curvature, self.decay.rates + 1e-14 * curvature.diagonal().max())

    def _set_decay(self, curvature: np.ndarray, errors: np.ndarray) -> None:
        if (factor := self._factor(curvature)) is not None:
            variances = (lapack.dtrtri(factor, lower=True)[0] ** 2).sum(axis=0)
            self.decay.update(self.point.weights, variances, max(float(errors @ errors), 1e-300), self._independent)


def _cholesky(curvature: np.ndarray, diagonal: np.ndarray) -> np.ndarray | None:
    """The lower factor of their sum, if that is positive definite."""
    matrix = curvature.copy()
    matrix.flat[:: len(matrix) + 1] += diagonal
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if failed else factor


def _solved(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return lapack.dpotrs(factor, right, lower=True)[0]
