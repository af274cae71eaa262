"""Weights by asset name, as settings state them."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from allocator.errors import InputError, suggestion

MOST_LEVERAGE = 20.0
ROUNDING = 0.002  # by which typed weights, such as six of 0.167, may pass 100%


def _some(weights: dict[str, float]) -> dict[str, float]:
    if not any(weights.values()):
        raise ValueError("give at least one asset a weight, as in { SPY = 1 }.")
    if (gross := sum(map(abs, weights.values()))) > MOST_LEVERAGE:
        raise ValueError(f"the weights add up to {gross:g}, but they are fractions: 60% is 0.6.")
    return weights


def _unlevered(weights: dict[str, float]) -> dict[str, float]:
    if (net := sum(weights.values())) > 1 + ROUNDING + 1e-9:
        raise ValueError(f"the weights add up to {net:g}, but they are fractions of one portfolio: 60% is 0.6.")
    return weights


Weights = Annotated[dict[str, float], AfterValidator(_some)]
Mix = Annotated[Weights, AfterValidator(_unlevered)]


def by_asset(values: Mapping[str, float] | pd.Series, assets: pd.Index, owner: str) -> np.ndarray:
    """Named values in the order of `assets`, with 0 for the others."""
    if isinstance(values, pd.Series) and values.index.equals(assets):
        return values.to_numpy(dtype=float)
    aligned = np.zeros(len(assets))
    for name, value in values.items():
        if name not in assets:
            raise InputError(f'{owner} names "{name}", which is not an asset. {suggestion(name, assets)}')
        aligned[assets.get_loc(name)] = value
    return aligned


def one_or_more(assets: object) -> object:
    """Lets one asset's name stand for all of the weight."""
    return {assets: 1} if isinstance(assets, str) else assets
