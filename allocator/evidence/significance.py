"""Tests of forecast skill that hold for overlapping horizons and for assets that move together.

Arrays are (decisions, assets), with NaN where there is no forecast or outcome. Each test sums a score over
the assets of a date and asks whether its mean is above 0. `overlap` counts the decisions that share data.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy


class Significance(NamedTuple):
    statistic: float = math.nan
    p_value: float = math.nan  # one-sided


def mean_above_zero(scores: np.ndarray, overlap: int) -> Significance:
    """A t-test with the long-run variance taken from the slowest cosine waves of the scores.

    This is the equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson. Student's t allows for
    its few degrees of freedom, where Newey-West errors with normal quantiles reject too often.
    """
    error, waves = _standard_error(scores, overlap)
    statistic = float(scores.mean() / error) if waves else math.nan
    return Significance(statistic, float(scipy.special.stdtr(waves, -statistic)))


def mean_interval(scores: np.ndarray, overlap: int) -> tuple[float, float]:
    """The 95% interval of that test."""
    error, waves = _standard_error(scores, overlap)
    if not waves:
        return math.nan, math.nan
    reach = scipy.special.stdtrit(waves, 0.975) * error
    return float(scores.mean() - reach), float(scores.mean() + reach)


def _standard_error(scores: np.ndarray, overlap: int) -> tuple[float, int]:
    """And its degrees of freedom, which are 0 if there is none."""
    waves = min(int(0.4 * len(scores) ** (2 / 3)), len(scores) // (2 * overlap))
    variance = np.mean(_compute_cosine_coefficients(scores, waves) ** 2) if waves >= 2 else 0.0
    return (math.sqrt(variance / len(scores)), waves) if variance > 1e-24 else (math.nan, 0)


def _compute_cosine_coefficients(scores: np.ndarray, count: int) -> np.ndarray:
    """Return coefficients 1 to `count` of the orthonormal DCT-II. NumPy's FFT spares the import of SciPy's."""
    length, frequencies = len(scores), np.arange(1, count + 1)
    spectrum = np.fft.rfft(scores, 2 * length)[frequencies]
    return (spectrum * np.exp(-0.5j * np.pi * frequencies / length)).real * math.sqrt(2 / length)


def pesaran_timmermann(forecast: np.ndarray, outcome: np.ndarray, overlap: int) -> Significance:
    """Do the sides of forecast and outcome go together, beyond how often each is up? Undefined for one side only."""
    known = ~np.isnan(forecast + outcome) & (outcome != 0)
    called, came = ((values > 0) - _means(values > 0, known) for values in (forecast, outcome))
    return _test(called * came, known, overlap)


def diebold_mariano(forecast: np.ndarray, rival: np.ndarray, outcome: np.ndarray, overlap: int) -> Significance:
    """Is the forecast's squared error below the rival's? For nested models it rejects too seldom."""
    return _in_own_units((outcome - rival) ** 2 - (outcome - forecast) ** 2, outcome, overlap)


def clark_west(forecast: np.ndarray, nested: np.ndarray, outcome: np.ndarray, overlap: int) -> Significance:
    """Diebold-Mariano less the noise that a larger model adds to one nested in it, as the historical mean is."""
    return _in_own_units(2 * (forecast - nested) * (outcome - nested), outcome, overlap)


def _in_own_units(gains: np.ndarray, outcome: np.ndarray, overlap: int) -> Significance:
    """Each asset counts by its own variance, so that the most volatile does not decide alone."""
    known = ~np.isnan(gains)
    variance = _means((outcome - _means(outcome, known)) ** 2, known)
    return _test(gains / np.maximum(variance, 1e-16), known, overlap)


def _means(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    return np.sum(values, axis=0, where=known) / np.maximum(known.sum(axis=0), 1)


def _test(scores: np.ndarray, known: np.ndarray, overlap: int) -> Significance:
    return mean_above_zero(np.sum(scores, axis=1, where=known)[known.any(axis=1)], overlap)
