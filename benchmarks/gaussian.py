"""A Gaussian process with a length scale for each input, as a peer.

scikit-learn's own holds every input's gradient of the kernel in memory at once, and takes minutes a fit at these sizes.
"""

from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, RegressorMixin

MOST_ROWS = 1000  # for choosing the scales; the forecast uses all


class GaussianProcess(RegressorMixin, BaseEstimator):
    """A squared exponential plus white noise, whose parameters maximize the marginal likelihood."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        self.x_, self.mean_, self.scale_ = x, y.mean(), y.std()
        y = (y - self.mean_) / self.scale_
        start = np.r_[np.full(x.shape[1], np.log(x.shape[1]) / 2), -0.7, -0.7]
        bounds = [(-3, 7)] * x.shape[1] + [(-9, 6), (-16, 1)]
        rows = (x[-MOST_ROWS:], y[-MOST_ROWS:])
        self.logs_ = minimize(_misfit, start, rows, jac=True, bounds=bounds, options={"maxiter": 60}).x
        covariance = _kernel(self.logs_, x, x) + np.exp(self.logs_[-1]) * np.eye(len(x))
        self.weights_ = cho_solve(cho_factor(covariance), y)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.mean_ + self.scale_ * _kernel(self.logs_, x, self.x_) @ self.weights_


def _kernel(logs: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    lengths = np.exp(logs[:-2])
    return np.exp(logs[-2] - cdist(a / lengths, b / lengths, "sqeuclidean") / 2)


def _misfit(logs: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The negative log likelihood, and its gradient."""
    signal, noise, scaled = _kernel(logs, x, x), np.exp(logs[-1]), x / np.exp(logs[:-2])
    factor = cho_factor(signal + noise * np.eye(len(x)))
    inverse = cho_solve(factor, np.eye(len(x)))
    weights = inverse @ y
    slack = inverse - np.outer(weights, weights)
    product = slack * signal
    by_length = product.sum(axis=1) @ scaled**2 - (scaled * (product @ scaled)).sum(axis=0)
    gradient = np.r_[by_length, product.sum() / 2, noise * slack.trace() / 2]
    return y @ weights / 2 + np.log(factor[0].diagonal()).sum(), gradient
