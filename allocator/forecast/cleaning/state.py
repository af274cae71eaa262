"""What both pattern loops work on, and what they offer. The last axis of an array is the ensemble member."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from allocator.forecast.cleaning.updates import Step

Array = Any  # of NumPy, or inside the autograd loop a torch tensor


class Patterns(NamedTuple):
    inputs: Array  # (rows, inputs)
    targets: Array  # (rows, outputs)
    active: Array  # (rows, members): 1 where the member trains on the row, 0 where it does not
    importance: Array  # (rows,): the weight on the row's error
    cleaning_scale: Array  # like inputs: the factor on the weight of eq. 14
    noise_scale: Array  # like inputs: the factor on the noise level


class State(NamedTuple):
    weights: Array  # (weights, members)
    average: Array  # like weights: their moving average
    mask: Array  # like weights: 0 where pruned
    corrections: Array  # (rows, inputs, members): Δx
    noise_level: Array  # (inputs, members): ξ, or the factor on resampled corrections
    noise_floor: Array  # (members,): the least level that is used
    gradient_mean: Array  # like weights
    gradient_variance: Array  # like weights
    squared_error: Array  # (members,): its running average
    seen: Array  # (members,): patterns that have entered the running averages


class Draws(NamedTuple):
    """The chance in one pass, drawn beforehand so that both loops meet the same."""

    order: Array  # (steps,): the row t of each step
    partners: Array  # (steps,): the row k of eq. 20, or else where to start reading `table`
    table: Array  # (entries + inputs, members): unit noise


class Loop(Protocol):
    def group_size(self, members: int) -> int:
        """How many members are trained, if so many are wanted."""

    def present(self, patterns: Patterns, state: State, draws: Draws, step: Step) -> None:
        """Show the members the rows of `draws.order`, changing `state` in place."""

    def outputs(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """From (rows, inputs, members) to (rows, outputs, members)."""


def aligned_zeros(*shape: int) -> np.ndarray:
    """In float32, and starting on a cache line, so that no lanes straddle two."""
    memory = np.zeros(math.prod(shape) + 16, dtype=np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def aligned(values: np.ndarray) -> np.ndarray:
    """A copy of that kind."""
    copy = aligned_zeros(*values.shape)
    copy[...] = values
    return copy
