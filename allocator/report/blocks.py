"""The parts that every page is made of. Text in them is escaped when the page is rendered."""

from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from allocator.report.rendering import rendered

MOST_UNFOLDED = 40  # rows of a table of positions


class Cell(NamedTuple):
    text: str
    detail: str = ""  # a smaller second line
    shade: str = ""  # a CSS colour


class Table(NamedTuple):
    """The first column names the rows."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    wide: bool = False
    folded: bool = False
    prose: bool = False  # cells are sentences, not numbers

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]


class Readout(NamedTuple):
    """What a chart shows under the pointer."""

    places: Sequence[float]  # in percent of its width
    labels: Sequence[str]
    rows: Sequence[tuple[str, str, Sequence[str]]]  # a name, a colour, and the value at each place


class Chart(NamedTuple):
    title: str
    shapes: str  # SVG, drawn from numbers only; users' names stand in the legend
    x_marks: Sequence[tuple[float, str]]  # the place in percent, and the label
    y_marks: Sequence[tuple[float, str]]
    x_label: str
    readout: Readout
    legend: Sequence[tuple[str, str]] = ()  # name and colour
    caption: str = ""
    wide: bool = False


class Positions(NamedTuple):
    """Holdings and trades to look up by date. A date's list alternates a place in `names` with basis points."""

    title: str
    names: Sequence[str]
    dates: Sequence[str]
    held: Sequence[Sequence[int]]
    traded: Sequence[Sequence[int]]
    traded_label: str  # which the date of the last trades follows
    caption: str


class Notes(NamedTuple):
    title: str
    items: Sequence[str]


Block = Table | Chart | Positions | Notes


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


class Verdict(NamedTuple):
    headline: str
    reasons: Sequence[str] = ()


class Page(NamedTuple):
    title: str
    subtitle: str
    verdict: Verdict | None
    sections: Sequence[Section] = ()
    tested: str = ""  # what was tested, and against what

    def html(self) -> str:
        """One file that loads nothing from outside."""
        return rendered(self)


class Shown:
    """A result that a notebook displays as its `page`, in a frame that keeps its styles to itself."""

    def _repr_html_(self: Any) -> str:
        style = "width:100%;height:900px;border:0"
        return f'<iframe sandbox="allow-scripts" srcdoc="{escape(self.page.html())}" style="{style}"></iframe>'
