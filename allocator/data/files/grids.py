"""A file of any format as a grid of cells."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from allocator.data.settings import ReadSettings
from allocator.errors import InputError, suggestion

MOST_MEGABYTES = 500
MOST_WORKBOOK_MEGABYTES = 50
MOST_COLUMNS = 20_000
MOST_CELLS = 100_000_000
TOP_ROWS = 200  # where the layout is read from
_TOP_BYTES = 100_000

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS, *PARQUET)
COMPRESSED: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass(frozen=True)
class Grid:
    """`body(first, numeric)` gives the rows from `first` on, indexed from 0 at the top of the file.

    Its cells are text, except that the `numeric` columns may come as floats where they hold nothing else.
    """

    source: str
    top: list[list[str]]  # stripped, and padded to one width
    body: Callable[[int, Collection[int]], pd.DataFrame]
    separator: str | None = None


def open_grids(path: str | os.PathLike[str], settings: ReadSettings) -> Iterator[Grid]:
    """The file's grid, or one for each sheet of a workbook."""
    path = Path(path)
    suffix = path.suffix.lower()
    try:
        _check_bytes(path)
        if suffix in WORKBOOKS:
            yield from _sheets(path.read_bytes(), path.name, settings.sheet)
        elif suffix in PARQUET:
            yield frame_grid(read_parquet(path), path.name)
        elif suffix in (*COMPRESSED, ".zip"):
            yield text_grid(_decoded(_unpacked(path), path.name, settings.encoding), path.name)
        else:
            with path.open("rb") as file:
                head = file.read(_TOP_BYTES) + b"".join(islice(file, 12))
                head += file.read(len(head) % 2) if b"\0" in head else b""  # the rest of a UTF-16 line end
            top = _decoded(head, path.name, settings.encoding)
            whole = cache(lambda: _decoded(path.read_bytes(), path.name, settings.encoding))
            yield _text_grid(top, whole, path.name, None if settings.encoding else path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _unpacked(path: Path) -> bytes:
    try:
        with COMPRESSED.get(path.suffix.lower(), _only_member)(path) as stream:
            content: bytes = stream.read(MOST_MEGABYTES * 10**6 + 1)
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path.name} cannot be unpacked: {error}.") from None
    if len(content) > MOST_MEGABYTES * 10**6:
        raise InputError(f"{path.name} unpacks to more than the limit of {MOST_MEGABYTES} MB.")
    return content


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        if len(names := archive.namelist()) != 1:
            raise InputError(f"{path.name} holds {len(names)} files. Unpack it, and name the one that you mean.")
        return archive.open(names[0])


def _decoded(content: bytes, source: str, encoding: str | None) -> str:
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(f'{source} cannot be read with encoding = "{encoding}": {error}.') from None
    matches = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    match = next((match for match in matches if "utf_8" in match.could_be_from_charset), matches.best())
    if match is None or "\0" in str(match):
        raise InputError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Set encoding, or save it as CSV.")
    return str(match)


def text_grid(text: str, source: str) -> Grid:
    return _text_grid(text, lambda: text, source, None)


def _text_grid(head: str, whole: Callable[[], str], source: str, path: Path | None) -> Grid:
    lines = list(islice(io.StringIO(head, newline=""), TOP_ROWS))
    _check_size(source, 1, max((line.count(mark) for line in lines[:20] for mark in ",;\t|"), default=0))
    try:
        separator = _separator(lines)
        top = _padded(list(csv.reader(lines, delimiter=separator, skipinitialspace=True)), source)
    except csv.Error as error:
        raise InputError(f"{source} cannot be read as a table: {error}.") from None
    width = len(top[0])

    def body(first: int, numeric: Collection[int]) -> pd.DataFrame:
        mark = _plain_decimal_mark(separator, (row[place] for row in top[first:] for place in numeric))
        if path and mark and (plain := _plain_body(path, first, width, numeric, separator, mark)) is not None:
            _check_size(source, *plain.shape)
            return plain
        content = whole().encode()
        _check_size(source, content.count(b"\n"), width)
        try:
            options: dict[str, Any] = {"skip_blank_lines": False, "skipinitialspace": True, "na_filter": False}
            # A made-up first line fixes the width, whatever the file's own first line is.
            stream = io.BytesIO(separator.join(["_"] * (width + 1)).encode() + b"\n" + content)
            cells = pd.read_csv(stream, sep=separator, header=None, dtype=str, **options).iloc[1:]
        except pd.errors.ParserError as error:
            reason = re.sub(r"(?<=in line )\d+", lambda line: str(int(line[0]) - 1), str(error).split("error: ")[-1])
            raise InputError(
                f"{source} has a broken row. {reason.strip()}. Look for a stray separator or quote."
            ) from None
        return cells.set_axis(cells.index - 1).iloc[first:].fillna("")

    return Grid(source, top, body, separator)


def _separator(lines: list[str]) -> str:
    """The mark that splits most lines alike. A comma loses a tie, since it also stands inside numbers."""

    def agreement(mark: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=mark, skipinitialspace=True) if len(row) > 1)
        count = sum(widths.values())
        return count if mark != "," else count * 2 // 3

    best = max("\t;|,", key=agreement)
    if best != "," and lines and best not in lines[0]:
        # If the header and all rows have the same number of commas, the other mark stands inside cells.
        comma_widths = {len(row) for row in csv.reader(lines, skipinitialspace=True) if row}
        if len(comma_widths) == 1 and min(comma_widths) > 2:
            return ","
    return best if agreement(best) else "," if any("," in line for line in lines) else " "


