"""Files in which one table follows another, as when two exports have been concatenated."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.data.files import dates
from allocator.data.files.grids import Grid
from allocator.data.files.layout import Layout, is_date_heading
from allocator.data.files.numbers import is_missing, is_number
from allocator.errors import InputError, listing


class MergedBody(NamedTuple):
    body: pd.DataFrame
    layout: Layout
    notes: list[str]


def merge_stacked_tables(body: pd.DataFrame, grid: Grid, layout: Layout) -> MergedBody:
    """Move the cells of each later table into the columns of the same name, and add the columns that are new.

    A table of yearly summaries, or a short list of other values such as dividends, is left out with a note. A table
    that may continue the first one under other names is refused.
    """
    has_text_only = all(body[index].dtype != float for index in layout.numeric)  # a header row would make them text
    headers = dict(_find_headers(body, grid, layout)) if has_text_only else {}
    if not any(headers.values()):
        return MergedBody(body, layout, [])

    names = [*layout.names, *[""] * (body.shape[1] - len(layout.names))]
    numeric, notes = list(layout.numeric), []
    first_table = body.iloc[: min(headers)]
    first_grains = _get_grains(first_table[layout.date], layout)
    parts = [first_table]
    for start, stop in pairwise([*headers, len(body)]):
        table, header, row_number = body.iloc[start + 1 : stop], headers[start], body.index[start] + 1
        if header is None:
            parts.append(table)
            continue
        date_index = _find_date_column(header, layout)
        grains = _get_grains(table[date_index], layout)
        if not grains:  # a footer
            parts.append(body.iloc[start:stop])
            continue

        indices = {name.casefold(): index for index, name in enumerate(names) if name and index != layout.date}
        own_names = {index: name for index, name in enumerate(header) if name and index != date_index}
        own_keys = {name.casefold() for name in own_names.values()}
        is_subset = own_keys <= indices.keys() or indices.keys() <= own_keys
        is_disjoint = own_keys.isdisjoint(indices)
        has_same_dates = len(grains.keys() & first_grains.keys()) > len(grains) / 2
        is_short_list = is_disjoint and (len(grains) == 1 or (has_same_dates and len(grains) < len(first_grains) / 2))
        if is_short_list or min(grains.values()) > max(first_grains.values(), default=0):
            notes.append(f"{grid.source}: another table starts at row {row_number}, and is left out.")
            continue
        has_unique_names = len(own_keys) == len(own_names) and layout.symbols is None and any(layout.names)
        if not (has_unique_names and (is_subset or has_same_dates)):
            raise InputError(
                f"{grid.source}, row {row_number}: another table starts here, with the columns "
                f"{listing(own_names.values())}, which cannot be matched with those above. If it continues them, give "
                "it the same headings. Otherwise save each table as a file of its own."
            )
        targets = {date_index: layout.date}
        for index, name in own_names.items():
            if name.casefold() not in indices:
                indices[name.casefold()] = len(names)
                numeric.append(len(names))
                names.append(name)
            targets[index] = indices[name.casefold()]
        parts.append(table[list(targets)].rename(columns=targets))
    merged = pd.concat(parts).reindex(columns=range(len(names))).fillna("").astype(str)
    return MergedBody(merged, layout._replace(names=names, numeric=numeric), notes)


def validate_separators(grid: Grid, skipped_rows: Mapping[int, str]) -> None:
    """Refuse rows of data that were skipped because they have another separator. `skipped_rows` has first cells."""
    data_rows = []
    for row, text in skipped_rows.items():
        label, *cells = re.split(r"[,;\t|]", text)
        if any(map(is_number, cells)) and dates.spelling(label.strip()):
            data_rows.append(row)
    if len(data_rows) > 1:
        raise InputError(
            f"{grid.source}, row {data_rows[0] + 1}: {len(data_rows)} rows from here on have another separator than "
            "the rest. Use one separator throughout, or save each table as a file of its own."
        )


def _find_headers(body: pd.DataFrame, grid: Grid, layout: Layout) -> Iterator[tuple[int, list[str] | None]]:
    """Yield the position of each header row in `body`, with its cells; with None if it repeats the first header."""
    first_header_rows = [_strip_row(row) for row in grid.top[: layout.first]]
    known_names = {name.casefold() for name in layout.names if name}
    dated_labels = _get_grains(body[layout.date], layout)
    positions = np.flatnonzero(~body[layout.date].isin(list(dated_labels)))
    last_position, is_last_new = -2, False
    for position, row in zip(positions, body.iloc[positions].to_numpy(dtype=object), strict=True):
        cells = [cell.strip() for cell in map(str, row)]
        label, headings = cells[layout.date], [cells[i] for i in layout.numeric if not is_missing(cells[i])]
        if not headings or label.startswith("#") or any(map(is_number, headings)):
            continue
        has_known_name = is_date_heading(label) or any(cell.casefold() in known_names for cell in cells)
        is_units_row = position == last_position + 1 and is_last_new and not has_known_name
        if not is_units_row and (has_known_name or 2 * len(headings) > len(layout.numeric)):
            is_repeat = _strip_row(cells) in first_header_rows
            if not (is_repeat and is_last_new and position == last_position + 1):
                yield int(position), None if is_repeat else cells
                is_last_new = not is_repeat
            last_position = int(position)


def _strip_row(cells: list[str]) -> list[str]:
    """Return `cells` without the empty ones at their end, and without a byte order mark."""
    last = max((index for index, cell in enumerate(cells) if cell), default=-1)
    return [cell.removeprefix("\ufeff") for cell in cells[: last + 1]]


def _find_date_column(header: list[str], layout: Layout) -> int:
    date_name = layout.names[layout.date].casefold()
    return next((i for i, name in enumerate(header) if date_name and name.casefold() == date_name), layout.date)


def _get_grains(labels: pd.Series, layout: Layout) -> dict[str, int]:
    """Return, for each distinct label that is a date, the number of months that it spans; 0 for a day."""
    distinct = labels.unique().tolist()
    spellings = (
        dates.spelling(text, counts=layout.dates_may_be_counts) for text in dates.with_quarters_spelt(distinct)
    )
    return {label: spelling.months for label, spelling in zip(distinct, spellings, strict=True) if spelling}
