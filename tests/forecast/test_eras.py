"""Cleaning and noise where the inputs' noise has changed, and the linear model behind the networks."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from sklearn.linear_model import Ridge

from allocator import CleaningForecaster, metrics, run
from allocator.forecast import linear
from allocator.forecast.cleaning import eras
from tests.worlds import strategy, walk


def task(old, new, seed, wilder=1.0):
    random, is_old = np.random.default_rng(seed), (np.arange(2400) < 300)[:, None]
    x = random.standard_normal((2400, 10)) * np.where(is_old, wilder, 1)
    y = x[:, 0] + 0.7 * x[:, 1] * x[:, 2] + np.tanh(x[:, 3]) + 0.4 * random.standard_normal(2400)
    seen = x + np.where(is_old, old, new) * random.standard_normal(x.shape)
    return seen[:400], y[:400], seen[400:], y[400:]


def r2(data, **settings):
    x, y, x_new, y_new = data
    return metrics.out_of_sample_r2(
        CleaningForecaster(random_state=0, **settings).fit(x, y).predict(x_new), y_new, y.mean()
    )


@pytest.mark.parametrize(
    ("old", "new", "wilder", "least"),
    [(0.8, 0, 1, 1.08), (0, 0.8, 1, 1.08), (0, 0, 1, 0.98), (0.7, 0.7, 1, 0.98), (0, 0, 1.5, 0.98)],
)
def test_they_gain_where_noise_differs_and_cost_nothing_elsewhere(old, new, wilder, least):
    tasks = [task(old, new, seed, wilder) for seed in range(4)]
    assert sum(map(r2, tasks)) >= least * sum(r2(data, cleaning=0, noise="none") for data in tasks)


@pytest.mark.parametrize("memory", [0, 0.95])
@pytest.mark.parametrize("noisy", [8, 2])
def test_each_inputs_extra_noise_is_measured(memory, noisy):
    random = np.random.default_rng(0)
    x = lfilter([1], [1, -memory], random.standard_normal((2000, 8)) * (1 - memory**2) ** 0.5, axis=0)
    x[:1200, :noisy] += 0.8 * random.standard_normal((1200, noisy))
    excess = eras.excess_noise(x)
    assert excess[:1150].mean(axis=0) == pytest.approx(0.64 * (np.arange(8) < noisy), abs=0.2)
    assert not excess[1300:].any()


def test_steady_noise_and_heavy_tails_are_seldom_taken_for_eras():
    draws = (np.random.default_rng(seed).standard_t(3 + seed % 20, (300, 12)) for seed in range(200))
    assert sum(eras.excess_noise(x) is not None for x in draws) < 12
    late = np.random.default_rng(0).standard_normal((300, 4))
    late[:200, 0] = 0  # an input that was not yet known
    assert eras.excess_noise(late) is None


def test_the_corrections_undo_much_of_the_noise_and_are_saved(tmp_path):
    (clean, *_), (x, y, x_new, _) = task(0, 0, 1), task(0.8, 0, 1)
    model = CleaningForecaster(random_state=0).fit(x, y)
    assert model.treated_share_ > 0.5 and model.excess_noise_[:250].mean() == pytest.approx(0.64, abs=0.15)
    assert np.mean((model.cleaned_inputs_ - clean) ** 2) < 0.75 * np.mean((x - clean) ** 2)
    model.save(tmp_path / "model")
    assert np.array_equal(CleaningForecaster.load(tmp_path / "model").predict(x_new), model.predict(x_new))
    assert np.array_equal(CleaningForecaster(random_state=0, n_jobs=1).fit(x, y).predict(x_new), model.predict(x_new))


@pytest.mark.parametrize("options", [{"members": 3}, {"members": 40}, {"module": torch.nn.Linear(10, 1), "members": 2}])
def test_any_ensemble_keeps_its_number_of_members(options):
    x, y, x_new, _ = task(1, 0, 0)
    model = CleaningForecaster(epochs=1, random_state=0, **options).fit(x, y)
    assert model.excess_noise_.any() and len(model.predict_members(x_new)) == options["members"]


def test_the_ridge_is_the_posterior_mean_over_its_penalties():
    random = np.random.default_rng(0)
    x = random.standard_normal((60, 4))
    y = 0.3 * x[:, 0] + random.standard_normal(60) + 2
    centred, spread = x - x.mean(axis=0), y - y.mean()

    def evidence(ratio):
        covariance = np.eye(60) + ratio / 4 * centred @ centred.T
        return np.linalg.det(covariance) ** -0.5 * (spread @ np.linalg.solve(covariance, spread) / 60) ** -29.5

    ratios = np.geomspace(0.005, 100, 30)
    chances = 0.8 / 30 * np.array([evidence(ratio) for ratio in ratios])
    slopes = chances @ [Ridge(4 / ratio).fit(x, y).coef_ for ratio in ratios] / (chances.sum() + 0.2 * evidence(0))
    found = linear.bayesian_ridge(x, y, np.ones(60), 1.0)
    assert found == pytest.approx([*slopes, y.mean() - x.mean(axis=0) @ slopes])


def test_a_weak_linear_signal_is_not_shrunk_away():
    def weak(seed):
        random = np.random.default_rng(seed)
        x = random.standard_normal((3250, 15)) + random.standard_normal((3250, 1))
        y = 0.2 * x.mean(axis=1) + random.standard_normal(3250)
        return x[:250], y[:250], x[250:], y[250:]

    tasks = list(map(weak, range(10)))
    assert np.mean([r2(data) for data in tasks]) > max(np.mean([r2(data, linear=False) for data in tasks]), 0.02)


def test_a_strategy_looks_for_eras_only_in_what_may_be_mismeasured():
    table = walk(300, "A")
    table["A"] *= np.exp(np.where(np.arange(300) < 150, np.random.default_rng(1).normal(0, 0.1, 300), 0).cumsum())
    table["signal"] = np.random.default_rng(2).standard_normal(300) * np.where(np.arange(300) < 150, 3, 1)
    late = {"walk_forward": {"start": "2013-01-01"}}
    own, read = (run(strategy("A", forecast={"inputs": names}, **late), table) for names in ([], ["signal"]))
    assert not own.models["A"].inputs["oldest_excess"].any()
    assert read.models["A"].inputs["oldest_excess"]["signal: level"] > 0.5
    assert "Inputs that matter" in read.page.html()


def test_an_error_that_only_creeps_down_does_not_prolong_training():
    random = np.random.default_rng(0)
    x = random.standard_normal((1000, 39))
    y = x[:, 0] * x[:, 1] + random.standard_normal(1000)
    default, published = (CleaningForecaster(cleaning=weight, random_state=0).fit(x, y) for weight in (None, 1))
    assert len(default.history_) < 1.5 * len(published.history_)
    assert default.history_[:, 1].min() < 1.02 * published.history_[:, 1].min()
