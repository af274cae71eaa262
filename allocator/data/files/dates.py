"""Dates in their usual spellings. What one cell leaves open is settled from the whole column."""

import datetime
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from allocator.errors import InputError
from allocator.periods import exchange_day_shift

_MONTH_NAMES = (
    "january januar janvier enero janv ene jän",
    "february februar février febrero févr",
    "march märz mars marzo mär mrz",
    "april avril abril avr abr",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio juil",
    "august août agosto ago",
    "september septembre septiembre sept",
    "october oktober octobre octubre okt",
    "november novembre noviembre",
    "december dezember décembre diciembre dez déc dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in (names[:3], *names.split())}

_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_FRACTION = re.compile(r"-?\d*[.,]\d*(e[-+]\d+)?")
_CLOCK = re.compile(r"(?:t|,? +)(\d\d?):(\d\d)(?::\d\d(?:[.,]\d+)?)? *([ap]m)? *([a-z]{1,5})? *([+-]\d\d(?::?\d\d)?)?$")
UNIX_TIME = re.compile(r"\d{9,10}(\d{3}){0,3}")  # in seconds, or down to nanoseconds
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_SHAPES = [
    (re.compile(pattern), fields)
    for pattern, fields in {
        r"(\d{4})[-/. ] ?(\d\d?)[-/. ] ?(\d\d?)\.?": "ymd",
        r"(\d\d?)[-/ ](\d\d?)[-/ ](\d{4}|\d\d)": "aby",
        r"(\d\d?)\. ?(\d\d?)\. ?(\d{4}|\d\d)": "dmy",
        r"(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]*([^\W\d]+)\.?[-/, ]*(\d{4}|\d\d)": "dny",
        r"([^\W\d]+)\.?[-/ ]*(\d\d?)(?:st|nd|rd|th)?[-/,' ]+(\d{4}|\d\d)": "ndy",
        r"(\d{4})[-/ ]([^\W\d]+)[-/ ](\d\d?)": "ynd",
        r"(\d{4})[- ]?q([1-4])": "yq",
        r"q([1-4])[-/ ]*(\d{4})": "qy",
        r"(\d{4})-?w(\d\d)": "yw",
        r"(\d{4})(?:[-/]|[- ]?m)(\d\d?)": "ym",
        r"(\d\d?)[-/](\d{4})": "my",
        r"([^\W\d]+)\.?[-/,' ]*(\d{4}|\d\d)": "ny",
        r"(\d{4})[-/ ]([^\W\d]+)": "yn",
    }.items()
]
_DIGIT_SHAPES = [
    (re.compile(pattern), fields)
    for pattern, fields in {
        r"((?:1[6-9]|2[01])\d\d)([01]\d)([0-3]\d)": "ymd",
        r"((?:1[6-9]|2[01])\d\d)(0[1-9]|1[0-2])": "ym",
        r"((?:1[6-9]|2[01])\d\d)": "y",
    }.items()
]
_EXCEL_EPOCH, _UNIX_EPOCH = datetime.date(1899, 12, 30), datetime.date(1970, 1, 1)


class Spelling(NamedTuple):
    """One cell's fields. A period's label stands for its last day."""

    year: int  # below 100 if it has two digits
    month: int
    day: int
    months: int = 0  # the length of the period that is named; 0 for a day
    open_order: bool = False  # `month` and `day` are simply the first and second number
    minute: int = 0  # of the day
    utc: bool = False


def spelling(text: str, digits: bool = True, counts: bool = False) -> Spelling | None:
    """`digits` admits 2024, 202401 and 20240131; `counts` admits Excel's day numbers, Unix times and 2024.01."""
    if _ISO.fullmatch(text):  # nearly every cell is one of these two
        return Spelling(int(text[:4]), int(text[5:7]), int(text[8:]))
    if len(text) > 60 or (not counts and _FRACTION.fullmatch(text)):
        return None
    text, minute, utc = re.sub(r"(?<=^\d{8})\.0+$", "", text.strip().lower()), 0, False
    if ":" in text and (clock := _CLOCK.search(text)):
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "pm") if clock[3] else int(clock[1])
        minute, utc = 60 * hour + int(clock[2]), clock[4] in ("z", "utc", "gmt") or (clock[5] or "").startswith("+00")
        text = text[: clock.start()]
    text = _WEEKDAY.sub("", text)
    for pattern, fields in _SHAPES if not text.isdecimal() else _DIGIT_SHAPES if digits else []:
        if match := pattern.fullmatch(text):
            found = dict(zip(fields, match.groups(), strict=True))
            if "n" in found:
                if found["n"] not in _MONTHS:
                    return None
                found["m"] = _MONTHS[found.pop("n")]
            fields_found = _from_fields({key: int(value) for key, value in found.items()})
            return fields_found and fields_found._replace(minute=minute, utc=utc)
    return _from_number(text) if counts else None


