"""`allocator report`: the page for anyone's prices, returns or account. It loads neither Numba nor torch."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from allocator import metrics, periods
from allocator.anomalies import Vouched
from allocator.comovement import PeerPrices
from allocator.data import availability, calendars
from allocator.data.columns import Column, check_unit, compounded, in_fractions, unit_of
from allocator.data.series_checks import collect_prices, find_return_gaps
from allocator.data.settings import ReadSettings, SeriesSettings
from allocator.data.sources import Catalogue, Source, input_paths
from allocator.errors import InputError, listing
from allocator.evidence import bootstrap, edge
from allocator.evidence.assessment import Assessment, Lead
from allocator.folders import write_results
from allocator.money import Statement
from allocator.price_validation import PriceValidator, suggest_jumps_options
from allocator.report.blocks import Page, Shown
from allocator.report.returns_page import build_money_weighted_page, returns_page
from allocator.settings import listed
from allocator.storage import json_text

_UNITS = {
    "fraction": "fractions: 0.01 is 1%",
    "percent": "percent: 1 is 1%",
    "basis_points": "basis points",
    "log": "natural logarithms: 0.01 is about 1%",
    "log_percent": "natural logarithms times 100",
}
_WEEKEND = pd.Timedelta(days=5)  # with holidays on either side


class AccountReading(ReadSettings):
    flows: tuple[str, ...] = ()

    @property
    def added_up(self) -> list[str]:
        return [name.casefold() for name in self.flows]


@dataclass(frozen=True, repr=False)
class Tearsheet(Shown):
    metrics: dict[str, float]
    baselines: dict[str, dict[str, float]]
    notes: list[str]
    page: Page
    paths: tuple[Path, ...] = ()  # that it was read from

    def save(self, folder: str | os.PathLike[str]) -> Path:
        measures = json_text({"strategy": self.metrics, "baselines": self.baselines})
        return write_results(folder, {"report.html": self.page.html(), "metrics.json": measures}, inputs=self.paths)


def tearsheet(
    data: Source,
    *,
    prices: str | None = None,
    returns: str | None = None,
    values: str | None = None,
    flows: str | Sequence[str] = (),
    withdrawals: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] = (),
    benchmark: str | None = None,
    unit: str | None = None,
    missing_returns: str = "error",
    cash_rate: float | None = None,
    jumps: Vouched = False,
    reading: ReadSettings | None = None,
) -> Tearsheet:
    """Measure one column of a file or table. `benchmark` is another: of returns beside returns, and else of prices.

    An account's `values` include its `flows`, in which deposits are positive, and its `withdrawals`. Any other
    column that is headed like flows is refused, unless `ignore` names it.

    `unit` is "percent", "fraction", "log" or "log_percent" for returns, and `cash_rate` a fraction a year. `jumps`
    lists the dates on which a price that looks like a split or a bad tick is real. A long run of empty cells in
    `returns` is refused, unless `missing_returns` is "zero".
    """
    if [prices, returns, values].count(None) != 2:
        raise InputError("Name exactly one column, with --prices, --returns or --values.")
    if values is None and (flows or withdrawals or ignore):
        raise InputError("Flows go with an account's values. Name those with --values.")
    if returns is None and (unit is not None or missing_returns != "error"):
        raise InputError("--unit and --missing-returns apply only to --returns. Leave them out, or use --returns.")
    if not isinstance(cash_rate, numbers.Real | None) or not abs(cash_rate or 0) <= 1:
        given = cash_rate if isinstance(cash_rate, numbers.Real) else f"a {type(cash_rate).__name__}"
        raise InputError(f"The cash rate is {given}, but it must be one fraction a year: 5% is 0.05.")
    flow_names, withdrawal_names = listed(flows), listed(withdrawals or ())
    reading = AccountReading(**(reading.stated() if reading else {}), flows=[*flow_names, *withdrawal_names])
    own, catalogue = str(prices or returns or values), Catalogue([data], reading)
    columns = {own: _find_column(catalogue, own, min_count=2 if values is None else 1)}
    columns |= {benchmark: _find_column(catalogue, benchmark, min_count=2)} if benchmark else {}
    notes = [note for table in catalogue.tables for note in table.notes]
    statements: dict[str, Statement] = {}
    levels = {name: column.values for name, column in columns.items()}
    if prices is not None:
        notes += _validate_prices(columns, jumps, PeerPrices(lambda: collect_prices(catalogue.tables)))
        common = _best_aligned(levels, is_returns=False)
    elif returns is not None:
        facts = SeriesSettings(unit=unit, missing_returns=missing_returns)
        levels = _return_levels(columns, facts, notes)
        if facts.missing_returns == "error":
            notes += _validate_return_gaps(columns, catalogue)
        common = _best_aligned(levels, is_returns=True)
    else:
        from allocator.pipeline.account_input import align_account, read_account

        flow_columns, withdrawal_columns, ignored_columns = (
            [_find_column(catalogue, name) for name in names]
            for names in (flow_names, withdrawal_names, listed(ignore))
        )
        account = read_account(catalogue, [*columns.values()], flow_columns, withdrawal_columns, ignored_columns, jumps)
        benchmarks = {name: column for name, column in columns.items() if name != own}
        notes += account.notes + _validate_prices(benchmarks, jumps, PeerPrices(lambda: [account.wealth]))
        levels[own] = account.wealth
        common, statements, alignment_notes = align_account(account, levels)
        notes += alignment_notes
        if len(common) == 2:
            return _measure_single_period(common, statements, notes, input_paths([data]))
    if benchmark and any(len(common) < len(levels[name]) for name in ([own] if statements else levels)):
        notes.append(f"Both series are measured on the {len(common):,} dates that they share.")
    table, pace = (common / common.shift() - 1).iloc[1:], periods.pace(pd.DatetimeIndex(common.index))
    table = table.where(table > -1 + 1e-9, -1.0)
    pace = periods.pace_of(pace, slice(1, None))
    per_year, cash = periods.mean_pace(pace), pd.Series(metrics.period_rate(cash_rate or 0.0, pace), table.index)
    earns = "nothing, since no rate is given" if cash_rate is None else f"{cash_rate:.2%} a year"
    notes.append(f"Cash is taken to earn {earns}. Costs count only if the data includes them.")

    measures = {name: metrics.summary(earned.to_numpy(), cash.to_numpy(), pace) for name, earned in table.items()}
    for name, statement in statements.items():
        measures[name] |= statement.metrics
    for name, earned in table.items() if benchmark else ():
        measures[name]["alpha"], measures[name]["beta"] = metrics.alpha_beta(
            earned - cash, table[benchmark] - cash, per_year
        )
    rivals = {name: table[name].to_numpy() for name in table.columns[1:]}
    invested = 1.0 if cash_rate is None else None
    intervals, leads, doubted = bootstrap.return_intervals(
        table[own].to_numpy(), cash.to_numpy(), rivals, pace, invested
    )
    sharpe = measures[own]["sharpe_ratio"]
    gains = {name: edge.sharpe_gain(sharpe, measures[name]["sharpe_ratio"]) for name in rivals}
    comparisons = {
        name: Lead(gains[name], leads[name], is_baseline_ruined=bool(rivals[name].min() <= -1)) for name in rivals
    }
    found = Assessment(intervals, comparisons, doubted=doubted)
    page = returns_page(table, cash, pace, measures, found, notes, statements)
    return Tearsheet(measures.pop(own), measures, notes, page, input_paths([data]))


def _find_column(catalogue: Catalogue, name: str, min_count: int = 0) -> Column:
    if (column := catalogue.find(name)) is None:
        raise catalogue.missing("The column", name)
    if len(column.values) < min_count:
        raise InputError(f"Too little history: {name} has {len(column.values)} values.")
    return replace(column, name=name)


def _measure_single_period(
    levels: pd.DataFrame, statements: Mapping[str, Statement], notes: list[str], paths: tuple[Path, ...]
) -> Tearsheet:
    """Report on an account that has no value between its first and its last date, so that its risk is unknown."""
    account_name, years = levels.columns[0], (levels.index[1] - levels.index[0]).days / periods.DAYS_A_YEAR
    undefined_measures = dict.fromkeys(metrics.summary(np.zeros(2), 0.0, 1.0), math.nan)
    measures = {name: undefined_measures | statement.metrics for name, statement in statements.items()}
    has_interim_flows = statements[account_name].flows[levels.index[0] : levels.index[1]].iloc[1:-1].any()
    for name, level in levels.items():
        if name != account_name or not has_interim_flows:
            measures[str(name)]["annualized_return"] = metrics.yearly_growth(level.iloc[1] / level.iloc[0], years, 1)
    page = build_money_weighted_page(measures, statements, notes)
    return Tearsheet(measures.pop(account_name), measures, notes, page, paths)


def _validate_prices(columns: Mapping[str, Column], jumps: Vouched, peers: PeerPrices) -> list[str]:
    """Raise `InputError` for faults in the price `columns`, and return notes on their large moves."""
    validator = PriceValidator(
        locate=lambda name, date: columns[name].place(date),
        suggest_jumps=suggest_jumps_options,
        get_jumps=lambda _: jumps,
        peers=peers,
        last_date=max((column.values.index[-1] for column in columns.values()), default=None),
        raw_closes={name: column.closes for name, column in columns.items() if column.closes is not None},
    )
    return validator.validate({name: column.values for name, column in columns.items()}).notes


def _validate_return_gaps(columns: Mapping[str, Column], catalogue: Catalogue) -> list[str]:
    """Refuse a long gap whose rows have empty cells, and return a note on the gaps that have no rows."""
    row_dates, covered_gaps = catalogue.tables[0].frame.index, []
    for name, column in columns.items():
        for before, after in find_return_gaps(pd.DatetimeIndex(column.values.index)):
            if ((row_dates > before) & (row_dates < after)).any():
                raise InputError(
                    f"{column.place(after)}: {name} has no returns since {before:%Y-%m-%d}, so any gain or loss in "
                    "between would be left out. Fill them in, or if nothing was earned beyond the next return, pass "
                    "--missing-returns zero."
                )
            covered_gaps.append(f"{before:%Y-%m-%d} to {after:%Y-%m-%d}")
    gaps = listing(dict.fromkeys(covered_gaps), 4)
    return [f"The table has no rows in these spans, so one return is taken to cover each: {gaps}."] if gaps else []


def _return_levels(columns: Mapping[str, Column], facts: SeriesSettings, notes: list[str]) -> dict[str, pd.Series]:
    levels = {}
    for name, column in columns.items():
        check_unit(column, "returns", facts, unit_setting="--unit")
        unit = unit_of(column, "returns", facts)
        notes.append(f"{name} is read as returns in {_UNITS[unit]}.")
        levels[name] = compounded(in_fractions(column, "returns", facts))
    return levels


def _best_aligned(levels: Mapping[str, pd.Series], is_returns: bool) -> pd.DataFrame:
    """Where dates may label periods or be the days of the quotes, the reading under which both move most alike."""
    today, stated = pd.Timestamp.today().normalize(), SeriesSettings()
    doubtful = [name for name, values in levels.items() if availability.may_be_snapshots(values, stated)]
    readings = []
    for snapshots in ([], doubtful) if len(doubtful) == 1 < len(levels) else ([],):
        dated = {
            name: calendars.dated(values, SeriesSettings(sampling="start") if name in snapshots else stated, today)
            for name, values in levels.items()
        }
        readings.append(_on_common_dates(_from_their_starts(dated) if is_returns else dated))
    if not (usable := [table for table in readings if len(table) > 2]):
        raise InputError(f"Too little history: there are {max(len(readings[0]) - 1, 0)} returns to measure.")
    if len(usable) == 1:
        return usable[0]
    return max(usable, key=lambda table: np.nan_to_num(abs(table.pct_change().corr().iloc[0, 1])))


def _from_their_starts(levels: Mapping[str, calendars.Dated]) -> dict[str, calendars.Dated]:
    """Indices of returns, with a 1 where the first return began."""
    known = pd.DatetimeIndex(np.concatenate([level.values.index for level in levels.values()])).sort_values()
    return {
        name: level._replace(values=pd.concat([pd.Series(1.0, [_start(level.values.index, known)]), level.values]))
        for name, level in levels.items()
    }


def _start(dates: pd.DatetimeIndex, known: pd.DatetimeIndex) -> pd.Timestamp:
    """When the first of some returns began. `known` are the dates of all series."""
    if len(dates) < 2:
        raise InputError("Too little history: there is only one finished period to measure.")
    first, frequency = dates[:5], periods.infer_frequency(dates[:5])
    if frequency == "daily" and len(earlier := known[(known < first[0]) & (known > first[0] - _WEEKEND)]):
        return earlier[-1]
    if frequency == "weekly" or not periods.clock(dates[:30]).regular:
        return first[0] - (first[1:] - first[:-1]).mean().round("D")
    start = first[:1] - periods.step(first)
    return (periods.period_ends(start, frequency) if first[0].is_month_end else start)[0]


def _on_common_dates(levels: Mapping[str, calendars.Dated]) -> pd.DataFrame:
    """On the dates of the coarser series. A move on a date that the other lacks is compounded into the next one."""
    coarsest = min(levels.values(), key=lambda level: periods.PER_YEAR[level.frequency])
    dates = pd.DatetimeIndex(coarsest.values.index)
    table = pd.concat({name: level.values for name, level in levels.items()}, axis=1, sort=True)
    for name, level in levels.items():
        if level.frequency != coarsest.frequency:
            longest = max(_WEEKEND, pd.Timedelta(days=calendars.DAYS_A_ROW[level.frequency]))
            table[name] = level.values.reindex(dates, method="ffill", tolerance=longest)
    return table.dropna()
