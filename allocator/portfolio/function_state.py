"""Starting a user's rule function from its initial state, although an earlier command has advanced that state.

A function runs uncopied, so that what it records reaches its caller. State in its closure or globals thus outlives the
command, and would carry the end of one backtest into the start of the next.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from allocator.copying import compute_digest, copy_of
from allocator.portfolio.rules import OwnRule
from allocator.portfolio.settings import PortfolioSettings

Result = TypeVar("Result")


class _StateRecord(NamedTuple):
    initial_copy: Callable[..., Any]
    final_digest: bytes | None  # of the function as the last command left it


_RECORDS: WeakKeyDictionary[FunctionType, _StateRecord] = WeakKeyDictionary()


def restore_initial_state(portfolio: PortfolioSettings) -> PortfolioSettings:
    """Return `portfolio` with a copy of its function's initial state, if only allocator has changed that state."""
    function = _get_function(portfolio)
    record = _RECORDS.get(function) if function else None
    if record is None or record.final_digest is None or record.final_digest != compute_digest(function):
        return portfolio
    return portfolio.replace(rule=OwnRule(function=copy_of(record.initial_copy)))


def run_from_initial_state(portfolio: PortfolioSettings, action: Callable[[PortfolioSettings], Result]) -> Result:
    """Return `action(portfolio)`. If an earlier command advanced the function, repeat it on the initial state."""
    if (function := _get_function(portfolio)) is None:
        return action(portfolio)
    restored = restore_initial_state(portfolio)
    initial_copy = copy_of(function) if restored is portfolio else _RECORDS[function].initial_copy
    digest = compute_digest(function)
    try:
        result = action(portfolio)
    finally:
        final_digest = compute_digest(function)
        if final_digest != digest and initial_copy is not function:
            _RECORDS[function] = _StateRecord(initial_copy, final_digest)
    return result if restored is portfolio else action(restored)


def _get_function(portfolio: PortfolioSettings) -> FunctionType | None:
    function = portfolio.rule.function if type(portfolio.rule) is OwnRule else None
    return function if isinstance(function, FunctionType) else None
