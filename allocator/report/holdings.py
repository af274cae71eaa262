"""The parts of a report on what was held and what it cost."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from allocator.ledger.ledger import Backtest
from allocator.report import charts, positions
from allocator.report.attribution import attribute_gain
from allocator.report.blocks import Block, Section, Table
from allocator.report.formats import money, number, percent
from allocator.report.performance import correlations_table
from allocator.simulation.plan import Plan

_MOST_ROWS = 12
_MOST_CORRELATED = 10


def holdings_section(backtest: Backtest, plan: Plan) -> Section:
    holdings, turnover, market = backtest.holdings, backtest.turnover, plan.market
    format_profit: Callable[[float], str]
    if backtest.statement:
        attribution, format_profit = attribute_gain(backtest, plan), money
        caption = "Profit is in money, and adds up to the account's gain."
    else:
        attribution, format_profit = backtest.attribution, partial(number, digits=3)
        caption = "Profit is in units of starting wealth, and adds up."
    profits = attribution["asset"]
    ranked = profits.abs().sort_values(ascending=False, kind="stable").index
    mean, last = holdings.mean(), holdings.iloc[-1]

    def row(label: str, names: pd.Index) -> list[str]:
        return [label, percent(mean[names].sum()), percent(last[names].sum()), format_profit(profits[names].sum())]

    each = [row(str(name), ranked[[place]]) for place, name in enumerate(ranked)]
    rows = each[:_MOST_ROWS]
    if len(each) > _MOST_ROWS:
        rows[-1] = row(f"{len(each) - _MOST_ROWS + 1} more", ranked[_MOST_ROWS - 1 :])
    rows.append(["Cash", percent(1 - mean.sum()), percent(1 - last.sum()), format_profit(attribution["cash"].sum())])
    for key, label in (("trading", "Trading costs"), ("financing", "Borrowing costs"), ("fee", "Yearly fees")):
        if key in attribution["cost"]:
            rows.append([label, "", "", format_profit(attribution["cost", key])])
    if "ruin" in attribution:
        rows.append(["Losses beyond all wealth", "", "", format_profit(attribution["ruin"].sum())])
    rows.append(["Total", "", "", format_profit(attribution.sum())])

    held, traded = holdings[backtest.wealth > 0], backtest.traded[backtest.wealth > 0]  # ruin leaves nothing to show
    header = ["", "Mean weight", "Last weight", "Profit"]
    yearly = turnover.groupby(pd.DatetimeIndex(turnover.index).year).sum().to_frame("Purchases plus sales")
    blocks: list[Block] = [
        charts.stacked("Weights", holdings, "As held at each close. What is missing from 100% is cash."),
        charts.bars("Turnover by year", yearly),
        positions.lookup(held, traded, backtest.statement and backtest.statement.ran_out),
        Table("Where the profit came from", header, rows, caption),
        positions.by_date(held, traded),
    ]
    every = [Table("Every asset", header, each, wide=True, folded=True)] if len(each) > _MOST_ROWS else []
    largest = holdings.abs().mean().nlargest(_MOST_CORRELATED).index
    if len(largest) > 1:
        title = "Correlations of the assets" if len(largest) == len(mean) else "Correlations of the largest holdings"
        excess_returns = pd.DataFrame(market.observed_returns.mask_gaps(), market.dates, market.assets)
        every.append(correlations_table(title, excess_returns.loc[backtest.returns.index, largest].corr()))
    return Section("Holdings and costs", [*blocks, *every])
