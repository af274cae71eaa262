"""The rules that need no optimizer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from allocator.beliefs.beliefs import Expectation
from allocator.beliefs.risk import RiskModel
from allocator.errors import InputError
from allocator.portfolio.constraints import members
from allocator.portfolio.situation import Binding, Decision, Situation
from allocator.settings import Names, Settings
from allocator.weights import MOST_LEVERAGE, by_asset

_USUAL_RISK = RiskModel()


class Rule(Settings):
    """Turns a `Situation` into target weights. The backtest and the orders call the same `decide`."""

    needs_forecast: ClassVar[bool] = False
    estimates_risk: ClassVar[bool] = False
    reads_correlations: ClassVar[bool] = False
    borrows: ClassVar[bool] = False  # whether the rule's own settings ask for borrowed cash
    usual_prior: ClassVar[str] = "historical"  # under which a forecast means what it does in the papers

    @property
    def risk_model(self) -> RiskModel:
        """For `Situation.beliefs`. A rule that is also a `RiskModel` takes that one's keys."""
        return self if isinstance(self, RiskModel) else _USUAL_RISK

    @property
    def formulas(self) -> dict[str, str]:
        """By key. `Situation.latest` gives each one's values under its text."""
        return {}

    def check(self, names: pd.Index, groups: Mapping[str, Sequence[str]]) -> None:
        """Raise a ValueError if it cannot work on these assets."""

    def can_start(self, situation: Situation) -> bool:
        """Whether there is enough history for a first decision."""
        return bool(situation.listed.any() and situation.listed[self.required(situation.assets)].all())

    def required(self, assets: pd.Index) -> np.ndarray:
        """Which assets the rule cannot do without."""
        return np.zeros(len(assets), dtype=bool)

    def decide(self, situation: Situation) -> Decision:
        raise NotImplementedError

    def enforce_limits(self, situation: Situation, decided: np.ndarray, desired: np.ndarray) -> Decision:
        """Return the weights nearest to `desired`, an overlay's change to `decided`, within the rule's own limits."""
        return Decision(desired)

    def find_unused_keys(self) -> dict[str, str]:
        """Return the keys that the rule's other settings leave without effect, each with the reason."""
        return {}

    def find_exclusions(self, situation: Situation) -> dict[str, str]:
        """Return, by asset, the setting that keeps the rule from choosing it."""
        return {}

    def has_inertia(self, expectation: Expectation | None) -> bool:
        """Whether it stays with its holdings for more reason than their costs."""
        return False

    def binding(self, situation: Situation, targets: np.ndarray) -> Binding:
        """What held these targets back."""
        return Binding({}, [])


class RiskRule(Rule, RiskModel):
    """A rule that takes the risk model's keys, and holds only assets whose risk can be estimated."""

    estimates_risk = True
    reads_correlations = True

    def can_start(self, situation: Situation) -> bool:
        return bool(situation.beliefs.usable.any())

    def decide(self, situation: Situation) -> Decision:
        usable, targets = situation.beliefs.usable, np.zeros(len(situation.assets))
        if usable.any():
            targets[usable] = self.allocate(situation)
        return Decision(targets)

    def allocate(self, situation: Situation) -> np.ndarray:
        """The targets of the usable assets."""
        raise NotImplementedError


class Choosing(Rule):
    """A rule that chooses `among` some of the assets or groups, by default all."""

    among: Names | None = Field(None, min_length=1)

    def candidates(self, situation: Situation) -> np.ndarray:
        if self.among is None:
            return situation.listed
        return situation.listed & self._find_among(situation)

    def find_exclusions(self, situation: Situation) -> dict[str, str]:
        excluded = situation.assets[~self._find_among(situation)] if self.among else []
        return dict.fromkeys(excluded, "portfolio.among, which leaves it out")

    def _find_among(self, situation: Situation) -> np.ndarray:
        return members(self.among or (), situation.assets, situation.groups, "portfolio.among") > 0


class EqualWeights(Choosing):
    """The same weight on every listed asset."""

    def can_start(self, situation: Situation) -> bool:
        return bool(self.candidates(situation).any())

    def decide(self, situation: Situation) -> Decision:
        chosen = self.candidates(situation)
        return Decision(chosen / np.maximum(chosen.sum(axis=-1, keepdims=True), 1))


class FixedWeights(Rule):
    """Given weights. The share of an asset that is not listed stays in cash."""

    weights: dict[str, float] = Field(min_length=1)

    def _aligned(self, assets: pd.Index) -> np.ndarray:
        if (gross := sum(map(abs, self.weights.values()))) > MOST_LEVERAGE:
            raise InputError(f"portfolio.weights add up to {gross:g}, but they are fractions: 60% is 0.6.")
        return by_asset(self.weights, assets, "portfolio.weights")

    def required(self, assets: pd.Index) -> np.ndarray:
        return self._aligned(assets) != 0

    def decide(self, situation: Situation) -> Decision:
        wanted = self._aligned(situation.assets)
        unmet = "An asset with a fixed weight had no price or was outside its dates, and its share stayed in cash"
        return Decision(wanted * situation.listed + 0.0, unmet if (wanted * ~situation.listed).any() else None)


class OwnRule(Rule):
    """A user's function from a `Situation` to weights, as an array or by asset name. None makes no trade."""

    function: Callable[[Situation], Any]

    def decide(self, situation: Situation) -> Decision:
        return self.function(situation)
