"""Broker exports whose meaning is not in their column headings alone."""

import re

from allocator.data.currencies import stated_currency
from allocator.data.files.layout import word
from allocator.data.holdings.statements import is_statement, statement_tables
from allocator.data.holdings.tables import Row, Table, find_tables, has_figures
from allocator.errors import InputError

_HEADER_SEARCH_ROWS = 10
_SCHWAB_LOT_TITLE = re.compile(r"(?i)(?P<symbol>\S+) lot details for (?P<account>.*?) ?as of ")
_DATE = r"\d{1,4}[/-]\d\d?[/-]\d{2,4}|[A-Z][a-z]+[- ]\d\d?(?:-|, )\d{4}"
_EXPORT_DATE = re.compile(rf"(?i:\bas of\b|^date downloaded|^statement data period).*(?<![\w/-])({_DATE})")
_US_DATE = re.compile(r"(\d\d?)/(\d\d?)/(\d{4})")


def find_export_tables(rows: list[list[str]], source: str) -> list[Table]:
    """Return the tables of positions in the `rows` of one file or sheet, in any supported layout."""
    if is_statement(rows):
        return statement_tables(rows, source)
    for index, cells in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        if title := _SCHWAB_LOT_TITLE.match(cells[0]):
            return [_read_schwab_lots(rows, source, title["symbol"], title["account"])]
        if _is_degiro_header(cells):
            return find_tables([*rows[:index], *_convert_degiro_rows(cells, rows[index + 1 :])], source)
    if any({"symbolcusip", "beginningvalue", "endingvalue"} <= set(map(word, cells)) for cells in rows[:200]):
        raise InputError(
            f"{source} is a Fidelity statement of a past period, not a list of current positions. Export the "
            "account's positions instead: use Download on Fidelity's Positions page."
        )
    return find_tables(rows, source)


def find_export_date(rows: list[list[str]]) -> str:
    """Return the date that a title or footer gives for the export, or an empty string."""
    for cells in (*rows[:_HEADER_SEARCH_ROWS], *rows[-_HEADER_SEARCH_ROWS:]):
        text = " ".join(filter(None, cells))
        if not has_figures(cells) and (match := _EXPORT_DATE.search(text)):
            return _convert_us_date(match[1]) if re.search(r"\bET\b", text) else match[1]
    return ""


def _convert_us_date(text: str) -> str:
    """Return a month/day/year date in ISO form, and any other text unchanged."""
    match = _US_DATE.fullmatch(text)
    return f"{match[3]}-{match[1]:0>2}-{match[2]:0>2}" if match else text


def _read_schwab_lots(rows: list[list[str]], source: str, symbol: str, account: str) -> Table:
    """Read Schwab's lot details, which name the symbol and the account only in their title."""
    header_index = next((index for index, cells in enumerate(rows) if "quantity" in map(word, cells)), None)
    if header_index is None:
        raise InputError(f'{source} has no column "Quantity". Export the lot details of {symbol} again.')
    lots = [
        Row(number, [symbol, *map(_convert_us_date, cells)], account=account)
        for number, cells in enumerate(rows[header_index + 1 :], start=header_index + 2)
        if has_figures(cells) and word(cells[0]) != "total"
    ]
    return Table(source, ["symbol", *rows[header_index]], lots, is_lot_export=True)


def _is_degiro_header(cells: list[str]) -> bool:
    """DEGIRO translates its headings, but not their order, and leaves the sixth one empty."""
    if len(cells) < 7 or cells[5] or any(cells[7:]):
        return False
    return cells[1].upper().endswith("/ISIN") and bool(stated_currency(cells[6]))


def _convert_degiro_rows(header: list[str], rows: list[list[str]]) -> list[list[str]]:
    """Return DEGIRO's rows under standard headings.

    A security that is quoted in a foreign currency keeps only its value in the account's currency, because one ISIN
    is listed in several currencies.
    """
    account_currency = stated_currency(header[6])
    converted = [["name", "symbol", "quantity", "last price", "currency", "value", f"value in {account_currency}"]]
    for name, symbol, quantity, price, currency, local_value, value, *_ in rows:
        if symbol and currency != account_currency:
            price = currency = local_value = ""
        converted.append([name, symbol, quantity, price, currency, local_value, value])
    return [[*cells, *[""] * (len(header) - len(cells))] for cells in converted]
