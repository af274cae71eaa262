"""Training an ensemble's groups, and choosing between those that cleaned old rows and those that did not."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from allocator.forecast.cleaning.eras import Treatment
from allocator.forecast.cleaning.lanes import WIDTH
from allocator.forecast.cleaning.training import Training
from allocator.forecast.threads import generators, in_threads

_DOUBT = 0.5  # the standard deviation, beforehand, of the treated members' best share, which is expected to be 1

Trainer = Callable[[int, np.random.Generator, Treatment | None], Training]  # from the number of members


class Mix(NamedTuple):
    groups: list[Training]
    shares: np.ndarray  # of each group among the members
    weights: np.ndarray  # (weights, members)

    @property
    def leading(self) -> Training:
        return self.groups[int(self.shares.argmax())]

    @property
    def treated_share(self) -> float:
        return float(self.shares @ [group.is_treated for group in self.groups])

    def mean(self, of: Callable[[Training], np.ndarray]) -> np.ndarray:
        """Over the members. A group that has no value for something does not count there."""
        values = np.array([of(group) for group in self.groups], dtype=float)
        shares = self.shares.reshape(-1, *[1] * (values.ndim - 1)) * ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.nansum(shares * values, axis=0) / shares.sum(axis=0)


def train_mix(
    train: Trainer, members: int, treatment: Treatment | None, overlap: float, random_state: object, jobs: int | None
) -> Mix:
    """With a treatment, half of the groups get it. The members are then drawn from both halves as they deserve."""
    count = -(-members // WIDTH)
    half = -(-count // 2)
    sizes = [min(WIDTH, members - group * WIDTH) for group in range(count)]
    sizes = sizes if treatment is None else [min(WIDTH, members)] * 2 * half
    treatments = [treatment if group < half else None for group in range(len(sizes))]
    streams = generators(random_state, len(sizes))
    groups = list(in_threads(lambda at: train(sizes[at], streams[at], treatments[at]), range(len(sizes)), jobs))
    if treatment is not None:
        treated = round(members * _treated_share(groups[:half], groups[half:], treatment.is_latest, overlap))
        sizes = [len(part) for total in (treated, members - treated) for part in np.array_split(range(total), half)]
    chosen = [
        group.state.weights[:, np.arange(size) % group.members] for group, size in zip(groups, sizes, strict=True)
    ]
    kept = [place for place, size in enumerate(sizes) if size]
    return Mix([groups[place] for place in kept], np.array(sizes)[kept] / members, np.hstack(chosen))


def _treated_share(treated: list[Training], plain: list[Training], is_latest: np.ndarray, overlap: float) -> float:
    """The posterior mean of the best share, from held-out forecasts of the latest rows, which both saw alike."""
    own, other = (_mean_forecasts(half) for half in (treated, plain))
    targets = plain[0].patterns.targets
    rows = is_latest & ~np.isnan(own + other).any(axis=1)
    lead, missed = (own - other)[rows].ravel(), (targets - other)[rows].ravel()
    if not len(lead):
        return 1.0
    variance = overlap * max(float(np.mean((missed - lead) ** 2)), 1e-12)
    return float(np.clip((lead @ missed / variance + _DOUBT**-2) / (lead @ lead / variance + _DOUBT**-2), 0, 1))


def _mean_forecasts(groups: list[Training]) -> np.ndarray:
    """Groups of one size hold out the same rows."""
    return np.mean([group.held_out_forecasts() for group in groups], axis=0)
