"""How far a closed loop may go."""

from typing import NamedTuple

import numpy as np

_MARGIN = 0.1
_SLACK = 1.5  # on the rate at which the range grows
_MOST_GROWTH = 1e6  # times the range


class Bounds(NamedTuple):
    """By column. Pairs of rows are for the low side and the high one."""

    seen: np.ndarray  # the training range
    margin: float  # beyond it, as a share of it
    growth: np.ndarray  # the rate a step at which the range may grow
    floor: np.ndarray

    @classmethod
    def of(cls, series: np.ndarray, never_negative: bool) -> "Bounds":
        """A range that grew by more than the margin in the last quarter of the series may go on growing so."""
        recent = max(len(series) // 4, 1)
        now, before = (np.stack([np.fmin.reduce(part), np.fmax.reduce(part)]) for part in (series, series[:-recent]))
        gained = np.nan_to_num(np.abs(now - before) / np.maximum(before[1] - before[0], 1e-100))
        growth = _SLACK * np.log1p(gained * (gained > _MARGIN)) / recent
        return cls(now, _MARGIN, growth, np.full(series.shape[1], 0 if never_negative else -np.inf))

    def ahead(self, series: np.ndarray, steps: int) -> np.ndarray:
        """(steps, 2, columns): the lowest and highest values that may follow `series`."""
        low, high = np.minimum(self.seen[0], series.min(axis=0)), np.maximum(self.seen[1], series.max(axis=0))
        grown = np.expm1(np.minimum(np.arange(1, steps + 1)[:, None, None] * self.growth, np.log(_MOST_GROWTH)))
        down, up = ((self.margin + grown) * (high - low)).transpose(1, 0, 2)
        return np.stack([np.maximum(low - down, self.floor), high + up], axis=1)

    def held(self, loop: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """The steps at which a loop touches its limits. The floor is a value like any other."""
        lowest, highest = limits.transpose(1, 0, 2)
        slack = 1e-9 * (highest - lowest)
        touches = ((loop < lowest + slack) & (lowest > self.floor)) | (loop > highest - slack)
        return np.flatnonzero((touches & (slack > 0)).any(axis=1))
