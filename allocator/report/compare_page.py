"""The page that compares strategies."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from allocator import periods
from allocator.errors import listing
from allocator.evidence.bootstrap import FEWEST_ROWS
from allocator.evidence.contest import Contest
from allocator.evidence.edge import MIN_SHARPE_LEAD
from allocator.report import charts, formats, performance
from allocator.report.assumptions import stated_rule
from allocator.report.blocks import Block, Cell, Notes, Page, Section, Table, Verdict
from allocator.report.evidence import AUTOCORRELATION_HEADLINE, depends_on_cash_rate, judge_lead, withheld_for_cash
from allocator.report.formats import number
from allocator.report.words import rule_in_words
from allocator.simulation.plan import Plan

_MEASURES = (*formats.SUMMARY[2:], *performance.RISK_MEASURES[:4])


def compare_page(
    found: Contest, plans: Mapping[str, Plan], notes: Sequence[str], doubts: Sequence[str], accounts: Table | None
) -> Page:
    """`doubts` are reasons not to trust the figures at all."""
    returns, dates = found.returns, pd.DatetimeIndex(found.returns.index)
    wealth = (1 + returns.reindex(dates.insert(0, found.start), fill_value=0)).cumprod()
    flows_caveat = performance.FLOWS_CAVEAT if accounts else ""
    opening: list[Block] = [
        formats.measure_table(
            "On the common dates", found.metrics, _MEASURES, caption=f"After costs. {flows_caveat}".strip(), wide=True
        ),
        performance.growth(dict(wealth.items())),
        charts.lines("Drawdown", performance.drawdowns(dict(returns.items())), "percent", flows_caveat),
        Notes("Read this first", notes),
    ]
    rows = [
        [f"{a} over {b}", number(lead), formats.span(number, interval)]
        for (a, b), (lead, interval) in found.leads.items()
    ]
    caption = (
        "From a block bootstrap. The intervals allow for how many there are: all hold at once with 95% confidence."
    )
    differences = Table(
        "Lead in Sharpe ratio", ["", "Lead", "Interval"], rows, caption, wide=len(plans) > 4, folded=len(rows) > 15
    )
    together = performance.correlations_table("Correlations", found.correlations)
    described = [(name, Cell(_described(plan), stated_rule(plan))) for name, plan in plans.items()]
    sections = [
        Section("", opening),
        Section("The accounts, each over its own dates", [accounts] if accounts else []),
        Section("Are the differences more than luck?", [differences, together]),
        Section(
            "Returns by year",
            performance.by_year(returns, performance.yearly_returns(returns), found.metrics, len(plans)),
        ),
        Section(
            "How this was worked out",
            [Table("Strategies", (), described, wide=True, prose=True)],
        ),
    ]
    verdict = Verdict("Do not trust these figures.", doubts[:3]) if doubts else _verdict(found)
    return Page(
        " vs ".join(plans) if len(plans) < 4 else f"{len(plans)} strategies",
        f"{found.start:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}; measured on {periods.infer_frequency(dates)} rows",
        verdict,
        sections,
        f"{listing(plans, 12)} are measured against each other on the dates that they share, after costs.",
    )


def _described(plan: Plan) -> str:
    start = plan.market.dates[plan.decisions[0]]
    return f"{rule_in_words(plan)} Its assets are {listing(plan.market.assets)}. Alone, it starts on {start:%Y-%m-%d}."


def _verdict(found: Contest) -> Verdict:
    """Judge the strategy with the highest Sharpe ratio against each other one. A ruined strategy cannot lead."""
    ruined = [str(name) for name, returns in found.returns.items() if returns.min() <= -1]
    leads = {pair: lead for pair, lead in found.leads.items() if not set(pair) & set(ruined)}
    if not leads:
        survivors = [name for name in found.metrics if name not in ruined]
        return Verdict(f"Only {survivors[0]} did not lose everything." if survivors else "Every strategy was ruined.")
    if len(found.returns) < FEWEST_ROWS:
        return Verdict(f"No verdict: the common record has {len(found.returns)} returns, and {FEWEST_ROWS} are needed.")

    leader, runner_up = next(iter(leads))
    leader_leads = {other: lead for (name, other), lead in leads.items() if name == leader}
    reasons = [f"Left out of the verdict, having lost everything: {listing(ruined, 12)}."] if ruined else []
    reasons.append(_describe_lead(found, leader, runner_up))
    high_rate_intervals = found.doubted or {}
    if any(depends_on_cash_rate(*lead, high_rate_intervals.get((leader, name))) for name, lead in leader_leads.items()):
        return withheld_for_cash(reasons)

    tied = [name for name, (lead, _) in leader_leads.items() if lead < MIN_SHARPE_LEAD]
    beaten = [name for name, lead in leader_leads.items() if judge_lead(*lead) > 0]
    untested = [name for name, (_, (low, _)) in leader_leads.items() if math.isnan(low) and name not in tied]
    undecided = [name for name in leader_leads if name not in {*tied, *beaten, *untested}]
    other_wins = [
        f"{name} over {other}"
        for (name, other), lead in leads.items()
        if name != leader and judge_lead(*lead) > 0
        if not depends_on_cash_rate(*lead, high_rate_intervals.get((name, other)))
    ]
    if untested == list(leader_leads):
        return Verdict(f"{AUTOCORRELATION_HEADLINE}.", reasons)
    if tied:
        headline = (
            f"{listing([leader, *tied[:-1]], 12)} and {tied[-1]} are tied: the difference is too small to matter."
        )
        reasons += [f"{leader} is better than {listing(beaten, 12)} for the risk taken."] if beaten else []
    elif beaten:
        headline = f"{leader} is better than {listing(beaten, 12)} for the risk taken."
    elif other_wins or untested:
        headline = f"{leader} leads, but is not shown to be better than any of the others."
    else:
        return Verdict("None of the differences is more than luck could explain.", reasons)
    if undecided:
        reasons.append(f"{leader} is not distinguishable from {listing(undecided, 12)}.")
    if untested:
        reasons.append(f"The returns are too autocorrelated to test {leader} against {listing(untested, 12)}.")
    if other_wins and not beaten:
        reasons.append(f"These leads are more than luck could explain: {listing(other_wins)}.")
    return Verdict(headline, reasons)


def _describe_lead(found: Contest, leader: str, runner_up: str) -> str:
    sharpe_ratio, (lead, interval) = found.metrics[leader]["sharpe_ratio"], found.leads[leader, runner_up]
    position = f"{leader} has the highest Sharpe ratio, {number(sharpe_ratio)}."
    if math.isnan(sharpe_ratio):
        position = f"{leader} earned the cash rate, and no other has a positive Sharpe ratio."
    uncertainty = "" if math.isnan(interval[0]) else f", with an interval from {formats.span(number, interval)}"
    return f"{position} Its lead over {runner_up} is {number(lead)}{uncertainty}."
