"""Telling a fault in prices from a real move. Moves are changes of the log price from one known value to the next."""

import datetime
import math
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from allocator import periods

# The dates on which an odd-looking price is real, or true for all.
Vouched: TypeAlias = bool | Collection[datetime.date | str]

UNIT_JUMP = 50.0  # a price that moves by this factor in one step has more likely changed its unit
SHARP = 1.25  # the factor from which the ledger, which sees every price anyway, asks for a closer look
MAX_SHARED_MOVE = -math.log(0.7)  # a fall of 30%; a larger move needs stronger evidence from other assets

_WINDOW = 60  # moves on either side that say what is usual
_FEWEST = 5  # that are not 0, for anything to be usual
_FEWEST_TO_JUDGE = 20  # for a move in the history to be called a fault
_LEAST_TICK, _LONGEST_TICK = 0.1, 5  # as a move, and in rows
_NAMED = 0.4  # a real move of this size is pointed out, and a smaller one if it is far beyond the usual
# Usual ratios of splits, each with the yearly volatility from which a real move of that size is as likely.
_SPLITS = {1.5: 0.25, 2: 0.35, 3: 0.35} | dict.fromkeys((4, 5, 6, 7, 8), 0.6)
_SPLITS |= dict.fromkeys((10, 12, 15, 20, 25, 30, 40, 50, 100, 1000), 1.5)
SPLIT_RATIOS = tuple(_SPLITS)
_MIN_SPLIT_SCORE = 2.5  # standard deviations; a smaller move is ordinary, whatever its ratio


def is_vouched(vouched: Vouched, date: datetime.datetime) -> bool:
    return vouched if isinstance(vouched, bool) else f"{date:%Y-%m-%d}" in list_accepted_dates(vouched)


def list_accepted_dates(jumps: Vouched) -> list[str]:
    """Return the dates that `jumps` lists, in ISO format. A boolean lists none."""
    if isinstance(jumps, bool):
        return []
    return [str(date)[:10] for date in ([jumps] if isinstance(jumps, str | datetime.date) else jumps)]


def _find_nearest_ratio(move: float) -> float:
    return min(SPLIT_RATIOS, key=lambda ratio: abs(abs(move) - math.log(ratio)))


class Fault(NamedTuple):
    """A pattern in one series that is more likely an error in the data than a real move."""

    kind: Literal["tick", "invalid", "split", "unit", "frozen"]
    row: int  # the first row with a wrong price
    description: str
    row_count: int = 1  # for a tick, the number of consecutive wrong rows
    confirmable_by_peers: bool = False  # a sharp move of other assets on that row shows that it is real
    confirmable_by_closes: bool = False  # the same move in the raw closes shows that it is real


