"""The part of a report that says which layer of the strategy its result comes from."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from allocator import metrics
from allocator.errors import counted
from allocator.evidence.edge import sharpe_gain
from allocator.forecast.volatility import VolatilityForecasts, qlike
from allocator.ledger.ledger import Backtest
from allocator.report import charts
from allocator.report.blocks import Block, Section, Table
from allocator.report.formats import MEASURES, number, percent
from allocator.simulation.tracks import Comparison

_LAYERS = {
    "equal_weights": "Equal weights",
    "risk_model": "+ Risk model",
    "rule": "+ Rule",
    "prior": "+ Prior",
    "forecasts": "+ Forecasts",
    "costs": "+ Costs",
}
_COLUMNS = ("annualized_return", "volatility", "max_drawdown", "turnover")
_RISK_AVERSION = 5


def sources_section(comparison: Comparison, layers: Mapping[str, Backtest]) -> Section:
    blocks: list[Block] = (
        [layers_table(layers, comparison.plan.strategy.portfolio.rule.estimates_risk)] if layers else []
    )
    found, assumed = comparison.plan.volatility, comparison.own.volatility
    if found is not None and assumed is not None and comparison.plan.strategy.believed.volatility == "learned":
        blocks += _learned_volatility(found, assumed, comparison.plan.market.periods_per_year)
    return Section("Where the result comes from", blocks)


def layers_table(layers: Mapping[str, Backtest], rule_estimates_risk: bool) -> Table:
    rows, before = [], None
    for name, backtest in layers.items():
        sharpe = backtest.metrics["sharpe_ratio"]
        step = "" if before is None else f"{round(sharpe_gain(sharpe, before), 3) + 0.0:+.3f}"
        excess = backtest.returns.to_numpy() - backtest.cash_returns
        worth = metrics.certainty_equivalent(excess, _RISK_AVERSION, periods_per_year=backtest.pace)
        others = [MEASURES[key].show(backtest.metrics[key]) for key in _COLUMNS]
        rows.append([_LAYERS[name], number(sharpe, 3), step, percent(worth), *others])
        before = sharpe
    caption = "Each row adds one part to the row above, and only the last pays costs."
    if "risk_model" in layers and not rule_estimates_risk:
        caption += " The risk model's row is equal weights, scaled as the strategy is."
    elif "rule" in layers:
        caption += " The risk model's row is inverse-volatility weights on all assets."
    elif "risk_model" in layers and "prior" in layers:
        caption += " The risk model's row is the rule with one Sharpe ratio for all assets."
    caption += (
        f" The certainty equivalent is the sure return over cash that is worth as much at a risk aversion of"
        f" {_RISK_AVERSION}. Any one step may be luck."
    )
    header = ["", "Sharpe ratio", "Step", "Certainty equivalent", *(MEASURES[key].label for key in _COLUMNS)]
    return Table("One layer at a time", header, rows, caption, wide=True)


def _learned_volatility(found: VolatilityForecasts, assumed: pd.DataFrame, per_year: float) -> list[Block]:
    outcomes = np.where(assumed.notna(), found.outcomes, np.nan)
    if np.count_nonzero((outcomes > 0).any(axis=1)) < 2:
        return []
    losses = {"Learned": qlike(found.values, outcomes), "Exponential average": qlike(found.exponential, outcomes)}
    rows = [[name, number(loss, 3), number(loss / losses["Exponential average"])] for name, loss in losses.items()]
    caption = (
        f"QLIKE of the variance over the next {counted(found.horizon, 'period')}, out of sample; lower is better. "
        f"The networks had a weight of {percent(found.shrinkage.mean(), 0)} on average, "
        f"and {percent(found.shrinkage[-1], 0)} last."
    )
    table = Table("Errors of the volatility forecasts", ["", "Loss", "Ratio"], rows, caption)
    means = {
        "Assumed": assumed.mean(axis=1),
        "What followed": pd.DataFrame(np.sqrt(outcomes * per_year), assumed.index).mean(axis=1),
    }
    if found.horizon == 1:  # one return says too little of its volatility to be drawn
        del means["What followed"]
    return [charts.lines("Volatility, mean over the assets", pd.DataFrame(means), "percent"), table]
