"""How much of a forecast's departure from its baseline has earned trust.

Outcomes are modelled as `surprise = slope * departure + noise`, both measured from the baseline.
Beforehand the slope is 0 with probability `no_skill`, and otherwise anywhere from 0 to 2. The weight put on
the departure is the slope's posterior mean, at most 1.
"""

from typing import NamedTuple

import numpy as np

NO_SKILL = 0.75

_SLOPES = np.linspace(0, 2, 401)


class Slope(NamedTuple):
    """An estimate of the slope, and one over its variance."""

    estimate: float = 0.0
    precision: float = 0.0


def slope(departure: np.ndarray, surprise: np.ndarray, times: np.ndarray, overlap: int) -> Slope:
    """Regress out-of-sample surprises on departures.

    Rows of one time count as one observation, and times fewer than `overlap` apart as dependent.
    """
    known = ~np.isnan(departure + surprise)
    departure, surprise, times = departure[known], surprise[known], times[known]
    size = float(departure @ departure)
    moments, moment = np.unique(times, return_inverse=True)
    if size <= 0 or len(moments) < 3:
        return Slope()
    estimate = float(departure @ surprise) / size
    scores = np.bincount(moment, departure * (surprise - np.clip(estimate, 0, 1) * departure))
    # Newey and West's estimate, as the mean square of moving sums.
    window = round(2 * dependent_times(moments, overlap) - 1)
    variance = max(float(np.sum(np.convolve(scores, np.ones(window)) ** 2)) / window, float(scores @ scores))
    return Slope(estimate, size**2 / max(variance, 1e-12 * size**2))


def dependent_times(times: np.ndarray, overlap: int) -> float:
    """How many of the times in a row have targets that overlap."""
    gaps = np.diff(np.unique(times))
    return max(overlap / float(np.median(gaps)), 1.0) if len(gaps) else 1.0


def weight(held_out: Slope, earlier: Slope = Slope(), shared: float = 0.0, no_skill: float = NO_SKILL) -> float:  # noqa: B008
    """The weight from both kinds of evidence, whose dates coincide to the degree `shared`, from 0 to 1."""
    misfit = sum(item.precision * (_SLOPES - item.estimate) ** 2 for item in (held_out, earlier))
    misfit = np.asarray(misfit) / (2 * (1 + shared))
    posterior = np.exp(misfit.min() - misfit)
    posterior[0] *= no_skill / (1 - no_skill) * (len(_SLOPES) - 1)
    return min(float(posterior @ _SLOPES / posterior.sum()), 1.0)
