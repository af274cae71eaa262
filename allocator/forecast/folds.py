"""Purged validation folds."""

import numbers
from typing import NamedTuple

import numpy as np

from allocator.errors import InputError


class Folds(NamedTuple):
    """Masks of shape (rows, folds). A row near a fold's held-out span is in neither."""

    trains: np.ndarray
    held_out: np.ndarray

    def training_means(self, targets: np.ndarray) -> np.ndarray:
        """For each row, the mean target that its fold trained on: the forecast to beat there."""
        means = self.trains.T @ targets / self.trains.sum(axis=0)[:, None]
        return self.held_out @ means


def purged_folds(times: np.ndarray, overlap: int, count: int) -> Folds:
    """Hold out `count` consecutive spans in turn; targets fewer than `overlap` apart in time share data."""
    moments = np.unique(times)
    spans = np.array_split(moments, min(count, len(moments)))
    first, last = np.array([(span[0], span[-1]) for span in spans]).T
    column = times[:, None]
    folds = Folds((column <= first - overlap) | (column >= last + overlap), (column >= first) & (column <= last))
    if not folds.trains.any(axis=0).all():
        raise InputError(
            f"Too little history: {len(moments)} sample(s) leave nothing to train on once validation rows are "
            f"held out and purged by a horizon of {overlap}. Supply more rows or shorten the horizon."
        )
    return folds


def check_horizon(horizon: object) -> None:
    if not isinstance(horizon, numbers.Integral) or horizon < 1:
        raise InputError(f"horizon is {horizon!r}, but it must be a whole number from 1.")
