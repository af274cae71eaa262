"""`evaluate_signals`: how well a run's forecasts, its prior and its signals rank the assets."""

import numpy as np

from allocator.evidence.signals import (
    FEWEST_ASSETS,
    UNDEFINED_EVIDENCE,
    SignalEvidence,
    rank_correlations,
    signal_evidence,
)
from allocator.simulation.tracks import Comparison

_MAX_SIGNAL_COUNT = 12
_MAX_PRIOR_CORRELATION = 0.95  # forecasts whose ranks follow the prior's more closely have no rank IC of their own


def evaluate_signals(comparison: Comparison) -> dict[str, SignalEvidence]:
    """Return the evidence on the forecasts, and on each signal that the strategy uses or that is more than a flag."""
    plan, strategy, market = comparison.plan, comparison.plan.strategy, comparison.plan.market
    if len(market.assets) < FEWEST_ASSETS:
        return {}
    used = [*strategy.portfolio.rule.formulas.values(), *(strategy.forecast.signals if strategy.forecast else ())]
    tables = _select_forecast_tables(comparison)
    for name in dict.fromkeys([*used, *strategy.signals]):
        values = np.where(market.tradable[plan.decisions], market.fields[name].to_numpy()[plan.decisions], np.nan)
        is_given = strategy.forecast is not None and name == strategy.forecast.given
        if not is_given and (name in used or not np.isin(np.nan_to_num(values), (0, 1)).all()):
            is_reserved = comparison.forecasts is not None and name in ("forecast", "prior")
            tables[f"signals.{name}" if is_reserved else name] = values
    # An asset whose prices stop is sold at the last one, and so its last loss counts.
    trades = plan.decisions + plan.delay
    prices = market.prices.ffill().to_numpy()[trades[trades <= plan.last_row]]
    per_year = market.periods_per_year / plan.rows_per_decision
    evidence = {name: signal_evidence(tables[name], prices, per_year) for name in list(tables)[:_MAX_SIGNAL_COUNT]}
    if comparison.forecasts is not None and "forecast" not in tables and evidence["prior"] is not None:
        evidence = {"forecast": UNDEFINED_EVIDENCE, **evidence}
    return {name: item for name, item in evidence.items() if item is not None}


def _select_forecast_tables(comparison: Comparison) -> dict[str, np.ndarray]:
    """A forecast is the prior plus the model's weighted departure from it, so the prior is measured beside it."""
    forecasts, settings = comparison.forecasts, comparison.plan.strategy.forecast
    if forecasts is None:
        return {}
    values, prior = forecasts.values.to_numpy(), forecasts.baseline.to_numpy()
    if settings is not None and settings.given:
        return {"forecast": values}
    correlations = rank_correlations(values, prior)
    correlations = correlations[~np.isnan(correlations)]
    is_prior_ranking = len(correlations) > 0 and correlations.mean() > _MAX_PRIOR_CORRELATION
    return {"prior": prior} if is_prior_ranking else {"forecast": values, "prior": prior}
