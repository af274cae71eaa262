"""Validation of price series: collect every fault, and report all of them in one error."""

import datetime
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from allocator.anomalies import Fault, PriceHistory, Vouched, is_vouched, list_accepted_dates
from allocator.comovement import PeerPrices
from allocator.errors import InputError, format_setting, listing

JumpDates: TypeAlias = Mapping[Any, Sequence[str]]  # ISO dates, by the name of a series

_MAX_LISTED_FAULTS = 200
_MAX_INVALID_SHARE = 0.02  # a column with more values that are not positive does not hold prices
_REPAIRS = {
    "invalid": "correct or delete the value",
    "tick": "correct or delete the value",
    "unit": "correct the unit",
    "split": "use adjusted prices",
    "frozen": "delete the repeated values",
}


def suggest_jumps_settings(dates: JumpDates) -> str:
    """Return the instruction that accepts the moves on `dates` in a strategy."""
    settings = [
        format_setting(
            ("series", name, "jumps"), [datetime.date.fromisoformat(date) for date in sorted(set(own_dates))]
        )
        for name, own_dates in dates.items()
    ]
    return " and ".join(f"set {setting}" for setting in settings)


def suggest_jumps_options(dates: JumpDates) -> str:
    """Return the instruction that accepts the moves on `dates` on the command line."""
    return "pass " + " ".join(f"--jumps {date}" for date in _merge_dates(dates))


def suggest_jumps_argument(dates: JumpDates) -> str:
    """Return the instruction that accepts the moves on `dates` in a Python call."""
    quoted_dates = ", ".join(f'"{date}"' for date in _merge_dates(dates))
    return f"pass jumps=[{quoted_dates}]"


def _merge_dates(dates: JumpDates) -> list[str]:
    return sorted({date for own_dates in dates.values() for date in own_dates})


class _DatedFault(NamedTuple):
    name: Any
    prices: pd.Series  # those that are wrong; for a fault other than a tick, only the first
    fault: Fault

    @property
    def date(self) -> pd.Timestamp:
        return self.prices.index[0]

    @property
    def is_droppable(self) -> bool:
        return self.fault.kind in ("tick", "invalid")


class ValidationResult(NamedTuple):
    dropped_dates: dict[Any, list[pd.Timestamp]]  # of bad ticks, by series
    notes: list[str]


