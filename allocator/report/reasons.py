"""The part of the orders' page that says why each target is what it is."""

import numpy as np
import pandas as pd

from allocator.errors import listing
from allocator.forecast.forecasts import Forecasts
from allocator.portfolio.situation import Situation
from allocator.report.blocks import MOST_UNFOLDED, Table
from allocator.report.formats import DASH, fine_percent, percent
from allocator.simulation.forecasting import latest_parts
from allocator.simulation.plan import Plan


def reasons_table(targets: pd.Series, plan: Plan, forecasts: Forecasts | None, situation: Situation) -> Table:
    beliefs, weights, portfolio = situation.beliefs, targets.to_numpy(), plan.strategy.portfolio
    columns = {"Target": list(map(percent, weights))}
    caption = "Returns and volatilities are yearly."
    if forecasts is not None and portfolio.reads_forecasts:
        parts = latest_parts(plan, forecasts)
        columns["Expected return" if parts["Cash"].any() else "Expected over cash"] = list(
            map(fine_percent, parts.sum(axis=1, skipna=False))
        )
        for name in parts.columns[parts.abs().max() > 1e-12]:
            columns[f"From {name.lower()}"] = list(map(fine_percent, parts[name]))
        caption += " The parts add up to the expected return."
    for key, text in portfolio.formulas.items():
        values = situation.latest(text)
        if key == "hold_if":
            columns["Passes hold_if"] = [DASH if np.isnan(value) else "yes" if value > 0 else "no" for value in values]
        else:
            columns["Signal"] = [DASH if np.isnan(value) else f"{value:.4g}" for value in values]
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = weights * (beliefs.full_covariance @ weights) / beliefs.risk(weights) ** 2
    columns |= {"Volatility": list(map(percent, beliefs.volatility)), "Share of risk": list(map(percent, shares))}

    estimates = portfolio.estimates_risk or portfolio.rule.needs_forecast
    binding = portfolio.binding(situation, weights)
    limits = [
        binding.by_asset.get(name) or _left_out(situation, place, weights, estimates)
        for place, name in enumerate(targets.index)
    ]
    if any(limits):
        columns["Held back by"] = limits
    if binding.overall:
        caption += f" The whole portfolio is at these limits: {listing(binding.overall, 20)}."
    rows = [
        [str(targets.index[i]), *(column[i] for column in columns.values())] for i in np.argsort(-weights, stable=True)
    ]
    return Table("Each target", ["", *columns], rows, caption, wide=True, folded=len(rows) > MOST_UNFOLDED)


def _left_out(situation: Situation, place: int, weights: np.ndarray, estimates: bool) -> str:
    if weights[place] or (situation.beliefs.usable if estimates else situation.listed)[place]:
        return ""
    if not situation.listed[place]:
        return "the universe" if situation.available[place] else "no price, or outside its dates"
    return "a price that stands still" if situation.stale[place] else "too little history"
