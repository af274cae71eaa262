"""Tests that a module's output for a row depends on that row alone.

Training presents one row at a time, but prediction passes many. A module that mixes rows would then see later dates.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_ROW_COUNT = 8
_PERTURBATION = 0.02  # of the other rows; small, so that it seldom changes which branch a module takes
_PERTURBATION_TOLERANCE = 1e-6  # relative; batches of one shape are rounded alike
_BATCH_TOLERANCE = 1e-3  # relative; batches of different shapes are summed in different orders

RowFunction = Callable[[Tensor], Tensor]


def responds_to_other_rows(function: RowFunction, input_count: int, random: np.random.Generator) -> bool:
    """Return whether a small change of some rows changes the output for the others. It reseeds torch's generator."""
    rows = _draw_rows(input_count, random)
    is_perturbed = torch.from_numpy(random.permutation(_ROW_COUNT) < _ROW_COUNT // 2)
    perturbed_rows = rows + _PERTURBATION * is_perturbed[:, None] * _draw_rows(input_count, random)
    expected, actual = (_call_seeded(function, batch, seed=0)[~is_perturbed] for batch in (rows, perturbed_rows))
    return not _are_close(actual, expected, _PERTURBATION_TOLERANCE)


def differs_in_batches(function: RowFunction, input_count: int, random: np.random.Generator) -> bool:
    """Return whether rows give other outputs in a batch than alone; False for a function that draws random numbers."""
    rows = _draw_rows(input_count, random)
    batch_outputs = _call_seeded(function, rows, seed=0)
    if not _are_close(_call_seeded(function, rows, seed=1), batch_outputs, _PERTURBATION_TOLERANCE):
        return False
    single_outputs = torch.cat([_call_seeded(function, row, seed=0) for row in rows.split(1)])
    return not _are_close(single_outputs, batch_outputs, _BATCH_TOLERANCE)


def _draw_rows(input_count: int, random: np.random.Generator) -> Tensor:
    return torch.from_numpy(random.standard_normal((_ROW_COUNT, input_count), dtype=np.float32))


def _call_seeded(function: RowFunction, rows: Tensor, seed: int) -> Tensor:
    torch.default_generator.manual_seed(seed)
    return function(rows).reshape(len(rows), -1)


def _are_close(actual: Tensor, expected: Tensor, relative_tolerance: float) -> bool:
    scale = float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(actual, expected, rtol=0, atol=relative_tolerance * scale, equal_nan=True)
