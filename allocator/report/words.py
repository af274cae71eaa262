"""A strategy in plain words, with no names of settings."""

import re
from collections.abc import Mapping

from allocator.errors import counted, listing
from allocator.portfolio import ranking, risk_based, rules
from allocator.portfolio.markowitz import Markowitz
from allocator.simulation.plan import Plan
from allocator.weights import ROUNDING

_UNITS = {"daily": "trading day", "weekly": "week", "monthly": "month", "quarterly": "quarter", "yearly": "year"}
_RULES = {
    rules.EqualWeights: "Holds equal amounts of each asset",
    rules.OwnRule: "Follows a rule of your own",
    risk_based.InverseVolatility: "Holds more of the calmer assets, in inverse proportion to their volatility",
    risk_based.RiskParity: "Sizes each asset to carry its set share of the risk",
    risk_based.HierarchicalRiskParity: "Groups assets that move alike, and spreads the risk over the groups",
}
_OBJECTIVES = {
    "utility": "the best balance of expected return, risk and costs",
    "min_variance": "the least risk",
    "max_sharpe": "the most expected return for its risk",
    "target_volatility": "the most expected return at a set level of risk",
    "target_return": "the least risk at a set expected return",
    "cvar": "the best balance of expected return and the worst losses",
}
_MODELS = {
    "unified": "neural networks trained with cleaning and noise",
    "classical": "neural networks",
    "vgbp": "a neural network trained under constraints",
    "ridge": "a linear model",
}
_PRIORS = {
    "risk_premium": "a reward in proportion to each asset's risk",
    "historical": "each asset's mean return so far",
    "equilibrium": "the returns at which an investor would hold the benchmark",
}


def span_in_words(plan: Plan, rows: int) -> str:
    return counted(rows, _UNITS.get(plan.market.frequency, "period"))


def delay_in_words(plan: Plan) -> str:
    if not plan.delay:
        return "It trades at the close on which it decides."
    return f"It trades {span_in_words(plan, plan.delay)} after it decides."


def model_in_words(plan: Plan) -> str:
    model = plan.strategy.forecasting and plan.strategy.forecasting.model
    return _MODELS.get(str(model), "a model of your own")


def prior_in_words(plan: Plan) -> str:
    expected = _PRIORS.get(plan.strategy.believed.chosen_name, "what your own code says")
    return f"The “prior”, which is what it expects without a model, is {expected}."


def input_in_words(name: str, plan: Plan) -> str:
    """From the name that `forecast.inputs` gives it. A user's own names stay."""
    made = re.fullmatch(r"(?:own|(.+):) (momentum|force) (\d+)", name, re.DOTALL)
    if not made or name in plan.market.fields or name in plan.market.series:
        return name
    what, span = "change" if made[2] == "momentum" else "acceleration", span_in_words(plan, int(made[3]))
    return f"{made[1] or 'Own price'}: {what} over {span}"


def strategy_in_words(plan: Plan) -> str:
    """What was tested."""
    rule, settings = rule_in_words(plan), plan.strategy.forecasting
    words = [f"This backtest {rule[0].lower()}{rule[1:]}"]
    if not isinstance(plan.strategy.portfolio.rule, rules.FixedWeights):
        names = getattr(plan.strategy.portfolio.rule, "among", None) or plan.market.assets
        members = ", each only while it is in the universe" if plan.strategy.universe else ""
        words.append(f"It is applied to {listing(names, 10)}{members}.")
    if settings and settings.given:
        words.append(f"The forecasts are your own: “{settings.given}”.")
    elif settings and settings.model != "mean":
        words.append(f"Forecasts come from {model_in_words(plan)}.")
    if settings and (plan.strategy.believed.prior.track == "prior" or settings.model == "mean"):
        words.append(prior_in_words(plan))
    return " ".join([*words, *([delay_in_words(plan)] if plan.delay else [])])


def rule_in_words(plan: Plan) -> str:
    portfolio = plan.strategy.portfolio
    often = max(portfolio.rebalance, plan.market.frequency, key=list(_UNITS).index)
    band = f" where a weight is over {_percent(portfolio.band)} of wealth from its target" if portfolio.band else ""
    words = f"{_rule(portfolio.rule, portfolio.chosen_name)}, rebalanced {often}{band}."
    if portfolio.hold_if:
        passes = "is true" if re.search("[<>=]", portfolio.hold_if) else "is above 0"
        others = portfolio.otherwise or {}
        instead = next(iter(others)) if list(others.values()) == [1] else _mix(others) if others else "cash"
        words += f" An asset is held only while “{portfolio.hold_if}” {passes}; else its share goes to {instead}."
    for what, target in (("Each asset is", portfolio.asset_volatility), ("The whole is", portfolio.target_volatility)):
        if target:
            words += f" {what} scaled to a volatility of {_percent(target)}, as far as leverage allows."
    return words


def _rule(rule: rules.Rule, name: str) -> str:
    score = f"“{rule.signal}”" if isinstance(rule, ranking.SignalRule) and rule.signal else "forecast"
    if type(rule) is rules.FixedWeights:
        return f"Holds {_mix(rule.weights)}"
    if type(rule) is ranking.SignRule:
        return (
            f"Holds each asset while its {score} is above 0, and else {'cash' if rule.long_only else 'sells it short'}"
        )
    if type(rule) is ranking.Rank:
        sides = (("buys the {} with the highest", rule.top), ("sells short the {} with the lowest", rule.bottom))
        words = " and ".join(side.format(_how_many(count)) for side, count in sides if count)
        return f"{words.capitalize()} {score}"
    if type(rule) is Markowitz:
        return f"Seeks {_OBJECTIVES[rule.objective]}{', within the stated limits' if rule.constraints else ''}"
    return _RULES.get(type(rule), f"Follows your rule {name}" if name != "own" else _RULES[rules.OwnRule])


def _mix(weights: Mapping[str, float]) -> str:
    parts = [
        f"{_percent(abs(share))} {name}{' short' if share < 0 else ''}" for name, share in weights.items() if share
    ]
    if abs(cash := 1 - sum(weights.values())) > ROUNDING:
        parts.append(f"{_percent(abs(cash))} {'cash' if cash > 0 else 'borrowed'}")
    return listing(parts, 10)


def _percent(share: float) -> str:
    return f"{round(100 * share, 2):g}%"


def _how_many(count: float) -> str:
    return f"{_percent(count)} of the assets" if count < 1 else "asset" if count == 1 else f"{count:g} assets"
