"""Interactive Brokers' activity statements: many tables in one file, each named in the first column."""

import re
from collections.abc import Iterator
from dataclasses import replace

from allocator.data.currencies import stated_currency
from allocator.data.files.layout import word
from allocator.data.files.numbers import is_number
from allocator.data.holdings.tables import EXPORT_POSITIONS, Row, Table
from allocator.data.holdings.vocabulary import ALIAS_SEPARATOR, seems_sheltered
from allocator.errors import InputError, listing

_CASH_HEADINGS = ["symbol", "quantity", "currency"]


def is_statement(rows: list[list[str]]) -> bool:
    return any(len(cells) > 2 and word(cells[1]) == "header" for cells in rows)


def statement_tables(rows: list[list[str]], source: str) -> list[Table]:
    """The open positions, and a table of the cash."""
    tables, account = _tables(rows, source)
    # The customer type, such as "IRA-Roth New", is the only sign that the account is sheltered.
    customer_types = [cells[3] for cells in rows if len(cells) > 3 and cells[2] in ("Customer Type", "Account Type")]
    account = ALIAS_SEPARATOR.join(filter(None, [account, *filter(seems_sheltered, customer_types)]))
    return [replace(table, rows=[row._replace(account=account) for row in table.rows]) for table in tables]


def _tables(rows: list[list[str]], source: str) -> tuple[list[Table], str]:
    sections: dict[str, list[Table]] = {}
    for number, (name, kind, *cells) in enumerate(rows, start=1):
        tables = sections.setdefault(word(name), [])
        if word(kind) == "header" or (word(kind) == "data" and not tables):
            tables.append(Table(source, cells))
        if word(kind) == "data":
            tables[-1].rows.append(Row(number, cells, "Short" if word(name) == "shortopenpositions" else ""))

    facts = [row.cells for table in sections.get("accountinformation", ()) for row in table.rows if len(row.cells) > 1]
    accounts = {cells[1] for cells in facts if word(cells[0]) == "account"}
    included = {
        name for cells in facts if word(cells[0]) == "accountsincluded" for name in re.findall(r"\w+", cells[1])
    }
    if len(accounts) > 1 or len(included) > 1:
        raise InputError(
            f"{source} covers several accounts: {listing(sorted(included or accounts))}. Export a statement for each."
        )
    base = next((cells[1] for cells in facts if word(cells[0]) == "basecurrency"), "")

    positions = [table for name, tables in sections.items() if name.endswith("openpositions") for table in tables]
    worth = list(_figures(sections.get("netassetvalue", []), "currenttotal", "total"))
    invested = [
        row
        for row, amount in worth
        if not re.fullmatch("cash|total|.*accruals", word(row.cells[0])) and re.search("[1-9]", amount)
    ]
    if not any(table.rows for table in positions) and (invested or not worth):
        raise InputError(
            f'{source} is a statement without a section "Open Positions", so it does not say what is held. Download it '
            f"in English and with that section. {EXPORT_POSITIONS}"
        )

    ending = [
        Row(row.number, ["Cash", amount, stated_currency(row.cells[1])])
        for row, amount in _figures(sections.get("cashreport", []), "total")
        if word(row.cells[0]) == "endingcash"
    ]
    if by_currency := [row for row in ending if row.cells[2]]:
        return [*positions, Table(source, _CASH_HEADINGS, by_currency)], "".join(accounts)
    summed = [Row(row.number, ["Cash", amount, ""]) for row, amount in worth if word(row.cells[0]) == "cash"] or ending
    in_base = [Row(row.number, [*row.cells[:2], base]) for row in summed[:1]]
    return [*positions, Table(source, _CASH_HEADINGS, in_base, sums_currencies=True)], "".join(accounts)


def _figures(tables: list[Table], *headings: str) -> Iterator[tuple[Row, str]]:
    """Each row with its number under the first of the headings that its table has."""
    for table in tables:
        words = [word(heading) for heading in table.headings]
        for place in [words.index(heading) for heading in headings if heading in words][:1]:
            yield from ((row, row.cells[place]) for row in table.rows if place and is_number(row.cells[place]))
