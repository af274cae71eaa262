"""The evidence on one run, as a value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from allocator.evidence.bootstrap import Interval
from allocator.evidence.leaks import Leak
from allocator.evidence.regression import Regression
from allocator.evidence.signals import SignalEvidence


@dataclass(frozen=True)
class Lead:
    """The strategy against one baseline."""

    sharpe_gain: float
    interval: Interval
    break_even_bps: float = float("nan")  # NaN: no edge even without costs; infinity: no cost removes it
    is_baseline_ruined: bool = False  # its record then ends early, and there is no interval


@dataclass(frozen=True)
class Assessment:
    intervals: Mapping[str, Interval]  # by measure
    comparisons: Mapping[str, Lead]  # by baseline
    p_values: Mapping[str, float] = field(default_factory=dict)  # by test of the forecasts
    members: Mapping[str, Sequence[float]] = field(default_factory=dict)  # least, median and most, by measure
    leaks: Sequence[Leak] = ()
    doubted: Interval | None = None  # without a cash rate: the interval that decides the verdict, at a high one
    likely_averages: Sequence[str] = ()  # assets whose forecasts may show skill only because they are period averages
    out_of_reach: Sequence[str] = ()  # what a look-ahead test cannot see
    signals: Mapping[str, SignalEvidence] = field(default_factory=dict)
    factors: Regression | None = None


@dataclass(frozen=True)
class LuckTest:
    baseline: str
    gain: float  # in Sharpe ratio
    by_luck: np.ndarray  # the same on each surrogate
    p_value: float
    stopped_early: bool = False
