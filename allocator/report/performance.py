"""The parts of a report that need only returns. The first track is the subject, and the second its benchmark."""

import calendar
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from allocator import metrics, periods
from allocator.errors import counted
from allocator.periods import Pace
from allocator.report import charts
from allocator.report.blocks import Block, Cell, Chart, Section, Table
from allocator.report.formats import DASH, measure_table, money, number, percent

RISK_MEASURES = ("sortino_ratio", "calmar_ratio", "value_at_risk", "expected_shortfall", "alpha", "beta")
FLOWS_CAVEAT = "Drawdowns leave out deposits and withdrawals, so the account's balance may have fallen further."
_START = 10_000
_TRAILING_YEARS = (1, 3, 5, 10)


def growth(wealth: Mapping[str, pd.Series]) -> Chart:
    return charts.lines(f"Growth of {_START:,}", _START * pd.DataFrame(wealth), "growth")


def wealth_of(returns: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    """From 1, a period before the first return."""
    table = pd.DataFrame(returns)
    dates = pd.DatetimeIndex(table.index)
    start = dates[0] - periods.step(dates)
    table = table.reindex(
        dates.insert(0, start + pd.offsets.MonthEnd(0) if dates.is_month_end.all() else start)
    ).fillna(0)
    return dict((1 + table).clip(lower=0).cumprod().items())


def relative_growth(wealth: Mapping[str, pd.Series]) -> Chart:
    (name, own), (rival, other), *_ = wealth.items()
    lead = (own / other.where(other > 0) - 1).to_frame(name)
    return charts.lines(f"Wealth against {rival.lower()}", lead, "percent", "It rises while the strategy earns more.")


def drawdowns(returns: Mapping[str, pd.Series]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(-metrics.drawdowns(values), values.index) for name, values in returns.items()})


def yearly_returns(returns: pd.DataFrame) -> pd.DataFrame:
    return (1 + returns).groupby(pd.DatetimeIndex(returns.index).year).prod(min_count=1) - 1


def risk_section(
    returns: Mapping[str, pd.Series],
    cash: pd.Series,
    measures: Mapping[str, Mapping[str, float]],
    pace: Pace,
    against: str = "",
    has_flows: bool = False,
) -> Section:
    falls = drawdowns(returns)
    names, flows_caveat = list(returns), FLOWS_CAVEAT if has_flows else ""
    keys = RISK_MEASURES if len(names) > 1 else RISK_MEASURES[:4]
    caption = f"For alpha and beta, the benchmark is: {against or names[1]}." if len(names) > 1 else ""
    blocks: list[Block] = [
        charts.lines("Drawdown", falls.iloc[:, :2], "percent", flows_caveat, fill=True),
        _worst_drawdowns(returns[names[0]], flows_caveat),
        measure_table("Risk measures", measures, keys, caption=caption, wide=len(names) > 3),
    ]
    per_year = periods.mean_pace(pace)
    years = 1 if per_year > 100 and len(falls) < 8 * per_year else 3 if per_year > 6 else 10
    table = pd.DataFrame(returns).reindex(returns[names[0]].index)
    excess = table.sub(cash, axis=0).reindex(table.index)
    rolling = (
        ("Yearly return", metrics.annualized_return, table, "percent"),
        ("Volatility", metrics.volatility, table, "percent"),
        ("Sharpe ratio", metrics.sharpe_ratio, excess, "plain"),
    )
    for title, measure, values, scale in rolling:
        if (found := _rolling(measure, values.iloc[:, :2], pace, years)).iloc[:, 0].count() > 2:
            blocks.append(charts.lines(f"{title} over the past {counted(years, 'year')}", found, scale))
    if len(names) > 1:
        blocks.append(correlations_table("Correlations", excess.corr()))
    return Section("Risk", blocks)


def correlations_table(title: str, correlations: pd.DataFrame) -> Table:
    rows = [[str(name), *map(number, row)] for name, row in correlations.iterrows()]
    caption = "Of returns over cash: 1 is moving in step, 0 unrelated, and -1 opposite."
    return Table(title, ["", *map(str, correlations.columns)], rows, caption, wide=len(rows) > 4)


