"""Which lines of a holdings file are money, and how much of it is free to spend."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from allocator.data.currencies import CURRENCY_CODE, denotes, named_currency, usual_code
from allocator.data.holdings import vocabulary
from allocator.data.holdings.lines import Figure, Line
from allocator.errors import InputError


def names_cash(symbol: str) -> bool:
    return bool(vocabulary.CASH.fullmatch(symbol) or re.fullmatch(CURRENCY_CODE, symbol, re.IGNORECASE))


def is_money(line: Line) -> bool:
    """CASH, USD and NOK are tickers too, but then a unit has a price. Spreadsheets also hold cash as one unit."""
    quantity, price, value = line.quantity.number, line.price.number, line.value.number
    if math.isnan(quantity) or quantity == 0 or (quantity == 1 and not line.names and names_cash(line.symbol)):
        return True
    converted = line.value.currency and line.currency and line.value.currency != line.currency
    return not (abs(price - 1) > 0.01 or (abs(value - quantity) > 0.01 * abs(value) and not converted))


def is_balance(line: Line) -> bool:
    """Whether the line adds to the cash, takes from it or limits it."""
    symbol = line.symbol
    if vocabulary.DEBT.fullmatch(symbol) and (symbol.upper() != "LOAN" or not line.quantity.known):  # also a ticker
        return True
    if vocabulary.CASH.fullmatch(symbol) or vocabulary.FREE_CASH.fullmatch(symbol):
        return is_money(line)
    if vocabulary.UNSETTLED.fullmatch(symbol):
        return _amount(line) < 0
    if not line.quantity.known and line.value.number < 0 and not line.is_derivative:
        raise InputError(
            f"{line.place}: {symbol} has a negative value and no quantity, so it may be money owed. If it is, name "
            "the row CASH; if not, delete it."
        )
    return False


def split_by_currency(balances: Sequence[Line], base: str | None) -> tuple[list[Line], dict[str, list[Line]]]:
    """Return the `balances` in the base currency, and the others by currency code.

    If nothing names the base currency, it is that of the unmarked cash, or else the dollar.
    """
    stated = [_currency(line) for line in balances]
    own, foreign = [], defaultdict(list)
    for line, code in zip(balances, stated, strict=True):
        if not code or (denotes(code, base) if base else code == "$" or (code == "USD" and all(stated))):
            own.append(line)
        else:
            foreign[usual_code(code)].append(line)
    return own, foreign


def sum_foreign_cash(balances: Sequence[Line], base: str | None) -> dict[str, float]:
    """Return the balances in other currencies where the user states the cash. Unclear amounts are not refused."""
    clear = [line for line in balances if not line.sums_currencies and _find_figure(line)]
    return {code: _sum(lines) for code, lines in split_by_currency(clear, base)[1].items()}


def free_cash(balances: Sequence[Line], base: str | None) -> tuple[float | None, dict[str, float]]:
    """What is free in the base currency, if the file shows any, and the balances in others."""
    own, foreign = split_by_currency(balances, base)
    amounts = {code: _sum(lines) for code, lines in foreign.items()}
    for code, (line, *_) in foreign.items():
        if amounts[code] < 0 or line.sums_currencies:
            what = f"the account owes {-amounts[code]:,.2f}" if amounts[code] < 0 else "it is an account in"
            raise InputError(
                f"{line.place}: {what} {code}, so the file does not say how much is free to spend in "
                f"{base or 'the currency of the strategy'}. State that with --cash."
            )
    return (_sum(own) if own else None), amounts


def _sum(lines: Sequence[Line]) -> float:
    limits = [_amount(line) for line in lines if vocabulary.FREE_CASH.fullmatch(line.symbol)]
    parts = [line for line in lines if not vocabulary.FREE_CASH.fullmatch(line.symbol)]
    if limits and not any(vocabulary.CASH.fullmatch(line.symbol) for line in parts):
        return min(limits) + math.fsum(map(_amount, parts))
    return min([math.fsum(map(_amount, parts)), *limits])


def _find_figure(line: Line) -> Figure | None:
    """The line's amount, in its own currency if it names one."""
    figures = [figure for figure in (line.value, line.quantity, line.only_figure) if figure.known]
    if line.quantity.number == 1 and line.price.known and not line.value.known:
        figures = [line.price]
    own = usual_code(line.currency)
    for figure in figures:
        if not own or not figure.currency or denotes(figure.currency, own):
            return figure
    return None


def _figure(line: Line) -> Figure:
    if figure := _find_figure(line):
        return figure
    own = usual_code(line.currency)
    unit = f" in {own}" if own else ""
    raise InputError(f"{line.place}: {line.symbol} has no clear amount{unit}. Put it under the value, or pass --cash.")


def _amount(line: Line) -> float:
    amount = _figure(line).number
    return -abs(amount) if line.sign < 0 or vocabulary.DEBT.fullmatch(line.symbol) else amount


def _currency(line: Line) -> str:
    described = (named_currency(text) for text in (*line.names, *line.notes) if len(text.split()) < 5)
    return line.currency or next(filter(None, described), "") or _figure(line).currency
