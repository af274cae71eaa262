"""Spans of time in which the inputs were noisier or cleaner than they are now, and what to do about them.

Noise that is added to an input shows as extra variance. Cleaning undoes the attenuation that it causes, and noise
adds some. So old rows are cleaned where they are noisier than the latest, and get noise where they are cleaner.
A real change in the inputs' spread looks the same, so held-out rows must still decide whether that helps.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

_FEWEST_ROWS = 20  # of an era
_CLEAR = 3.4  # the t-statistic of a change in all inputs together; one input alone needs a little more
_MOST_SPLITS = 2  # each of which may halve every era
_LARGEST = 10.0  # times the mean, that one row's square may count
_MOST_RATIO = 100.0  # of variances; beyond it, an input was absent or measured something else

_CLEANING = 0.15  # of the weight that would give the likeliest inputs, at which the network's slopes grow too steep
_DISTRUST = 6.0  # a row counts 1 / (1 + this times the share of its inputs' variance that is extra noise)
_NOISE = 0.9  # of the level that would close the gap


class Treatment(NamedTuple):
    """By row and input, in standard deviations."""

    inputs: np.ndarray  # each as it is expected to be without its extra noise
    cleaning: np.ndarray  # the weight of eq. 14, by the doubt that remains
    noise: np.ndarray  # the level that brings it up to the latest rows'
    weights: np.ndarray  # by row: less for the noisier ones
    is_latest: np.ndarray  # by row


def excess_noise(inputs: np.ndarray) -> np.ndarray | None:
    """By row and input, the variance beyond that of the latest rows; None if it never clearly changes.

    `inputs` are scaled, and in time order.
    """
    squares, measured = _squares(inputs)
    if not measured.any():
        return None
    squares = squares[:, measured]
    if not (splits := _splits(squares / squares.mean(axis=0), _MOST_SPLITS)):
        return None
    excess, latest = np.zeros(inputs.shape), squares[splits[-1] :]
    for start, stop in pairwise([0, *splits]):
        era = squares[start:stop]
        ratios = _pooled_ratios(era, latest)
        mean = (era.sum(axis=0) + latest.sum(axis=0)) / (len(era) * ratios + len(latest))
        excess[start:stop, measured] = (ratios - 1) * mean
    return excess if excess.any() else None


def _squares(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values whose mean grows one for one with the noise's variance, and the inputs for which that holds.

    A persistent input is differenced, since its level says little and its drift would mislead.
    """
    if len(inputs) < 3 * _FEWEST_ROWS:
        return inputs, np.zeros(inputs.shape[1], dtype=bool)
    steps = np.diff(inputs, axis=0, prepend=inputs[1:2]) ** 2 / 2
    levels = (inputs - inputs.mean(axis=0)) ** 2
    squares = np.where(steps.mean(axis=0) < 0.6 * levels.mean(axis=0), steps, levels)
    is_continuous = (steps == 0).mean(axis=0) < 0.25
    return np.minimum(squares, _LARGEST * squares.mean(axis=0)), is_continuous


def _splits(squares: np.ndarray, depth: int) -> list[int]:
    """Binary segmentation. The error allows for spells of calm and storm, which are no eras."""
    rows = len(squares)
    if not depth or rows < 2 * _FEWEST_ROWS + 1:
        return []
    series = np.c_[squares.mean(axis=1), squares]
    series = series - series.mean(axis=0)
    before = np.arange(_FEWEST_ROWS, rows - _FEWEST_ROWS + 1)
    contrasts = series.cumsum(axis=0)[before - 1] / np.sqrt(before * (rows - before) / rows)[:, None]
    scores = contrasts**2 / np.maximum(series.var(axis=0), 1e-12)
    best = int(np.argmax(scores[:, 0] + np.maximum(scores[:, 1:] - 4, 0).sum(axis=1) / 2))
    split = int(before[best])
    rest = np.concatenate([part - part.mean(axis=0) for part in np.split(series, [split])])
    block = max(round(rows ** (1 / 3)), 2)
    sums = rest[: rows // block * block].reshape(-1, block, rest.shape[1]).sum(axis=1)
    variances = np.maximum(np.maximum(sums.var(axis=0) / block, series.var(axis=0)), 1e-12)
    together, *alone = contrasts[best] ** 2 / variances
    if together < _CLEAR**2 and max(alone) < (_CLEAR + 1) ** 2 + 2 * np.log(len(alone)):
        return []
    later = [split + row for row in _splits(squares[split:], depth - 1)]
    return [*_splits(squares[:split], depth - 1), split, *later]


def _pooled_ratios(era: np.ndarray, latest: np.ndarray) -> np.ndarray:
    """Of each input's mean square in the two, pulled toward that of all inputs as far as they differ by chance."""
    means = [np.maximum(part.mean(axis=0), 1e-12) for part in (era, latest)]
    logs = np.log(means[0] / means[1])
    if not (usable := np.abs(logs) < np.log(_MOST_RATIO)).any():
        return np.ones(len(logs))
    chance = sum(
        (part / mean).var(axis=0)[usable].mean() / len(part) for part, mean in zip((era, latest), means, strict=True)
    )
    spread = max(logs[usable].var() - chance, 0)
    common = logs[usable].mean()
    return np.exp(np.where(usable, common + (logs - common) * spread / (spread + chance + 1e-12), 0))


def treatment_for(inputs: np.ndarray, excess: np.ndarray) -> Treatment:
    latest = np.maximum(inputs.var(axis=0) - excess.mean(axis=0), 0.05)
    extra = np.maximum(excess, 0)
    reliability, center = latest / (latest + extra), inputs.mean(axis=0)
    weights = 1 / (1 + _DISTRUST * (1 - reliability).mean(axis=1))
    return Treatment(
        inputs=center + reliability * (inputs - center),
        cleaning=_CLEANING * reliability * extra,
        noise=_NOISE * np.sqrt(np.maximum(-excess, 0)),
        weights=weights / weights.mean(),
        is_latest=np.arange(len(inputs)) > np.flatnonzero(excess.any(axis=1))[-1],
    )