def _rolling(measure: Callable[..., object], returns: pd.DataFrame, pace: Pace, years: int) -> pd.DataFrame:
    """On about 250 dates, over the periods of the years before each."""
    elapsed = np.cumsum(periods.years(pace, len(returns)))
    ends = np.flatnonzero(elapsed >= years - 1e-9)
    ends = ends[:: -(len(ends) // 250 + 1)][::-1]
    starts = np.searchsorted(elapsed, elapsed[ends] - years + 1e-9)
    values = returns.fillna(0).to_numpy()
    found = [
        np.full(values.shape[1], measure(values[rows], periods_per_year=periods.pace_of(pace, rows)))
        for rows in map(slice, starts, ends + 1)
    ]
    return pd.DataFrame(found, returns.index[ends], returns.columns, dtype=float)


def _trailing_table(returns: pd.DataFrame, measures: Mapping[str, Mapping[str, float]]) -> Table:
    """Over the last years by the calendar, where the record has a date on which those begin."""
    dates, rows = pd.DatetimeIndex(returns.index), []
    wealth = pd.DataFrame(wealth_of(dict(returns.items())))
    is_daily = periods.infer_frequency(dates) == "daily"
    for years in _TRAILING_YEARS:
        # The ends of weeks and months shift by some days from year to year.
        since = dates[-1] - pd.DateOffset(years=years) + pd.Timedelta(days=0 if is_daily else 3)
        if len(then := wealth[since - pd.Timedelta(days=7) : since]):
            grown = wealth.iloc[-1] / then.iloc[-1].where(then.iloc[-1] > 0)
            label = f"Last {years} years" if years > 1 else "Last 12 months"
            rows.append([label, *map(percent, grown ** (1 / years) - 1)])
    rows.append(["Whole record", *map(percent, (measures[name]["annualized_return"] for name in returns))])
    rows.append([f"{_START:,} became", *map(money, _START * wealth.iloc[-1])])
    caption = f"Compounded, up to {dates[-1]:%Y-%m-%d}."
    return Table("Returns a year", ["", *returns.columns], rows, caption, wide=returns.shape[1] > 3)


def _years_table(yearly: pd.DataFrame, dates: pd.Index) -> Table:
    rows = [[str(year), *map(percent, row)] for year, row in yearly.iloc[::-1].iterrows()]
    caption = f"The first return is dated {dates[0]:%Y-%m-%d}, and the last {dates[-1]:%Y-%m-%d}."
    return Table("Every year", ["", *yearly.columns], rows, caption, wide=True)


def by_year(
    returns: pd.DataFrame, yearly: pd.DataFrame, measures: Mapping[str, Mapping[str, float]], drawn: int
) -> list[Block]:
    """`yearly` is from `yearly_returns`. The chart has the first `drawn` tracks."""
    trailing = _trailing_table(returns, measures)
    chart = charts.bars("Yearly returns", yearly.iloc[:, :drawn], "The first and last years may be partial.")
    return [trailing, chart._replace(wide=trailing.wide), _years_table(yearly, returns.index)]


def calendar_section(
    returns: Mapping[str, pd.Series], measures: Mapping[str, Mapping[str, float]], periods_per_year: float
) -> Section:
    table = pd.DataFrame(returns)
    dates, yearly = pd.DatetimeIndex(table.index), yearly_returns(table)
    blocks = by_year(table, yearly, measures, drawn=2)
    if periods_per_year > 11:
        monthly = ((1 + table.iloc[:, 0]).groupby([dates.year, dates.month]).prod(min_count=1) - 1).unstack()
        monthly = monthly.reindex(columns=range(1, 13)).iloc[::-1]
        typical = max(np.nanquantile(monthly.abs(), 0.95), 1e-9)
        rows: list[list[str | Cell]] = [
            [str(year), *(_shaded(value, typical) for value in row), _shaded(yearly.iloc[:, 0][year], typical).text]
            for year, row in monthly.iterrows()
        ]
        blocks.append(
            Table(
                "Monthly returns, in percent",
                ["", *calendar.month_abbr[1:], "Year"],
                rows,
                wide=True,
                folded=len(rows) > 12,
            )
        )
    return Section("Returns by period", blocks)


def _shaded(value: float, typical: float) -> Cell:
    if np.isnan(value):
        return Cell("")
    return Cell(
        f"{100 * value:z,.1f}",
        shade=f"{'#3a9d7c' if value > 0 else '#c8503f'}{round(110 * min(abs(value) / typical, 1)):02x}",
    )


def _worst_drawdowns(returns: pd.Series, caveat: str) -> Table:
    def day(date: pd.Timestamp) -> str:
        return DASH if pd.isna(date) else f"{date:%Y-%m-%d}"

    rows = [[percent(depth), *map(day, dates)] for depth, *dates in metrics.worst_drawdowns(returns).to_numpy()]
    return Table(
        "The five worst drawdowns",
        ["Depth", "First loss", "Bottom", "Recovered"],
        rows or [["None", "", "", ""]],
        f"A drawdown is a fall from the highest wealth so far. A dash: not recovered by the end. {caveat}".strip(),
    )
