"""From a rule's stated limits to the `Limits` on one list of assets."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from allocator.portfolio.constraints import Bounds, Cash, Constraint, compute_signature, members
from allocator.portfolio.problem import Limits


class LimitSettings(NamedTuple):
    min_weight: float
    max_weight: float
    fully_invested: bool
    constraints: Sequence[Constraint]


def get_limits(
    settings: LimitSettings, assets: pd.Index, groups: Mapping[str, Sequence[str]], cache: dict[str, Any]
) -> Limits:
    """Return the limits on `assets`. Compiling takes milliseconds, so `cache` keeps them while nothing changes."""
    groups = {name: tuple(names) for name, names in groups.items()}
    signatures = [compute_signature(item, assets, groups) for item in settings.constraints]
    key = settings._replace(constraints=tuple(settings.constraints)), groups, signatures
    cached_key, limits = cache.get("entry", (None, None))
    if cached_key != key or not limits.assets.equals(assets):
        limits = Limits(assets, groups, _build_bounds(settings, assets, groups), _name_constraints(settings))
        cache["entry"] = key, limits
    return limits


def _build_bounds(
    settings: LimitSettings, assets: pd.Index, groups: Mapping[str, Sequence[str]]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return lower and upper bounds by setting. A `Bounds` constraint replaces `min_weight` or `max_weight`."""
    infinity, bounds = np.full(len(assets), np.inf), {}
    lower, upper = np.full(len(assets), float(settings.min_weight)), np.full(len(assets), float(settings.max_weight))
    for item in settings.constraints:
        if isinstance(item, Bounds):
            inside = members(item.assets, assets, groups) > 0
            low, high = item.stated_ends
            bounds[str(item)] = np.where(inside, low, -infinity), np.where(inside, high, infinity)
            lower = lower if item.min is None else np.where(inside, -infinity, lower)
            upper = upper if item.max is None else np.where(inside, infinity, upper)
    return bounds | {
        f"min_weight = {settings.min_weight:g}": (lower, infinity),
        f"max_weight = {settings.max_weight:g}": (-infinity, upper),
    }


def _name_constraints(settings: LimitSettings) -> dict[str, Constraint]:
    """Return the constraints other than bounds by description, with the one on cash that the settings imply."""
    constraints: dict[str, Constraint] = {}
    for item in settings.constraints:
        if not isinstance(item, Bounds):
            constraints[f"{item} (number {len(constraints) + 1})" if str(item) in constraints else str(item)] = item
    if settings.fully_invested:
        constraints["fully_invested"] = Cash(min=0, max=0)
    elif not any(isinstance(item, Cash) and item.min is not None for item in settings.constraints):
        constraints["no borrowing"] = Cash(min=0)
    return constraints
