"""Matching the lots that a broker lists separately to the positions that they make up."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from allocator.data.holdings.lines import Line
from allocator.data.symbols import symbol_key
from allocator.errors import InputError

_QUANTITY_TOLERANCE = 1e-3  # of a share; brokers round the quantities that they show


class LotDetails:
    """The detail rows of the holdings, by the position that they belong to."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self.notes: list[str] = []
        self._details: dict[tuple[object, ...], list[Line]] = defaultdict(list)
        exports = defaultdict(list)
        for line in lines:
            if line.is_lot_export:
                exports[line.file, line.table].append(line)
            elif line.is_detail:
                self._details[_identify_position(line)].append(line)
        self._position_quantities: dict[tuple[object, ...], float] = defaultdict(float)
        positions_by_symbol = defaultdict(list)
        for line in lines if exports or self._details else ():
            if not line.is_detail:
                self._position_quantities[_identify_position(line)] += line.quantity.number
                positions_by_symbol[symbol_key(line.symbol)].append(line)
        for lots in exports.values():
            self._attach_export(lots, positions_by_symbol[symbol_key(lots[0].symbol)])
        for key, lots in list(self._details.items()):
            if not _adds_up(lots, self._position_quantities[key]):
                self.notes.append(
                    f"{lots[0].source}: the lots of {lots[0].symbol} do not add up to its position, and are not used."
                )
                del self._details[key]

    def expand(self, lines: Sequence[Line]) -> list[Line]:
        """Return `lines` with each position replaced by its lots, where the holdings list those."""
        if not self._details:
            return list(lines)
        expanded, seen = [], set()
        for line in lines:
            key = _identify_position(line)
            if key not in self._details:
                expanded.append(line)
            elif key not in seen:
                seen.add(key)
                expanded += [_adopt_lot(line, lot) for lot in self._details[key]]
        return expanded

    def _attach_export(self, lots: list[Line], positions: Sequence[Line]) -> None:
        first = lots[0]
        digits = "".join(re.findall(r"\d+$", "".join(first.accounts.values())))
        keys = {_identify_position(line) for line in positions if _may_have_account_number(line, digits)}
        if len(keys) != 1:
            problem = "several accounts could hold them" if keys else "no other file has that position"
            raise InputError(
                f"{first.source} lists only the lots of {first.symbol} in one account, and {problem}. Also pass the "
                "broker's export of that account's positions, with a second --holdings."
            )
        key = keys.pop()
        if key in self._details or not _adds_up(lots, self._position_quantities[key]):
            total = math.fsum(lot.quantity.number for lot in [*self._details.get(key, ()), *lots])
            raise InputError(
                f"{first.source}: the lots of {first.symbol} add up to {total:,.10g} shares, but the position has "
                f"{self._position_quantities[key]:,.10g}. Export both on the same day, and pass each file once."
            )
        self._details[key] = lots


def _identify_position(line: Line) -> tuple[object, ...]:
    return line.file, line.table, line.symbol, line.is_derivative, *line.accounts.values()


def _adds_up(lots: Sequence[Line], quantity: float) -> bool:
    return abs(math.fsum(lot.quantity.number for lot in lots) - quantity) < _QUANTITY_TOLERANCE


def _may_have_account_number(line: Line, digits: str) -> bool:
    """Return whether the line's account may end in `digits`. Brokers mask different numbers of leading digits."""
    numbers = [match[0] for name in line.accounts.values() if (match := re.search(r"\d+$", name))]
    return not digits or not numbers or any(number.endswith(digits) or digits.endswith(number) for number in numbers)


def _adopt_lot(position: Line, lot: Line) -> Line:
    """Return the line of `position` with the quantity, value, cost and date of `lot`."""
    return position._replace(
        source=lot.source,
        row=lot.row,
        quantity=lot.quantity,
        value=lot.value,
        cost=lot.cost,
        cost_is=lot.cost_is,
        odd_cost=lot.odd_cost,
        acquired=lot.acquired,
        is_dated_lot=True,
    )
