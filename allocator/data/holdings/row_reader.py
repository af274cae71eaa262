"""Reading the rows of one table of positions as lines."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from allocator.data.currencies import stated_currency
from allocator.data.files.layout import word
from allocator.data.files.numbers import is_missing, is_number
from allocator.data.holdings import vocabulary
from allocator.data.holdings.columns import Columns
from allocator.data.holdings.lines import NO_FIGURE, Figure, Line
from allocator.data.holdings.tables import Row, has_figures
from allocator.data.holdings.vocabulary import Role
from allocator.data.symbols import is_ticker, unquoted
from allocator.errors import InputError

_LOT_ID = re.compile(r"(tax)?lot(id|no|number)?")
_DIGIT = re.compile(r"\d")
_DESCRIPTIVE_ROLES = (
    *(Role.SYMBOL, Role.LABEL, Role.IDENTIFIER, Role.NAME, Role.ACCOUNT, Role.NOTE, Role.TRAIT),
    *(Role.TYPE, Role.SIDE, Role.CONTRACT, Role.MULTIPLIER),
)
# Each cell is classified several times, and most cells repeat.
_is_number = lru_cache(maxsize=4096)(is_number)
_is_missing = lru_cache(maxsize=4096)(is_missing)
_find_currency = lru_cache(maxsize=4096)(stated_currency)


class TableContext(NamedTuple):
    """What the lines of one table have in common."""

    file: int
    origin: str
    table: int
    export_date: str


def read_table_lines(columns: Columns, context: TableContext, skipped: list[str]) -> list[Line]:
    """Return the table's lines, and append to `skipped` each row that may be a holding but is not read as one."""
    table, detail_numbers = columns.table, set()
    for index in columns.places(Role.LEVEL):
        if any(word(row.cells[index]) == "summary" for row in table.rows):  # its lots would count twice
            detail_numbers = {row.number for row in table.rows if word(row.cells[index]) == "lot"}
    lines, skipped_rows = [], list(table.skipped_rows)
    reader = _RowReader(columns, context)
    for row in table.rows:
        line = reader.read_line(row, table.is_lot_export or row.number in detail_numbers)
        if line.symbol:
            lines.append(line)
            has_amount = line.quantity.text or line.price.text or line.value.text or line.only_figure.text
            may_be_holding = not has_amount and (has_figures(row.cells) or is_ticker(line.symbol))
            if may_be_holding and not vocabulary.TOTAL.fullmatch(line.symbol):
                skipped_rows.append(row)
        elif is_number(line.quantity.text) and not line.is_detail:
            raise InputError(f"{line.place} has a quantity but no symbol. Fill in its symbol, or CASH for cash.")
        elif has_figures(row.cells):
            skipped_rows.append(row)
    skipped += [
        f'row {row.number} of {table.source} ("{" ".join(filter(None, row.cells)):.40}")' for row in skipped_rows
    ]
    return lines


class _TableLayout:
    """The column indices that every row of a table is read from, found once."""

    def __init__(self, columns: Columns) -> None:
        headings = columns.table.headings
        words = [word(heading) for heading in headings]
        counted, vague = columns.places(Role.QUANTITY), columns.places(Role.AMOUNT)
        self.quantities = counted or vague
        self.vague_heading = "" if counted or not vague else headings[vague[0]]
        self.unknown_heading = next(filter(None, (headings[index] for index in columns.places(Role.UNKNOWN))), "")
        # A bare "Price" may be what was paid, so any other price comes first.
        self.prices = sorted(columns.places(Role.PRICE), key=lambda index: words[index] == "price")
        self.values = columns.places(Role.VALUE) + [index for index in vague if counted and words[index] == "amount"]
        meanings = {index: vocabulary.cost_meaning(headings[index]) for index in columns.places(Role.COST)}
        self.costs = sorted(meanings.items(), key=lambda item: list(vocabulary.COSTS).index(item[1]))  # clearest first
        dates = [index for index in columns.places(Role.ACQUIRED) if not _LOT_ID.fullmatch(words[index])]
        self.acquired = sorted(dates, key=lambda index: "holding" not in words[index])  # that period sets the term
        not_money = columns.places(Role.ACCOUNT, Role.DATE, Role.IDENTIFIER, Role.UNKNOWN, Role.ACQUIRED)
        self.amounts = [
            index for index, heading in enumerate(headings) if index not in not_money and "%" not in heading
        ]
        text_indices = columns.places(Role.NOTE, Role.NAME, Role.TRAIT)
        self.quantities_before_text = [index for index in self.quantities if index + 1 in text_indices]
        self.accounts = [(index, words[index]) for index in columns.places(Role.ACCOUNT)]
        self.currencies = [stated_currency(heading) for heading in headings]
        self.descriptive = columns.places(*_DESCRIPTIVE_ROLES)
        self.roles = set(columns.roles.values())


