"""The two pattern loops against each other, and against the paper's equations in plain NumPy."""

import numpy as np
import pytest
import torch

from allocator.forecast.cleaning import eras, pruning, updates
from allocator.forecast.cleaning.autograd import Eager
from allocator.forecast.cleaning.kernel import Fused
from allocator.forecast.cleaning.networks import TanhNetwork
from allocator.forecast.cleaning.settings import CleaningSettings
from allocator.forecast.cleaning.state import Draws
from allocator.forecast.cleaning.training import Training
from allocator.forecast.folds import purged_folds

ROWS, INPUTS, HIDDEN, RATE = 30, 5, 6, 0.05


def training(outputs=1, folds=0, treated=False, eager=False, **settings):
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((ROWS, n)) for n in (INPUTS, outputs))
    data = x, y**2 if settings.get("loss") == "qlike" else y
    plain = {"sparsity": 0, "averaging": False, "noise_floor": 0, "learning_rate": RATE, "cleaning_rate": RATE}
    settings = CleaningSettings(**plain | settings).completed()
    held = purged_folds(np.arange(ROWS), 2, folds) if folds else None
    treatment = eras.treatment_for(data[0], np.linspace([-0.5, 0.5, 0.3, 0, -0.2], 0, ROWS)) if treated else None
    network = TanhNetwork(INPUTS, HIDDEN, outputs)
    loop = Eager(network, torch.device("cpu")) if eager else Fused(network, network.program())
    return Training(network, loop, 16, data, held, settings, random, treatment)


def gradients(weights, x, target):
    """The error's gradients by weights and by inputs, and the output's by weights."""
    first, second = weights[: HIDDEN * (INPUTS + 1)].reshape(HIDDEN, -1), weights[HIDDEN * (INPUTS + 1) :]
    z = np.tanh(first @ np.r_[x, 1])
    error, delta = second @ np.r_[z, 1] - target, second[:-1] * (1 - z**2)
    slope = np.r_[np.outer(delta, np.r_[x, 1]).ravel(), z, 1]
    return error * slope, error * delta @ first[:, :-1], slope


def first_member(group):
    arrays = group.state.weights[:, 0], group.patterns.inputs, group.patterns.targets[:, 0]
    return [array.astype(float) for array in arrays]


def all_gradients(weights, x, y):
    return [np.array(part) for part in zip(*map(gradients, [weights] * len(x), x, y), strict=True)]


def present(group, step, order, partners):
    group.loop.present(group.patterns, group.state, Draws(order, partners, group.table), step)


def close(tensor, expected):
    np.testing.assert_allclose(tensor, expected, atol=5e-5, rtol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"treated": True, "folds": 3, "cleaning_rate": 0.3},
        {"rule": "classical", "batch_size": 7},
        {"descent": "batch", "noise": "uniform", "cleaning": 0},
        {"descent": "vario_eta_then_pattern", "noise": "gaussian", "learning_rate": 0.01},
        {"noise": "gaussian", "noise_level": 0.3, "anneal": 2, "outputs": 3},
        {"sparsity": 1, "averaging": True, "noise_floor": 0.05, "folds": 3, "cleaning": 2, "outputs": 2},
        {"loss": "qlike", "noise": "gaussian", "noise_level": 1, "folds": 3, "early_stopping": False},
    ],
    ids=str,
)
def test_the_kernel_follows_the_trajectory_of_autograd(settings):
    fused, eager = training(epochs=6, **settings), training(epochs=6, eager=True, **settings)
    start = fused.state.weights.copy()
    for ours, theirs in zip(fused.run().state, eager.run().state, strict=True):
        close(ours, theirs)
    assert np.abs(fused.state.weights - start).max() > 0.01


def test_both_loops_hold_pruned_weights_at_zero():
    groups = training(), training(eager=True)
    for group in groups:
        group.state.mask[::3] = 0
        group.state.weights[::3] = 0
        group.present(group._step("pattern"), 2)
        assert not group.state.weights[::3].any()
    close(*(group.state.weights for group in groups))


