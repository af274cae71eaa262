"""Charts, as shapes for an SVG that stretches to any size. Their text is the page's own, so it never shrinks."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from allocator.report import axes
from allocator.report.axes import Axis, Format
from allocator.report.blocks import Chart, Readout
from allocator.report.formats import DASH, money

# Each is a variable of the style sheet, which has a light and a dark value for it.
TRACK_COLOURS = ("blue", "grey", "orange", "green", "purple", "red", "sky", "brown", "pink", "olive")
ASSET_COLOURS = ("blue", "orange", "green", "red", "purple", "sky", "brown", "pink", "olive")
_SIDE = 2000  # of the SVG's square
_MOST_POINTS = 400

_PERCENT: Format = "{:z,.1%}".format
_SCALES: dict[str, tuple[Format, Format]] = {  # how ticks and exact values are written
    "plain": (axes.plain, "{:z,.2f}".format),
    "percent": (axes.share, _PERCENT),
    "share": (axes.share, _PERCENT),
    "money": (axes.short_money, money),
    "growth": (axes.short_money, money),
}


class _Plot:
    """Collects shapes, of which later ones lie on top."""

    def __init__(self, x: Axis, y: Axis) -> None:
        self.x, self.y, self.shapes = x, y, list[str]()

    def _points(self, x: Any, y: Any) -> list[str]:
        across, up = (np.rint(_SIDE * place.clip(-50, 50)).astype(int) for place in (self.x.place(x), self.y.place(y)))
        return [f"{a} {b}" for a, b in zip(across.tolist(), (_SIDE - up).tolist(), strict=True)]

    def _stroke(self, path: str, colour: str, width: float, opacity: float) -> None:
        self.shapes.append(f'<path d="{path}" style="stroke:var(--{colour});stroke-width:{width};opacity:{opacity}"/>')

    def line(self, x: Any, y: Any, colour: str, width: float = 1.2, opacity: float = 1.0) -> None:
        known = np.isfinite(np.asarray(y, dtype=float))
        if points := self._points(np.asarray(x)[known], np.asarray(y)[known]):
            self._stroke(f"M{' '.join(points)}h0", colour, width, opacity)

    def dots(self, x: Any, y: Any, colour: str, width: float, opacity: float = 1.0) -> None:
        self._stroke("".join(f"M{point}h0" for point in self._points(x, y)), colour, width, opacity)

    def area(self, x: Any, y: Any, colour: str, opacity: float = 1.0) -> None:
        path = " ".join(self._points(x, y))
        self.shapes.append(f'<path d="M{path}z" style="fill:var(--{colour});opacity:{opacity}"/>')

    def bars(self, left: np.ndarray, width: Any, heights: np.ndarray, colour: str) -> None:
        x, y = np.c_[left, left, left + width, left + width], np.c_[0 * heights, heights, heights, 0 * heights]
        self.area(x.ravel(), y.ravel(), colour)

    def readout(self, x: Any, labels: Iterable[str], rows: Iterable[tuple[str, str, Any]], show: Format) -> Readout:
        """`rows` are a name, a colour, and a value for each of `x`."""
        shown = [
            (name, colour, [show(value) if value == value else DASH for value in np.asarray(values, float).tolist()])
            for name, colour, values in rows
        ]
        return Readout(np.round(100 * self.x.place(x), 2).tolist(), list(labels), shown)

    def chart(
        self, title: str, legend: Sequence[tuple[str, str]], readout: Readout, caption: str = "", x_label: str = ""
    ) -> Chart:
        return Chart(title, "".join(self.shapes), self.x.marks(), self.y.marks(), x_label, readout, legend, caption)


def _thinned(values: np.ndarray) -> np.ndarray:
    """About twice _MOST_POINTS places at most: the ends, and each stretch's highest and lowest."""
    size = len(values) // _MOST_POINTS + 1
    if size < 3:
        return np.arange(len(values))
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    starts = np.arange(len(stretches)) * size
    return np.unique(np.r_[0, starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1), len(values) - 1])


