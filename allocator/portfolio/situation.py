"""What a rule may know, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from allocator.beliefs.beliefs import Beliefs
from allocator.costs import CostRates
from allocator.view import View

Pending = Mapping[pd.Timestamp, np.ndarray]  # targets that wait for their trade, by the date of their decision


@dataclass(frozen=True)
class Situation(View):
    """A view of the market, with what is believed, held and allowed at its close."""

    beliefs: Beliefs
    holdings: np.ndarray  # the weights that this decision will trade from: as drifted, or the last pending target
    pending: Pending
    costs: CostRates
    groups: Mapping[str, tuple[str, ...]]
    max_leverage: float  # the most that a rule which scales its positions may make them add up to
    has_opened: bool = False  # whether `holdings` of all zeros follow earlier positions, so this is no opening trade

    @cached_property
    def expected(self) -> np.ndarray | None:
        """The forecast as a yearly return, which includes cash's if `forecast.outcome` does."""
        expectation = self.beliefs.expectation
        return None if expectation is None else expectation.mean + expectation.cash_rate

    @property
    def uncertainty(self) -> np.ndarray | None:
        return None if self.beliefs.expectation is None else self.beliefs.expectation.error


class Decision(NamedTuple):
    weights: Any  # the targets, as an array by asset; None makes no trade
    fallback: str | None = None  # why the rule could not do what it was set to


class Binding(NamedTuple):
    """The limits that a decision ran into, in words."""

    by_asset: dict[str, str]
    overall: list[str]