@pytest.mark.parametrize(
    ("noise", "level", "cleaning"),
    [("resampled", None, 1), ("none", None, 1), ("gaussian", None, 1), ("uniform", None, 0), ("gaussian", 0.2, 0)],
    ids=["eq. 20 and 22", "eq. 11-14", "eq. 17 and 19", "eq. 16 and 18", "constant noise"],
)
def test_pattern_by_pattern_rules(noise, level, cleaning):
    group = training(noise=noise, noise_level=level, cleaning=cleaning)
    w, x, y = first_member(group)
    order, partners = np.random.default_rng(1).integers(ROWS, size=(2, 100))
    present(group, group._step("pattern"), order, partners)

    corrections, xi = np.zeros_like(x), np.full(INPUTS, level or 0.0)
    for seen, (t, k) in enumerate(zip(order, partners, strict=True), start=1):
        added = -corrections[k] if noise == "resampled" else 0
        if noise in ("gaussian", "uniform"):
            added = xi * group.table[k : k + INPUTS, 0]
        by_weight, by_input, _ = gradients(w, x[t] + corrections[t] + added, y[t])
        w = w - RATE * by_weight
        corrections[t] = cleaning * ((1 - RATE) * corrections[t] - RATE * by_input)
        share = 1 / min(seen, ROWS)
        if level is None and noise == "uniform":
            xi = (1 - share) * xi + share * np.abs(by_input)
        elif level is None and noise == "gaussian":
            xi = np.sqrt((1 - share) * xi**2 + share * by_input**2)
    close(group.state.weights[:, 0], w)
    close(group.state.corrections[..., 0], corrections)
    if noise in ("gaussian", "uniform"):
        close(group.state.noise_level[:, 0], xi)


@pytest.mark.parametrize(("descent", "size"), [("batch", ROWS), ("small_batch", 20)])
def test_batches_descend_on_the_mean_gradient(descent, size):
    group = training(rule="classical")
    w, x, y = first_member(group)
    present(group, group._step(descent), np.arange(size), np.zeros(size, dtype=int))
    close(group.state.weights[:, 0], w - RATE * all_gradients(w, x[:size], y[:size])[0].mean(axis=0))


def test_vario_eta_divides_by_the_deviation_of_single_gradients():
    group = training(rule="classical", batch_size=ROWS)
    w, x, y = first_member(group)
    present(group, group._step("vario_eta"), np.arange(ROWS), np.zeros(ROWS, dtype=int))
    each = all_gradients(w, x, y)[0]
    close(group.state.weights[:, 0], w - RATE * each.mean(axis=0) / np.sqrt(each.var(axis=0) + updates.VARIANCE_FLOOR))


def test_annealing_halves_the_rate_after_its_epochs(monkeypatch):
    group, rates = training(anneal=10, epochs=30), []
    monkeypatch.setattr(group, "present", lambda step, epochs: rates.append(step.rate))
    group.run()
    assert rates == pytest.approx([RATE, RATE / 2, RATE / 3])


def test_corrections_settle_at_the_fixed_point_of_eq_14():
    group = training(noise="none", cleaning=1)
    group.present(group._step("pattern")._replace(rate=0.0), 400)
    w, x, y = first_member(group)
    corrections = group.state.corrections[..., 0]
    close(corrections, -all_gradients(w, x + corrections, y)[1])


@pytest.mark.parametrize("method", ["stochastic", "early_brain_damage"])
def test_pruning_scores(method):
    group = training(pruning=method)
    w, x, y = first_member(group)
    each, _, slopes = all_gradients(w, x, y)
    g, h = each.mean(axis=0), (slopes**2).mean(axis=0)
    expected = np.abs(w - RATE * g) / (RATE * each.std(axis=0)) if method == "stochastic" else h / 2 * (w - g / h) ** 2
    np.testing.assert_allclose(group.pruning_scores(RATE)[:, 0], expected, rtol=0.01, atol=1e-6)


def test_brain_damage_revives_a_pruned_weight_with_a_steep_gradient():
    weights, gradient = np.array([[0.0], [0.1], [2.0], [0.0]]), np.array([[1.0], [0.0], [0.0], [0.0]])
    scores = pruning.brain_damage_scores(weights, gradient, np.ones((4, 1)))
    assert pruning.mask_by_rank(scores, np.array([True, True, True, False]), 2).ravel().tolist() == [1, 0, 1, 1]
