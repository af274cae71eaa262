"""Scores for pruning weights. The paper names both tests; the formulas are set out in docs/methods.md."""

import numpy as np

_TINY = 1e-8


def stochastic_scores(
    weights: np.ndarray, gradient: np.ndarray, gradient_variance: np.ndarray, rate: float
) -> np.ndarray:
    """Stochastic Pruning: a weight's size after one more step, over the spread of its steps."""
    return np.abs(weights - rate * gradient) / (rate * np.sqrt(gradient_variance + _TINY))


def brain_damage_scores(weights: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Early Brain Damage: the error at weight 0 less the error at the weight's own optimum.

    For a pruned weight this is g²/2h, the gain from reviving it.
    """
    curvature = curvature + _TINY
    return curvature / 2 * (weights - gradient / curvature) ** 2


def mask_by_rank(scores: np.ndarray, prunable: np.ndarray, keep: int) -> np.ndarray:
    """For each member, 1 on its biases and on its `keep` best-scoring other weights."""
    best = np.argsort(np.where(prunable[:, None], -scores, np.inf), axis=0, kind="stable")[:keep]
    mask = np.broadcast_to(~prunable[:, None], scores.shape).astype(np.float32)
    np.put_along_axis(mask, best, 1, axis=0)
    return mask