class _Description(NamedTuple):
    """The fields of `Line` that depend only on the row's descriptive cells, which the lots of a position repeat."""

    symbol: str
    identifiers: tuple[str, ...]
    names: tuple[str, ...]
    accounts: Mapping[str, str]
    hinted_accounts: tuple[str, ...]
    sign: int
    is_derivative: bool
    contract: tuple[str, ...]
    traits: tuple[str, ...]
    notes: tuple[str, ...]
    doubt: str


class _RowReader:
    """Reads the rows of one table."""

    def __init__(self, columns: Columns, context: TableContext) -> None:
        self.columns, self.context, self.headings = columns, context, columns.table.headings
        self.layout = _TableLayout(columns)
        self.row = Row(0, [])
        self._descriptions: dict[tuple[str, ...], _Description] = {}

    def cells(self, *roles: Role) -> list[str]:
        if self.layout.roles.isdisjoint(roles):
            return []
        return [cell for index in self.columns.places(*roles) if not _is_blank(cell := self.row.cells[index])]

    def read_line(self, row: Row, is_detail: bool) -> Line:
        self.row = row
        table, layout, cells = self.columns.table, self.layout, row.cells
        key = row.section, row.account, *[cells[index] for index in layout.descriptive]
        if (description := self._descriptions.get(key)) is None:
            identities = self.cells(Role.SYMBOL, Role.LABEL, Role.IDENTIFIER, Role.NAME)
            # A label such as "Total" or "Cash" may stand in another column.
            description = self.describe(next(iter(identities or filter(_is_row_label, cells)), ""))
            if identities:
                self._descriptions[key] = description
        self.refuse_spilt_number()
        currency, quantity, price = self.currency(), self.figure(layout.quantities), self.figure(layout.prices)
        if description.symbol.count(" ") > 2 and not has_figures(cells):  # a sentence of a footer, cut at its commas
            quantity = NO_FIGURE
        values = [self.figure([index]) for index in layout.values if _is_number(cells[index])]
        amounts = [index for index in layout.amounts if _is_number(cells[index]) and "%" not in cells[index]]
        cost, cost_is = self.cost()
        has_cost = _is_number(cost.text)
        line = Line(
            source=table.source,
            row=row.number,
            table=self.context.table,
            quantity=quantity,
            price=price if _is_number(price.text) else NO_FIGURE,
            value=next((figure for figure in values if figure.currency == currency), next(iter(values), NO_FIGURE)),
            only_figure=self.figure(amounts) if len(amounts) == 1 else NO_FIGURE,
            cost=cost if has_cost else NO_FIGURE,
            cost_is=cost_is,
            odd_cost="" if has_cost else cost.text,
            acquired=next((cells[index] for index in layout.acquired if not _is_missing(cells[index])), ""),
            is_detail=is_detail,
            is_lot_export=table.is_lot_export,
            currency=currency,
            date=next(iter(self.cells(Role.DATE)), self.context.export_date),
            price_date=next(iter(self.cells(Role.PRICE_DATE)), ""),
            is_dated_lot=any(map(_DIGIT.search, self.cells(Role.ACQUIRED))),
            has_ticker=bool(self.columns.places(Role.SYMBOL, Role.LABEL)),
            sums_currencies=table.sums_currencies,
            vague_heading=layout.vague_heading,
            unknown_heading=layout.unknown_heading,
            file=self.context.file,
            origin=self.context.origin,
            price_heading=self.headings[layout.prices[0]] if layout.prices else "",
            **description._asdict(),
        )
        if len(layout.quantities) > 1 and (doubt := self.find_quantity_conflict()):
            return line._replace(doubt=doubt)
        return line

    def describe(self, identity: str) -> _Description:
        symbol = unquoted(identity)
        sign, doubt = self.side(in_section=not vocabulary.CASH.fullmatch(symbol))
        return _Description(
            symbol=symbol,
            identifiers=tuple(self.cells(Role.IDENTIFIER)),
            names=tuple(self.cells(Role.LABEL, Role.NAME)),
            accounts=self.accounts(),
            hinted_accounts=tuple(
                cell
                for cell in self.cells(Role.NOTE, Role.TRAIT)
                if len(cell.split()) < 4 and vocabulary.ACCOUNT.search(cell)
            ),
            sign=sign,
            is_derivative=self.is_derivative(symbol),
            contract=tuple(self.cells(Role.TYPE, Role.CONTRACT) or self.cells(Role.NAME)),
            traits=tuple(map(word, self.cells(Role.IDENTIFIER, Role.NAME, Role.TRAIT))),
            notes=tuple(self.cells(Role.NOTE)),
            doubt=doubt or self.doubt(),
        )

    def figure(self, places: list[int]) -> Figure:
        for place in places:
            if not _is_missing(cell := self.row.cells[place]):
                return Figure(cell, _find_currency(cell) or self.layout.currencies[place])
        return NO_FIGURE

    def refuse_spilt_number(self) -> None:
        cells = self.row.cells
        for place in self.layout.quantities_before_text:
            if re.fullmatch(r"-?\d{1,3},\d{3}(\.\d+)?", f"{cells[place]},{cells[place + 1]}"):
                raise InputError(
                    f"{self.columns.table.source}, row {self.row.number}: {cells[place]},{cells[place + 1]} seems to "
                    "be one number in two columns. Write it without the comma."
                )

    def cost(self) -> tuple[Figure, str]:
        """From the filled column whose meaning is clearest."""
        for index, meaning in self.layout.costs:
            if (cost := self.figure([index])).text:
                if currencies := self.cells(Role.COST_CURRENCY):
                    cost = cost._replace(currency=stated_currency(currencies[0]) or currencies[0].upper())
                return cost, meaning
        return NO_FIGURE, ""

    def accounts(self) -> dict[str, str]:
        cells = self.row.cells
        named = {
            heading: unquoted(cells[index])
            for index, heading in self.layout.accounts
            if word(cells[index]) and not _is_blank(cells[index])
        }
        if not self.layout.accounts and self.row.account:
            named = {"title": self.row.account}
        for heading in ("title", "accountname"):
            if vocabulary.ALIAS_SEPARATOR in named.get(heading, ""):
                named[heading], *aliases = named[heading].split(vocabulary.ALIAS_SEPARATOR)
                named |= {f"{heading} {number}": alias for number, alias in enumerate(aliases, start=2)}
        return named

    def currency(self) -> str:
        for cell in self.cells(Role.CURRENCY):
            if code := _find_currency(cell) or stated_currency(cell.upper()):
                return code
            if re.fullmatch("[A-Za-z]{3}", cell):
                return cell.upper()
            if any(map(is_number, self.row.cells)):
                raise InputError(
                    f'{self.columns.table.source}, row {self.row.number}: "{cell}" is no currency. Write its code, '
                    "such as USD."
                )
        return ""

    def side(self, in_section: bool) -> tuple[int, str]:
        """The stated side, and a doubt if it is in unknown words."""
        for place in self.columns.places(Role.SIDE):
            cell = self.row.cells[place].rstrip(".")
            if vocabulary.SHORT.fullmatch(cell) or (cell.casefold() == "s" and self.columns.names_longs(place)):
                return -1, ""
            if vocabulary.LONG.fullmatch(cell):
                return 1, ""
            if not is_missing(cell):
                return 0, f'its side is "{cell}". Write long or short'
        kinds = [*self.cells(Role.TYPE), self.row.section if in_section else ""]
        return -any(map(vocabulary.SHORT.fullmatch, kinds)), ""

    def is_derivative(self, symbol: str) -> bool:
        typed = [cell for cell in [*self.cells(Role.TYPE), self.row.section] if not vocabulary.FUND.search(cell)]
        described = self.cells(Role.LABEL, Role.NAME, Role.NOTE, Role.TRAIT)
        return bool(
            vocabulary.DERIVATIVE_SYMBOL.fullmatch(symbol)
            or any(map(vocabulary.DERIVATIVE.search, typed))
            or any(
                re.fullmatch(r"(?i)(equity and index )?(put|call|option|future|warrant|cfd)s?", c) for c in described
            )
            or any(_is_contract(cell) for cell in self.cells(Role.LABEL, Role.NAME) if cell != symbol)
            or any(re.search(r"[^0.,$]", cell) for cell in self.cells(Role.CONTRACT))
            or any(not re.fullmatch(r"1([.,]0*)?", cell) for cell in self.cells(Role.MULTIPLIER))
        )

    def find_quantity_conflict(self) -> str:
        """Return a doubt if the row's columns of quantities differ, and else an empty string."""
        first, second, *_ = indices = self.layout.quantities
        if len({cell for index in indices if not is_missing(cell := self.row.cells[index])}) < 2:
            return ""
        return (
            f'"{self.headings[first]}" and "{self.headings[second]}" differ. If the first is the number of shares, '
            f"{self.columns.suggest_heading(second, 'ignored')}"
        )

    def doubt(self) -> str:
        for index in self.columns.places(Role.TYPE):
            if _is_blank(cell := self.row.cells[index]):
                continue
            if not (
                vocabulary.SECURITY.search(cell) or vocabulary.LONG.fullmatch(cell) or vocabulary.SHORT.fullmatch(cell)
            ):
                return (
                    f'its type is "{cell}", which allocator does not know. If the file has no derivatives or short '
                    f"positions, {self.columns.suggest_heading(index, 'ignored')}"
                )
            if vocabulary.ACCOUNT.search(cell):
                return (
                    f'its type is "{cell}", which seems to name an account. If it does, '
                    f"{self.columns.suggest_heading(index, 'account')}"
                )
        for cell in self.cells(Role.NOTE, Role.NAME, Role.TRAIT):
            if re.fullmatch(r"(?i)short( position| sale)?|(you )?sold\b.*|sell|closed", cell) or _is_contract(cell):
                return f'it is marked "{cell}". Give shorts a minus sign, derivatives a type, and delete what is sold'
        return ""


def _is_row_label(cell: str) -> bool:
    """Return whether `cell` labels a total or cash, which may stand outside the symbol's column."""
    return any(pattern.fullmatch(cell) for pattern in (vocabulary.TOTAL, vocabulary.CASH, vocabulary.DEBT))


@lru_cache(maxsize=4096)
def _is_blank(cell: str) -> bool:
    """NA, NAN and NIL are tickers too."""
    return is_missing(cell) and not (cell.isalpha() and cell.isupper() and cell not in ("NULL", "NONE"))


def _is_contract(text: str) -> bool:
    """Whether a description is that of an option or a future."""
    dated = vocabulary.EXPIRY.search(text) and not re.search(r"(?i)buffer|put ?write|covered", text)
    return bool((dated and vocabulary.DERIVATIVE.search(text)) or re.search(r"\d{6} ?[CP]\d|\d (?i:put|call)s?$", text))
