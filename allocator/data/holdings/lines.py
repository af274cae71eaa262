"""The rows of a holdings file, each with what its columns make of it."""

import math
from collections.abc import Mapping
from typing import NamedTuple


class Figure(NamedTuple):
    """A cell of quantity, price, value or cost."""

    text: str = ""
    currency: str = ""  # a code or a sign, in the cell or its heading
    number: float = math.nan

    @property
    def known(self) -> bool:
        return not math.isnan(self.number)


NO_FIGURE = Figure()


class Line(NamedTuple):
    source: str
    row: int
    table: int  # counts the file's tables
    symbol: str
    identifiers: tuple[str, ...]  # ISIN and the like
    names: tuple[str, ...]
    quantity: Figure
    price: Figure
    value: Figure
    only_figure: Figure  # the row's number if it has just one, wherever that stands
    cost: Figure
    cost_is: str  # a key of `vocabulary.COSTS`
    odd_cost: str  # what stands there, if that is no number
    acquired: str
    is_detail: bool  # a lot of a position that has a row of its own
    is_lot_export: bool  # such a lot, in a file of its own
    currency: str
    date: str  # of the snapshot
    price_date: str  # if the price has a date of its own
    accounts: Mapping[str, str]  # by heading
    hinted_accounts: tuple[str, ...]  # notes or classes that are only the name of a kind of account
    sign: int  # 1 or -1 where a side is stated, and else 0
    is_derivative: bool
    contract: tuple[str, ...]  # its type and terms
    is_dated_lot: bool
    has_ticker: bool  # False if the file only names its securities
    sums_currencies: bool
    traits: tuple[str, ...]  # what lots of one security have in common
    notes: tuple[str, ...]
    vague_heading: str  # of the quantity, if that may be shares or money
    unknown_heading: str  # of a column that was passed over
    doubt: str  # why the row cannot be taken for shares, should it be the strategy's
    file: int  # counts the files
    origin: str  # the name of its account, if nothing in the file gives one
    price_heading: str

    @property
    def place(self) -> str:
        return f"{self.source}, row {self.row}"

    @property
    def sheet(self) -> str:
        return self.source.partition(', sheet "')[2].removesuffix('"')

    @property
    def has_figures(self) -> bool:
        return any(figure.known for figure in (self.quantity, self.price, self.value, self.only_figure))

    @property
    def stated_currency(self) -> str:
        """Of the security; its value may be shown in the account's."""
        return self.currency or self.price.currency


class HoldingsRows(NamedTuple):
    """The rows of all holdings files."""

    lines: list[Line]
    skipped: list[str]  # descriptions of the rows and sheets that are not read as positions
