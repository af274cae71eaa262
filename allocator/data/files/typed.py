"""The records of a frame whose index is its dates. Its labels are names, and its types say what is a number."""

import numpy as np
import pandas as pd

from allocator.data.files.dates import spelling
from allocator.data.files.grids import as_text
from allocator.data.files.layout import FIELDS, Layout, holds_symbols, is_date_heading, is_symbol_heading, word
from allocator.data.files.numbers import is_number
from allocator.data.files.records import Records, without_sentinels
from allocator.data.files.releases import is_release_heading, validate_release_dates
from allocator.errors import InputError
from allocator.frames import exchange_days, floats, typed_dates


def typed_records(frame: pd.DataFrame, source: str) -> tuple[Records, Layout] | None:
    """None if a column spells its numbers or release dates as text, and so has to be read like a file."""
    if frame.index.hasnans:
        raise InputError(f"{source} has a row without a date. Fill it in, or drop the row.")
    dates = exchange_days(pd.DatetimeIndex(frame.index)).normalize().as_unit("us").rename("date")
    names, symbols = _labels(frame.columns)
    numbers, texts = {}, {}
    for place, (_, column) in enumerate(frame.items(), start=1):  # the dates are column 0
        kind = pd.api.types.infer_dtype(column)
        if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
            values = floats(column, names[place])
            if is_symbol_heading(names[place]) and holds_symbols(
                names[place], (values % 1 == 0).all(), dates.has_duplicates
            ):
                texts[place] = pd.Series(list(map(as_text, values)), dtype=str)
            elif np.isinf(values).any():
                raise InputError(
                    f"{source}, {dates[np.isinf(values).argmax()]:%Y-%m-%d}: {names[place]} is not finite."
                )
            else:
                numbers[place] = values
        elif kind in ("datetime64", "datetime", "date", "period"):
            own = typed_dates(column.dropna())
            if own is not None and is_release_heading(names[place]) and not is_release_heading(str(frame.index.name)):
                row_dates = pd.Series(dates[column.notna()])
                validate_release_dates(source, names[place], pd.Series(own.normalize()), row_dates)
            amid = numbers and place < frame.shape[1] and is_date_heading(names[place])
            if (
                amid
                and own is not None
                and own.is_unique
                and len(own) > 0.8 * len(dates)
                and not own.normalize().equals(dates)
            ):
                raise InputError(
                    f"{source} has other dates under {names[place]}, so there seem to be two tables side by side. Pass "
                    "each on its own, in a list; or if there is only one, drop that column."
                )
        else:
            cells = pd.Series(list(map(as_text, column)), dtype=str).str.strip()
            sample = cells[cells != ""].iloc[:50]
            if 2 * sum(map(is_number, sample)) > len(sample) and not holds_symbols(
                names[place], True, dates.has_duplicates
            ):
                return None
            if is_release_heading(names[place]) and len(sample) and all(map(spelling, sample)):
                return None
            texts[place] = cells
    notes = without_sentinels(numbers, names, source)
    rows = np.arange(len(dates)) + frame.columns.nlevels + 1  # as if it were saved
    return Records(dates, rows, numbers, set(), texts, notes), Layout(0, 0, names, symbols, [*numbers], False)


def _labels(columns: pd.Index) -> tuple[list[str], list[str] | None]:
    """Each column's name; and its symbol, if one of two levels holds fields such as Close."""
    levels = [["", *map(as_text, columns.get_level_values(level))] for level in range(columns.nlevels)]
    fields = [2 * sum(word(label) in FIELDS for label in level) > len(columns) for level in levels]
    if len(levels) == 2 and fields[0] != fields[1]:
        return levels[fields.index(True)], levels[fields.index(False)]
    last = levels[-1]
    if len(set(last)) == len(last):
        return last, None
    return [" ".join(labels).strip() for labels in zip(*levels, strict=True)], None
