"""The page of a projection."""

from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from allocator.beliefs.priors import RiskPremium
from allocator.errors import counted
from allocator.evidence.projection import CONFIDENCE, Outcomes, Outlook
from allocator.report import charts
from allocator.report.assumptions import account_in_words, assumptions
from allocator.report.blocks import Block, Notes, Page, Section, Table, Verdict
from allocator.report.formats import TRACKS, money, number, percent
from allocator.report.words import rule_in_words
from allocator.simulation.tracks import Comparison

_MOST_LINES = 60
_SAFE = f"Withdrawal a year that lasts in {CONFIDENCE:.0%}"


def projection_page(outlook: Outlook, comparison: Comparison, notes: Sequence[str], leaks: Sequence[str]) -> Page:
    unit = "money of the day" if outlook.account.inflation is None else "today's money"
    rival = comparison.benchmark.holds if comparison.benchmark else "Buy and hold is equal amounts, never rebalanced."
    bands = outlook.own.value_percentiles[[5, 25, 50, 75, 95]].to_numpy().T
    top = max(outlook.own.value_percentiles[85].max(), 1.0)
    opening: list[Block] = [
        _results(outlook, f"In {unit}. The baseline gets the same flows and draws: {rival}"),
        charts.fan(f"The value in {unit}", bands, top),
        Notes("Read this first", notes),
    ]
    made = assumptions(comparison.plan)
    sections = [
        Section("", opening),
        Section("If returns are lower", [_variants(outlook), _by_year(outlook)]),
        Section("Had it started in the past", _history(outlook, top)),
        Section(
            "How this was worked out",
            [_assumed(outlook), made._replace(title="The backtest", rows=[r for r in made.rows if r[0] != "Account"])],
        ),
    ]
    past = outlook.past
    subtitle = (
        f"{counted(outlook.years, 'year')} from {outlook.start:%Y-%m-%d}; {len(outlook.own.ran_out):,} paths drawn "
        f"from the returns of {past.dates[0]:%Y-%m-%d} to {past.dates[-1]:%Y-%m-%d}"
    )
    verdict = (
        Verdict("Do not trust these figures: the strategy looks ahead.", leaks[:3])
        if leaks
        else _verdict(outlook, unit)
    )
    rule = rule_in_words(comparison.plan)
    tested = (
        "This projection follows the account through many possible futures, each made of pieces of the strategy's past "
        f"returns. The strategy {rule[0].lower()}{rule[1:]} {account_in_words(outlook.account)}"
    )
    return Page(comparison.plan.strategy.name, subtitle, verdict, sections, tested)


def _chance(rate: float) -> str:
    """No resampling can show that something is certain."""
    return "over 99%" if rate > 0.99 else "under 1%" if rate < 0.01 else f"{rate:.0%}"


def _verdict(outlook: Outlook, unit: str) -> Verdict:
    own, schedule, past, span = outlook.own, outlook.schedule, outlook.past, counted(outlook.years, "year")
    low, middle, high = map(money, np.percentile(own.values[-1], [10, 50, 90]))
    ending = f"After {span} the median path has {middle} in {unit}, and eight in ten have {low} to {high}."
    headline, reasons = ending, []
    if schedule.can_fail:
        headline, reasons = f"The money lasts {span} in {_chance(own.success_rate)} of the paths.", [ending]
    if schedule.has_income:
        reasons.append(
            f"Withdrawals of {money(own.safe_withdrawal)} a year last in {CONFIDENCE:.0%}; the plan takes "
            f"{money(schedule.yearly_income)}."
        )
    real = "" if outlook.account.inflation is None else " after inflation"
    lowered = f", which is lowered to {percent(past.growth - outlook.lowered_by)}" if outlook.lowered_by else ""
    reasons.append(
        f"This rests on {past.years:.0f} years that returned {percent(past.growth)} a year{real}{lowered}. The true "
        f"figure could be {percent(2 * past.error)} a year either side of that, and the paths allow for it."
    )
    if outlook.modest:
        growth, modest = outlook.modest
        result = f"the median path ends with {money(np.median(modest.values[-1]))}"
        result = f"the money lasts in {_chance(modest.success_rate)}" if schedule.can_fail else result
        reasons.append(f"Those were good years. With a usual reward for the risk, {percent(growth)} a year, {result}.")
    if outlook.account.inflation is None:
        reasons.append("No inflation is given, so later amounts buy less than they seem to.")
    return Verdict(headline, reasons)


