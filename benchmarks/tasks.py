"""Synthetic forecasting tasks: a planted signal, or none."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

TEST_ROWS = 4000

Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]


class Task(NamedTuple):
    rows: int
    draw: Draw
    horizon: int = 1

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        x, y = self.draw(np.random.default_rng(seed), self.rows + self.horizon + TEST_ROWS)
        return x[: self.rows], y[: self.rows], x[-TEST_ROWS:], y[-TEST_ROWS:]


def _noisy(signal: np.ndarray, noise: np.ndarray, share: float) -> np.ndarray:
    """Targets of whose variance the signal explains `share`."""
    return signal / signal.std() * share**0.5 + noise / noise.std() * (1 - share) ** 0.5


def _persistent(random: np.random.Generator, rows: int, inputs: int, memory: float) -> np.ndarray:
    shocks = random.standard_normal((rows + 200, inputs)) * (1 - memory**2) ** 0.5
    return lfilter([1], [1, -memory], shocks, axis=0)[200:]


def _overlapping(random: np.random.Generator, rows: int, horizon: int) -> np.ndarray:
    return np.convolve(random.standard_normal(rows + horizon - 1), np.ones(horizon), "valid")


def few_of_many(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = random.standard_normal((rows, 20))
    return x, _noisy(x[:, :3] @ [1.0, -0.8, 0.6], random.standard_normal(rows), 0.3)


def blurred_factors(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    factors = random.standard_normal((rows, 4))
    x = factors @ random.standard_normal((4, 30)) / 2 + random.standard_normal((rows, 30))
    return x, _noisy(factors @ [1.0, 0.7, -0.5, 0.0], random.standard_normal(rows), 0.3)


def heavy_tails(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = random.standard_t(3, (rows, 15))
    signal = np.tanh(x[:, 0] + x[:, 1]) - np.tanh(1.5 * x[:, 2])
    return x, _noisy(signal, random.standard_t(3, rows), 0.25)


def friedman(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = random.uniform(size=(rows, 15))
    signal = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return x, _noisy(signal, random.standard_normal(rows), 0.5)


def interactions(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = random.standard_normal((rows, 20))
    signal = x[:, 0] * x[:, 1] + np.abs(x[:, 2]) + 0.5 * x[:, 3]
    return x + 0.3 * random.standard_normal(x.shape), _noisy(signal, random.standard_t(5, rows), 0.3)


def regimes(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = _persistent(random, rows, 12, 0.8)
    signal = np.where(x[:, 0] > 0, x[:, 1], -0.5 * x[:, 1]) + 0.5 * x[:, 2]
    return x, _noisy(signal, _overlapping(random, rows, 3), 0.25)


def independent_noise(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    return random.standard_normal((rows, 39)), random.standard_normal(rows)


def persistent_noise(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    return _persistent(random, rows, 39, 0.95), _overlapping(random, rows, 6)


PLANTED = {
    "linear, 3 of 20 inputs": Task(200, few_of_many),
    "linear, noisy inputs": Task(400, blurred_factors),
    "saturating, heavy tails": Task(500, heavy_tails),
    "Friedman, 5 of 15 inputs": Task(600, friedman),
    "regimes, overlapping": Task(1000, regimes, 3),
    "interactions, noisy inputs": Task(2000, interactions),
}
NOISE = {
    "independent inputs": Task(213, independent_noise),
    "persistent inputs, overlapping": Task(213, persistent_noise, 6),
}
