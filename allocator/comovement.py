"""Evidence from other series that a sharp move is real: a crash moves several assets, and a data error moves one."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.anomalies import MAX_SHARED_MOVE, SPLIT_RATIOS

_WINDOW_ROWS = 60  # the moves that give a series' volatility and correlations
_REVERSAL_ROWS = 5  # the later moves among which one may reverse a tick
_MIN_MOVE_COUNT = 5
_MIN_STANDARD_SCORE = 4  # of a sharp move
_MIN_CORRELATION = 0.5
_CLOSEST_PEER_COUNT = 3


class _Sample(NamedTuple):
    """Log moves around one row. The peers' arrays have a column for each peer that is quoted at both of its ends."""

    move: float
    history: np.ndarray  # the series' own moves on other rows
    peer_moves: np.ndarray
    peer_history: np.ndarray  # on the rows of `history`; NaN where a price is missing
    peer_later_moves: np.ndarray


class PeerPrices:
    """The price series that a suspect move is compared with. Their order and their names have no effect.

    `load_prices` returns Series or DataFrames by date. It is called at the first comparison, since most data has no
    suspect move. The result may include the series under test.
    """

    def __init__(self, load_prices: Callable[[], Iterable[pd.Series | pd.DataFrame]]) -> None:
        self._load_prices = load_prices

    @cached_property
    def _table(self) -> tuple[pd.Index, np.ndarray]:
        parts = list(self._load_prices())
        table = pd.concat(parts, axis=1, sort=True) if parts else pd.DataFrame(index=pd.DatetimeIndex([]))
        values = table.to_numpy(dtype=float)
        is_price = (values <= 0).sum(axis=0) <= 0.02 * len(values)
        return table.index, values if is_price.all() else values[:, is_price]

    def confirms_move(self, prices: pd.Series, row: int) -> bool:
        """Return whether the market, or the series most correlated with `prices`, moved sharply into `row` too."""
        sample = self._take_sample(prices, row)
        size, peer_sizes = abs(sample.move), np.abs(sample.peer_moves)
        volatilities = _compute_volatilities(sample.peer_history)
        own_score = size / _compute_volatilities(sample.history[:, None])[0]
        scores = peer_sizes / volatilities
        is_sharp = (scores > _MIN_STANDARD_SCORE) & ((peer_sizes > size / 4) | (scores > own_score / 2))
        has_same_sign = sample.peer_moves * sample.move > 0

        # One error can affect several columns, and several funds can split on one date. Such peers are no evidence.
        reversals = np.abs(sample.peer_later_moves + sample.peer_moves) < peer_sizes / 3
        is_tick_like = is_sharp & reversals.any(axis=0)
        is_equal = np.abs(sample.peer_moves - sample.move) < 0.1 * peer_sizes
        ratio_distances = np.abs(peer_sizes[:, None] - np.log([ratio for ratio in SPLIT_RATIOS if ratio >= 2]))
        is_split_like = ratio_distances.min(axis=1) < np.minimum(3 * volatilities + 0.005, 0.06)
        is_informative = ~(
            np.isnan(volatilities) | is_split_like | (is_equal & (is_tick_like | (size > MAX_SHARED_MOVE)))
        )
        if not (is_sharp & is_informative).any():
            return False

        is_lasting = is_sharp & ~is_tick_like
        if is_lasting[is_informative].mean() >= 0.25:
            return True
        if (is_lasting | (is_tick_like & has_same_sign))[is_informative].mean() > 0.5:
            return True
        correlations = np.where(is_informative, _compute_correlations(sample), 0)
        closest = np.argsort(-np.abs(correlations))[:_CLOSEST_PEER_COUNT]
        closest = closest[np.abs(correlations[closest]) > _MIN_CORRELATION]
        agrees = is_lasting[closest] & (has_same_sign[closest] == (correlations[closest] > 0))
        return bool(agrees.any() and agrees.mean() >= 0.5)

    def explains_move(self, prices: pd.Series, row: int) -> bool:
        """Return whether one peer's move, times the beta of `prices` to it, accounts for the move into `row`.

        This is stricter than `confirms_move`, for an account, in which a crash may hide a withdrawal on the same date.
        """
        sample = self._take_sample(prices, row, keep_identical=True)
        own, peers = _mask_unshared_rows(sample)
        variances = (peers**2).sum(axis=0)
        has_history = np.count_nonzero(peers, axis=0) >= _MIN_MOVE_COUNT
        betas = np.where(has_history, (own * peers).sum(axis=0) / np.where(has_history, variances, 1), 1)
        is_related = ~has_history | (np.abs(_compute_correlations(sample)) > _MIN_CORRELATION)
        residuals = np.abs(sample.move - betas * sample.peer_moves)
        residual_volatilities = np.nan_to_num(_compute_volatilities(own - betas * peers))
        tolerances = np.clip(8 * residual_volatilities, abs(sample.move) / 5, abs(sample.move) / 2)
        return bool((is_related & (residuals < tolerances)).any())

    def _take_sample(self, prices: pd.Series, row: int, keep_identical: bool = False) -> _Sample:
        """Measure all moves between the dates of `prices`, so that they cover the same spans."""
        first = max(row - 1 - _WINDOW_ROWS, 0)
        uses_later_rows = row < _WINDOW_ROWS // 3  # too few earlier rows for a volatility
        window = prices.iloc[first : row + 1 + (_WINDOW_ROWS if uses_later_rows else _REVERSAL_ROWS)]
        dates, values = self._table
        indices = dates.get_indexer(window.index)
        peer_prices = np.full((len(window), values.shape[1]), np.nan)
        peer_prices[indices >= 0] = values[indices[indices >= 0]]
        peer_prices[~(peer_prices > 0) | np.isinf(peer_prices)] = np.nan

        moves, peer_moves = np.diff(np.log(window.to_numpy(dtype=float))), np.diff(np.log(peer_prices), axis=0)
        index = row - 1 - first
        is_peer = ~np.isnan(peer_moves[index])
        if not keep_identical:  # the series itself, or a copy of it
            is_peer &= np.abs(peer_moves[index] - moves[index]) > 1e-9
        peer_moves = peer_moves[:, is_peer]
        later_rows = slice(index + 1, index + 1 + _REVERSAL_ROWS)
        history_rows = np.r_[:index, later_rows.stop : len(moves)]
        return _Sample(
            moves[index], moves[history_rows], peer_moves[index], peer_moves[history_rows], peer_moves[later_rows]
        )


def _compute_volatilities(moves: np.ndarray) -> np.ndarray:
    """Return each column's root mean square; NaN for a column with too few nonzero moves."""
    filled = np.nan_to_num(moves)
    has_enough = np.count_nonzero(filled, axis=0) >= _MIN_MOVE_COUNT
    return np.sqrt((filled**2).sum(axis=0) / np.where(has_enough, np.isfinite(moves).sum(axis=0), np.nan))


def _mask_unshared_rows(sample: _Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return the series' history, repeated for each peer, and the peers' history. Both are 0 where a peer has none."""
    return sample.history[:, None] * np.isfinite(sample.peer_history), np.nan_to_num(sample.peer_history)


def _compute_correlations(sample: _Sample) -> np.ndarray:
    """Return each peer's uncentred correlation with the series; 0 where either is constant."""
    own, peers = _mask_unshared_rows(sample)
    norms = np.sqrt((own**2).sum(axis=0) * (peers**2).sum(axis=0))
    return (own * peers).sum(axis=0) / np.where(norms > 0, norms, np.inf)
