"""How measures are named and printed, on pages and in the terminal."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from allocator.report.blocks import Cell, Table

DASH = "–"
LEVEL = 0.05  # of the tests

_NOISE = 1e-9  # a value, or a difference, that is only rounding error
_MOST_EXTRA = 3  # digits


def number(value: float, digits: int = 2, extra: int = 0) -> str:
    return _rounded(value, digits + extra, "f")


def percent(value: float, digits: int = 1, extra: int = 0) -> str:
    return _rounded(value, digits + extra, "%")


def money(value: float) -> str:
    """Without cents, unless they are much of it."""
    return f"{value:z,.{2 if 0.005 <= abs(value) < 100 else 0}f}" if math.isfinite(value) else DASH


def quantity(count: float) -> str:
    return number(count, 8).rstrip("0").rstrip(".")


def _rounded(value: float, digits: int, kind: str) -> str:
    """A value that would round to 0 gets more digits, and failing that shows its sign."""
    if not math.isfinite(value):
        return DASH
    if abs(value) < _NOISE:
        return f"{0:.{digits}{kind}}"
    texts = (f"{value:,.{digits + extra}{kind}}" for extra in range(_MOST_EXTRA + 1))
    return next((text for text in texts if re.search("[1-9]", text)), f"{value:+.{digits}{kind}}")


fine_percent, whole_percent = partial(percent, digits=2), partial(percent, digits=0)


def apart(show: Callable[..., str], values: Iterable[float], first: int | None = None) -> list[str]:
    """Values to be compared, with as many more digits as it takes for all, or the `first` few, to look different.

    A difference that `_MOST_EXTRA` more digits do not show is ignored.
    """
    values = list(values)
    known = sorted(value for value in values[:first] if math.isfinite(value))
    pairs = [(a, b) for a, b in pairwise(known) if b - a > _NOISE * max(abs(a), 1)]
    pairs = [(a, b) for a, b in pairs if show(a, extra=_MOST_EXTRA) != show(b, extra=_MOST_EXTRA)]
    extra = next(n for n in range(_MOST_EXTRA + 1) if all(show(a, extra=n) != show(b, extra=n) for a, b in pairs))
    return [show(value, extra=extra) for value in values]


def span(show: Callable[..., str], interval: tuple[float, float]) -> str:
    return " to ".join(apart(show, interval)) if math.isfinite(interval[0]) else DASH


def p_value(value: float) -> str:
    """One just above the tests' level never looks equal to it."""
    return "< 0.001" if value < 0.001 else apart(partial(number, digits=3), [value, LEVEL])[0]


class Measure(NamedTuple):
    label: str
    show: Callable[..., str]
    meaning: str


MEASURES = {
    "hit_rate": Measure(
        "Hit rate",
        percent,
        "Share of forecasts on the right side; holding counts as always forecasting a rise.",
    ),
    "realized_potential": Measure(
        "Realized potential",
        percent,
        "Summed outcomes on the forecast side, as a share of what perfect foresight gets.",
    ),
    "annualized_return": Measure("Annualized return", percent, "Compounded yearly growth of wealth."),
    "money_weighted_return": Measure(
        "Money-weighted return", percent, "The yearly rate at which the start and the flows grew to the final value."
    ),
    "max_drawdown": Measure("Maximum drawdown", percent, "Largest fall from a peak of wealth, its start included."),
    "volatility": Measure("Volatility", percent, "Yearly standard deviation of returns."),
    "sharpe_ratio": Measure("Sharpe ratio", number, "Yearly mean return over cash, divided by its standard deviation."),
    "turnover": Measure(
        "Turnover a year", whole_percent, "Purchases plus sales as a share of wealth, the first included."
    ),
    "average_yearly_profit": Measure(
        "Average yearly profit",
        percent,
        "Mean outcome on the forecast side, scaled to a year, without costs or compounding.",
    ),
    "out_of_sample_r2": Measure(
        "Out-of-sample R²", fine_percent, "Share of the {prior}'s squared error that the forecasts removed."
    ),
    "sortino_ratio": Measure("Sortino ratio", number, "Like the Sharpe ratio, but only shortfalls count as risk."),
    "calmar_ratio": Measure("Calmar ratio", number, "Annualized return over maximum drawdown."),
    "value_at_risk": Measure("VaR, 95%", fine_percent, "The one-period loss that one period in twenty exceeded."),
    "expected_shortfall": Measure("CVaR, 95%", fine_percent, "The mean loss in the worst twentieth of periods."),
    "alpha": Measure("Alpha", percent, "Yearly return over cash that the benchmark does not explain."),
    "beta": Measure("Beta", number, "Slope of returns over cash on the benchmark's."),
}
HEADLINE = ("hit_rate", "realized_potential", "annualized_return", "max_drawdown")
SUMMARY = (*HEADLINE, "volatility", "sharpe_ratio", "turnover")

TRACKS = {
    "strategy": "Strategy",
    "benchmark": "Benchmark",
    "buy_and_hold": "Buy and hold",
    "historical_mean": "Historical mean",
    "prior": "Prior",
    "equal_weights": "Equal weights",
}


def measure_table(
    title: str,
    measures: Mapping[str, Mapping[str, float]],
    keys: Iterable[str],
    intervals: Mapping[str, tuple[float, float]] | None = None,
    caption: str = "",
    wide: bool = False,
    prior: str = "",
) -> Table:
    """A row per measure and a column per track; `intervals` belong to the first, and its rival is the second."""
    rows: list[list[str | Cell]] = []
    for key in keys:
        label, show, meaning = MEASURES[key]
        first, *others = apart(show, (values.get(key, math.nan) for values in measures.values()), first=2)
        low, high = (intervals or {}).get(key, (math.nan, math.nan))
        rows.append(
            [
                Cell(label, meaning.format(prior=prior)),
                Cell(first, span(show, (low, high)) if math.isfinite(low) else ""),
                *others,
            ]
        )
    if any(DASH in (row[1][0], *row[2:]) for row in rows):
        caption = f"{caption} A dash stands for a measure that is undefined.".strip()
    return Table(title, ["", *measures], rows, caption, wide)
