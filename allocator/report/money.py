"""The part of a report that is in money."""

from collections.abc import Mapping

import pandas as pd

from allocator.money import Statement
from allocator.report import charts
from allocator.report.blocks import Block, Section, Table, Verdict
from allocator.report.formats import MEASURES, apart, money, percent

_SUMS = {"paid_in": "Paid in, with the start", "taken_out": "Taken out", "gain": "Gain", "final_value": "Final value"}
_COSTS = {"trading": "Trading costs, in the gain", "fee": "Yearly fees, in the gain"}


def money_section(statements: Mapping[str, Statement], measures: Mapping[str, Mapping[str, float]]) -> Section:
    """The first is the subject, and the others get the same flows."""
    if not statements:
        return Section("", [])
    own, shown = next(iter(statements.values())), list(statements.items())[:2]
    values = {name: statement.values for name, statement in shown} | {"Paid in": own.paid_in}
    values |= {"Taken out": own.taken_out} if own.taken_out.any() else {}
    gains = {name: one.values + one.taken_out - one.paid_in for name, one in shown}
    blocks: list[Block] = [
        sums_table(statements, measures),
        charts.lines("Value against what was paid in", pd.DataFrame(values), "money"),
        charts.lines("Gain so far", pd.DataFrame(gains), "money"),
        _years(own),
    ]
    return Section("The account", blocks)


def sums_table(statements: Mapping[str, Statement], measures: Mapping[str, Mapping[str, float]]) -> Table:
    every = list(statements.values())
    rows = [[label, *(money(one.metrics[key]) for one in every)] for key, label in _SUMS.items()]
    if has_inflation := all(one.price_level is not None for one in every):
        rows.append(["The same, at the prices of the start", *(money(one.real_final_value) for one in every)])
    for key, label in _COSTS.items():
        if any(one.costs.get(key) for one in every):
            rows.append([label, *(money(-one.costs[key]) for one in every)])
    rows.append(["Time-weighted return", *apart(percent, (measures[name]["annualized_return"] for name in statements))])
    rows.append(
        [
            MEASURES["money_weighted_return"].label,
            *apart(percent, (one.metrics["money_weighted_return"] for one in every)),
        ]
    )
    if has_inflation:
        real_returns = (one.deflate_return(measures[name]["annualized_return"]) for name, one in statements.items())
        rows.append(["Time-weighted return after inflation", *apart(percent, real_returns)])
    if any(one.ran_out for one in every):
        rows.append(["The money ran out", *(f"{one.ran_out:%Y-%m-%d}" if one.ran_out else "never" for one in every)])
    caption = (
        "The returns are yearly. The time-weighted one judges the investments, and no deposit counts toward it. The "
        "money-weighted one is what the owner earned, given when the money came and went."
    )
    if has_inflation:
        caption += " Amounts and returns are nominal, unless their row says otherwise."
    return Table("Money in and out", ["", *statements], rows, caption, wide=True)


def _years(statement: Statement) -> Table:
    totals = pd.DataFrame({"paid": statement.paid_in, "taken": statement.taken_out, "value": statement.values})
    ends = totals.groupby(pd.DatetimeIndex(totals.index).year).last()
    paid, taken, grown = (ends[key] - ends[key].shift(fill_value=totals[key].iloc[0]) for key in totals)
    ends, gains = ends["value"], grown - paid + taken
    rows = [[str(year), *(money(part[year]) for part in (paid, taken, gains, ends))] for year in ends.index[::-1]]
    header = ["", "Paid in", "Taken out", "Gain", "Value at the end"]
    return Table("The account by year", header, rows, wide=True, folded=len(rows) > 12)


def with_money(verdict: Verdict, statement: Statement) -> Verdict:
    """That the money ran out comes first."""
    sums = statement.metrics
    words = f"Paid in {money(sums['paid_in'])}"
    words += f", took out {money(sums['taken_out'])}" if sums["taken_out"] else ""
    words += (
        f", and ended with {money(sums['final_value'])}: {percent(sums['money_weighted_return'])} a year on the money."
    )
    ran_out = [f"The money ran out on {statement.ran_out:%Y-%m-%d}."] if statement.ran_out else []
    return verdict._replace(reasons=[*ran_out, *verdict.reasons, words])
