import numpy as np
import pandas as pd
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from pytest import approx
from scipy.signal import lfilter

import allocator
from allocator import InputError, VGBPForecaster, metrics
from allocator.forecast.vgbp.lagrangian import Lagrangian
from allocator.forecast.vgbp.network import RecurrentFIR, Shape, averaged, fresh_weights
from allocator.forecast.vgbp.search import accepts
from allocator.forecast.vgbp.second_order import SecondOrderSearch
from allocator.forecast.vgbp.settings import VGBPSettings
from benchmarks.chaotic_series import henon, lorenz, mackey_glass, sunspots
from tests.worlds import planted, strategy

SERIES = henon(700)
SHAPES = [Shape(1, 3, 4, 0, 1, 1), Shape(1, 1, 4, 1, 1, 1), Shape(2, 3, 3, 2, 3, 2), Shape(2, 2, 3, 0, 2, 2)]
SHAPES += [Shape(1, 3, 0, 0, 1, 1, linear=1), Shape(2, 3, 3, 2, 3, 2, linear=1)]


def problem(shape):
    random = np.random.default_rng(0)
    series = random.normal(0, 0.5, (41, shape.inputs))
    lagrangian = Lagrangian(shape, series[:-1], series[1:], windows=3, length=15, iterated=True)
    return (
        lagrangian,
        lagrangian.at(fresh_weights(shape, random) * 2 + random.normal(0, 0.1, shape.size)),
        torch.tensor(series),
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_compiled_errors_and_derivatives_equal_autograds(shape):
    lagrangian, point, series = problem(shape)
    network = RecurrentFIR(shape)

    def errors(weights):
        def run(rows, ahead=0):
            return torch.func.functional_call(network, {"weights": weights}, (rows, ahead))

        iterated = [run(series[: start + 1], 14)[-15:] - series[start + 1 : start + 16] for start in lagrangian.starts]
        return torch.cat([(run(series[:-1]) - series[1:]).nan_to_num(), *iterated])

    weights = torch.tensor(point.weights)
    jacobian = torch.autograd.functional.jacobian(errors, weights).flatten(0, 1).numpy()
    emphasis = np.random.default_rng(1).uniform(size=len(point.errors))
    np.testing.assert_allclose(point.errors, errors(weights), atol=1e-12)
    np.testing.assert_allclose(lagrangian.jacobian(point, np.ones(len(emphasis))), jacobian, atol=1e-10)
    np.testing.assert_allclose(
        lagrangian.gradient(point, emphasis), 2 * (emphasis[:, None] * point.errors).ravel() @ jacobian, atol=1e-10
    )


def test_one_tap_and_one_delay_is_a_plain_recurrent_network():
    network, plain = RecurrentFIR(Shape(2, 1, 3, 1, 1, 1)), torch.nn.RNN(2, 3, dtype=torch.float64)
    first = torch.cat([plain.weight_ih_l0, plain.weight_hh_l0, (plain.bias_ih_l0 + plain.bias_hh_l0)[:, None]], dim=1)
    network.weights.data = torch.cat([first.flatten(), torch.tensor([1.0, 0, 0, 0])]).detach()
    x = torch.randn(9, 2, dtype=torch.float64)
    assert torch.allclose(network(x), plain(x)[0][:, :1])


def test_the_lagrangian_is_eq_5_and_its_gradient_matches_finite_differences():
    lagrangian, point, series = problem(SHAPES[0])
    lagrangian.multipliers[:] = np.random.default_rng(2).integers(1, 5, 46)
    lagrangian.tolerances[:] = 0.2
    squares, variance = point.errors[:, 0] ** 2, series[3:].numpy().var()
    windows = [squares[start : start + 15] for start in lagrangian.starts] + list(squares[40:].reshape(3, 15))
    over = np.maximum(np.r_[squares[:40], np.mean(windows, axis=1) / variance] - 0.2, 0)
    assert lagrangian.value(point) == approx(over[:40].sum() / 38 + lagrangian.multipliers @ over + over @ over / 2)
    moved = [
        [lagrangian.value(lagrangian.at(point.weights + side * step)) for side in (1, -1)] for step in 1e-6 * np.eye(21)
    ]
    assert lagrangian.gradient(point, lagrangian.error_weights(point)) == approx(
        np.subtract(*np.transpose(moved)) / 2e-6, rel=1e-5
    )


def test_constraints_start_loose_tighten_when_met_and_weigh_more_when_broken():
    lagrangian, point, _ = problem(SHAPES[0])
    worst = point.constraints[:40].max()
    lagrangian.relax(point)
    lagrangian.tighten(point)
    lagrangian.ascend(point)
    assert lagrangian.tolerances[0] == approx(0.8 * worst)
    assert list(lagrangian.multipliers[:40]) == list(1 + (point.constraints[:40] > 0.88 * worst))
    lagrangian.tolerances[:40] = worst
    lagrangian.tighten(point)
    assert lagrangian.tolerances[0] == approx(0.95 * worst)


def test_acceptance_follows_metropolis():
    random = np.random.default_rng(0)
    assert np.mean([accepts(2.0, 4.0, random) for _ in range(20_000)]) == approx(np.exp(-0.5), abs=0.01)
    assert accepts(-1.0, 0.0, random) and not accepts(np.nan, 1.0, random)


@pytest.fixture(scope="module")
def model():
    return VGBPForecaster(lags=2, hidden=6, steps=150, restarts=2, random_state=0).fit(SERIES[:400])


def test_open_and_closed_loop(model):
    steps = model.predict_steps(SERIES)
    assert np.isnan(steps[:2]).all() and metrics.nmse(steps[400:], SERIES[400:]) < 1e-5
    changed = np.r_[SERIES[:500], np.zeros(200)]
    np.testing.assert_allclose(model.predict_steps(changed)[:501], steps[:501], rtol=1e-12)
    ahead = model.forecast(SERIES[:400], steps=8)
    np.testing.assert_allclose(model.predict_steps(np.r_[SERIES[:400], ahead])[400:], ahead)
    assert ahead == approx(SERIES[400:408], abs=0.05)
    assert model.predict_steps(pd.Series(SERIES[:5], list("abcde"))).index.tolist() == list("abcde")


def test_the_published_search_learns_while_it_tightens():
    history = (
        VGBPForecaster(2, 5, 1, search="published", steps=10_000, window_steps=2, random_state=0)
        .fit(SERIES[:200])
        .history()
    )
    assert history["nmse"].iloc[-1] < 0.01 and history["acceptance"].iloc[10:].mean() == approx(0.6, abs=0.15)
    assert (
        history["tolerance"].is_monotonic_decreasing
        and history["tolerance"].iloc[-1] < history["tolerance"].iloc[0] / 10
    )


def test_noise_is_not_learned_by_heart():
    noise = np.random.default_rng(0).standard_normal(1300)
    fitted = VGBPForecaster(steps=100, restarts=2, random_state=0).fit(noise[:300])
    assert metrics.nmse(fitted.predict_steps(noise)[300:], noise[300:]) < 1.05


def test_a_loop_stays_near_the_values_seen_and_warns_if_it_had_to_be_held():
    wild = VGBPForecaster(lags=2, hidden=6, steps=5, restarts=1, random_state=0).fit(SERIES[:400])
    wild.module_.weights.data *= 30
    with pytest.warns(RuntimeWarning, match="held at the edge"):
        loop = wild.forecast(SERIES[:400])
    margin = 0.1001 * np.ptp(SERIES[:400])
    assert SERIES[:400].min() - margin < loop.min() and loop.max() < SERIES[:400].max() + margin


def test_a_constant_column_does_not_hide_that_another_was_held():
    series = np.c_[SERIES[:200], np.full(200, 5.0)]
    wild = VGBPForecaster(lags=2, hidden=4, steps=5, restarts=1, random_state=0).fit(series)
    wild.module_.weights.data *= 30
    with pytest.warns(RuntimeWarning, match="held at the edge"):
        wild.forecast(series)


@pytest.mark.parametrize("series", [1.03 ** np.arange(150), 125.0 - np.arange(150)], ids=["compound", "through zero"])
def test_steady_growth_and_decline_are_not_cut_off(series):
    assert VGBPForecaster(random_state=0).fit(series[:120]).forecast(series[:120], 30) == approx(series[120:], abs=0.5)


def test_a_column_of_noise_does_not_spoil_its_neighbour():
    noise = np.random.default_rng(0).standard_normal((400, 2))
    series = noise * [0.01, 1] + np.c_[np.sin(np.arange(400) / 5), np.zeros(400)]
    loop = VGBPForecaster(random_state=0).fit(series[:320]).forecast(series[:320], 80)
    assert loop[:, 0] == approx(series[320:, 0], abs=0.08) and np.abs(loop[:, 1]).max() < 0.6


def test_one_outlier_does_not_decide_the_fit():
    series = np.sin(np.arange(400) / 3) + np.random.default_rng(0).normal(0, 0.05, 400)
    series[150] = 10
    assert (
        metrics.nmse(VGBPForecaster(random_state=0).fit(series[:320]).predict_steps(series)[320:], series[320:]) < 0.06
    )


def test_counts_with_many_zeros_are_forecast_at_their_mean():
    counts = np.random.default_rng(0).poisson(0.4, 400).astype(float)
    fitted = VGBPForecaster(random_state=0).fit(counts)
    assert fitted.root_ and fitted.forecast(counts).mean() == approx(counts.mean(), rel=0.05)


def test_relaxed_constraints_do_not_leave_the_default_search_linear():
    series = SERIES + np.random.default_rng(0).normal(0, 0.02, 700)
    fitted = VGBPForecaster(2, 6, relax=True, random_state=0).fit(series[:250])
    assert metrics.nmse(fitted.predict_steps(series)[250:], series[250:]) < 0.02


def test_a_first_order_search_trains_the_members_that_are_asked_for():
    assert len(VGBPForecaster(2, 3, search="backprop", members=3, steps=50, random_state=0).fit(SERIES).members_) == 3


def test_a_trend_is_followed_beyond_the_values_seen():
    series = np.arange(400) / 10 + np.sin(np.arange(400)) + np.random.default_rng(0).normal(0, 0.02, 400)
    assert VGBPForecaster(random_state=0).fit(series[:300]).forecast(series[:300]) == approx(series[300:], abs=0.5)


def test_the_default_finds_the_lags_of_a_long_delay_and_keeps_its_loops_on_track():
    series = mackey_glass(30, 1200, variant=1)
    fitted = VGBPForecaster(random_state=0).fit(series[:500])
    loops = [metrics.nmse(fitted.forecast(series[:at]), series[at : at + 100]) for at in range(500, 1100, 30)]
    assert fitted.lags_ >= 12 and fitted.members_[:, 2].sum() == approx(1) and np.median(loops) < 0.04


def test_more_lags_than_a_smooth_series_needs_do_not_make_its_loop_diverge():
    series = lorenz(1200, variant=1)
    fitted = VGBPForecaster(lags=6, hidden=16, random_state=0).fit(series[:800])
    assert fitted.forecast(series[:900], 40) == approx(series[900:940], abs=1)
    assert np.isnan(fitted.predict_steps(series)[:6]).all()


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("slopes", [(1, 0), (1.3, -0.6)], ids=["random walk", "cycle"])
def test_a_linear_series_is_forecast_as_well_as_by_least_squares_on_its_true_lags(slopes, seed):
    shocks = np.random.default_rng(seed).standard_normal(900)
    series = lfilter([1], [1, -slopes[0], -slopes[1]], shocks)
    errors = (VGBPForecaster(random_state=0).fit(series[:300]).predict_steps(series) - series)[300:]
    past = np.c_[series[1:-1], series[:-2], np.ones(898)]
    best = (past @ np.linalg.lstsq(past[:298], series[2:300])[0] - series[2:])[298:]
    assert np.mean(errors**2) < 1.1 * np.mean(best**2)


def test_a_long_series_is_surveyed_on_its_end_and_learned_whole():
    series = np.r_[3 * SERIES[:300], np.sin(np.arange(2100))]
    fitted = VGBPForecaster(lags=2, hidden=4, restarts=1, random_state=0).fit(series)
    only_end = VGBPForecaster(lags=2, hidden=4, restarts=1, random_state=0).fit(series[300:])
    whole, part = (metrics.nmse(one.predict_steps(series)[2:300], series[2:300]) for one in (fitted, only_end))
    assert whole < part / 2


def test_the_wide_network_is_its_members_weighted_mean():
    shapes = [Shape(2, lags, hidden, 2, 2, 2, 1) for lags, hidden in ((3, 2), (3, 0), (3, 4))]
    random, shares = np.random.default_rng(0), np.array([0.5, 0.2, 0.3])
    members, x = [(shape, random.normal(0, 0.5, shape.size)) for shape in shapes], torch.randn(12, 2).double()

    def run(shape, weights):
        return torch.func.functional_call(RecurrentFIR(shape), {"weights": torch.tensor(weights)}, (x,)).numpy()

    np.testing.assert_allclose(run(*averaged(members, shares, 1)), np.average([run(*m) for m in members], 0, shares))


def test_the_expected_error_of_a_linear_member_is_that_of_refitting_without_each_row():
    series, shape = np.random.default_rng(0).normal(0, 0.3, (60, 1)).cumsum(axis=0), Shape(1, 3, 0, 0, 1, 1, 1)
    lagrangian = Lagrangian(shape, series[:-1], series[1:], 0, 2, True)
    search = SecondOrderSearch(lagrangian, np.zeros(4), VGBPSettings(guidance=False), None, overlap=1, rest=np.zeros(4))
    search.run(200)
    x, y = np.c_[sliding_window_view(series[:-1, 0], 3), np.ones(57)], series[3:, 0]
    penalty = np.diag(search.decay.rates) / (1 + 1 / 57)
    left_out = [
        y[row] - x[row] @ np.linalg.solve(x.T @ x - np.outer(x[row], x[row]) + penalty, y @ x - y[row] * x[row])
        for row in range(57)
    ]
    assert search.expected_errors(3)[0] == approx(np.mean(np.square(left_out)), rel=1e-3)


def test_the_validation_windows_lower_the_error_of_the_loops_that_they_cover():
    series = mackey_glass(17, 400, variant=1)

    def error(windows):
        fitted = VGBPForecaster(6, 4, grow=False, restarts=1, windows=windows, random_state=0).fit(series)
        return np.mean([(fitted.forecast(series[:at], 40) - series[at : at + 40]) ** 2 for at in range(10, 360, 7)])

    assert error(20) < 0.85 * error(0)


def test_without_growing_the_stated_network_is_trained():
    fitted = VGBPForecaster(8, 12, linear=False, grow=False, members=1, steps=5, random_state=0).fit(SERIES)
    assert fitted.n_weights_ == 121 and fitted.members_.tolist() == [[8, 12, 1]]


def test_saving_seeds_and_threads(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    again = VGBPForecaster(**model.get_params() | {"n_jobs": 1}).fit(SERIES[:400])
    for other in (VGBPForecaster.load(tmp_path / "model.safetensors"), again):
        np.testing.assert_array_equal(other.forecast(SERIES), model.forecast(SERIES))
    with pytest.raises(InputError, match="holds a VGBPForecaster"):
        allocator.CleaningForecaster.load(tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        ([1.0] * 5, {}, "Too little history"),
        ([1.0] * 9, {"lags": 8}, "Too little history"),
        ([1, np.nan] * 20, {}, "position 1"),
        (SERIES, {"horizon": 0}, "horizon is 0"),
        (SERIES, {"lags": 0}, "lags is 0"),
        (SERIES, {"lags": 500, "hidden": 12}, "limit"),
    ],
)
def test_bad_input_is_named(series, options, message):
    with pytest.raises(InputError, match=message):
        VGBPForecaster(**options).fit(series)


def test_a_skewed_positive_series_is_learned_on_its_roots(model):
    series = np.exp(2 * SERIES)
    fitted = VGBPForecaster(lags=2, hidden=6, steps=150, restarts=2, random_state=0).fit(series[:400])
    assert fitted.root_ and not model.root_
    assert metrics.nmse(fitted.predict_steps(series)[400:], series[400:]) < 0.01
    assert fitted.forecast(series[:400], 2) == approx(series[400:402], abs=0.3)
    fitted.module_.weights.data[:-1], fitted.module_.weights.data[-1] = 0, -1.6  # a root that stays well below zero
    assert (fitted.forecast(series) == approx(0, abs=1e-12)) and fitted.forecast(series).min() >= 0


def test_a_constant_series_is_forecast_as_that_constant():
    assert VGBPForecaster(steps=20, random_state=0).fit([3.0] * 50).forecast([3.0] * 50, 5) == approx([3] * 5)


@pytest.mark.parametrize("network", [{}, {"lags": 2, "feedback": 1, "hidden": 2}], ids=str)
def test_in_a_strategy_it_finds_a_signal_without_looking_ahead(network):
    forecast = {"model": "vgbp", "inputs": "signal", "lookbacks": [1], "network": network}
    settings, table = (
        strategy("A", forecast=forecast, walk_forward={"start": "2005-01-01", "refit_every": 40}),
        planted(),
    )
    whole, part = allocator.run(settings, table), allocator.run(settings, table.iloc[:250])
    assert whole.metrics["out_of_sample_r2"] > 0.3
    assert part.forecasts.equals(whole.forecasts.loc[: table.index[249]])


def test_the_slides_ar_12_row_for_sunspots():
    spots = sunspots()
    lagged = np.c_[sliding_window_view(spots[:-1], 12), np.ones(283)]
    errors = (lagged @ np.linalg.lstsq(lagged[:209], spots[12:221])[0] - spots[12:]) ** 2 / 1535
    spans = [(1712, 1920), (1921, 1955), (1956, 1979), (1980, 1994), (1921, 1994)]
    assert [errors[a - 1712 : b - 1711].mean() for a, b in spans] == approx(
        [0.128, 0.126, 0.36, 0.306, 0.238], abs=0.002
    )
