"""What can be done to any rule's weights."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from allocator.beliefs.beliefs import Beliefs
from allocator.portfolio.situation import Decision, Situation
from allocator.weights import by_asset


def filtered(
    weights: np.ndarray, condition: str, otherwise: Mapping[str, float] | None, situation: Situation
) -> Decision:
    """A position that fails the condition is dropped. A long one goes to `otherwise`, in the universe or not."""
    truth = situation.latest(condition)
    kept = np.where(truth > 0, weights, 0.0)
    unmet = "An asset was left out because hold_if had no value" if np.isnan(truth[weights != 0]).any() else None
    if otherwise:
        freed = np.maximum(weights - kept, 0).sum(axis=-1, keepdims=True)
        bought = freed * by_asset(otherwise, situation.assets, "portfolio.otherwise")
        kept += bought * situation.available
        if bought[~situation.available].any():
            unmet = "The asset under otherwise had no price, so its share stayed in cash"
    return Decision(kept, unmet)


def each_at_volatility(weights: np.ndarray, target: float, situation: Situation) -> np.ndarray:
    """Each position as if its asset had this yearly risk. A constant price is not scaled; unknown risk is left out."""
    scaled = np.nan_to_num(weights * target / _get_beliefs(weights, situation).volatility)
    return within_leverage(np.where(situation.constant, weights, scaled), situation)


def at_volatility(weights: np.ndarray, target: float, situation: Situation) -> np.ndarray:
    """The whole at this yearly risk. An asset whose risk is unknown is left out."""
    beliefs = _get_beliefs(weights, situation)
    weights = np.where(beliefs.has_known_risk, weights, 0.0)
    risk = beliefs.risk(weights)
    return within_leverage(weights * target / risk if risk > 1e-12 else weights, situation)


def _get_beliefs(weights: np.ndarray, situation: Situation) -> Beliefs:
    """Return beliefs that also cover what `otherwise` has bought outside the universe."""
    outside = (weights != 0) & ~situation.listed
    return (
        replace(situation.beliefs, outside_universe=outside, expectation=None) if outside.any() else situation.beliefs
    )


def within_leverage(weights: np.ndarray, situation: Situation) -> np.ndarray:
    return weights / np.maximum(np.abs(weights).sum(axis=-1, keepdims=True) / situation.max_leverage, 1)
