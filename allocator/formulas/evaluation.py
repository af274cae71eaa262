"""Working a formula out."""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np
import pandas as pd

from allocator.formulas.functions import FUNCTIONS, OPERATORS, Scope
from allocator.formulas.parsing import Call, Name, Node, iterate_lagged_names
from allocator.formulas.windows import Window


def evaluate(
    node: Node, scope: Scope, lookup: Callable[[str], np.ndarray], get_gaps: Callable[[str], np.ndarray | None]
) -> np.ndarray:
    """A result that is not finite, as of a division by 0, is unknown.

    `get_gaps` gives the mask of the gaps in the data behind a name. A window reads the last value before a gap on
    each of its rows, so that an asset has a signal again with its next price.
    """
    if isinstance(node, Name):
        return lookup(node.text)
    if not isinstance(node, Call):
        return np.full((len(scope.dates), 1), node)
    arguments = [
        item if isinstance(item, Window) else evaluate(item, scope, lookup, get_gaps) for item in node.arguments
    ]
    gaps = None
    if isinstance(arguments[-1], Window):
        gaps = merge_gaps(get_gaps(name) for name, _ in iterate_lagged_names(node))
    if gaps is not None:
        gaps = gaps & np.isnan(arguments[0])
        arguments[0] = np.where(gaps, pd.DataFrame(arguments[0], copy=False).ffill(), arguments[0])
    with np.errstate(all="ignore"):
        if isinstance(node.operation, str):
            values = FUNCTIONS[node.operation].apply(scope, *arguments)
        else:
            values = OPERATORS[node.operation](*arguments)
    is_unknown = np.isinf(values) if gaps is None else np.isinf(values) | gaps
    return np.where(is_unknown, np.nan, values) if is_unknown.any() else values


def find_gaps(values: np.ndarray) -> np.ndarray | None:
    """Return the mask of the unknown values that follow a known one in their column; None if there are none."""
    is_unknown = np.isnan(values)
    if not is_unknown.any() or not (is_unknown[1:] > is_unknown[:-1]).any():
        return None
    return is_unknown & np.logical_or.accumulate(~is_unknown, axis=0)


def merge_gaps(masks: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """Return the union of the `masks` that are not None; None if all are."""
    present_masks = [mask for mask in masks if mask is not None]
    return reduce(np.logical_or, present_masks) if present_masks else None
