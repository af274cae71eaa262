"""Settings that cannot affect a strategy's result: costs are refused, and the others get a note that names the key."""

import numpy as np

from allocator.beliefs.priors import Equilibrium
from allocator.errors import InputError, format_key, format_setting, listing
from allocator.forecast.models import NoModel
from allocator.forecast.walk_forward import model_groups
from allocator.market import Market
from allocator.periods import PER_YEAR
from allocator.strategy import Strategy
from allocator.unused_keys import describe_unused, is_changed

_TRAINING_KEYS = ("refit_every", "window", "train_start", "min_history")
_MODEL_KEYS = ("inputs", "signals", "lookbacks", "shrink", "share")


def validate_backtest_costs(strategy: Strategy, has_volumes: bool) -> None:
    """Refuse a stated cost that a backtest could not charge, since the result would look better than it is."""
    if strategy.account is None:
        keys = ["orders.fixed_fee"] if strategy.orders.fixed_fee else []
        if strategy.costs.impact:
            keys += [format_key("assets", name, "volume") for name, asset in strategy.assets.items() if asset.volume]
        if keys:
            raise InputError(
                f"{keys[0]} describes a cost that depends on the size of the account, so the backtest cannot charge "
                f"it. Give the account's size: set {format_setting(['account', 'start_value'], 100_000)}."
            )
    elif strategy.has_impact and is_changed(strategy.costs, "impact") and not has_volumes:
        raise InputError(
            f"costs.impact is {strategy.costs.impact:g}, but no asset has a known volume, so market impact cannot be "
            "charged. Give the assets a volume, or remove costs.impact."
        )


def describe_unused_settings(strategy: Strategy, market: Market) -> list[str]:
    """Return a note for each changed setting that no decision reads."""
    portfolio = strategy.portfolio
    notes = describe_unused(portfolio.rule, _find_unused_rule_keys(strategy), "portfolio.")
    if PER_YEAR[portfolio.rebalance] > PER_YEAR[market.frequency]:
        reason = f"the data is {market.frequency}, so every row is a decision"
        notes += describe_unused(portfolio, {"rebalance": reason}, "portfolio.")
    if not (portfolio.estimates_risk or _reads_risk_elsewhere(strategy)):
        notes += describe_unused(strategy.beliefs, {"volatility": "the rule estimates no risk"}, "beliefs.")
    if strategy.account is not None and not strategy.costs.impact:
        keys = [format_key("assets", name, "volume") for name, asset in strategy.assets.items() if asset.volume]
        notes += [f"{key} has no effect: costs.impact is 0." for key in keys[:1]]
    return notes + _describe_unused_forecast_settings(strategy, market)


def describe_unused_by_backtest(strategy: Strategy, targets: np.ndarray) -> list[str]:
    """Return a note for each changed setting that a backtest with these `targets` never needed."""
    costs, notes = strategy.costs, []
    if strategy.account is None:
        notes += describe_unused(strategy.orders, {"min_order": "a backtest needs [account] for it"}, "orders.")
    if targets.min() >= 0:
        reason = {"borrow_bps": "the strategy never sold short"}
        notes += describe_unused(costs, reason, "costs.")
        for name, asset_costs in costs.assets.items():
            notes += describe_unused(asset_costs, reason, f"{format_key('costs', 'assets', name)}.")
    if targets.sum(axis=1).max() <= 1 + 1e-9:
        notes += describe_unused(costs, {"margin_bps": "the strategy never borrowed"}, "costs.")
    if (strategy.portfolio.max_leverage or 1) > 1 and np.abs(targets).sum(axis=1).max() <= 1 + 1e-9:
        reason = {"max_leverage": "it permits leverage, but the rule never asked for any"}
        notes += describe_unused(strategy.portfolio, reason, "portfolio.")
    return notes


def _reads_risk_elsewhere(strategy: Strategy) -> bool:
    """Return whether a user's code, a view or the prior may read the risk model."""
    beliefs = strategy.believed
    has_risk_prior = strategy.portfolio.reads_forecasts and bool(beliefs.views or beliefs.prior.slow)
    return has_risk_prior or not strategy.own_parts.keys().isdisjoint({"rule", "prior"})


def _find_unused_rule_keys(strategy: Strategy) -> dict[str, str]:
    portfolio, rule = strategy.portfolio, strategy.portfolio.rule
    if "rule" in strategy.own_parts:
        return {}
    reasons = rule.find_unused_keys() | rule.risk_model.find_unused_risk_keys()
    if strategy.believed.volatility == "exponential":
        reasons.pop("half_life", None)
    if isinstance(strategy.beliefs.prior, Equilibrium) and strategy.beliefs.prior.risk_aversion is None:
        reasons.pop("risk_aversion", None)
    if _reads_risk_elsewhere(strategy) or rule.reads_correlations or portfolio.target_volatility:
        return reasons
    if not portfolio.estimates_risk:
        return reasons | dict.fromkeys(("covariance", "lookback", "half_life", "factors"), "the rule estimates no risk")
    if rule.risk_model.covariance != "exponential" or strategy.believed.volatility == "learned":
        reasons |= dict.fromkeys(("covariance", "factors"), "the rule reads no correlation matrix")
    return reasons


def _describe_unused_forecast_settings(strategy: Strategy, market: Market) -> list[str]:
    forecast, portfolio, beliefs, notes = strategy.forecasting, strategy.portfolio, strategy.beliefs, []
    if forecast is None or not portfolio.reads_forecasts:
        reasons = dict.fromkeys(type(beliefs.prior).model_fields, "the rule reads no expected returns")
        notes += describe_unused(beliefs.prior, reasons, "beliefs.")
    if forecast is None:
        reasons = dict.fromkeys(_TRAINING_KEYS, "the strategy makes no forecasts")
        notes += describe_unused(strategy.walk_forward, reasons, "walk_forward.")
        if strategy.believed.volatility != "learned" and not strategy.own_parts:
            notes += describe_unused(strategy, {"seed": "the strategy trains no model"})
        return notes
    if not portfolio.reads_forecasts and "rule" not in strategy.own_parts:
        keys = [f"forecast.{key}" for key in type(forecast).model_fields if is_changed(forecast, key)] or ["[forecast]"]
        notes.append(f"No effect on the weights, since the rule reads no forecasts: {listing(keys)}.")
    if forecast.kind is NoModel:
        notes += describe_unused(forecast, dict.fromkeys(_MODEL_KEYS, "no model is fitted"), "forecast.")
    elif not forecast.share and len(set(model_groups(market, forecast.replace(share=True)))) == len(market.assets):
        notes += describe_unused(forecast, {"share": "no two assets would share a model"}, "forecast.")
    return notes
