"""A ridge regression that needs no tuning: the posterior mean over all penalties, no signal at all among them."""

import numpy as np

from allocator.forecast.folds import Folds

MOST_INPUTS = 500  # beyond this, the decompositions would take longer than the networks

_NO_SIGNAL = 0.2  # its probability beforehand
_SIGNAL_TO_NOISE = np.geomspace(0.005, 100, 30)  # else each of these is as likely


def bayesian_ridge(inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, dependent: float) -> np.ndarray:
    """The slopes on scaled inputs, and then the intercept. So many `dependent` rows say as much as one."""
    rows, count = inputs.shape
    center, mean, root = np.average(inputs, 0, weights), np.average(targets, weights=weights), np.sqrt(weights)
    x, y = (inputs - center) * root[:, None], (targets - mean) * root
    if not y @ y > 0:
        return np.r_[np.zeros(count), mean]
    values, vectors = np.linalg.eigh(x.T @ x)
    values, loadings = np.maximum(values, 0), y @ x @ vectors
    penalties = (count * dependent / _SIGNAL_TO_NOISE)[:, None]
    slopes = loadings / (values + penalties)
    unexplained = np.maximum(1 - slopes @ loadings / (y @ y), 1e-300)
    evidence = -np.log1p(values / penalties).sum(axis=1) / 2 - (rows - 1) / dependent / 2 * np.log(unexplained)
    best = max(evidence.max(), 0.0)
    chances = np.exp(evidence - best) * (1 - _NO_SIGNAL) / len(evidence)
    mixed = vectors @ (chances @ slopes) / (chances.sum() + _NO_SIGNAL * np.exp(-best))
    return np.r_[mixed, mean - center @ mixed]


def held_out(
    inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, dependent: float, folds: Folds
) -> np.ndarray:
    """Each row's forecast by the fold that holds it out."""
    forecasts = np.empty(len(targets))
    for trains, tests in zip(folds.trains.T, folds.held_out.T, strict=True):
        line = bayesian_ridge(inputs[trains], targets[trains], weights[trains], dependent)
        forecasts[tests] = inputs[tests] @ line[:-1] + line[-1]
    return forecasts


def dependent_rows(inputs: np.ndarray, overlap: float) -> float:
    """Targets that overlap by so many rows repeat evidence only as far as the inputs persist."""
    x = inputs - inputs.mean(axis=0)
    # Newey and West's weighted sum of autocorrelations, as the mean square of moving sums.
    window = max(round(overlap), 1)
    totals = np.pad(x, ((window, window - 1), (0, 0))).cumsum(axis=0)
    sums = totals[window:] - totals[:-window]
    return max(float(np.vdot(sums, sums) / window / max(np.vdot(x, x), 1e-300)), 1.0)
