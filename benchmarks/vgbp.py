"""Wah and Qian's tables beside our own figures: medians over seeds, each fit on one thread.

Each search trains one network of about the slides' size; `loops.py` has the defaults.
Shapes and settings were chosen on other starting points of the generators, on the laser's continuation past
point 2,000, and on sunspots before 1921.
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
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

import allocator

SUNSPOT_VARIANCE = 1535  # what the literature divides by
AHEAD = 100
ALONE = {"grow": False, "linear": False, "members": 1, "restarts": 4}  # the best of four starts, of one shape


class Task(NamedTuple):
    series: np.ndarray
    train: int
    slides: str  # single-step nMSE (weights)
    slides_iterated: str
    shape: tuple[int, int]  # lags and hidden units
    recurrent: tuple[int, int]  # the same, with feedback, for the published search
    steps: int  # of the first-order searches
    root: bool = False  # train on √(x + 1)


class Score(NamedTuple):
    single: np.ndarray
    iterated: float
    weights: float
    seconds: float
    path: np.ndarray


def tasks(folder: Path) -> dict[str, Task]:
    laser = pd.read_csv(folder / "santafe_laser.csv").to_numpy(dtype=float)[:1100, 0]
    return {
        "MG17": Task(chaotic_series.mackey_glass(17), 500, "5.7e-05 (121)", "0.018", (8, 12), (5, 8), 400_000),
        "MG30": Task(chaotic_series.mackey_glass(30), 500, "3.7e-04 (121)", "0.0064", (13, 8), (12, 6), 400_000),
        "Henon": Task(chaotic_series.henon(), 5000, "3.4e-05 (209)", "", (2, 52), (2, 12), 6000),
        "Lorenz x, z": Task(chaotic_series.lorenz(), 4000, "3.4e-05, 3.9e-05 (527)", "", (4, 30), (4, 16), 4000),
        "Ikeda re, im": Task(chaotic_series.ikeda(), 10_000, "2.3e-04, 2.2e-04 (574)", "", (2, 60), (2, 19), 2000),
        "Laser": Task(laser, 1000, "2.8e-03 (461)", "0.019", (12, 32), (12, 14), 20_000),
        "Sunspots": Task(chaotic_series.sunspots(), 221, "0.040 (11)", "", (9, 2), (9, 2), 50_000),
        "Sunspots, on √(x+1)": Task(chaotic_series.sunspots(), 221, "0.040 (11)", "", (9, 2), (9, 2), 50_000, True),
    }


def error(task: Task, forecasts: np.ndarray) -> np.ndarray:
    """nMSE on the test span, by column."""
    actual = task.series[task.train :]
    variance = SUNSPOT_VARIANCE if len(task.series) == 295 else actual.var(axis=0)
    return np.atleast_1d(np.mean((forecasts[task.train :] - actual) ** 2, axis=0) / variance)


def transformed(task: Task, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return predict(np.sqrt(task.series + 1)) ** 2 - 1 if task.root else predict(task.series)


def autoregression(task: Task, lags: int = 12) -> np.ndarray:
    def predict(series: np.ndarray) -> np.ndarray:
        past = np.c_[
            sliding_window_view(series[:-1], lags, axis=0).reshape(len(series) - lags, -1), np.ones(len(series) - lags)
        ]
        return np.concatenate(
            [series[:lags], past @ np.linalg.lstsq(past[: task.train - lags], series[lags : task.train])[0]]
        )

    return error(task, transformed(task, predict))


def fit(task: Task, seed: int, settings: dict[str, Any]) -> Score:
    model, start = allocator.VGBPForecaster(**settings, n_jobs=1, random_state=seed), time.process_time()
    single = error(task, transformed(task, lambda series: model.fit(series[: task.train]).predict_steps(series)))
    seconds, path, iterated = time.process_time() - start, np.full(AHEAD, np.nan), np.inf
    if task.slides_iterated:
        with warnings.catch_warnings(action="ignore"):  # a loop that had to be held shows in its error
            path = model.forecast(task.series[: task.train], AHEAD)
        iterated = allocator.metrics.nmse(path, task.series[task.train :][:AHEAD])
    return Score(single, iterated, model.n_weights_, seconds, path)


def median(task: Task, seeds: int, shape: tuple[int, int], **settings: Any) -> Score:
    settings |= {"lags": shape[0], "hidden": shape[1]}
    scores = sorted(Parallel(-1)(delayed(fit)(task, seed, settings) for seed in range(seeds)), key=lambda s: s.iterated)
    return Score(
        *(np.median(values, axis=0) for values in list(zip(*scores, strict=True))[:4]), scores[seeds // 2].path
    )


def show(values: np.ndarray) -> str:
    return ", ".join(f"{value:.3f}" if value >= 0.01 else f"{value:.1e}" for value in np.atleast_1d(values))


def ablations(task: Task, seeds: int) -> Iterator[list[str]]:
    published = {"search": "published", "feedback": 1, "steps": 100_000}
    for name, shape, settings in (
        ("Second-order", task.shape, ALONE),
        ("Second-order, with feedback", task.recurrent, ALONE | {"feedback": 1}),
        ("Second-order, with relax-and-tighten", task.shape, ALONE | {"relax": True}),
        ("Published, 100,000 steps", task.recurrent, published),
        ("Published, fixed multipliers", task.recurrent, published | {"guidance": False}),
        ("Published, no validation windows", task.recurrent, published | {"windows": 0}),
        ("Published, no feedback", task.shape, published | {"feedback": 0}),
        ("Published, no relax-and-tighten", task.recurrent, published | {"relax": False}),
    ):
        score = median(task, seeds, shape, **settings)
        yield [name, show(score.single), show(score.iterated)]


def german_bond(folder: Path, seeds: int) -> Iterator[list[str]]:
    strategy = allocator.Strategy.from_file(Path(__file__).parents[1] / "strategies" / "german_bond.toml")
    for model, shrink in (("unified", True), ("vgbp", True), ("unified", False), ("vgbp", False), ("mean", True)):
        variant = strategy.replace(forecast=strategy.forecast.replace(model=model, shrink=shrink))
        runs = [allocator.run(variant, folder / "g7_monthly.csv", seed=seed).metrics for seed in range(seeds)]
        middle = pd.DataFrame(runs).median()[
            ["hit_rate", "realized_potential", "annualized_return", "out_of_sample_r2"]
        ]
        yield [model + ", unshrunk" * (not shrink), *(f"{value:z.1%}" for value in middle)]


def main() -> None:
    parser = arguments(__doc__, seeds=5, data=True)
    parser.add_argument("--chart", type=Path, default=Path("reports/iterated.png"))
    options = parser.parse_args()
    every, seeds, iterated = tasks(options.data), options.seeds, {}

    def rows() -> Iterator[list[str]]:
        for name, task in every.items():
            scores = [
                median(task, seeds, task.shape, search="backprop", steps=task.steps),
                median(task, seeds, task.recurrent, search="published", feedback=1, steps=task.steps),
                median(task, seeds, task.shape, **ALONE),
            ]
            if task.slides_iterated:
                iterated[name] = scores
            simple = error(task, np.roll(task.series, 1, axis=0)), autoregression(task)
            yield [
                name,
                task.slides,
                *map(show, simple),
                *(f"{show(s.single)} ({s.weights:.0f}; {s.seconds:.0f} s)" for s in scores),
            ]

    methods = ["Back-propagation", "As published", "Second-order"]
    table(["Single-step nMSE (weights; time)", "Slides", "Carbon copy", "AR(12)", *methods], rows())
    table(
        ["Iterated nMSE", "Slides", *methods],
        ([name, every[name].slides_iterated, *(show(s.iterated) for s in scores)] for name, scores in iterated.items()),
    )

    figure = Figure(figsize=(10, 5), layout="constrained")
    for axes, (name, scores) in zip(figure.subplots(len(iterated)), iterated.items(), strict=True):
        axes.plot(every[name].series[every[name].train :][:AHEAD], "k", linewidth=2.5, alpha=0.3, label="Actual")
        for label, score in zip(methods[1:], scores[1:], strict=True):
            axes.plot(score.path, linewidth=1, label=label)
        axes.set_title(f"{name}: closed loop, the median seed", fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    options.chart.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.chart, dpi=80)

    table(["MG17", "Single-step nMSE", "Iterated nMSE"], ablations(every["MG17"], seeds))
    table(
        ["German bond", "Hit rate", "Realized potential", "Annualized return", "R²"], german_bond(options.data, seeds)
    )


if __name__ == "__main__":
    main()
