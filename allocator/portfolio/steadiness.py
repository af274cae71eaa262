"""What keeps an optimizer from betting on the errors of its estimates."""

from typing import NamedTuple

import numpy as np

from allocator.portfolio.working_set import Terms

_SETTLED = 0.1  # of wealth; an account with less than this invested has little to stay with


class Steadiness(NamedTuple):
    diversification: float = 0.0  # the share of risk that counts as each asset's own
    inertia: float = 0.0  # standard errors of expected return that a trade must gain

    def applied(self, terms: Terms, error: np.ndarray | float) -> Terms:
        """The terms to optimize in place of the believed ones."""
        if self.diversification:
            terms = terms._replace(covariance=self._diversified(terms.covariance))
        if self.inertia:
            settled = min(np.abs(terms.holdings).sum() / _SETTLED, 1.0)
            terms = terms._replace(costs=terms.costs.plus(trade=settled * self.inertia * error))
        return terms

    def _diversified(self, covariance: np.ndarray) -> np.ndarray:
        """Pulled toward a diagonal that gives inverse-volatility weights the same risk, so it frees no more cash."""
        variances = covariance.diagonal()
        weights = np.where(variances > 0, variances, np.inf) ** -0.5
        crowding = max(weights @ covariance @ weights / np.count_nonzero(weights), 1.0)
        blended = (1 - self.diversification) * covariance
        blended[np.diag_indices_from(blended)] += self.diversification * crowding * variances
        return blended


USUAL = Steadiness(diversification=0.25, inertia=0.5)
