"""The search for a saddle point of the Lagrangian, and its published form."""

from typing import Any, NamedTuple

import numpy as np

from allocator.forecast.vgbp.lagrangian import Lagrangian
from allocator.forecast.vgbp.settings import VGBPSettings

BLOCK = 50  # steps between changes of the multipliers
HISTORY = ("step", "nmse", "violation", "tolerance", "acceptance", "step_size")


class Expected(NamedTuple):
    """The single-step error to expect on new rows."""

    error: float
    merit: float  # the same with a charge for size; lower is better


class Search:
    """One start's way down in the weights and up in the multipliers."""

    def __init__(
        self, problem: Lagrangian, weights: np.ndarray, settings: VGBPSettings, random: np.random.Generator
    ) -> None:
        self.problem, self.settings, self.random = problem, settings, random
        self.point = problem.at(weights)
        self.history: list[tuple[float, ...]] = []
        self.steps, self.step_size, self.finished = 0, 0.0, False
        if settings.search == "published" if settings.relax is None else settings.relax:
            problem.relax(self.point)

    @np.errstate(all="ignore")  # a trial step may overflow, and is then refused
    def run(self, steps: int) -> None:
        problem, stop = self.problem, self.steps + steps
        while self.steps < stop and not self.finished:
            count = accepted = 0
            while count < min(BLOCK, stop - self.steps) and not self.finished:
                count, accepted = count + 1, accepted + self._step()
                problem.tighten(self.point)
            self.steps += count
            worst = problem.violations(self.point)[: problem.steps].max()
            self.history.append((self.steps, self.nmse, worst, problem.tolerances[0], accepted / count, self.step_size))
            if self.settings.guidance and self.settings.search != "backprop":
                problem.ascend(self.point)
            self._adapt(accepted / count)

    @property
    def nmse(self) -> float:
        """Single-step, on the training span."""
        problem = self.problem
        return float(
            self.point.constraints[: problem.steps].sum() * problem.per_error * problem.length / problem.patterns
        )

    def expected_errors(self, lags: int) -> Expected:
        """On the rows that have `lags` inputs, so that networks of fewer lags can be compared."""
        return Expected(self.nmse, self.nmse)

    def move_to(self, problem: Lagrangian) -> None:
        """Go on from the same weights with other rows or constraints."""
        self.problem, self.point, self.finished = problem, problem.at(self.point.weights), False

    def _step(self) -> bool:
        raise NotImplementedError

    def _adapt(self, acceptance: float) -> None:
        pass


class PublishedSearch(Search):
    """Back-propagation of errors weighted by their multipliers, with Metropolis acceptance (eq. 6 and 7).

    As in the slides' procedure, the validation constraints act through acceptance and not through the gradient.
    """

    def __init__(self, *start: Any) -> None:
        super().__init__(*start)
        self.temperature = self.settings.temperature * self.problem.patterns * np.abs(self.problem.targets).max()
        self.step_size = 0.05
        self.direction: np.ndarray | None = None

    def _step(self) -> bool:
        problem = self.problem
        if self.direction is None:
            emphasis = problem.multipliers[: problem.steps]
            self.direction = problem.gradient(self.point, emphasis) / emphasis.sum()
        # A rejected step would be proposed again unchanged, so its length is drawn afresh each time.
        trial = problem.at(self.point.weights - self.step_size * self.random.exponential() * self.direction)
        if not accepts(problem.value(trial) - problem.value(self.point), self.temperature, self.random):
            return False
        self.point, self.direction = trial, None
        return True

    def _adapt(self, acceptance: float) -> None:
        self.direction = None
        self.step_size *= 1.2 if acceptance > 0.7 else 0.8 if acceptance < 0.5 else 1.0


def accepts(rise: float, temperature: float, random: np.random.Generator) -> bool:
    """Eq. 6. A rise that is not a number is refused."""
    return rise <= temperature * random.exponential()
