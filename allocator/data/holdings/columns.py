"""What each column of a table of positions means, from its heading and its cells."""

import re

from allocator.data.currencies import is_currency
from allocator.data.files.dates import spelling
from allocator.data.files.numbers import is_number
from allocator.data.holdings import vocabulary
from allocator.data.holdings.tables import EXPORT_POSITIONS, Table
from allocator.data.holdings.vocabulary import Role
from allocator.errors import InputError, format_setting, listing


class Columns:
    """The places of a table's filled columns, by role. A table that may not be one list of positions is refused."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.roles = {
            place: self._role(place, cells)
            for place, heading in enumerate(table.headings)
            if (cells := table.cells(place)) or vocabulary.role(heading) in (Role.QUANTITY, Role.SYMBOL)
        }
        self._places = {role: [place for place in self.roles if self.roles[place] is role] for role in Role}
        self._indices_by_roles: dict[tuple[Role, ...], list[int]] = {}
        self._names_longs: dict[int, bool] = {}
        self._refuse_snapshots()

    def places(self, *roles: Role) -> list[int]:
        if (indices := self._indices_by_roles.get(roles)) is None:
            indices = self._indices_by_roles[roles] = [index for role in roles for index in self._places[role]]
        return indices

    def names_longs(self, place: int) -> bool:
        """Whether the column sets S against long; alone, it may also stand for a sale."""
        if place not in self._names_longs:
            texts = [self.table.headings[place], *self.table.cells(place)]
            self._names_longs[place] = any(map(vocabulary.LONG.search, texts))
        return self._names_longs[place]

    def suggest_heading(self, index: int, meaning: str) -> str:
        """Return the instruction that makes the column at `index` read as if its heading were `meaning`."""
        return suggest_heading(self.table.headings[index], meaning)

    def _role(self, place: int, cells: list[str]) -> Role:
        table = self.table
        heading = table.headings[place]
        role = vocabulary.role(heading)
        if not any(table.headings[place:]) and any(map(is_number, cells)):
            number = next(row.number for row in table.rows if is_number(row.cells[place]))
            raise InputError(
                f"{table.source}, row {number} has more values than the header has names. Quote numbers with commas."
            )
        distinct_cells = dict.fromkeys(cells)
        words_matter = role in (Role.UNKNOWN, Role.TYPE, Role.SIDE, Role.AMOUNT, Role.NAME)
        words = [cell for cell in distinct_cells if not is_number(cell)] if words_matter else []
        if role in (Role.UNKNOWN, Role.TYPE, Role.SIDE, Role.AMOUNT):
            for cell in words:
                if vocabulary.ACTION.match(cell) and not vocabulary.FUND.search(cell) and len(cell.split()) < 4:
                    raise InputError(
                        f'{table.source} is a list of trades, not of positions: it has "{cell}" under '
                        f"{self._named(place)}. {EXPORT_POSITIONS}"
                    )
        if role is Role.NAME and (told := [cell for cell in words if re.match(r"(?i)(you )?(bought|sold)\b", cell)]):
            raise InputError(f'{table.source} is a list of trades: it has "{told[0]}". {EXPORT_POSITIONS}')
        if role is Role.ACCOUNT and {cell.casefold() for cell in cells} <= {"cash", "margin", "short"}:
            return Role.TYPE
        if (
            role is Role.AMOUNT and words and len(words) == len(distinct_cells)
        ):  # "Position" and "Holding" may hold words
            return Role.SIDE if all(map(_is_side, words)) else Role.LABEL
        return self._from_cells(place, cells) if role is Role.UNKNOWN else role

    def _from_cells(self, place: int, cells: list[str]) -> Role:
        """An unknown column is passed over if it cannot sort the rows into kinds: figures, prose, or one value."""
        if all(map(is_currency, cells)) and not re.match("(?i)unit|einheit", self.table.headings[place]):
            return Role.CURRENCY
        if any(spelling(cell, digits=len(cell) == 8) for cell in cells):
            return Role.DATE
        repeats = len(set(cells)) < len(cells)
        if all(map(is_number, cells)):
            codes = all(cell.lstrip("+-").isdecimal() for cell in cells) and (repeats or "-1" in cells)
            harmless = not codes
        else:
            harmless = not repeats and all(len(cell.split()) > 2 for cell in cells)
        constant = len(set(cells)) == 1 and len(cells) > 1 and 2 * len(cells) > len(self.table.rows)
        meaningful = any(_is_side(cell) or vocabulary.DERIVATIVE.fullmatch(cell) for cell in cells)
        if (harmless or constant) and not meaningful and not any(map(is_currency, cells)):
            return Role.UNKNOWN
        if re.search("(?i)tax|shelter", self.table.headings[place]):
            raise InputError(
                f"{self.table.source}: {self._named(place)} is no column that allocator reads. To skip it, "
                f"{self.suggest_heading(place, 'ignored')}. State which accounts are sheltered with the key taxable "
                "under orders.accounts."
            )
        raise InputError(
            f"{self.table.source}: {self._named(place)} holds {listing(dict.fromkeys(cells), 3)}, and is no column "
            "that allocator knows, so it may change what the rows mean. If it does not, "
            f"{self.suggest_heading(place, 'ignored')}. If it is the account, side, type or currency, use that word."
        )

    def _refuse_snapshots(self) -> None:
        for place in self.places(Role.DATE):
            days = {(found[:3] if (found := spelling(cell)) else cell): cell for cell in self.table.cells(place)}
            if len(days) > 1:
                raise InputError(
                    f"{self.table.source} has several dates under {self._named(place)} ({listing(days.values(), 3)}), "
                    "so it is a history of trades or of snapshots, not one list of positions. Keep today's "
                    "positions. If the rows are lots that you still hold, "
                    f"{self.suggest_heading(place, 'acquired')}."
                )

    def _named(self, place: int) -> str:
        return f'"{self.table.headings[place]}"' if self.table.headings[place] else f"column {place + 1}"


def suggest_heading(heading: str, meaning: str) -> str:
    """Return the instruction that makes the column `heading` read as if its heading were `meaning`."""
    if not heading:
        return f'give it the heading "{meaning}"'
    return f"set {format_setting(['orders', 'columns', heading], meaning)}"


def _is_side(cell: str) -> bool:
    return bool(vocabulary.LONG.fullmatch(cell) or vocabulary.SHORT.fullmatch(cell)) or cell.casefold() == "s"
