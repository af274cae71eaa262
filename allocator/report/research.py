"""The parts of a report on signals across assets, and on factors."""

from collections.abc import Mapping

from allocator.evidence.regression import Regression
from allocator.evidence.signals import SignalEvidence
from allocator.report.blocks import Block, Cell, Section, Table
from allocator.report.formats import DASH, number, percent, span

_QUANTILE_COLUMNS = {2: (0, 4), 3: (0, 2, 4), 4: (0, 1, 3, 4), 5: (0, 1, 2, 3, 4)}  # by the number of quantiles


def signals_section(evidence: Mapping[str, SignalEvidence]) -> Section:
    found = {name: item for name, item in evidence.items() if item.dates}
    if not found:
        return Section("Signals", [])

    def precise(value: float, extra: int = 0) -> str:
        return number(value, 3, extra)

    rows: list[list[str | Cell]] = [
        [
            name,
            Cell(precise(one.information[1].value), span(precise, one.information[1].interval)),
            Cell(percent(one.spread.value), span(percent, one.spread.interval)),
            percent(one.turnover, 0),
            number(one.persistence),
            f"{one.dates:,}",
        ]
        for name, one in found.items()
    ]
    header = ["", "Rank IC", "Highest less lowest, a year", "Turnover", "Persistence", "Decisions"]
    caption = (
        "The rank information coefficient (IC) is the correlation between the assets' ranks by the signal and by their "
        "return from that trade to the next. Small figures are 95% intervals, in which a date counts once. Turnover is "
        "the share of the highest quantile that is new at a decision, and persistence the ranks' correlation with the "
        "last ones. All are before costs."
    )
    if len(found) < len(evidence):
        caption += " The model has too little weight to change the prior's ranking, so the forecast has no row."
    blocks: list[Block] = [Table("Do high values go with high returns?", header, rows, caption, wide=True)]

    horizons = sorted({horizon for one in found.values() for horizon in one.information})
    rows = []
    for name, one in found.items():
        means = [one.information.get(horizon) for horizon in horizons]
        rows.append([name, *(Cell(precise(m.value), span(precise, m.interval)) if m else DASH for m in means)])
        rows.append(
            ["… in the last period alone", *(precise(one.decay[h]) if h in one.decay else DASH for h in horizons)]
        )
    caption = "With the return over so many rebalance periods. The second row of each shows how fast a signal fades."
    blocks.append(Table("Rank IC by horizon", ["", *map(str, horizons)], rows, caption, wide=True))

    rows = []
    for name, one in found.items():
        cells = dict(zip(_QUANTILE_COLUMNS[len(one.quantiles)], map(percent, one.quantiles), strict=True))
        rows.append([name, *(cells.get(column, "") for column in range(5))])
    caption = (
        "Yearly mean over that of all ranked assets, in fifths; in thirds if there are under ten assets. Tied assets "
        "stay together, so a signal with few values has fewer groups."
    )
    header = ["", "Lowest", "2", "Middle", "4", "Highest"]
    filled = [place for place in range(len(header)) if any(row[place] for row in rows)]
    rows = [[row[place] for place in filled] for row in rows]
    blocks.append(Table("Return by quantile", [header[place] for place in filled], rows, caption, wide=True))
    return Section("Signals", blocks)


def factors_section(found: Regression | None, source: str | None) -> Section:
    if source is None:
        return Section("Factors", [])
    if found is None:
        lack = "They share too few periods with the backtest, or one of them is a mix of the others."
        return Section(
            "Factors", [Table("No regression", (), [("Factors", f"{source}. {lack}")], wide=True, prose=True)]
        )
    rows = [["Alpha, a year", percent(found.alpha.value), span(percent, found.alpha.interval)]]
    rows += [[name, number(item.value), span(number, item.interval)] for name, item in found.loadings.items()]
    caption = (
        f"Returns over cash, after costs, on {found.periods:,} periods from {found.first} to {found.last}. The factors "
        f"explain {percent(found.r_squared, 0)} of their variance. Intervals are from Newey-West errors. {source}."
    )
    return Section("Factors", [Table("Alpha and loadings", ["", "Estimate", "95% interval"], rows, caption, wide=True)])
