"""Whether the assets that a rule's limits depend on have the prices and the history that those limits need."""

import numpy as np

from allocator.errors import InputError, listing
from allocator.portfolio.constraints import TrackingError
from allocator.portfolio.feasibility import can_reach_ranges
from allocator.portfolio.problem import Limits
from allocator.portfolio.situation import Situation


def can_meet_limits(limits: Limits, situation: Situation, limits_volatility: bool) -> bool:
    """Return whether a backtest may start. Contradictory limits never delay it, so that the solver can name them."""
    beliefs, required = situation.beliefs, limits.required & ~situation.excluded
    if not beliefs.usable.any() or (required & ~situation.listed).any():
        return False
    if find_unknown_risks(limits, situation, required, limits_volatility).any():
        return False
    holdable = required | (beliefs.has_known_risk & situation.listed)
    if holdable.all() or can_reach_ranges(limits, holdable):
        return True
    return not can_reach_ranges(limits, np.ones(len(holdable), dtype=bool))


def find_unknown_risks(limits: Limits, situation: Situation, held: np.ndarray, limits_volatility: bool) -> np.ndarray:
    """Return a mask of the assets whose risk is unknown, although a limit on risk depends on it."""
    tracking = [item for item in limits.constraints.values() if isinstance(item, TrackingError)]
    if not tracking and not limits_volatility:
        return np.zeros(len(held), dtype=bool)
    benchmarks = [(item.align_benchmark(situation.assets) != 0) & ~situation.excluded for item in tracking]
    return np.any([held, *benchmarks], axis=0) & ~situation.beliefs.has_known_risk


def validate_required_prices(limits: Limits, situation: Situation) -> None:
    """Refuse a decision on which an asset with a minimum weight cannot be traded."""
    if not limits.required.any():
        return
    unpriced = limits.required & ~situation.listed & ~situation.excluded
    if unpriced.any():
        raise InputError(
            f"On {situation.date:%Y-%m-%d} {listing(situation.assets[unpriced])} has no price or is before its start, "
            "so its minimum weight cannot be held. Fill in the prices, give the asset an end date, or remove the "
            "minimum."
        )


def validate_known_risks(limits: Limits, situation: Situation, weights: np.ndarray, limits_volatility: bool) -> None:
    """Refuse `weights` whose limit on volatility or tracking error cannot be checked."""
    unknown = find_unknown_risks(limits, situation, weights != 0, limits_volatility)
    if unknown.any():
        raise InputError(
            f"On {situation.date:%Y-%m-%d} the risk of {listing(situation.assets[unknown])} cannot be estimated, so "
            "the limit on volatility or tracking error cannot be kept. Supply more of its prices, or shorten the "
            "backtest with walk_forward.start or walk_forward.end."
        )
