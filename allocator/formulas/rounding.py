"""Arithmetic in which values that differ only by floating-point error are equal, so that no rule trades on it."""

import numpy as np

RELATIVE_TOLERANCE = 1e-11  # above the error of a daily return, and below the resolution of any quoted price

_DISCARDED_BIT_COUNT = 16  # of a float's 52 fraction bits; the remainder resolves about `RELATIVE_TOLERANCE`


def clear_residue(differences: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Set the `differences` that are within `RELATIVE_TOLERANCE` of `scale` to 0, in place, and return them."""
    bound = np.abs(scale)
    bound *= RELATIVE_TOLERANCE
    is_residue = differences <= bound
    bound *= -1
    is_residue &= differences >= bound
    differences[is_residue] = 0
    return differences


def subtract(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left - right`, which is exactly 0 where the two agree within `RELATIVE_TOLERANCE`."""
    return clear_residue(left - right, right)


def add(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left + right`, which is exactly 0 where the two cancel within `RELATIVE_TOLERANCE`."""
    return clear_residue(left + right, right)


def round_significand(values: np.ndarray) -> np.ndarray:
    """Return `values` without the last bits of their significands, so that near-equal values tie in a sort."""
    scaled = values * (2.0**_DISCARDED_BIT_COUNT + 1)  # Veltkamp's splitting
    return scaled - (scaled - values)


def compute_row_means(values: np.ndarray) -> np.ndarray:
    """Return a column of the means of each row's known values. Sorting makes it independent of the column order."""
    terms = values.copy(order="C")
    is_unknown = np.isnan(terms)
    terms[is_unknown] = 0
    terms.sort(axis=1)
    return terms.sum(axis=1, keepdims=True) / (terms.shape[1] - is_unknown.sum(axis=1, keepdims=True))