class PriceHistory:
    """One series of positive prices without gaps. Move `i` leads from row `i` to row `i + 1`."""

    def __init__(self, prices: pd.Series) -> None:
        self.prices, self.values = prices, prices.to_numpy(dtype=float)
        self.moves = np.diff(np.log(self.values))
        sizes = np.abs(self.moves)
        self.sharp = np.flatnonzero(sizes > np.clip(20 * sizes.sum() / max(len(sizes), 1), 0.02, _LEAST_TICK))

    def find_ticks(self) -> Iterator[Fault]:
        """Yield the moves far beyond the usual ones that one step reverses a few rows later."""
        reversals = self._find_reversals()
        reversed_moves = {index for start, end, _ in reversals for index in range(start, end + 1)}
        for start, end, usual in reversals:
            size = min(abs(self.moves[start]), abs(self.moves[end]))
            is_fourfold = size > math.log(4)
            is_outlier = size > (8 if size > _LEAST_TICK else 15) * usual
            is_outlier = is_outlier or (size > 0.3 and self._matches_ratio(start, usual))  # reversed, so no split
            if is_fourfold or (is_outlier and not self._is_turbulent(start, end, size, reversed_moves)):
                before, outlier, after = self.values[[start, start + 1, end + 1]]
                description = f"goes from {before:g} to {outlier:g} and back to {after:g}, which looks like a bad tick"
                if size >= math.log(UNIT_JUMP):
                    description += " or a change of unit"
                yield Fault("tick", start + 1, description, end - start, confirmable_by_peers=not is_fourfold)

    def _find_reversals(self) -> list[tuple[int, int, float]]:
        """Return each sharp move that a later one reverses: both indices, and the usual size of the moves around them.

        Two different wrong prices on consecutive rows make three sharp moves, so one may lie in between.
        """
        candidates = []
        for span in (1, 2) if len(self.sharp) > 1 else ():
            starts, ends = self.sharp[:-span], self.sharp[span:]
            sizes = np.minimum(np.abs(self.moves[starts]), np.abs(self.moves[ends]))
            intermediate = self.moves[self.sharp[1:-1]] if span == 2 else 0.0
            residuals = np.abs(self.moves[starts] + intermediate + self.moves[ends])
            is_near = (ends - starts <= (_LONGEST_TICK if span == 1 else span)) & (residuals < sizes / 3)
            starts, ends, residuals = starts[is_near], ends[is_near], residuals[is_near]
            for start, end, residual, usual in zip(starts, ends, residuals, self.usual(starts, ends), strict=True):
                if not residual > 6 * usual + 0.01:  # also if `usual` is NaN
                    candidates.append((int(start), int(end), float(usual)))
        reversals: list[tuple[int, int, float]] = []
        for candidate in sorted(candidates):
            # The move that ends one tick does not start another: the prices between two ticks are valid.
            if not reversals or candidate[0] > reversals[-1][1]:
                reversals.append(candidate)
        return reversals

    def _is_turbulent(self, start: int, end: int, size: float, reversed_moves: Collection[int]) -> bool:
        """Return whether two of the six neighbouring moves are large too. A crash has such neighbours; a tick not."""
        indices = [*range(max(start - 3, 0), start), *range(end + 1, min(end + 4, len(self.moves)))]
        large_count = sum(abs(self.moves[index]) > size / 3 for index in indices if index not in reversed_moves)
        return bool(size < _NAMED and large_count >= 2)

    def find_unit_changes(self) -> Iterator[Fault]:
        """Yield the moves by a factor of at least `UNIT_JUMP`."""
        for index in self.sharp[np.abs(self.moves[self.sharp]) >= math.log(UNIT_JUMP)]:
            cause = "which looks like a change of unit, such as pence to pounds"
            yield Fault("unit", int(index) + 1, f"{self._describe_jump(index)}, {cause}")

    @cached_property
    def leaps(self) -> list[tuple[int, float, float]]:
        """The place of each move that may be a split, the move, and what is usual around it."""
        places = self.sharp[np.abs(self.moves[self.sharp]) > 0.2]
        return list(zip(places.tolist(), self.moves[places].tolist(), self.usual(places, places).tolist(), strict=True))

    def find_splits(self) -> Iterator[Fault]:
        """Yield the lasting moves that are very close to a split ratio, or near one in an asset too calm for them."""
        for index, move, usual in self.leaps:
            if not abs(move) > _MIN_SPLIT_SCORE * usual:
                continue
            ratio = _find_nearest_ratio(move)
            is_too_calm = self._is_too_calm_for(index, ratio, usual)
            if is_too_calm or self._matches_ratio(index, usual):
                parts = (3, 2) if ratio == 1.5 else (ratio, 1)
                terms = "{}-for-{}".format(*(parts if move < 0 else parts[::-1]))
                cause = f"which looks like an unadjusted {terms} split, a change of unit or a bad tick"
                yield Fault(
                    "split",
                    index + 1,
                    f"{self._describe_jump(index)}, {cause}",
                    confirmable_by_peers=ratio <= 3 or not is_too_calm,
                    confirmable_by_closes=not is_too_calm,
                )

    def _is_too_calm_for(self, index: int, ratio: float, usual: float) -> bool:
        """Return whether the move is `ratio` within the usual noise, and the volatility is too low for a real one."""
        move = self.moves[index]
        noise = 5 * usual if ratio >= 10 else 3 * usual
        if abs(move) <= 8 * usual or abs(abs(move) - math.log(ratio)) > min(noise + 0.005, 0.15):
            return False
        per_year = self.rows_a_year(index)
        # Takeovers lift a stock by half, and weeks or months leave room for more than a day does.
        min_falling_ratio, min_rising_ratio = (1.5, 2) if per_year > 100 else (2, 4)
        if ratio < (min_rising_ratio if move > 0 else min_falling_ratio):
            return False
        # An index is volatile in a crisis too, but it does not halve in a day.
        is_long = ratio > 1.5 and len(self.moves) > 3 * per_year
        is_index = is_long and np.delete(self.moves, index).std() * math.sqrt(per_year) < 0.22
        return bool(is_index or usual * math.sqrt(per_year) <= _SPLITS[ratio])

    def _matches_ratio(self, index: int, usual: float) -> bool:
        """Return whether the move is closer to a split ratio than a real move of that size is likely to be.

        The tolerance, as a log ratio, is smaller where real moves of that size are more common.
        """
        move = self.moves[index]
        ratio, standard_score = _find_nearest_ratio(move), abs(move) / usual
        is_common_size = ratio == 1.5 or (move > 0 and ratio < 4)
        if (ratio == 1.5 and move > 0) or not standard_score > (4 if is_common_size else _MIN_SPLIT_SCORE):
            return False
        if standard_score < 5:
            # Among many moves of a similar size, one would come near the ratio by chance.
            similar_count = np.count_nonzero(np.abs(self.moves) > 0.75 * abs(move))
            tolerance = max(min(0.001, 0.005 / similar_count), 5e-5)
        else:
            tolerance = (0.0075 if is_common_size else 0.03) / (1 if self.rows_a_year(index) > 100 else 3)
        if abs(abs(move) - math.log(ratio)) > tolerance:
            return False
        # A price that is a few minimum increments mostly stands still, and otherwise moves by exact ratios.
        return bool(np.mean(self.moves[max(index - _WINDOW, 0) : index + _WINDOW] == 0) < 0.5)

    def _describe_jump(self, index: int) -> str:
        return f"jumps from {self.values[index]:g} to {self.values[index + 1]:g}"

    def find_frozen_stretches(self) -> Iterator[Fault]:
        """A month or more at one price, in an asset that otherwise moves on nearly every row."""
        edges = np.flatnonzero(np.diff(np.r_[False, self.moves == 0, False])).reshape(-1, 2)
        for start, end in edges[edges[:, 1] - edges[:, 0] >= 4]:
            around = np.r_[self.moves[max(start - 250, 0) : start], self.moves[end : end + 250]]
            per_year = self.rows_a_year(start)
            min_row_count = 8 if 30 < per_year < 100 else per_year / 13  # weekly rows hide how thin the trading is
            if end - start < min_row_count or np.count_nonzero(around) < _FEWEST_TO_JUDGE:
                continue
            if np.mean(around == 0) < 0.1 and around.std() * math.sqrt(per_year) > 0.02:
                last = self.prices.index[end]
                description = f"stays at {self.values[start]:g} until {last:%Y-%m-%d}, which looks frozen or filled in"
                yield Fault("frozen", start + 1, description)

    def large_moves(self) -> list[tuple[int, float]]:
        return [
            (place + 1, move)
            for place, move, usual in self.leaps
            if abs(move) > (4 if abs(move) > _NAMED else 12) * usual
        ]

    def usual(self, places: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """The root mean square of the other moves around each place; NaN if they are too few, or all go one way."""
        if not len(places):
            return np.empty(0)
        rows = places[:, None] + np.arange(-_WINDOW, _WINDOW + 1)
        around = self.moves.take(rows, mode="clip")
        counted = (rows >= 0) & (rows < len(self.moves)) & (rows != places[:, None]) & (rows != partners[:, None])
        counted &= np.abs(around) < np.maximum(0.7 * np.abs(self.moves[places]), 0.3)[:, None]  # no other faults
        around *= counted
        enough = (np.count_nonzero(around, axis=1) >= _FEWEST_TO_JUDGE) & (around.min(axis=1) * around.max(axis=1) < 0)
        return np.sqrt((around**2).sum(axis=1) / np.where(enough, counted.sum(axis=1), np.nan))

    def rows_a_year(self, place: int) -> float:
        days = periods.day_numbers(pd.DatetimeIndex(self.prices.index[max(place - 10, 0) : place + 11]))
        return periods.DAYS_A_YEAR * (len(days) - 1) / max(days[-1] - days[0], 1)


class LastMove(NamedTuple):
    size: float
    usual: float  # the root mean square of those before it, for its length of time; NaN if they are too few

    @property
    def surprise(self) -> float:
        return abs(self.size) / self.usual

    def is_suspect(self, with_others: bool) -> bool:
        """No later price can show that it reverses, so it is judged by its size, and by whether others moved too."""
        size = abs(self.size)
        if size >= math.log(3.5):
            return not self.surprise < 4
        if with_others and size < MAX_SHARED_MOVE:
            return False
        return (size > 0.17 and self.surprise > 8) or (size > 0.05 and self.surprise > 20)


def usual_move(moves: np.ndarray) -> float:
    recent = moves[-_WINDOW:]
    return math.sqrt(np.mean(recent**2)) if np.count_nonzero(recent) >= _FEWEST else math.nan


def last_move(prices: pd.Series) -> LastMove:
    recent = prices.iloc[-_WINDOW - 2 :]
    moves = np.diff(np.log(recent.to_numpy()))
    if not len(moves):
        return LastMove(0.0, math.nan)
    days = np.diff(periods.day_numbers(pd.DatetimeIndex(recent.index)))
    return LastMove(moves[-1], usual_move(moves[:-1]) * math.sqrt(max(days[-1] / days.mean() / 3, 1)))


def unchanged_rows(prices: pd.Series) -> int:
    """How many rows at the end repeat the price before them."""
    values = prices.to_numpy()
    changes = np.flatnonzero(values[1:] != values[:-1])
    return len(values) - 1 - (changes[-1] + 1 if len(changes) else 0)


def has_frozen(prices: pd.Series) -> bool:
    """Whether a price that used to move has now stood still for longer than its own habits explain."""
    still = unchanged_rows(prices)
    before = np.diff(np.log(prices.to_numpy()[: len(prices) - still]))[-250:]
    if not still or not len(before):
        return False
    daily = periods.infer_frequency(pd.DatetimeIndex(prices.index)) == "daily"
    chance = max(np.mean(before == 0), 0.05 if daily else 0.005) ** still
    return bool(chance < 1e-6 and usual_move(before) * math.sqrt(still) > 0.003)