def _plain_decimal_mark(separator: str, cells: Iterable[str]) -> str | None:
    """The decimal mark, if the separator or a cell leaves no doubt about it."""
    for cell in cells:
        if separator == ",":
            return "."
        if match := re.fullmatch(r"-?\d+([.,])(?:\d\d?|\d{4,})", cell):
            return match[1]
    return None


def _plain_body(
    path: Path, first: int, width: int, numeric: Collection[int], separator: str, mark: str
) -> pd.DataFrame | None:
    """The rows of a regular file with plain numbers, which pyarrow reads many times faster."""
    names = [str(place) for place in range(width)]
    kinds = dict.fromkeys(names, pyarrow.string()) | dict.fromkeys(map(str, numeric), pyarrow.float64())
    try:
        table = pyarrow.csv.read_csv(
            str(path),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=first, block_size=max(1 << 22, width << 12)),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=kinds, decimal_point=mark),
        )
    except pyarrow.ArrowInvalid:
        return None
    return table.to_pandas().set_axis(range(width), axis=1).set_axis(range(first, first + len(table)))


def _sheets(content: bytes, source: str, wanted: str | None) -> Iterator[Grid]:
    import python_calamine

    try:
        book = python_calamine.load_workbook(io.BytesIO(content))
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f'{source} has no sheet "{wanted}". {suggestion(wanted, book.sheet_names)}')
        for name in book.sheet_names if wanted is None else [wanted]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            _check_size(source, sheet.total_height, sheet.total_width)
            rows = [[as_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
            if any(map(any, rows)):
                yield rows_grid(rows, source if len(book.sheet_names) == 1 else f'{source}, sheet "{name}"')
    except python_calamine.CalamineError as error:
        raise InputError(
            f"{source} cannot be read as a workbook: {error}. Open it in a spreadsheet, and save it as .xlsx or CSV."
        ) from None


def rows_grid(rows: list[list[str]], source: str) -> Grid:
    return Grid(
        source, _padded(rows[:TOP_ROWS], source), lambda first, _: pd.DataFrame(rows, dtype=str).iloc[first:].fillna("")
    )


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        _check_bytes(path)
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(path.read_bytes()))
        _check_size(path.name, file.metadata.num_rows, file.metadata.num_columns)
        return file.read().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from None


def frame_grid(frame: pd.DataFrame, source: str) -> Grid:
    """A DataFrame, with its column labels as the first rows."""
    if not pd.api.types.is_integer_dtype(frame.index) or frame.index.name is not None:
        frame = pd.concat([frame.index.to_frame(), frame], axis=1).set_axis(
            [*(name or "date" for name in frame.index.names), *frame.columns], axis=1
        )
    labels = [label if isinstance(label, tuple) else (label,) for label in frame.columns]
    depth = max(map(len, labels), default=1)
    header = [[as_text(label[level]) if level < len(label) else "" for label in labels] for level in range(depth)]
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(depth, depth + len(frame)))

    def body(first: int, numeric: Collection[int]) -> pd.DataFrame:
        columns = {}
        for place, values in cells.loc[first:].items():
            if place in numeric and pd.api.types.is_numeric_dtype(values):
                columns[place] = values.astype(float)
            else:
                codes, distinct = pd.factorize(values, use_na_sentinel=False)
                columns[place] = pd.Series(
                    np.array([*map(as_text, distinct)], dtype=object)[codes], values.index, dtype=str
                )
        return pd.DataFrame(columns)

    rows = [[as_text(cell) for cell in row] for row in cells.head(TOP_ROWS // 4).to_numpy(dtype=object)]
    return Grid(source, _padded(header + rows, source), body)


def as_text(cell: Any) -> str:
    """A typed cell in a spelling that leaves no doubt: a fraction is written with an exponent."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell is pd.NaT or cell is pd.NA or (isinstance(cell, float) and cell != cell):
        return ""
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    if isinstance(cell, pd.Period):
        return str(cell.end_time.date())
    if isinstance(cell, bool | np.bool_) or not hasattr(cell, "__float__"):
        return str(cell)
    return str(int(cell)) if float(cell).is_integer() else f"{float(cell):.17e}"


def _padded(rows: list[list[str]], source: str) -> list[list[str]]:
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError(f"{source} is empty.")
    width = max(map(len, rows))
    return [[*map(str.strip, row)] + [""] * (width - len(row)) for row in rows]


def _check_size(source: str, rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise InputError(
            f"{source} is too large: the limits are {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. "
            "Keep only the series you need."
        )


def _check_bytes(path: Path) -> None:
    limit = MOST_WORKBOOK_MEGABYTES if path.suffix.lower() in WORKBOOKS else MOST_MEGABYTES
    if (size := path.stat().st_size / 1e6) > limit:
        raise InputError(f"{path.name} has {size:,.0f} MB, but the limit is {limit} MB. Keep only the series you need.")