def _only_saves(outlook: Outlook) -> bool:
    """Then a safe withdrawal would only take the deposits out again."""
    return not outlook.schedule.has_income and any(
        flow.every and (flow.amount or 0) > 0 for flow in outlook.account.flows
    )


def _figures(outlook: Outlook, outcomes: Outcomes) -> dict[str, str]:
    schedule, figures = outlook.schedule, {}
    if schedule.can_fail:
        figures["Chance that the money lasts"] = _chance(outcomes.success_rate)
    if not _only_saves(outlook):
        label = _SAFE if schedule.has_income or not outlook.account.flows else f"{_SAFE}, beside the flows"
        figures[label] = money(outcomes.safe_withdrawal)
    for label, level in (("worst tenth", 10), ("median", 50), ("best tenth", 90)):
        figures[f"Final value, {label}"] = money(np.percentile(outcomes.values[-1], level))
    return figures


def _results(outlook: Outlook, caption: str) -> Table:
    columns = [_figures(outlook, outcomes) for outcomes in outlook.outcomes.values()]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return Table("Results beside the baseline", ["", *(TRACKS[name] for name in outlook.outcomes)], rows, caption)


def _variants(outlook: Outlook) -> Table:
    growth = outlook.past.growth - outlook.lowered_by
    cases = {"Ignoring the error in the mean": (growth, outlook.certain), "As above": (growth, outlook.own)}
    cases |= {f"{by:.0%} a year less": (growth - by, outcomes) for by, outcomes in outlook.variants.items()}
    if outlook.modest:
        cases[f"At a Sharpe ratio of {RiskPremium().sharpe:g}"] = outlook.modest
    rows = [
        [
            label,
            percent(growth),
            _chance(one.success_rate),
            money(one.safe_withdrawal),
            money(np.median(one.values[-1])),
        ]
        for label, (growth, one) in cases.items()
    ]
    header = ["", "Return a year", "Money lasts", _SAFE, "Median final value"]
    shown = [True, True, outlook.schedule.can_fail, not _only_saves(outlook), True]
    header, *rows = (list(compress(row, shown)) for row in [header, *rows])
    return Table("Other returns", header, rows, "The same plan, had the past returns been otherwise.", wide=True)


def _by_year(outlook: Outlook) -> Table:
    own, every = outlook.own, 1 if outlook.years <= 10 else 5 if outlook.years <= 60 else 10
    years = sorted({1, *range(every, outlook.years, every), outlook.years})
    columns = {
        f"Value, {label}": list(map(money, own.value_percentiles.loc[years, level]))
        for label, level in (("worst tenth", 10), ("median", 50), ("best tenth", 90))
    }
    if outlook.schedule.shares.min() < 0:
        for label, level in (("worst tenth", 10), ("median", 50)):
            columns[f"Taken out, {label}"] = [money(np.percentile(own.taken[year - 1], level)) for year in years]
    if outlook.schedule.can_fail:
        columns["Still paying"] = [_chance(float(np.mean(own.ran_out > year))) for year in years]
    rows = [[str(year), *cells] for year, *cells in zip(years, *columns.values(), strict=True)]
    return Table("Year by year", ["Year", *columns], rows, wide=True)


