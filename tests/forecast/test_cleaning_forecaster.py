import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

from allocator import AllocatorError, CleaningForecaster, InputError, metrics
from allocator.forecast.folds import purged_folds


def task(rows=400, inputs=8, seed=0):
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows + 1000, inputs))
    y = x[:, 0] * x[:, 1] + x[:, 2] + 0.7 * random.standard_normal(len(x))
    return x[:rows], y[:rows], x[rows:], y[rows:]


X, Y, X_NEW, Y_NEW = task()


def r2(model):
    return metrics.out_of_sample_r2(model.predict(X_NEW), Y_NEW, Y.mean())


@pytest.fixture(scope="module")
def model():
    return CleaningForecaster(random_state=0).fit(X, Y)


@parametrize_with_checks([CleaningForecaster(members=16, epochs=30)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_it_finds_an_interaction_and_says_which_inputs_matter(model):
    assert r2(model) > 0.7
    assert model.shrinkage_[0] > 0.9 and model.relevance_[:3].sum() > 0.9
    assert model.noise_levels_[:3].min() > model.noise_levels_[3:].max()
    np.testing.assert_allclose(model.cleaned_inputs_, X + model.corrections_)


def test_an_outlier_is_corrected_most():
    y = Y.copy()
    y[17] += 12
    assert np.abs(CleaningForecaster(random_state=0).fit(X, y).corrections_).sum(axis=1).argmax() == 17


def test_on_noise_it_stays_near_the_mean():
    scores = []
    for seed in range(7):
        random = np.random.default_rng(seed)
        x, y = random.standard_normal((1200, 30)), random.standard_normal(1200)
        forecast = CleaningForecaster(random_state=seed).fit(x[:200], y[:200]).predict(x[200:])
        scores.append(metrics.out_of_sample_r2(forecast, y[200:], y[:200].mean()))
    assert np.median(scores) > -0.005


def test_the_seed_decides_and_the_threads_do_not(model):
    np.testing.assert_array_equal(CleaningForecaster(random_state=0, n_jobs=1).fit(X, Y).predict(X), model.predict(X))
    assert not np.array_equal(CleaningForecaster(random_state=1).fit(X, Y).predict(X), model.predict(X))


def test_one_wild_value_drives_no_forecast(model):
    wild, edge = X_NEW[:20].copy(), X_NEW[:20].copy()
    wild[:, 2], edge[:, 2] = 1e9, X[:, 2].max()
    np.testing.assert_allclose(model.predict(wild), model.predict(edge))
    spoiled = X.copy()
    spoiled[5, 2] = 1e9
    assert r2(CleaningForecaster(random_state=0).fit(spoiled, Y)) > 0.65


def test_units_do_not_matter(model):
    scaled = CleaningForecaster(random_state=0).fit(X * 1024, Y / 1024)
    np.testing.assert_allclose(scaled.predict(X_NEW * 1024) * 1024, model.predict(X_NEW), atol=1e-9)


def test_the_floor_keeps_noise_on_once_the_training_set_is_learned():
    x, y = task(60, 30)[:2]
    overfit = {"folds": 0, "shrink": False, "sparsity": 0, "epochs": 1500, "learning_rate": 0.01, "random_state": 0}
    assert CleaningForecaster(noise_floor=0, **overfit).fit(x, y).noise_levels_.max() < 0.002
    assert CleaningForecaster(**overfit).fit(x, y).noise_levels_.max() > 0.01


@pytest.mark.parametrize("method", ["stochastic", "early_brain_damage"])
def test_pruning_removes_weights_while_validation_error_falls(method):
    plain, pruned = (
        CleaningForecaster(sparsity=0, members=16, pruning=p, random_state=0).fit(X, Y) for p in ("none", method)
    )
    assert (pruned.module_.ensemble.weights == 0).float().mean() > 0.2
    assert pruned.history_[:, 1].min() < plain.history_[:, 1].min() and r2(pruned) > r2(plain)


def test_held_out_rows_are_purged_by_the_overlap():
    folds = purged_folds(np.repeat(np.arange(0, 200, 5), 2), overlap=21, count=4)
    times = np.repeat(np.arange(0, 200, 5), 2)
    assert (folds.held_out.sum(axis=1) == 1).all()
    for trains, held_out in zip(folds.trains.T, folds.held_out.T, strict=True):
        assert np.abs(times[trains][:, None] - times[held_out]).min() == 25


def test_the_fitted_ensemble_is_a_torch_module(model):
    x = torch.tensor(X_NEW, dtype=torch.float32, requires_grad=True)
    output = model.module_(x)
    output.sum().backward()
    np.testing.assert_allclose(output.detach()[:, 0], model.predict(X_NEW), atol=1e-4)
    assert x.grad[:, 2].mean() == pytest.approx(1, abs=0.2)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.LSTM(8, 6, batch_first=True), nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.cell(x[:, None])[0][:, 0])


CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(
    "module", [nn.Sequential(nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 2)), Recurrent()], ids=["MLP", "LSTM"]
)
def test_any_module_trains_with_several_outputs_and_is_saved(module, device, tmp_path):
    before, targets = [value.clone() for value in module.parameters()], np.c_[X[:, 0], X[:, 1] - X[:, 2]]
    options = {"members": 2, "epochs": 8, "learning_rate": 0.05, "sparsity": 0.3, "averaging": False, "shrink": False}
    model = CleaningForecaster(module=module, device=device, random_state=0, **options).fit(X[:100], targets[:100])
    assert model.score(X[100:], targets[100:]) > 0.7
    assert model.compiled_ == (device == "cpu") and all(map(torch.equal, before, module.parameters()))
    model.save(tmp_path / "own.safetensors")
    np.testing.assert_array_equal(
        CleaningForecaster.load(tmp_path / "own.safetensors", module).predict(X), model.predict(X)
    )


def test_saving_keeps_everything(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = CleaningForecaster(horizon=2, hidden=7, members=5, random_state=0).fit(frame, Y)
    model.save(tmp_path / "model.safetensors")
    loaded = CleaningForecaster.load(tmp_path / "model.safetensors")
    assert loaded.get_params() == model.get_params() and vars(loaded).keys() == vars(model).keys()
    np.testing.assert_array_equal(loaded.predict_members(frame), model.predict_members(frame))


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: b"", lambda data: b"\x80\x04K\x01."])
def test_a_damaged_model_file_is_refused(model, tmp_path, damage):
    model.save(path := tmp_path / "model.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="cannot be read"):
        CleaningForecaster.load(path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 300}, "Too little history"),
        ({"noise": "pink"}, "noise is 'pink'"),
        ({"folds": 0}, "held-out"),
        ({"learning_rate": 5}, "diverged"),
        ({"device": "nowhere"}, "device"),
        ({"module": nn.Linear(3, 1)}, "8 inputs"),
        ({"module": nn.LazyLinear(1)}, "lazy"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(AllocatorError, match=message):
        CleaningForecaster(**settings).fit(X, Y)
