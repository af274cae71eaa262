"""Scaling that one wild value cannot upset."""

from typing import NamedTuple

import numpy as np

LIMIT = 5.0  # standard deviations


class Scaling(NamedTuple):
    """Per column: values are clipped to [low, high], then centred and divided by `scale`."""

    center: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scaling":
        """Learn from training rows. The range is theirs, cut at LIMIT deviations of all but the extremes."""
        known = ~np.isnan(values)
        count = np.maximum(known.sum(axis=0), 1)
        ordered = np.nan_to_num(np.sort(values, axis=0))  # NaN sorts last
        columns = np.arange(values.shape[1])
        tail = np.where(count >= 20, np.ceil(count * 0.01), 0).astype(int)
        lowest, highest = ordered[0], ordered[count - 1, columns]

        def moments(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            clipped = np.clip(values, low, high)
            mean = np.sum(clipped, axis=0, where=known) / count
            return mean, np.sqrt(np.sum((clipped - mean) ** 2, axis=0, where=known) / count)

        mean, deviation = moments(ordered[tail, columns], ordered[count - 1 - tail, columns])
        reach = np.where(deviation > 1e-12 * np.abs(mean), LIMIT * deviation, np.inf)
        low, high = np.maximum(lowest, mean - reach), np.minimum(highest, mean + reach)
        mean, deviation = moments(low, high)
        return cls(mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0), low, high)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Scaled values; an unknown one becomes 0, the training mean."""
        return np.nan_to_num((np.clip(values, self.low, self.high) - self.center) / self.scale, copy=False)
