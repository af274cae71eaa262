"""What each lot cost, and when it was bought."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.data.files.dates import Spelling, settle
from allocator.data.files.numbers import is_number
from allocator.data.holdings import vocabulary
from allocator.data.holdings.dates import infer_day_first, parse_date, parse_spelling
from allocator.data.holdings.lines import Line
from allocator.errors import InputError

_CLEAR = math.log(3)  # by which one reading of a cost must be nearer to today's prices, on average


class StatedCost(NamedTuple):
    """A cost as the file gives it, where no gain can be computed from it."""

    amount: float
    meaning: str  # a key of `vocabulary.COSTS`
    currency: str


class Lot(NamedTuple):
    quantity: float
    cost: float = math.nan  # of a share, in the base currency
    acquired: pd.Timestamp | None = None
    stated_cost: StatedCost | None = None  # only if `cost` is NaN
    acquired_text: str = ""  # the file's text, if it does not give one definite date


class Priced(NamedTuple):
    line: Line
    quantity: float
    price: float  # ours; NaN if the line's cost is not in the base currency or gives no gain
    cost_currency: str = ""  # if that is not the base currency
    price_scale: float = 1.0  # see `Quote.price_scale`


class LotReader:
    """Reads the costs and dates of lots. All rows of one table are read the same way."""

    def __init__(self, lines: Iterable[Line], today: pd.Timestamp, day_first: bool | None) -> None:
        self.today = today
        self.notes: dict[str, None] = {}  # an ordered set
        texts_by_table = defaultdict(list)
        for line in lines:
            texts_by_table[line.file, line.table].append(line.acquired)
        self.day_first_by_table: Mapping[tuple[int, int], bool | None] = {
            table: infer_day_first(texts) if day_first is None else day_first for table, texts in texts_by_table.items()
        }

    def read_stated_lot(self, line: Line, quantity: float, cost_currency: str) -> Lot:
        """Return the lot as the file states it, without validating its cost or date."""
        day_first = self.day_first_by_table[line.file, line.table]
        date = parse_date(line.acquired, self.today, day_first)
        if date is not None and date > self.today:
            date = None
        fields = parse_spelling(line.acquired)
        is_definite = date is not None and fields is not None and not (fields.open_order and day_first is None)
        stated_cost = _read_stated_cost(line, quantity, cost_currency)
        return Lot(quantity, math.nan, date, stated_cost, "" if is_definite else line.acquired)

    def read_lots(self, rows: Sequence[Priced]) -> list[Lot]:
        """Return a lot for each of the strategy's `rows`. An invalid cost, or an invalid date beside one, raises."""
        lots = [self.read_stated_lot(row.line, row.quantity, row.cost_currency) for row in rows]
        indices_by_column = defaultdict(list)
        for index, row in enumerate(rows):
            if _has_cost(row):
                indices_by_column[row.line.file, row.line.table, row.line.cost_is].append(index)
        for (file, table, _), indices in indices_by_column.items():
            costed_rows = [rows[index] for index in indices]
            if (is_total := _is_total(costed_rows)) is None:
                self.notes[
                    f"{costed_rows[0].line.source}: the cost may be of a share or of the whole row, so no gains are "
                    'worked out. Head it "total cost" or "cost per share", or map it so in orders.columns.'
                ] = None
                continue
            dates = _acquired([row.line for row in costed_rows], self.today, self.day_first_by_table[file, table])
            for index, row, date in zip(indices, costed_rows, dates, strict=True):
                cost = row.line.cost.number / row.quantity if is_total else row.line.cost.number * row.price_scale
                lots[index] = Lot(row.quantity, cost, date, None, lots[index].acquired_text)
        if any(row.line.cost.known and row.cost_currency for row in rows):
            self.notes["No gain is worked out on a cost in another currency, since that takes the rate of its day."] = (
                None
            )
        return lots


def _read_stated_cost(line: Line, quantity: float, currency: str) -> StatedCost | None:
    """Return the cost of a share where the heading and `quantity` establish it, and else the cost as it stands."""
    if not line.cost.known:
        return None
    if "GBp" in line.cost.text or "GBX" in line.cost.text:  # the number is already converted to pounds
        currency = currency and "GBP"
    is_total = line.cost_is == "total" or (line.cost_is == "basis" and line.value.known)
    if is_total and abs(quantity) > 0 and not line.is_derivative:
        return StatedCost(abs(line.cost.number / quantity), "each", currency)
    return StatedCost(line.cost.number, "total" if is_total else line.cost_is, currency)


def _has_cost(row: Priced) -> bool:
    line = row.line
    if row.quantity <= 0 or math.isnan(row.price):
        return False
    if line.cost.number < 0 or (line.odd_cost and not vocabulary.NOT_KNOWN.fullmatch(line.odd_cost)):
        raise InputError(
            f'{line.place}: the cost of {line.symbol} is "{line.odd_cost or line.cost.text}", but it must be what was '
            "paid. Correct it, or leave it empty."
        )
    return line.cost.known


def _is_total(rows: Sequence[Priced]) -> bool | None:
    """None if the heading and the figures leave it open. A broker's cost basis is a total."""
    meaning = rows[0].line.cost_is
    if meaning in ("each", "total") or (meaning == "basis" and any(row.line.value.known for row in rows)):
        return meaning != "each"
    paid = [row for row in rows if row.line.cost.number > 0 and row.quantity != 1]
    if not paid:
        return True
    ratios = np.array([row.line.cost.number / row.price for row in paid])
    error_per_share = np.abs(np.log(ratios * [row.price_scale for row in paid])).mean()
    error_as_total = np.abs(np.log(ratios / [row.quantity for row in paid])).mean()
    lead = error_per_share - error_as_total
    return bool(lead > 0) if abs(lead) > _CLEAR else True if meaning == "basis" else None


def _acquired(lines: Sequence[Line], today: pd.Timestamp, day_first: bool | None) -> list[pd.Timestamp | None]:
    """Where day and month could be either way round, the later date counts, which never makes a gain long-term."""
    spelt: dict[str, tuple[Line, Spelling]] = {}
    for line in lines:
        text = line.acquired
        if fields := parse_spelling(text):
            spelt.setdefault(text, (line, fields))
        elif text and not is_number(text) and not vocabulary.NOT_KNOWN.fullmatch(text):
            raise InputError(f'{line.place}: {line.symbol} was acquired on "{text}", which is no date. Correct it.')
    if not spelt:
        return [None] * len(lines)
    firsts, spellings = zip(*spelt.values(), strict=True)
    readings, errors = [], []
    for order in (False, True) if day_first is None else (day_first,):
        try:
            days = pd.DatetimeIndex(settle(spellings, order, lambda i: f'{firsts[i].place}: "{firsts[i].acquired}"'))
        except InputError as error:
            errors.append(error)
            continue
        if days.max() > today:
            line = firsts[int(days.argmax())]
            late = f'{line.place}: {line.symbol} was acquired on "{line.acquired}", which is after {today:%Y-%m-%d}.'
            errors.insert(0, InputError(f"{late} Correct the date, or give the holdings of that day."))
        else:
            readings.append(days)
    if not readings:
        raise errors[0]
    dates = dict(zip(spelt, map(max, zip(*readings, strict=True)), strict=True))
    return [dates.get(line.acquired) for line in lines]
