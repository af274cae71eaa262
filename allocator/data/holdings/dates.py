"""The dates in a holdings file: of a lot's purchase, of a price, and of the export."""

import re
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd

from allocator.data.files.dates import Spelling, settle, spelling
from allocator.errors import InputError

_TIME_SUFFIX = re.compile(r"(?<=\d)(;[\d:]+.*|,? +\d{6})$")  # as in Interactive Brokers' 20201030;153946


@lru_cache(maxsize=20_000)
def parse_spelling(text: str) -> Spelling | None:
    """Return the date fields in `text` without its time of day, or None if it is not a date."""
    text = _TIME_SUFFIX.sub("", text)
    fields = spelling(text, digits=len(text) in (4, 8), counts=len(text) == 5 and text.isdecimal())
    return fields and fields._replace(minute=0)


def infer_day_first(texts: Iterable[str]) -> bool | None:
    """Return whether the day precedes the month in `texts`, or None if they do not settle it."""
    ambiguous = [fields for fields in map(parse_spelling, set(texts)) if fields and fields.open_order]
    orders = {fields.month > 12 for fields in ambiguous if (fields.month > 12) != (fields.day > 12)}
    return orders.pop() if len(orders) == 1 else None


@lru_cache(maxsize=20_000)
def parse_date(text: str, today: pd.Timestamp, day_first: bool | None) -> pd.Timestamp | None:
    """Return the latest reading of `text` up to `today`, or else the earliest after it. None if it is not a date."""
    if (fields := parse_spelling(text)) is None:
        return None
    readings = []
    if fields.year >= 1700 and not (fields.open_order or fields.months):  # the fast path for most dates
        try:
            return pd.Timestamp(fields.year, fields.month, fields.day)
        except ValueError:
            return None
    for order in (False, True) if day_first is None and fields.open_order else (bool(day_first),):
        try:
            readings.append(pd.Timestamp(settle([fields], order, str)[0]))
        except InputError:
            continue
    return max((date for date in readings if date <= today), default=min(readings, default=None))
