"""Finding the tables of positions among a file's rows."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from allocator.data.files.layout import word
from allocator.data.files.numbers import is_missing, is_number
from allocator.data.holdings import vocabulary
from allocator.data.holdings.vocabulary import Role
from allocator.errors import InputError

EXPORT_POSITIONS = "Export the account's positions, or list them under the header symbol,quantity."
NAME_ACCOUNTS = "If they are accounts, name each row's in a column headed account; if not, keep today's rows."

_IDENTITIES = {Role.SYMBOL, Role.LABEL, Role.IDENTIFIER, Role.NAME}
_COMMENT = re.compile(r"(#|//).*|page \d.*|[\W_]*", re.IGNORECASE)


class NoPositionsError(InputError):
    """A file, or one sheet of it, is something other than a list of positions."""


class Row(NamedTuple):
    number: int  # in the file, from 1
    cells: list[str]
    section: str = ""  # a line above it, such as "Options", that says what it is
    account: str = ""  # one that names its account


@dataclass
class Table:
    source: str
    headings: list[str]
    rows: list[Row] = field(default_factory=list)
    sums_currencies: bool = False  # its cash is that of all currencies, converted to one
    is_lot_export: bool = False  # it lists the lots of a position that another file has
    skipped_rows: list[Row] = field(default_factory=list)  # rows beside it that have figures but are not positions

    def cells(self, place: int) -> list[str]:
        """The column's filled cells."""
        return [row.cells[place] for row in self.rows if not is_missing(row.cells[place])]


def find_tables(rows: list[list[str]], source: str) -> list[Table]:
    """The tables under a header of positions, if any. Tables of transactions beside them are passed over."""
    headers = [number for number, cells in enumerate(rows) if _is_header(cells)]
    if not headers:
        return _bare_list(rows, source)
    titles = [" ".join(filter(None, cells)) for cells in rows[: headers[0]] if any(cells)]
    tables: list[Table] = []
    histories = []
    skipped_rows = [Row(number + 1, cells) for number, cells in enumerate(rows[: headers[0]]) if has_figures(cells)]
    section = titles[-1] if titles and _is_section(titles[-1]) else ""
    stranger: Row | None = None
    account = next(filter(None, map(_account_in, reversed(titles))), "")
    for start, stop in zip(headers, [*headers[1:], len(rows)], strict=True):
        table = Table(source, rows[start])
        body = [Row(number + 1, rows[number]) for number in range(start + 1, stop) if any(rows[number])]
        if heading := _history_heading(table.headings, body):
            histories.append(heading)
            skipped_rows += [row for row in body if has_figures(row.cells)]
            continue
        for row in body:
            filled = [cell for cell in row.cells if cell]
            if len(filled) > 1 or is_number(filled[0]):
                if stranger and any(map(is_number, filled)):
                    raise InputError(
                        f'{source}, row {stranger.number}: "{stranger.section}" stands alone among the positions, as '
                        "the name of another account or list would. If it is one, name each row's account in a column "
                        "headed account; if not, delete the line."
                    )
                table.rows.append(row._replace(section=section, account=account))
            elif _is_section(filled[0]):
                section, stranger = filled[0], None
            elif account and (named := _account_in(filled[0])):
                account, section, stranger = named, "", None
            elif _may_name_an_account(filled[0], titles):
                table.rows.append(row)  # it may also be a symbol that lacks its quantity
                if any(has_figures(seen.cells) for earlier in [*tables, table] for seen in earlier.rows):
                    stranger = row._replace(section=filled[0])
        tables.append(table)

    if histories and not any(table.rows for table in tables):
        raise NoPositionsError(
            f'{source} is a history of transactions, not a list of positions: it has the column "{histories[0]}". '
            f"{EXPORT_POSITIONS}"
        )
    for title in titles[:1]:
        if vocabulary.HISTORY_TITLE.match(title):
            raise NoPositionsError(
                f'{source} is headed "{title:.60}", so it is no list of positions. {EXPORT_POSITIONS}'
            )
    if tables:
        tables[0].skipped_rows = skipped_rows
    return tables


def has_figures(cells: list[str]) -> bool:
    """Return whether any of `cells` is a number."""
    return any(map(str.isdecimal, cells)) or any(map(is_number, cells))  # the first test is the fast path


def _account_in(line: str) -> str:
    """The account that a line of its own names, if any."""
    titled = re.match(r"(?i)positions for account (.+?) as of ", line)
    name = titled[1] if titled else line.strip("#/: ")
    return name if titled or vocabulary.names_account(name) else ""


def _is_header(cells: list[str]) -> bool:
    if has_figures(cells):
        return False
    roles = [vocabulary.role(cell) for cell in cells if cell]
    named = bool(_IDENTITIES.intersection(roles)) or roles.count(Role.AMOUNT) + roles.count(Role.QUANTITY) > 1
    counted = Role.QUANTITY in roles or Role.AMOUNT in roles
    return (named and counted) or (Role.HISTORY in roles and len(roles) > 2)


def _history_heading(headings: list[str], body: list[Row]) -> str | None:
    """A heading that only transactions have, unless its column stands empty beside positions."""
    figures = [row.cells for row in body if has_figures(row.cells)]
    for place, heading in enumerate(headings):
        if vocabulary.role(heading) is Role.HISTORY and not (
            figures and all(is_missing(row[place]) for row in figures)
        ):
            return heading
    return None


def _bare_list(rows: list[list[str]], source: str) -> list[Table]:
    """Symbols and quantities without a header."""
    filled = [Row(number + 1, cells) for number, cells in enumerate(rows) if any(cells)]
    if not filled or not all(
        len(row.cells) > 1 and is_number(row.cells[1]) and not any(row.cells[2:]) for row in filled
    ):
        return []
    return [Table(source, ["symbol", "quantity", *[""] * (len(rows[0]) - 2)], filled)]


def _is_section(text: str) -> bool:
    """Whether a line holds only words for kinds of position, such as "Stocks and ETFs" or "Short positions"."""
    rest = text
    for words in (vocabulary.SHORT, vocabulary.LONG, vocabulary.DERIVATIVE, vocabulary.SECURITY):
        rest = words.sub("", rest)
    return len(text) > 3 and rest != text and word(re.sub(r"(?i)\b(and|mutual|positions)\b", "", rest)) == ""


def _may_name_an_account(text: str, titles: list[str]) -> bool:
    if text in titles or vocabulary.TOTAL.fullmatch(text):
        return False
    return not _COMMENT.fullmatch(text) or bool(vocabulary.ACCOUNT.search(text))