def _from_number(text: str) -> Spelling | None:
    if UNIX_TIME.fullmatch(text):
        days, seconds = divmod(int(text) // 1000 ** ((len(text) - 9) // 3), 86_400)
        return Spelling(*(_UNIX_EPOCH + datetime.timedelta(days)).timetuple()[:3], minute=seconds // 60, utc=True)
    if not re.fullmatch(r"\d{4,5}([.,]\d+)?|\d\.\d+e\+0[34]", text):
        return None
    number = float(text.replace(",", "."))
    if 10_000 <= number < 70_000:
        return Spelling(*(_EXCEL_EPOCH + datetime.timedelta(int(number))).timetuple()[:3])
    year, month = divmod(round(100 * number), 100)  # 1990.1 is October
    is_month = 1600 <= year < 2200 and 1 <= month <= 12 and abs(100 * number - round(100 * number)) < 1e-6
    return Spelling(year, month, 1, 1) if is_month else None


def with_quarters_spelt(labels: list[str]) -> list[str]:
    """20224 is a quarter, and not Excel's day number in 1955, if all such numbers end in 1 to 4."""
    numbers = [label for label in labels if label.isdecimal()]
    if len(numbers) < 3 or not all(re.fullmatch(r"(1[89]|20)\d\d[1-4]", label) for label in numbers):
        return labels
    return [f"{label[:4]}Q{label[4]}" if label.isdecimal() else label for label in labels]


def _from_fields(found: dict[str, int]) -> Spelling | None:
    year = found["y"]
    if "a" in found:
        return Spelling(year, found["a"], found["b"], open_order=True)
    if "d" in found:
        return Spelling(year, found["m"], found["d"])
    if "w" in found:
        try:
            return Spelling(*datetime.date.fromisocalendar(year, found["w"], 5).timetuple()[:3])
        except ValueError:
            return None
    if "q" in found:
        return Spelling(year, 3 * found["q"], 1, 3)
    return Spelling(year, found["m"], 1, 1) if "m" in found else Spelling(year, 12, 1, 12)


def settle(spellings: Sequence[Spelling], day_first: bool | None, place: Callable[[int], str]) -> np.ndarray:
    """The dates of a column's distinct spellings, in the order in which they first appear."""
    year, month, day, months, open_order, minute, utc = np.fromiter(chain(*spellings), np.int64).reshape(-1, 7).T
    is_open = open_order > 0

    def reading(first_is_day: bool) -> np.ndarray:
        swap = is_open & first_is_day
        return _days(_full_years(year), np.where(swap, day, month), np.where(swap, month, day), months)

    readings = {order: reading(order) for order in ((False, True) if day_first is None else (day_first,))}
    valid = [days for days in readings.values() if not np.isnat(days).any()]
    if is_open.all() and year.max() < 100 and day_first is None and len(year) > 2:
        year_first = _days(_full_years(month), day, year, months)
        if not np.isnat(year_first).any() and all(2 * _path(year_first) < _path(days) for days in valid):
            valid = [year_first]
    if not valid:
        wrong = np.isnat(min(readings.values(), key=lambda days: np.isnat(days).sum())).argmax()
        mend = " Check day_first, and that all rows have day and month in one order." if is_open[wrong] else ""
        raise InputError(f"{place(int(wrong))} is not a date.{mend}")
    if len(valid) == 2 and (valid[0] != valid[1]).any():
        even = [days for days, other in (valid, valid[::-1]) if _in_even_months(days) and _in_bursts(other)]
        if not even:
            raise InputError(
                f"{place(int((valid[0] != valid[1]).argmax()))} may have the day or the month first, and no other row "
                "settles it. Set day_first to true or false: under [data], or with --day-first or --month-first."
            )
        valid = even
    days = valid[0]
    return days + exchange_day_shift(days.view(np.int64), minute / 60, bool(utc.all())) if minute.any() else days


def _full_years(year: np.ndarray) -> np.ndarray:
    """Two digits mean the latest such year that has begun, unless a run of years leads further back."""
    short, now = year < 100, datetime.date.today().year
    full = np.where(short, now - (now - year) % 100, year)
    if short.all() and np.abs(np.diff(run := np.unwrap(year, period=100))).max(initial=0) <= 1:
        return run + full[run.argmax()] - run.max()
    return full


def _days(year: np.ndarray, month: np.ndarray, day: np.ndarray, months: np.ndarray) -> np.ndarray:
    """NaT where there is no such day."""
    start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    last = (start + 1).astype("datetime64[D]") - 1
    days = np.where(months > 0, last, start.astype("datetime64[D]") + day - 1)
    return np.where(
        (month >= 1) & (month <= 12) & (day >= 1) & (days <= last) & (year >= 1000), days, np.datetime64("NaT")
    )


def _path(days: np.ndarray) -> int:
    return int(np.abs(np.diff(days.view(np.int64))).sum())


def _in_even_months(days: np.ndarray) -> bool:
    steps = np.diff(np.sort(days).astype("datetime64[M]").view(np.int64))
    return len(steps) >= 4 and steps.min() > 0 and bool(np.mean(steps == np.median(steps)) > 0.8)


def _in_bursts(days: np.ndarray) -> bool:
    """A few days in a row, and then nothing for most of a year."""
    gaps = np.diff(np.sort(days).view(np.int64))
    return bool(np.median(gaps) <= 3 and gaps.max() > 300)
