"""`[beliefs]`: a prior with its own keys, the kind of volatility, and views."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, SerializeAsAny

from allocator.beliefs.priors import PRIORS, Prior, RiskPremium
from allocator.beliefs.views import ReturnView
from allocator.settings import Choice


class BeliefSettings(Choice):
    """What is left open here depends on the rule; `Strategy.believed` fills it in."""

    key = "prior"
    kinds = PRIORS

    prior: SerializeAsAny[Prior] = Field(default_factory=RiskPremium)
    volatility: Literal["learned", "exponential", "window"] | None = None
    views: tuple[ReturnView, ...] = Field((), max_length=1000)

    @classmethod
    def _named(cls, values: Mapping[str, Any]) -> Any:
        return None if values.keys() <= {"volatility", "views"} else super()._named(values)
