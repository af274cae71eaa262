"""Rules that need no expected returns: fully invested, by risk alone."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from allocator.errors import InputError, listing
from allocator.portfolio.constraints import members
from allocator.portfolio.rules import RiskRule
from allocator.portfolio.situation import Situation


class InverseVolatility(RiskRule):
    """In proportion to one over each asset's volatility."""

    reads_correlations = False

    def allocate(self, situation: Situation) -> np.ndarray:
        weights = 1 / situation.beliefs.volatility[situation.beliefs.usable]
        return weights / weights.sum()


class RiskParity(RiskRule):
    """Every asset adds the same to portfolio risk, or its share of `budgets`. A group's is split among its members."""

    budgets: dict[str, Annotated[float, Field(ge=0, le=1e6)]] | None = Field(None, min_length=1)

    def can_start(self, situation: Situation) -> bool:
        return bool(self._shares(situation).any())

    def allocate(self, situation: Situation) -> np.ndarray:
        shares, covariance = self._shares(situation), situation.beliefs.covariance
        weights, held = np.zeros(len(shares)), shares > 0
        if held.any():
            weights[held] = budgeted_weights(covariance if held.all() else covariance[np.ix_(held, held)], shares[held])
        return weights

    def find_exclusions(self, situation: Situation) -> dict[str, str]:
        excluded = situation.assets[situation.beliefs.usable][self._shares(situation) == 0]
        return dict.fromkeys(excluded, "portfolio.budgets, which gives it 0")

    def _shares(self, situation: Situation) -> np.ndarray:
        """Of the usable assets."""
        assets, usable = situation.assets, situation.beliefs.usable
        if self.budgets is None:
            return np.ones(usable.sum())
        inside = np.array([members(name, assets, situation.groups, "portfolio.budgets") for name in self.budgets])
        for count, wrong in (("no budget", inside.sum(axis=0) < 1), ("several budgets", inside.sum(axis=0) > 1)):
            if wrong.any():
                raise InputError(
                    f"portfolio.budgets has {count} for {listing(assets[wrong])}. Give each asset one, by its name or "
                    "its group's; 0 leaves it out."
                )
        if not any(self.budgets.values()):
            raise InputError("portfolio.budgets are all 0, so nothing could be held.")
        inside = inside[:, usable]
        return np.array(list(self.budgets.values())) / np.maximum(inside.sum(axis=1), 1) @ inside


def budgeted_weights(covariance: np.ndarray, budgets: np.ndarray) -> np.ndarray:
    """Minimize x'Cx/2 - Σ b log x by Newton steps, each short enough to keep x positive."""
    volatility = np.sqrt(np.diag(covariance))
    correlation, budgets = covariance / np.outer(volatility, volatility), budgets / budgets.sum()
    x = np.sqrt(budgets)
    x /= np.sqrt(x @ correlation @ x)
    for _ in range(1000):
        step = np.linalg.solve(correlation + np.diag(budgets / x**2), correlation @ x - budgets / x)
        relative = np.abs(step / x).max()
        x -= step / (1 + relative)
        if relative < 1e-7:
            break
    return x / volatility / np.sum(x / volatility)


class HierarchicalRiskParity(RiskRule):
    """López de Prado (2016): order the assets by likeness, and split the money between halves by inverse variance."""

    linkage: Literal["single", "average", "complete", "ward"] = "single"

    def allocate(self, situation: Situation) -> np.ndarray:
        return hierarchical_weights(situation.beliefs.covariance, self.linkage)


def hierarchical_weights(covariance: np.ndarray, linkage: str = "single") -> np.ndarray:
    """Return the weights of the published algorithm for the assets in order of variance.

    That algorithm depends on the order of its input, so the order must come from the data. Assets that the sort keys
    cannot tell apart, such as two listings of one fund, share their weights equally.
    """
    keys = np.c_[covariance.diagonal(), covariance.sum(axis=1), (covariance**2).sum(axis=1)]
    rounded_keys = np.round(keys / np.abs(keys).max(axis=0), 12)
    _, ranks, counts = np.unique(rounded_keys, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(ranks, kind="stable")
    weights = _bisect_clusters(covariance[np.ix_(order, order)], linkage)
    return (np.bincount(ranks[order], weights) / counts)[ranks]


def _bisect_clusters(covariance: np.ndarray, linkage: str) -> np.ndarray:
    from scipy.cluster import hierarchy

    count, variances = len(covariance), np.diag(covariance)
    if count == 1:
        return np.ones(1)
    correlations = (covariance / np.sqrt(np.outer(variances, variances)))[np.triu_indices(count, 1)]
    order = hierarchy.leaves_list(hierarchy.linkage(np.sqrt(np.maximum(1 - correlations, 0) / 2), linkage))
    covariance, precisions = covariance[np.ix_(order, order)], 1 / variances[order]

    def variance(part: slice) -> float:
        return precisions[part] @ covariance[part, part] @ precisions[part] / precisions[part].sum() ** 2

    def split(start: int, stop: int, share: float) -> list[float]:
        if stop - start == 1:
            return [share]
        middle = (start + stop) // 2
        first, second = variance(slice(start, middle)), variance(slice(middle, stop))
        share /= first + second
        return split(start, middle, share * second) + split(middle, stop, share * first)

    return np.array(split(0, count, 1.0))[np.argsort(order)]
