"""`VGBPForecaster`'s defaults beside an echo state network and a Gaussian process, single-step and in closed loops.

Each peer tries its settings on the last fifth of the training span, keeps the best for single steps and the best
for loops, and is then fitted to the whole span. Like the networks, the peers get square roots of skewed series.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import chaotic_series
import numpy as np
import pandas as pd
from common import arguments, table
from gaussian import GaussianProcess
from joblib import Parallel, delayed
from numpy.lib.stride_tricks import sliding_window_view
from reservoirpy.mat_gen import uniform
from reservoirpy.nodes import Reservoir, Ridge

import allocator

STARTS, TRIALS, UNITS, WARMUP = 20, 40, 500, 30
SUNSPOT_VARIANCE = 1535  # what the literature divides by

# Given the series, how many of its rows to train on, the loops' starts and their length: the open-loop forecasts
# of all later rows, and the loops as (starts, steps, columns).
Model = Callable[[np.ndarray, int, np.ndarray, int], tuple[np.ndarray, np.ndarray]]


class Task(NamedTuple):
    series: np.ndarray
    train: int
    tested: int  # single steps are scored up to this row
    ahead: int
    slides: list[str]
    root: bool = False
    variance: float | None = None


def tasks(folder: Path) -> dict[str, Task]:
    laser = pd.read_csv(folder / "santafe_laser.csv").to_numpy(dtype=float)[:2000]
    spots = chaotic_series.sunspots()[:, None]
    return {
        "MG17": Task(chaotic_series.mackey_glass(17)[:, None], 500, 2000, 100, ["5.7e-05", "0.018"]),
        "MG30": Task(chaotic_series.mackey_glass(30)[:, None], 500, 2000, 100, ["3.7e-04", "0.0064"]),
        "Lorenz x, z": Task(chaotic_series.lorenz(), 4000, 5500, 100, ["3.7e-05", ""]),
        "Laser": Task(laser, 1000, 1100, 100, ["2.8e-03", "0.019"], True),
        "Sunspots": Task(spots, 221, 295, 11, ["0.040", ""], True, SUNSPOT_VARIANCE),
    }


def errors(task: Task, model: Model) -> np.ndarray:
    """nMSE: single-step, of the loop from the end of the training span, and the median of all loops."""
    series = task.series
    starts = np.linspace(task.train, len(series) - task.ahead, STARTS).astype(int)

    def nmse(forecasts: np.ndarray, first: int, last: int) -> float:
        actual = series[first:last]
        error = np.mean((forecasts[: len(actual)] - actual) ** 2 / (task.variance or actual.var(axis=0)))
        return float(np.nan_to_num(error, nan=np.inf))

    with warnings.catch_warnings(action="ignore"):
        single, loops = model(series, task.train, starts, task.ahead)
        iterated = [nmse(loop, start, start + task.ahead) for loop, start in zip(loops, starts, strict=True)]
    return np.array([nmse(single, task.train, task.tested), iterated[0], np.median(iterated)])


def networks(seed: int, **settings: Any) -> Model:
    def model(series: np.ndarray, train: int, starts: np.ndarray, ahead: int) -> tuple[np.ndarray, np.ndarray]:
        fitted = allocator.VGBPForecaster(**settings, n_jobs=1, random_state=seed).fit(series[:train])
        return fitted.predict_steps(series)[train:], np.array([fitted.forecast(series[:at], ahead) for at in starts])

    return model


def gaussian_process(lags: int) -> Model:
    def model(series: np.ndarray, train: int, starts: np.ndarray, ahead: int) -> tuple[np.ndarray, np.ndarray]:
        taps = sliding_window_view(series, lags, axis=0).transpose(0, 2, 1).reshape(len(series) - lags + 1, -1)
        columns = [GaussianProcess().fit(taps[: train - lags], column) for column in series[lags:train].T]

        def predict(rows: np.ndarray) -> np.ndarray:
            return np.transpose([column.predict(rows) for column in columns])

        recent, steps = taps[starts - lags], []
        for _ in range(ahead):
            steps.append(predict(recent))
            recent = np.c_[recent[:, len(columns) :], steps[-1]]
        return predict(taps[train - lags : -1]), np.stack(steps, axis=1)

    return model


def echo_state(random: np.random.Generator) -> Model:
    """With settings drawn at random. The readout sees the reservoir and the latest input."""
    leak, radius, scaling, bias, ridge = np.exp(
        random.uniform(*np.log([[0.3, 0.2, 0.05, 0.1, 1e-11], [1, 1.3, 1.5, 1.5, 1]]))
    )
    seed = int(random.integers(2**31))

    def model(series: np.ndarray, train: int, starts: np.ndarray, ahead: int) -> tuple[np.ndarray, np.ndarray]:
        offsets = np.random.default_rng(seed).uniform(-bias, bias, UNITS)
        pool = Reservoir(UNITS, leak, radius, scaling, 1.0, 0.02, Win=uniform, bias=offsets, seed=seed)
        states = np.c_[pool.run(series), series]
        readout = Ridge(ridge).fit(states[WARMUP : train - 1], series[WARMUP + 1 : train])
        loops = np.empty((len(starts), ahead, series.shape[1]))
        for loop, start in zip(loops, starts, strict=True):
            state = states[start - 1]
            pool.state = {"out": state[:UNITS]}
            for step in range(ahead):
                loop[step] = readout.step(state)
                state = np.r_[pool.step(loop[step]), loop[step]]
        return readout.run(states[train - 1 : -1]), loops

    return model


def scaled(model: Model, root: bool) -> Model:
    """The same on standardized values."""

    def outer(series: np.ndarray, train: int, starts: np.ndarray, ahead: int) -> tuple[np.ndarray, np.ndarray]:
        values = np.sqrt(series) if root else series
        mean, scale = values[:train].mean(axis=0), values[:train].std(axis=0)
        single, loops = (mean + scale * part for part in model((values - mean) / scale, train, starts, ahead))
        return (np.maximum(single, 0) ** 2, np.maximum(loops, 0) ** 2) if root else (single, loops)

    return outer


def tuned(task: Task, candidates: list[Model]) -> np.ndarray:
    held = task.train // 5
    trial = task._replace(series=task.series[: task.train], train=task.train - held, tested=task.train)
    trial = trial._replace(ahead=min(task.ahead, held // 2))
    models = [scaled(model, task.root) for model in candidates]
    single, _, loops = np.argmin([errors(trial, model) for model in models], axis=0)
    scores = {best: errors(task, models[best]) for best in {single, loops}}
    return np.r_[scores[single][0], scores[loops][1:]]


def score(task: Task, name: str, seed: int) -> np.ndarray:
    start, random = time.process_time(), np.random.default_rng(seed)
    if name == "Echo state network":
        result = tuned(task, [echo_state(random) for _ in range(TRIALS)])
    elif name == "Gaussian process":
        result = tuned(task, [gaussian_process(lags) for lags in (2, 4, 8, 12, 16, 24)])
    else:
        result = errors(task, networks(seed, **PARTS[name]))
    return np.r_[result, time.process_time() - start]


PARTS: dict[str, dict[str, Any]] = {
    "Default": {},
    "No validation windows": {"windows": 0},
    "Fixed multipliers": {"guidance": False},
    "No linear path": {"linear": False},
    "The best member alone": {"members": 1},
    "One network of 8 lags and 12 units": {"grow": False, "restarts": 1},
}


def median(task: Task, name: str, seeds: int) -> np.ndarray:
    runs = range(1 if name == "Gaussian process" else seeds)
    return np.median(Parallel(-1)(delayed(score)(task, name, seed) for seed in runs), axis=0)


def show(value: float) -> str:
    return f"{value:.3f}" if 0.01 <= value < 100 else f"{value:.1e}"


def main() -> None:
    options = arguments(__doc__, seeds=5, data=True).parse_args()
    every = tasks(options.data)

    def beside_peers() -> Iterator[list[str]]:
        for name, task in every.items():
            yield [name, "Slides", *task.slides, "", ""]
            for model in ("Default", "Echo state network", "Gaussian process"):
                *values, seconds = median(task, model, options.seeds)
                yield ["", model, *map(show, values), f"{seconds:.1f}"]

    def parts() -> Iterator[list[str]]:
        for name in PARTS:
            scores = (median(task, name, options.seeds) for task in every.values())
            yield [name, *(f"{show(values[0])}; {show(values[2])}" for values in scores)]

    table(["Series", "Model", "Single step", "The slides' loop", "Median of 20 loops", "Seconds"], beside_peers())
    table(["Single step; median loop", *every], parts())


if __name__ == "__main__":
    main()
