"""What a table holds, and what in it deserves a look."""

import numpy as np
import pandas as pd

from allocator import periods
from allocator.anomalies import UNIT_JUMP

_JUMP = 12  # times the usual size of a change


def describe(table: pd.DataFrame) -> pd.DataFrame:
    """By column: rows, first, last, frequency, and lists of the gaps (from, to) and jumps (date, from, to)."""
    return pd.DataFrame([_facts(values.dropna()) for _, values in table.items()], table.columns)


def _facts(values: pd.Series) -> dict[str, object]:
    dates, numbers = pd.DatetimeIndex(values.index), values.to_numpy()
    facts = {"rows": len(values), "first": dates.min(), "last": dates.max(), "frequency": "", "gaps": [], "jumps": []}
    if len(values) < 2:
        return facts
    days = np.diff(periods.day_numbers(dates))
    gaps = np.flatnonzero(days > max(1.6 * np.median(days), 5))
    positive = numbers.min() > 0
    moves = np.abs(np.diff(np.log(numbers) if positive else numbers))
    # A change across a gap may be larger, and a rate that mostly stands still has no usual change of 0.
    paced = moves / np.sqrt(days / np.median(days))
    usual = np.quantile(paced[paced > 0], 0.75) if paced.any() else np.inf
    jumps = (paced > _JUMP * usual) | (positive & (moves >= np.log(UNIT_JUMP)))
    return facts | {
        "frequency": periods.infer_frequency(dates),
        "gaps": [(dates[i], dates[i + 1]) for i in gaps[np.argsort(-days[gaps], kind="stable")]],
        "jumps": [(dates[i + 1], numbers[i], numbers[i + 1]) for i in np.argsort(-moves, kind="stable") if jumps[i]],
    }