def _history(outlook: Outlook, top: float) -> list[Block]:
    starts, history, span = outlook.starts, outlook.history, counted(outlook.years, "year")
    whole, failed = starts[starts["years"] == outlook.years], starts["ran_out_after"].notna()
    rows = [
        (
            "Start dates",
            f"{len(starts):,}, of which {len(whole):,} have had all {span}. They overlap, so they are far fewer tests.",
        )
    ]
    if outlook.schedule.can_fail:
        of_whole = f"On {failed[whole.index].sum()} of those, and on " if len(whole) else "On "
        soonest = starts["ran_out_after"]
        first = (
            f" The soonest began on {soonest.idxmin():%Y-%m-%d}, and lasted {soonest.min():.1f} years."
            if failed.any()
            else ""
        )
        rows.append(
            ("The money ran out", f"{of_whole}{failed.drop(whole.index).sum()} of the unfinished ones so far.{first}")
        )
    for label, key in (("Final value", "final_value"), ("Most it could have paid a year", "most_withdrawal")):
        if len(whole) and not (key == "most_withdrawal" and _only_saves(outlook)):
            ends = (
                f"{money(whole[key][date])} from {date:%Y-%m-%d}" for date in (whole[key].idxmin(), whole[key].idxmax())
            )
            rows.append(
                (
                    label,
                    "The least is {}, and the most {}.".format(*ends) + f" The median is {money(whole[key].median())}.",
                )
            )
    shown = slice(None, None, len(starts) // _MOST_LINES + 1)
    blocks: list[Block] = [
        Table("The real order of returns", (), rows, "These returns are never lowered.", prose=True),
        charts.paths("From some of those dates", history.values[:, shown], failed.to_numpy()[shown], top),
    ]
    if len(whole) > 2 and not _only_saves(outlook):
        lines = whole[["most_withdrawal"]].set_axis(["The most it could have paid"], axis=1)
        lines = lines.assign(**{"The plan": outlook.schedule.yearly_income}) if outlook.schedule.has_income else lines
        blocks.append(charts.lines("Withdrawal a year, by start date", lines, "money"))
    if len(whole) > 2:
        blocks.append(charts.lines("Final value, by start date", whole["final_value"].to_frame("Final value"), "money"))
    latest = pd.DataFrame(history.values).ffill().iloc[-1].to_numpy()
    columns = {
        "Start": starts.index.strftime("%Y-%m-%d"),
        "Years seen": starts["years"].map("{:.1f}".format),
        "Value after its last whole year": map(money, latest),
    }
    if outlook.schedule.can_fail:
        columns["Ran out after"] = starts["ran_out_after"].map(partial(number, digits=1))
    if len(whole) and not _only_saves(outlook):
        columns["Most a year"] = starts["most_withdrawal"].map(money)
    cells = list(zip(*columns.values(), strict=True))
    return [*blocks, Table("Every start date", list(columns), cells, wide=True, folded=True)]


def _assumed(outlook: Outlook) -> Table:
    past, account = outlook.past, outlook.account
    step = {12: "month", 4: "quarter", 1: "year"}[past.per_year]
    inflation = "None is given. A strategy file states it in its account."
    if account.inflation is not None:
        inflation = f"{percent(np.expm1(past.inflation.mean() * past.per_year))} a year on average"
        inflation += f", drawn together with the returns of the same {step}s." if account.price_index else "."
    rows = {
        "Account": f"{account_in_words(account)} A regular flow falls at the end of each period from the start.",
        "Returns": f"The backtest's, after costs and fees, drawn in blocks of {counted(past.block, step)}. Their "
        f"volatility is {percent(past.real.std() * past.per_year**0.5)}.",
        "Size": f"Fixed fees and market impact are those of a backtest that starts with "
        f"{money(outlook.schedule.usual_size)}.",
        "Error in the mean": f"Each path has its own true mean, with a standard error of {percent(past.error)} a year.",
        "Inflation": inflation,
        "Success": "Every withdrawal is paid in full. The safe withdrawal scales the regular ones all alike; if there "
        f"are none, it is paid every {step} and grows with inflation.",
        "Left out": "Taxes, the cost of trading the flows, anything worse than the past has seen, and spells "
        "longer than a block. If the strategy or its assets were chosen for their past, its returns are too high.",
    }
    return Table("Assumptions", (), list(rows.items()), wide=True, prose=True)
