"""`[portfolio]`: a rule with its own keys, what is then done to its weights, and when they are traded."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from allocator.errors import InputError
from allocator.formulas.parsing import FormulaText
from allocator.periods import Frequency
from allocator.portfolio import overlays, ranking, risk_based, rules
from allocator.portfolio.markowitz import Markowitz
from allocator.portfolio.rules import OwnRule, Rule
from allocator.portfolio.situation import Binding, Decision, Situation
from allocator.settings import Choice
from allocator.weights import MOST_LEVERAGE, ROUNDING, Mix, by_asset, one_or_more

RULES: dict[str, type[Rule]] = {
    "sign": ranking.SignRule,
    "rank": ranking.Rank,
    "markowitz": Markowitz,
    "equal": rules.EqualWeights,
    "fixed": rules.FixedWeights,
    "risk_parity": risk_based.RiskParity,
    "inverse_volatility": risk_based.InverseVolatility,
    "hierarchical_risk_parity": risk_based.HierarchicalRiskParity,
}

_IN_ONE_STEP = (ranking.SignRule, ranking.Rank, rules.EqualWeights, rules.FixedWeights)


class PortfolioSettings(Choice):
    key = "rule"
    kinds = RULES

    rule: SerializeAsAny[Rule] = Field(default_factory=ranking.SignRule)
    rebalance: Frequency = "monthly"
    delay: int | None = Field(None, ge=0, le=1000)
    band: float = Field(0, ge=0, lt=1)
    max_leverage: float | None = Field(None, gt=0, le=MOST_LEVERAGE)
    hold_if: FormulaText | None = None
    otherwise: Annotated[Mix, BeforeValidator(one_or_more)] | None = None
    asset_volatility: float | None = Field(None, gt=0, le=2)
    target_volatility: float | None = Field(None, gt=0, le=1)  # a rule with such a key of its own gets it instead

    @property
    def formulas(self) -> dict[str, str]:
        """By key."""
        return self.rule.formulas | ({"hold_if": self.hold_if} if self.hold_if else {})

    @property
    def is_scaled(self) -> bool:
        return bool(self.target_volatility or self.asset_volatility)

    @property
    def estimates_risk(self) -> bool:
        return self.rule.estimates_risk or self.is_scaled

    @property
    def reads_forecasts(self) -> bool:
        """Whether its decisions may depend on them."""
        return self.rule.needs_forecast or isinstance(self.rule, OwnRule)

    @property
    def decides_in_one_step(self) -> bool:
        """Whether `decide` also takes a `Situation` on many rows, with no holdings, and answers a row for each."""
        return type(self.rule) in _IN_ONE_STEP and not self.estimates_risk and not self.rule.needs_forecast

    @property
    def borrows(self) -> bool:
        """Whether the strategy asks for borrowed cash."""
        return self.rule.borrows or (self.max_leverage or 1) > 1

    def can_start(self, situation: Situation) -> bool:
        if not self.rule.can_start(situation):
            return False
        if self.hold_if:
            known = ~np.isnan(situation.latest(self.hold_if))
            if not known[situation.listed].any() or not known[self.rule.required(situation.assets)].all():
                return False
        if not self.is_scaled:
            return True
        beliefs = situation.beliefs
        return bool(beliefs.usable.any() and beliefs.has_known_risk[self.rule.required(situation.assets)].all())

    def decide(self, situation: Situation) -> Decision:
        """The rule's decision with the overlays, which borrows only as far as the strategy asks."""
        answer: Any = self.rule.decide(situation)
        with_reason = isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], str | None)
        answer, fallback = answer if with_reason else (answer, None)
        if answer is None:
            return self._keep_holdings(situation, fallback)
        weights = _targets(answer, situation)
        if self.hold_if:
            desired, unmet = overlays.filtered(weights, self.hold_if, self.otherwise, situation)
            weights, limited = self.rule.enforce_limits(situation, weights, desired)
            fallback = fallback or limited or unmet
        if self.asset_volatility:
            weights = overlays.each_at_volatility(weights, self.asset_volatility, situation)
        if self.target_volatility:
            weights = overlays.at_volatility(weights, self.target_volatility, situation)
        if self.max_leverage and isinstance(self.rule, ranking.Rank):
            weights = overlays.within_leverage(weights, situation)
        return Decision(self._affordable(weights, situation, bool(fallback)), fallback)

    def _keep_holdings(self, situation: Situation, fallback: str | None) -> Decision:
        """Make no trade, unless a position fails `hold_if`."""
        if self.hold_if:
            weights, unmet = overlays.filtered(situation.holdings, self.hold_if, self.otherwise, situation)
            if not np.allclose(weights, situation.holdings, rtol=0, atol=1e-12):
                return Decision(weights, fallback or unmet)
        return Decision(None, fallback)

    def _affordable(self, weights: np.ndarray, situation: Situation, is_fallback: bool) -> np.ndarray:
        net, gross = weights.sum(axis=-1, keepdims=True), np.abs(weights).sum(axis=-1, keepdims=True)
        if self.max_leverage and gross.max() > self.max_leverage + ROUNDING + 1e-9:
            raise InputError(
                f"On {situation.date:%Y-%m-%d} long and short weights add up to {gross.max():.1%}, but "
                f"portfolio.max_leverage is {self.max_leverage:g}. Lower the weights, or raise it."
            )
        if net.max() <= 1 + 1e-9 or self.borrows:
            return weights
        if net.max() > 1 + ROUNDING + 1e-9 and not is_fallback:  # which may keep holdings that a withdrawal has levered
            needed = np.ceil(gross.max() * 100 - 1e-6) / 100
            raise InputError(
                f"On {situation.date:%Y-%m-%d} the weights add up to {net.max():.1%}, which takes borrowed cash. Lower "
                f"them to 100%, or ask for leverage with portfolio.max_leverage = {needed:g}."
            )
        return weights / np.where(net > 1 + 1e-9, net, 1)

    def binding(self, situation: Situation, targets: np.ndarray) -> Binding:
        """With overlays, the rule's own limits cannot be read from the targets, and are left out."""
        found = Binding({}, []) if self.hold_if or self.is_scaled else self.rule.binding(situation, targets)
        for name, setting in self.rule.find_exclusions(situation).items():
            if not targets[situation.assets.get_loc(name)]:
                found.by_asset[name] = setting
        if (target := self.target_volatility) and situation.beliefs.risk(targets) > target * (1 - 1e-6):
            found.overall.append(f"target_volatility = {target:g}")
        elif self.is_scaled and np.abs(targets).sum() > situation.max_leverage - 1e-9:
            found.overall.append(f"max_leverage = {self.max_leverage:g}" if self.max_leverage else "no borrowing")
        return found

    @classmethod
    def _named(cls, values: Mapping[str, Any]) -> Any:
        implied = "fixed" if "weights" in values else "rank" if values.keys() & {"top", "bottom"} else "sign"
        rule = values.get("rule", implied)
        return OwnRule(function=rule) if callable(rule) and not isinstance(rule, Rule) else rule

    def _under(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        values = super()._under(changes)
        if str(changes.get("rule")).lower() == "markowitz":
            values.pop("max_leverage", None)
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.otherwise and not self.hold_if:
            raise ValueError("otherwise takes the share of an asset that fails hold_if, so it needs a hold_if.")
        if self.otherwise and min(self.otherwise.values()) < 0:
            raise ValueError("otherwise has a negative weight, but it can only buy.")
        if not isinstance(self.rule, Markowitz):
            return self
        if self.max_leverage:
            raise ValueError(
                'max_leverage is no key of the markowitz rule. Use the constraints { type = "cash", min = -0.5 } to '
                'borrow, and { type = "leverage", max = 1.5 } to limit it.'
            )
        if self.hold_if and self.rule.fully_invested and not self.otherwise:
            raise ValueError(
                "fully_invested allows no cash, but hold_if moves a position that fails to cash. Remove "
                "fully_invested, or name the assets that take such a position's share under otherwise."
            )
        if self.target_volatility:
            raise ValueError("target_volatility is a key of the Markowitz rule that you passed. Set it there.")
        if self.asset_volatility:
            raise ValueError("asset_volatility would undo Markowitz's weights, which allow for each asset's risk.")
        return self


def _targets(answer: Any, situation: Situation) -> np.ndarray:
    """From an array, or from weights by name. An asset that is not listed gets none."""
    if hasattr(answer, "keys"):
        answer = by_asset(answer, situation.assets, "The rule")
    targets, listed = np.asarray(answer, dtype=float), situation.listed
    if targets.shape != listed.shape or not np.isfinite(targets := np.where(listed, targets, 0.0)).all():
        raise InputError(
            f"On {situation.date:%Y-%m-%d} the rule gave {answer!r:.80}, but it must give a finite weight "
            f"for each of the {len(situation.assets)} assets."
        )
    return targets
