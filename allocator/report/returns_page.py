"""The page for anyone's returns."""

from collections.abc import Mapping, Sequence

import pandas as pd

from allocator import periods
from allocator.evidence.assessment import Assessment
from allocator.money import Statement
from allocator.report import formats, money, performance
from allocator.report.blocks import Block, Notes, Page, Section, Verdict
from allocator.report.evidence import evidence_section, verdict


def returns_page(
    table: pd.DataFrame,
    cash: pd.Series,
    pace: periods.Pace,
    measures: Mapping[str, Mapping[str, float]],
    found: Assessment,
    notes: Sequence[str],
    statements: Mapping[str, Statement],
) -> Page:
    """The first column of `table` is the subject, and a second its benchmark. An account has `statements`."""
    own, per_year = table.columns[0], periods.mean_pace(pace)
    keys, tracks = list(formats.SUMMARY[2:6]), dict(table.items())
    if statements:
        keys.insert(1, "money_weighted_return")
    has_flows = bool(statements and statements[own].flows.any())
    caption = f"Small figures are 95% intervals. {performance.FLOWS_CAVEAT if has_flows else ''}".strip()
    opening: list[Block] = [
        formats.measure_table("Results", measures, keys, found.intervals, caption),
        performance.growth(performance.wealth_of(tracks)),
        Notes("Read this first", notes),
    ]
    sections = [
        Section("", opening),
        money.money_section(statements, measures),
        evidence_section(found),
        performance.calendar_section(tracks, measures, per_year),
        performance.risk_section(tracks, cash, measures, pace, has_flows=has_flows),
    ]
    subtitle = f"Returns from {table.index[0]:%Y-%m-%d} to {table.index[-1]:%Y-%m-%d}; {per_year:.4g} periods a year"
    judged = verdict(found, measures[own]["sharpe_ratio"], bool(table[own].min() <= -1))
    if statements:
        judged = money.with_money(judged, statements[own])
    rival = table.columns[1] if len(tracks) > 1 else "holding cash"
    return Page(own, subtitle, judged, sections, f"The record of {own}, measured against {rival}.")


def build_money_weighted_page(
    measures: Mapping[str, Mapping[str, float]], statements: Mapping[str, Statement], notes: Sequence[str]
) -> Page:
    """Return the page for an account without interim values. The first of `statements` is the account's."""
    name, statement = next(iter(statements.items()))
    start, end = statement.values.index[[0, -1]]
    rate = formats.percent(statement.metrics["money_weighted_return"])
    reasons = ["There is no value between the first date and the last, so risk and skill cannot be measured."]
    blocks: list[Block] = [money.sums_table(statements, measures), Notes("Read this first", notes)]
    return Page(
        name,
        f"{start:%Y-%m-%d} to {end:%Y-%m-%d}",
        money.with_money(Verdict(f"The money-weighted return is {rate} a year.", reasons), statement),
        [Section("", blocks)],
        f"The record of {name}.",
    )