@dataclass(frozen=True)
class PriceValidator:
    """Refuses prices that are not positive, bad ticks, changes of unit, unadjusted splits and frozen stretches."""

    locate: Callable[[Any, pd.Timestamp], str]  # describes where a series' price on a date was read
    suggest_jumps: Callable[[JumpDates], str]  # one of the `suggest_jumps_*` functions
    get_jumps: Callable[[Any], Vouched]  # the dates on which the user has accepted a series' moves
    peers: PeerPrices
    last_date: pd.Timestamp | None = None  # of the market; an asset that ends sooner may end with a delisting loss
    raw_closes: Mapping[Any, pd.Series] = field(default_factory=dict)  # of the series that are adjusted
    on_bad_tick: str | None = None  # the setting `data.on_bad_tick`; None where the interface has no such setting
    checks_frozen: bool = False
    max_unit_jumps: int = 0  # how many fifty-fold moves of one series may be real

    def validate(self, series: Mapping[Any, pd.Series], non_assets: Collection[Any] = ()) -> ValidationResult:
        """Raise one `InputError` that lists every fault in `series`, whose values must not be missing.

        `non_assets` names the exchange rates and inputs among them. Those may be devalued by a round ratio or pegged,
        so they are not checked for splits and frozen stretches.
        """
        faults: list[_DatedFault] = []
        large_moves: list[tuple[float, pd.Timestamp, Any]] = []
        for name, prices in series.items():
            invalid_prices = self._find_invalid_prices(name, prices)
            history = PriceHistory(_exclude(prices, invalid_prices))
            own_faults = invalid_prices + list(self._find_faults(name, history, name not in non_assets))
            if own_faults:
                history = PriceHistory(_exclude(prices, [fault for fault in own_faults if fault.is_droppable]))
            if name not in non_assets:
                large_moves += [(move, history.prices.index[row], name) for row, move in history.large_moves()]
            faults += own_faults
        faults.sort(key=lambda fault: (fault.date, str(fault.name)))

        if errors := [fault for fault in faults if not (fault.is_droppable and self.on_bad_tick == "drop")]:
            raise InputError(self._describe_errors(errors))
        dropped_dates: dict[Any, list[pd.Timestamp]] = {}
        for fault in faults:
            dropped_dates.setdefault(fault.name, []).extend(fault.prices.index)
        return ValidationResult(dropped_dates, [*_describe_dropped_ticks(faults), *_describe_large_moves(large_moves)])

    def _find_invalid_prices(self, name: Any, prices: pd.Series) -> list[_DatedFault]:
        """Return isolated values that cannot be prices. Refuse the series if they are many, or if it ends with one."""
        values = prices.to_numpy(dtype=float)
        rows = np.flatnonzero((values <= 0) | np.isinf(values))
        faults = [
            Fault("invalid", row, f"is {values[row]:g}, but a price must be positive and finite")
            for row in rows.tolist()
        ]
        # A last price of 0 may be a total loss, which dropping it would hide.
        if faults and (len(rows) > _MAX_INVALID_SHARE * len(values) or rows[-1] == len(values) - 1):
            raise InputError(
                f"{self.locate(name, prices.index[rows[0]])}: {name} {faults[0].description}. If the column holds "
                f"returns, declare it as {format_setting(['returns'], str(name))}."
            )
        return [_DatedFault(name, prices.iloc[[fault.row]], fault) for fault in faults]

    def _find_faults(self, name: Any, history: PriceHistory, is_asset: bool) -> Iterator[_DatedFault]:
        """Yield the faults that neither the user nor other data has confirmed as real moves."""
        # Each tick is removed before the next search: it may hide another, and its two moves are no splits.
        while ticks := [_attach_prices(name, history, fault) for fault in history.find_ticks()]:
            yield from (tick for tick in ticks if not self._is_real(tick, history))
            history = PriceHistory(_exclude(history.prices, ticks))

        faults = list(history.find_unit_changes())
        faults = faults if len(faults) > self.max_unit_jumps else []
        if is_asset:
            unit_rows = {fault.row for fault in faults}
            faults += [fault for fault in history.find_splits() if fault.row not in unit_rows]
        if is_asset and self.checks_frozen:
            faults += history.find_frozen_stretches()
        dated_faults = (_attach_prices(name, history, fault) for fault in faults)
        yield from (fault for fault in dated_faults if not self._is_real(fault, history))

    def _is_real(self, candidate: _DatedFault, history: PriceHistory) -> bool:
        fault, date = candidate.fault, candidate.date
        if is_vouched(self.get_jumps(candidate.name), date):
            return True
        move = history.moves[fault.row - 1]
        is_final_loss = fault.kind == "split" and move < 0 and fault.row == len(history.moves)
        if is_final_loss and self.last_date is not None and date < self.last_date:
            return True
        if fault.confirmable_by_closes and (closes := self.raw_closes.get(candidate.name)) is not None:
            before, after = closes.reindex(history.prices.index[fault.row - 1 : fault.row + 1])
            if before > 0 and after > 0 and abs(math.log(after / before) - move) < 0.05:
                return True
        return fault.confirmable_by_peers and self.peers.confirms_move(history.prices, fault.row)

    def _describe_errors(self, errors: Sequence[_DatedFault]) -> str:
        descriptions = [
            f"{self.locate(name, prices.index[0])}: {name} {fault.description}" for name, prices, fault in errors
        ]
        sentences = [f"{len(errors)} prices look wrong"] if len(errors) > 1 else []
        sentences += descriptions[:_MAX_LISTED_FAULTS]
        if len(errors) > _MAX_LISTED_FAULTS:
            sentences.append(f"The other {len(errors) - _MAX_LISTED_FAULTS} are on later dates")

        repairs = dict.fromkeys(_REPAIRS[error.fault.kind] for error in errors)
        sentences.append(f"To repair the data, {'; '.join(repairs)}")
        if self.on_bad_tick and any(error.is_droppable for error in errors):
            drop_setting = format_setting(("data", "on_bad_tick"), "drop")
            sentences.append(f"To treat bad ticks as missing prices, set {drop_setting}")
        jump_dates: dict[Any, list[str]] = {}
        for error in errors:
            if error.fault.kind != "invalid":
                accepted_dates = list_accepted_dates(self.get_jumps(error.name))
                jump_dates.setdefault(error.name, accepted_dates).append(f"{error.date:%Y-%m-%d}")
        if jump_dates:
            subject = "the move is" if len(errors) == 1 else "the moves are"
            sentences.append(f"If {subject} real, {self.suggest_jumps(jump_dates)}")
        return ". ".join(sentences) + "."


def _attach_prices(name: Any, history: PriceHistory, fault: Fault) -> _DatedFault:
    return _DatedFault(name, history.prices.iloc[fault.row : fault.row + fault.row_count], fault)


def _exclude(prices: pd.Series, faults: Sequence[_DatedFault]) -> pd.Series:
    return prices.drop([date for fault in faults for date in fault.prices.index]) if faults else prices


def _describe_dropped_ticks(faults: Sequence[_DatedFault]) -> list[str]:
    ticks = [f"{name} {price:g} on {date:%Y-%m-%d}" for name, prices, _ in faults for date, price in prices.items()]
    return [f"Bad ticks, treated as missing prices: {', '.join(ticks)}."] if ticks else []


def _describe_large_moves(moves: Sequence[tuple[float, pd.Timestamp, Any]]) -> list[str]:
    largest_first = sorted(moves, key=lambda move: -abs(move[0]))
    descriptions = [f"{name} {math.expm1(move):+.0%} on {date:%Y-%m-%d}" for move, date, name in largest_first]
    return [f"Large moves in one row, taken as real: {listing(descriptions, 6)}."] if descriptions else []
