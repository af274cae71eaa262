"""Numbers in their usual spellings. The decimal mark is settled from the column, and then from the file."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.errors import InputError

_MISSING = r"[-–—.:?]*|n\.?/?[ad]\.?|nan|nat|null|none|nil|missing|<na>|#n/?[av].*|#[a-z/0]+[!?]|k\.? ?a\.?"
_CURRENCY = r"(?:US|CA|C|A|AU|HK|NZ|R)?[$€£¥₹₩]|USD|EUR|GB[PpX]|JPY|CHF|CAD|AUD|HKD|CNY|SEK|NOK|DKK|PLN|INR"
_FILLER = f"{_CURRENCY}|[%\\s'’\u00a0\u202f\u2009]"
_PLAIN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_FORMS = {
    ".": _PLAIN + r"|[-+]?[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3}(?:\.[0-9]*)?",
    ",": r"[-+]?(?:[0-9]+,?[0-9]*|,[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]*)?",
}
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_TYPED = r"-?\d\.\d{17}e[-+]\d+"  # how `grids.as_text` writes a cell that was a number already
_MULTIPLES = {"K": 1e3, "k": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}

_ONE_MISSING = re.compile(_MISSING, re.IGNORECASE)
_ONE_NUMBER = re.compile(rf"\(?[-−–]?(?:{_FORMS['.']}|{_FORMS[',']})[-KkMBT)]?", re.ASCII)


def is_missing(cell: str) -> bool:
    return bool(_ONE_MISSING.fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(_ONE_NUMBER.fullmatch(cell) or _ONE_NUMBER.fullmatch(re.sub(_FILLER, "", cell)))


def missing(cells: pd.Series) -> pd.Series:
    return cells.isna() if cells.dtype == float else cells.str.strip().str.fullmatch(_MISSING, case=False)


class Numbers(NamedTuple):
    values: dict[int, np.ndarray]
    percent: set[int]  # the columns whose cells carried a percent sign, which is dropped


class _Bare(NamedTuple):
    """A column's known cells, without signs of currency and the like."""

    text: pd.Series
    factor: np.ndarray
    votes: dict[str, int]  # cells that can only have this decimal mark
    unclear: pd.Series  # cells such as 1,234


def read_numbers(
    columns: Mapping[int, pd.Series], decimal: str | None, separator: str | None, place: Callable[[int, int], str]
) -> Numbers:
    """`place(row, column)` describes a cell for an error."""
    result = Numbers({}, set())
    bare = {key: _bare(cells) for key, cells in columns.items()}
    in_file = {mark for column in bare.values() for mark, count in column.votes.items() if count}
    for key, (text, factor, votes, unclear) in bare.items():
        marks = {decimal} if decimal else {max(votes, key=votes.__getitem__)} if any(votes.values()) else in_file
        if len(marks) != 1 and len(unclear):
            english = columns[key].str.contains("[$£]|GB").any()
            if not english and (separator == ";" or unclear.str.contains(",").any()):
                raise InputError(
                    f"{place(unclear.index[0], key)} may have a decimal mark or a thousands separator, and no other "
                    'cell settles it. Set decimal to "." or ",": under [data], or with --decimal.'
                )
        mark = next(iter(marks)) if len(marks) == 1 else "."
        typed = text.str.fullmatch(_TYPED) if separator is None else False
        if len(wrong := text.index[~(text.str.fullmatch(_FORMS[mark]) | typed)]):
            raise InputError(f"{place(wrong[0], key)} is not a number like the others. Correct it or leave it empty.")
        plain = text.str.replace("," if mark == "." else ".", "", regex=False).str.replace(",", ".", regex=False)
        values = (plain.mask(typed, text) if separator is None else plain).astype("float64[pyarrow]").astype(
            float
        ) * factor
        result.values[key] = values.reindex(columns[key].index).to_numpy()
        if columns[key].str.contains("%", regex=False).any():
            result.percent.add(key)
    return result


def _bare(cells: pd.Series) -> _Bare:
    text = cells[~missing(cells)]
    factor = np.ones(len(text))
    if text.str.contains(r"[^-+\d.,eE]|-$").any():
        factor = np.where(text.str.contains("GB[pX]"), 0.01, 1.0)
        text = text.str.replace(_FILLER, "", regex=True).str.replace("[−–]", "-", regex=True)
        text = text.str.replace(r"^\((.*)\)$|^([^-]*)-$", r"-\1\2", regex=True)
        if text.str.contains("[KkMBT]$").any():
            factor *= text.str[-1].map(_MULTIPLES).astype(float).fillna(1).to_numpy()
            text = text.str.replace("[KkMBT]$", "", regex=True)
    text = text.str.removeprefix("+")
    either = text.str.fullmatch(_EITHER)
    telling = text[~either & text.str.contains("[.,]") & ~text.str.fullmatch(_TYPED)]
    return _Bare(
        text, factor, {mark: int(telling.str.fullmatch(form).sum()) for mark, form in _FORMS.items()}, text[either]
    )
