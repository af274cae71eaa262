"""An investor's own views of returns, blended in by the method of Black and Litterman."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from allocator.beliefs.beliefs import Beliefs
from allocator.settings import Date, Settings, lower_keys
from allocator.weights import Weights, by_asset, one_or_more


class ReturnView(Settings):
    """That this mix of assets will earn so much a year over cash. With weights of 1 and -1, one over the other."""

    assets: Annotated[Weights, BeforeValidator(one_or_more)]
    expected: float = Field(alias="return")
    confidence: float = Field(0.5, ge=0, le=1)
    start: Date = Field(alias="from")
    until: Date | None = None

    @model_validator(mode="before")
    @classmethod
    def _need_date(cls, values: Any) -> Any:
        if isinstance(values, dict) and not {"from", "start"} & lower_keys(values).keys():
            raise ValueError(
                "from is missing. Give the date on which you formed the view, such as from = 2026-01-01: "
                "before it, the view would be hindsight."
            )
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if abs(self.expected) >= 1:
            raise ValueError(f"return is {self.expected:g}, but it is a yearly fraction: 2% is 0.02.")
        if self.until and self.until < self.start:
            raise ValueError(f"until is {self.until}, before from, which is {self.start}.")
        return self

    def applies(self, risk: Beliefs) -> bool:
        """Whether the decision is within its dates, and all its assets are usable."""
        date, assets = risk.view.date.date(), risk.view.assets
        in_force = self.confidence > 0 and self.start <= date <= (self.until or date)
        return in_force and not by_asset(self.assets, assets, "A view")[~risk.usable].any()

    def __str__(self) -> str:
        terms = [f"{'-' if weight < 0 else '+'} {abs(weight):g} × {name}" for name, weight in self.assets.items()]
        mix = " ".join(terms).removeprefix("+ ").replace("+ 1 × ", "+ ").replace("- 1 × ", "- ").removeprefix("1 × ")
        over = " over cash" if abs(sum(self.assets.values())) > 1e-9 else ""
        span = f"from {self.start}" + (f" until {self.until}" if self.until else "")
        return f"{mix} earns {self.expected * 100:g}% a year{over}, with confidence {self.confidence:g}, {span}"


def shifts(views: Sequence[ReturnView], risk: Beliefs, means: np.ndarray) -> np.ndarray:
    """How far some views that apply move each row of yearly `means`.

    This is ΣP'(PΣP' + Ω)⁻¹(q - Pμ). With Idzorek's Ω = (1 / confidence - 1) diag(PΣP'), τ cancels, and a
    lone view moves its mix that share of the way.
    """
    assets, usable, moved = risk.view.assets, risk.usable, np.zeros(means.shape)
    if not views:
        return moved
    picks = np.array([by_asset(view.assets, assets, "A view")[usable] for view in views])
    expected, confidence = np.array([(view.expected, view.confidence) for view in views]).T
    spread = picks @ risk.covariance
    doubt = spread @ picks.T
    doubt[np.diag_indices_from(doubt)] /= confidence
    # Certain views that repeat or contradict each other are met as nearly as they can be.
    moved[:, usable] = (expected - means[:, usable] @ picks.T) @ np.linalg.pinv(doubt, rtol=1e-12) @ spread
    return moved
