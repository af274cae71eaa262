"""Out-of-sample R² on noise and on planted signals, beside other regressors; and what each part adds."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common import arguments, table
from gaussian import GaussianProcess
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV, LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from tasks import NOISE, PLANTED, Task

from allocator import CleaningForecaster, metrics

Maker = Callable[[int, int], Any]  # from a horizon and a seed to a regressor


def ours(horizon: int, seed: int, **settings: Any) -> CleaningForecaster:
    return CleaningForecaster(horizon, random_state=seed, n_jobs=1, **settings)


def tuned(model: Any, **grid: list[Any]) -> Any:
    return make_pipeline(StandardScaler(), GridSearchCV(model, grid, cv=KFold(4), scoring="neg_mean_squared_error"))


MODELS: dict[str, Maker] = {
    "allocator": ours,
    "Ridge": lambda _, seed: tuned(Ridge(), alpha=list(np.logspace(-1, 5, 13))),
    "Elastic net": lambda _, seed: make_pipeline(StandardScaler(), ElasticNetCV(l1_ratio=[0.1, 0.5, 0.9, 1], cv=4)),
    "Quadratic lasso": lambda _, seed: make_pipeline(
        StandardScaler(), PolynomialFeatures(include_bias=False), StandardScaler(), LassoCV(cv=4, eps=0.02)
    ),
    "Boosting": lambda _, seed: tuned(
        HistGradientBoostingRegressor(learning_rate=0.04, max_features=0.5, early_stopping=False, random_state=seed),
        max_depth=[1, 2, 4],
        max_iter=[10, 60, 250],
    ),
    "Gaussian process": lambda _, seed: make_pipeline(StandardScaler(), GaussianProcess()),
    "Random forest": lambda _, seed: tuned(
        RandomForestRegressor(100, max_features=0.5, random_state=seed), min_samples_leaf=[3, 10, 30]
    ),
    "MLP": lambda _, seed: tuned(
        MLPRegressor(max_iter=300, learning_rate_init=0.003, random_state=seed), alpha=[0.3, 1, 3, 10]
    ),
}

PAPER = {"folds": 0, "shrink": False, "sparsity": 0, "averaging": False, "noise_floor": 0, "learning_rate": 0.01}
CONVERGED = {"cleaning": 1, "cleaning_rate": 0.3}
ABLATIONS: dict[str, dict[str, Any]] = {
    "Default": {},
    "No cleaning, no noise": {"cleaning": 0, "noise": "none"},
    "Cleaning as in the paper": {"cleaning": 1},
    "The same, at a rate at which it converges": CONVERGED,
    "That, without noise": CONVERGED | {"noise": "none"},
    "That, with adaptive Gaussian noise": CONVERGED | {"noise": "gaussian"},
    "Adaptive uniform noise, no cleaning": {"noise": "uniform", "cleaning": 0},
    "Constant Gaussian noise of 0.2, no cleaning": {"noise": "gaussian", "noise_level": 0.2, "cleaning": 0},
    "No noise floor": {"noise_floor": 0},
    "No input decay": {"sparsity": 0},
    "No weight averaging": {"averaging": False},
    "No linear model": {"linear": False},
    "No shrinkage": {"shrink": False},
    "No early stopping, no shrinkage": {"folds": 0, "shrink": False},
    "Annealed rate": {"anneal": 30, "learning_rate": 0.01},
    "Small batches": {"descent": "small_batch"},
    "Whole batch": {"descent": "batch"},
    "Vario-Eta": {"descent": "vario_eta"},
    "Vario-Eta, then pattern by pattern": {"descent": "vario_eta_then_pattern"},
    "Stochastic Pruning": {"pruning": "stochastic"},
    "Early Brain Damage": {"pruning": "early_brain_damage"},
    "As published: unified, 1 network": PAPER | {"members": 1, "cleaning": 1},
    "As published: classical, 1 network": PAPER | {"members": 1, "rule": "classical", "learning_rate": 0.2},
}


def score(make: Maker, task: Task, seed: int) -> float:
    x, y, x_test, y_test = task.split(seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = make(task.horizon, seed).fit(x, y)
    return metrics.out_of_sample_r2(model.predict(x_test), y_test, y.mean())


def medians(make: Maker, seeds: int) -> np.ndarray:
    """By task: the planted ones, then the noise."""
    tasks = [*PLANTED.values(), *NOISE.values()]
    scores = Parallel(-1)(delayed(score)(make, task, seed) for task in tasks for seed in range(seeds))
    return np.median(np.reshape(scores, (len(tasks), seeds)), axis=1)


def main() -> None:
    seeds, planted = arguments(__doc__, seeds=10).parse_args().seeds, len(PLANTED)
    scores = np.array([medians(make, seeds) for make in MODELS.values()]).T
    means = scores[:planted].mean(axis=0)
    names = [f"{name} ({task.rows})" for name, task in PLANTED.items()] + ["**Mean**"]
    names += [f"Noise: {name} ({task.rows})" for name, task in NOISE.items()]
    rows = zip(names, np.insert(scores, planted, means, axis=0), strict=True)
    table(["Task (rows)", *MODELS], ([name, *(f"{value:z.3f}" for value in row)] for name, row in rows))
    print(f"\nallocator over the best of the others: {means[0] / means[1:].max():.2f}")

    found = ((name, medians(partial(ours, **settings), seeds)) for name, settings in ABLATIONS.items())
    table(
        ["Variant", "Planted, mean R²", "Independent noise", "Persistent noise"],
        ([name, *(f"{value:z.3f}" for value in (row[:planted].mean(), *row[planted:]))] for name, row in found),
    )


if __name__ == "__main__":
    main()
