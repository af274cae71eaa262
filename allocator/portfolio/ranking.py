"""Rules that follow a signal, or without one the forecasts."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from allocator.beliefs.risk import RiskModel
from allocator.formulas.parsing import FormulaText
from allocator.portfolio.constraints import members
from allocator.portfolio.rules import Choosing
from allocator.portfolio.situation import Decision, Situation

Count = Annotated[float, Field(ge=0, le=1e6)]  # of assets, or under 1 a share of those that are ranked


class SignalRule(Choosing, RiskModel):
    signal: FormulaText | None = None

    @property
    def needs_forecast(self) -> bool:  # type: ignore[override]
        return self.signal is None

    @property
    def formulas(self) -> dict[str, str]:
        return {} if self.signal is None else {"signal": self.signal}

    def scores(self, situation: Situation) -> np.ndarray:
        """NaN for an asset that cannot be chosen."""
        scores = situation.expected if self.signal is None else situation.latest(self.signal)
        assert scores is not None
        return np.where(self.candidates(situation), scores, np.nan)


class SignRule(SignalRule):
    """The paper's rule: buy on a positive forecast, else stay out, or sell short unless `long_only`; equal shares."""

    long_only: bool = True

    def can_start(self, situation: Situation) -> bool:
        return not np.isnan(self.scores(situation)).all()

    def decide(self, situation: Situation) -> Decision:
        scores = self.scores(situation)
        known = ~np.isnan(scores)
        sides = np.where(scores > 0, 1.0, 0.0 if self.long_only else -1.0)
        count = known.sum(axis=-1, keepdims=True)
        unmet = self.signal is not None and not count.all()
        weights = np.where(known, sides, 0.0) / np.maximum(count, 1)
        return Decision(weights, "The signal had no value, so nothing was held" if unmet else None)


class Rank(SignalRule):
    """Buys the `top` assets with all wealth, and sells as much of the `bottom` ones short.

    Assets whose scores tie for the last slots share those slots equally.
    """

    usual_prior = "risk_premium"

    top: Count = 0
    bottom: Count = 0
    shares: Literal["equal", "inverse_volatility"] = "equal"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.top and not self.bottom:
            raise ValueError("the rank rule needs top: how many assets to hold, or a share of them such as 0.2.")
        for key, count in (("top", self.top), ("bottom", self.bottom)):
            if count > 1 and count % 1:
                raise ValueError(f"{key} is {count:g}, but it must be a whole number, or a share under 1.")
        if self.top < 1 and self.bottom < 1 and self.top + self.bottom > 1:
            raise ValueError("top and bottom are shares of the assets, and add up to more than 1.")
        return self

    @property
    def estimates_risk(self) -> bool:  # type: ignore[override]
        return self.shares == "inverse_volatility"

    def check(self, names: pd.Index, groups: Mapping[str, Sequence[str]]) -> None:
        assets = int(members(self.among, names, groups, "portfolio.among").sum()) if self.among else len(names)
        if (needed := np.ceil(self.top) + np.ceil(self.bottom)) > assets:
            raise ValueError(f"portfolio.top and bottom need {needed:g} assets, but there are {assets} to choose from.")

    def candidates(self, situation: Situation) -> np.ndarray:
        return super().candidates(situation) & (situation.beliefs.usable if self.estimates_risk else True)

    def can_start(self, situation: Situation) -> bool:
        return bool(np.count_nonzero(~np.isnan(self.scores(situation))) >= np.ceil(self.top) + np.ceil(self.bottom))

    def decide(self, situation: Situation) -> Decision:
        scores = self.scores(situation)
        known = ~np.isnan(scores)
        count = known.sum(axis=-1, keepdims=True)
        top, bottom = (_slots(wanted, count) for wanted in (self.top, self.bottom))
        # With too few assets, both sides give way alike, and the empty places stay in cash.
        filled = np.minimum(count / np.maximum(top + bottom, 1), 1)
        long = self._side(_select_highest(scores, np.floor(top * filled + 1e-9)), top, situation)
        short = self._side(_select_highest(-scores, np.floor(bottom * filled + 1e-9)), bottom, situation)
        unmet = "Too few assets had a value to rank, so a part stayed in cash" if (filled < 1).any() else None
        return Decision(long - short, unmet)

    def _side(self, chosen: np.ndarray, slots: np.ndarray, situation: Situation) -> np.ndarray:
        weights = chosen / np.maximum(slots, 1)
        if self.estimates_risk and chosen.any():
            safety = np.where(chosen > 0, chosen / situation.beliefs.volatility, 0.0)
            return weights.sum() * safety / safety.sum()
        return weights


def _select_highest(scores: np.ndarray, slot_count: np.ndarray) -> np.ndarray:
    """Return each asset's share of a slot: 1 for the `slot_count` highest scores, or a fraction in a tie."""
    if not slot_count.any():
        return np.zeros(scores.shape)
    last_slot = np.maximum(slot_count - 1, 0).astype(np.intp)
    threshold = -np.take_along_axis(np.sort(-scores, axis=-1), last_slot, axis=-1)
    above, tied = scores > threshold, scores == threshold
    free_slots = slot_count - above.sum(axis=-1, keepdims=True)
    return above + tied * (free_slots / np.maximum(tied.sum(axis=-1, keepdims=True), 1))


def _slots(wanted: float, count: np.ndarray) -> np.ndarray:
    if 0 < wanted < 1:
        return np.maximum(np.floor(wanted * count + 1e-9), 1)
    return np.full(count.shape, wanted)