def _evenly(count: int, also: Iterable[int] = ()) -> np.ndarray:
    return np.unique(np.array([*range(0, count, count // _MOST_POINTS + 1), count - 1, *also], dtype=int))


def _named(table: pd.DataFrame) -> list[tuple[str, str]]:
    return [(str(name), TRACK_COLOURS[place % len(TRACK_COLOURS)]) for place, name in enumerate(table)]


def lines(title: str, table: pd.DataFrame, scale: str = "plain", caption: str = "", fill: bool = False) -> Chart:
    """A line per column, the first on top. `scale` is plain, percent, share (0 to 100%), money or growth."""
    (tick, exact), legend, dates = _SCALES[scale], _named(table), pd.DatetimeIndex(table.index)
    values, x = table.to_numpy(dtype=float), axes.days(dates)
    known = values[np.isfinite(values)]
    y = axes.linear(np.r_[known, {"share": [0, 1], "money": [0]}.get(scale, [])], tick)
    if scale == "growth" and known.size and known.max() > 4 * known.min() > 0:
        y, caption = axes.logarithmic(known.min(), known.max(), tick), f"{caption} Logarithmic scale.".strip()
    plot, extremes = _Plot(axes.calendar(dates), y), []
    for place, (_, colour) in reversed(list(enumerate(legend))):
        if len(rows := np.flatnonzero(np.isfinite(values[:, place]))):
            rows = rows[_thinned(values[rows, place])]
            drawn = values[rows, place]
            extremes += [rows[drawn.argmin()], rows[drawn.argmax()]]
            if fill and not place:
                plot.area(np.r_[x[rows[0]], x[rows], x[rows[-1]]], np.r_[0, drawn, 0], colour, 0.15)
            plot.line(x[rows], drawn, colour, 1.2 if place else 1.9)
    rows = _evenly(len(dates), extremes)
    columns = [(*named, column) for named, column in zip(legend, values[rows].T, strict=True)]
    return plot.chart(title, legend, plot.readout(x[rows], dates[rows].strftime("%Y-%m-%d"), columns, exact), caption)


def stacked(title: str, weights: pd.DataFrame, caption: str = "") -> Chart:
    """Weights over time, shorts below the axis; the smaller of many assets are summed."""
    weights = weights.iloc[_evenly(len(weights))]
    size = weights.abs().mean().sort_values(ascending=False, kind="stable")
    named, others = size.index[: len(ASSET_COLOURS)], size.index[len(ASSET_COLOURS) :]
    layers = [(str(name), colour, [name]) for name, colour in zip(named, ASSET_COLOURS, strict=False)]
    layers += [(f"{len(others)} more", "faint", list(others))] if len(others) else []
    longs, shorts = (
        np.array([side[names].sum(axis=1) for *_, names in layers])
        for side in (weights.clip(lower=0), weights.clip(upper=0))
    )
    dates = pd.DatetimeIndex(weights.index)
    x, reach = axes.days(dates), [0, 1, longs.sum(axis=0).max(), shorts.sum(axis=0).min()]
    plot = _Plot(axes.calendar(dates), axes.linear(reach, axes.share, margin=0))
    for side in (longs, shorts):
        for top, (_, colour, _) in zip(side.cumsum(axis=0)[::-1], layers[::-1], strict=True):
            if top.any():
                plot.area(np.r_[x[0], np.repeat(x, 2)[1:], x[-1], x[-1]], np.r_[0, np.repeat(top, 2), 0], colour)
    rows = [(name, colour, net) for (name, colour, _), net in zip(layers, longs + shorts, strict=True)]
    readout = plot.readout(x, dates.strftime("%Y-%m-%d"), [*rows, ("Cash", "", 1 - weights.sum(axis=1))], _PERCENT)
    return plot.chart(title, [(name, colour) for name, colour, _ in layers], readout, caption)


def bars(title: str, table: pd.DataFrame, caption: str = "") -> Chart:
    """Fractions by year, a bar per column."""
    legend, years, values = _named(table), table.index.to_numpy(), table.to_numpy(dtype=float)
    x = axes.linear([years.min() - 0.5, years.max() + 0.5], "{:.0f}".format, margin=0, whole=True)
    plot, width = _Plot(x, axes.linear(np.r_[values.ravel(), 0], axes.share)), 0.8 / len(legend)
    for place, (_, colour) in enumerate(legend):
        plot.bars(years - 0.4 + place * width, width, np.nan_to_num(values[:, place]), colour)
    rows = [(*named, column) for named, column in zip(legend, values.T, strict=True)]
    return plot.chart(title, legend, plot.readout(years, map(str, years), rows, _PERCENT), caption)


def scatter(title: str, x: np.ndarray, y: np.ndarray, labels: tuple[str, str], caption: str = "") -> Chart:
    """Fractions against fractions, with the mean of y in each tenth of x."""
    order = np.argsort(x, kind="stable")
    tenths, shown = np.array_split(order, min(10, len(order))), order[:: len(order) // 600 + 1]
    across, up = ([values[part].mean() for part in tenths] for values in (x, y))
    plot = _Plot(axes.linear([*x[shown], *across], axes.share), axes.linear([*y[shown], *up, 0], axes.share))
    plot.dots(x[shown], y[shown], "blue", 4 if len(x) > 200 else 6, 0.4)
    plot.line(across, up, "orange", 1.9)
    plot.dots(across, up, "orange", 5)
    rows = [(f"Mean {labels[0].lower()}", "", across), (f"Mean {labels[1].lower()}", "orange", up)]
    readout = plot.readout(across, (f"Tenth {n + 1}" for n in range(len(tenths))), rows, "{:z,.2%}".format)
    return plot.chart(title, [(labels[1], "blue"), ("Mean in each tenth", "orange")], readout, caption, labels[0])


def histogram(
    title: str, values: Sequence[float], mark: float, labels: tuple[str, str, str], caption: str = ""
) -> Chart:
    """The spread of `values` with a line at `mark`; `labels` name the axis, the values and the mark."""
    x = axes.linear([*values, mark], margin=0.05)
    counts, edges = np.histogram(values, min(25, len(values) + 4), (x.low, x.high))
    plot = _Plot(x, axes.linear([0, 1.05 * counts.max()], margin=0, whole=True))
    plot.bars(edges[:-1], np.diff(edges), counts, "faint")
    plot.line([mark, mark], [0, plot.y.high], "blue", 2.5)
    spans = (f"{low:z.3f} to {high:z.3f}" for low, high in pairwise(edges))
    readout = plot.readout((edges[1:] + edges[:-1]) / 2, spans, [(labels[1], "faint", counts)], axes.plain)
    return plot.chart(title, [(labels[1], "faint"), (labels[2], "blue")], readout, caption, labels[0])


def _years_ahead(years: int, top: float) -> _Plot:
    return _Plot(axes.linear([0, years], margin=0, whole=True), axes.linear([0, 1.05 * top], axes.short_money, 0))


def _by_year(plot: _Plot, years: np.ndarray, rows: Iterable[tuple[str, str, Any]]) -> Readout:
    return plot.readout(years, (f"Year {year}" for year in years), rows, money)


def fan(title: str, bands: np.ndarray, top: float) -> Chart:
    """Money by year, up to `top`. `bands` are the 5th, 25th, 50th, 75th and 95th percentiles."""
    legend = [("Median", "blue"), ("Half of the paths", "band"), ("Nine in ten", "wide-band")]
    years = np.arange(bands.shape[1])
    plot = _years_ahead(years[-1], top)
    for edge, (_, colour) in enumerate(legend[:0:-1]):
        plot.area(np.r_[years, years[::-1]], np.r_[bands[edge], bands[-1 - edge, ::-1]], colour)
    plot.line(years, bands[2], "blue", 2.1)
    names = "95% stay below", "75% stay below", "Median", "25% stay below", "5% stay below"
    rows = zip(names, ("wide-band", "band", "blue", "band", "wide-band"), bands[::-1], strict=True)
    caption = "The best paths leave the chart." if bands.max() > 1.05 * top else ""
    return plot.chart(title, legend, _by_year(plot, years, rows), caption, "Years")


def paths(title: str, values: np.ndarray, failed: np.ndarray, top: float) -> Chart:
    """Money by year, a line for each column."""
    years = np.arange(len(values))
    plot = _years_ahead(years[-1], top)
    for path, ran_out in zip(values.T, failed, strict=True):
        plot.line(years, path, "red" if ran_out else "blue", 1, 0.5)
    rows = [("Highest", "", np.fmax.reduce(values, axis=1)), ("Lowest", "", np.fmin.reduce(values, axis=1))]
    legend = [("Paying", "blue"), ("Ran out", "red")] if failed.any() else []
    return plot.chart(title, legend, _by_year(plot, years, rows), "A line ends where the data does.", "Years")
