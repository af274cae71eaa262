"""Three more uses of the cleaning corrections: against outliers, for new inputs, and as a forecast's uncertainty."""

from typing import Any, NamedTuple

import numpy as np
from common import arguments, table
from joblib import Parallel, delayed
from scipy.stats import spearmanr
from sklearn.neighbors import KNeighborsRegressor

from allocator import CleaningForecaster, metrics

ROWS, NEW, INPUTS, SIGNAL, DRAWS = 400, 2000, 12, 0.7, 30
TRAININGS: dict[str, dict[str, Any]] = {
    "No cleaning or noise": {"cleaning": 0, "noise": "none"},
    "Default": {},
    "Cleaning of weight 1, converged": {"cleaning": 1, "cleaning_rate": 0.3, "noise": "none"},
    "The same with noise": {"cleaning": 1, "cleaning_rate": 0.3},
}
FAULTS = ("Outliers in training rows", "Outliers in all rows", "Noise of 0.5 in all rows")


class World(NamedTuple):
    seen: np.ndarray
    y: np.ndarray
    signal: np.ndarray

    def r2(self, forecasts: np.ndarray) -> float:
        return metrics.out_of_sample_r2(forecasts, self.y[ROWS:], self.y[:ROWS].mean())


def world(fault: str, seed: int) -> World:
    """An outlier is an error with a standard deviation of 6, in 3% of the values."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((ROWS + NEW, INPUTS))
    signal = np.tanh(x[:, 0] - x[:, 1]) + 0.6 * x[:, 2] * x[:, 3] + 0.5 * x[:, 4]
    signal *= SIGNAL**0.5 / signal.std()
    sizes = 6 * (random.uniform(size=x.shape) < 0.03) if fault.startswith("Outliers") else np.full(x.shape, 0.5)
    sizes[ROWS:] *= fault.endswith("all rows")
    y = signal + (1 - SIGNAL) ** 0.5 * random.standard_normal(len(x))
    return World(x + sizes * random.standard_normal(x.shape), y, signal)


def scores(fault: str, training: str, seed: int) -> list[float]:
    task, random = world(fault, seed), np.random.default_rng(seed)
    old, new = task.seen[:ROWS], task.seen[ROWS:]
    model = CleaningForecaster(random_state=seed, n_jobs=1, **TRAININGS[training]).fit(old, task.y[:ROWS])
    forecasts = model.predict(new)
    if not model.corrections_.any():
        return [task.r2(forecasts), *[np.nan] * 4]
    cleaned = new + KNeighborsRegressor(10).fit(old, model.corrections_).predict(new)
    noisy = np.array([model.predict(new + random.choice(model.corrections_, NEW)) for _ in range(DRAWS)])
    misses = np.abs(forecasts - task.signal[ROWS:])
    spreads = noisy.std(axis=0), model.predict_members(new).std(axis=0)
    fits = (task.r2(values) for values in (forecasts, model.predict(cleaned), noisy.mean(axis=0)))
    return [*fits, *(spearmanr(spread, misses).statistic for spread in spreads)]


def main() -> None:
    seeds = range(arguments(__doc__, seeds=10).parse_args().seeds)

    def row(fault: str, training: str) -> list[str]:
        values = np.median(Parallel(-1)(delayed(scores)(fault, training, seed) for seed in seeds), axis=0)
        first = training == next(iter(TRAININGS))
        return [fault if first else "", training, *("" if np.isnan(value) else f"{value:.3f}" for value in values)]

    r2 = ["R²", "With new inputs cleaned", "Averaged over noise"]
    table(
        ["Fault", "Training", *r2, "Noise's spread and error", "Members' spread and error"],
        (row(fault, training) for fault in FAULTS for training in TRAININGS),
    )


if __name__ == "__main__":
    main()
