"""Forecasts from characteristics, and forecasts made elsewhere."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx
from sklearn.ensemble import ExtraTreesRegressor

import allocator
from allocator import InputError
from tests.worlds import planted, stocks, strategy, walk


@pytest.mark.parametrize("memory", [0, 0.95])
def test_the_default_model_keeps_what_a_characteristic_knows(memory):
    prices, value = stocks(memory=memory)
    settings = strategy(
        list(prices),
        signals={"value": {"file": value, "lag": 0}},
        forecast={"signals": "value"},
        portfolio={"top": 0.2},
    )
    result = allocator.run(settings, prices)
    kept, known = (result.evidence.signals[name].information[1].value for name in ("forecast", "value"))
    assert known == approx(0.15, abs=0.03) and kept > 0.8 * known
    assert list(result.models) == ["all"] and result.models["all"].inputs["effect"].idxmax() == "value"


def test_on_noise_it_finds_nothing():
    prices, value = stocks(strength=0)
    result = allocator.run(
        strategy(list(prices), signals={"value": {"file": value, "lag": 0}}, forecast={"signals": "value"}), prices
    )
    low, high = result.evidence.signals["value"].information[1].interval
    assert low < 0 < high and result.comparison.forecasts.shrinkage.max().max() < 0.02


@pytest.mark.parametrize("model", ["ridge", "vgbp", ExtraTreesRegressor(20, min_samples_leaf=10)])
def test_a_series_as_given_is_the_only_input_and_the_model_can_be_asked(model):
    forecast = {"inputs": "signal", "lookbacks": []}
    settings = strategy("A", series={"signal": {"lag": 0, "kind": "given"}}, forecast=forecast)
    fitted = allocator.run(settings | {"walk_forward": {"start": "2014-01-01"}}, planted(), model=model).models["A"]
    assert list(fitted.inputs.index) == ["signal"] and fitted.inputs["effect"].iloc[0] == approx(0.6, abs=0.25)
    assert (
        np.corrcoef(
            np.ravel(fitted.estimator.predict(fitted.training_inputs.to_numpy())), fitted.training_inputs["signal"]
        )[0, 1]
        > 0.9
    )


def test_rows_outside_the_universe_do_not_train():
    prices, value = stocks(assets=10, rows=100)
    members = value * 0 + 1
    members.iloc[:50, :4] = 0
    sections = {"signals": {"value": value, "member": members}, "forecast": {"model": "ridge", "signals": "value"}}
    counts = (
        allocator.run(strategy(list(prices), universe="member", **sections), prices)
        .models["all"]
        .training_inputs.groupby(level=0)
        .size()
    )
    assert set(counts[: prices.index[49]]) == {6} and set(counts[prices.index[50] :]) == {10}


def test_given_forecasts_are_traded_as_they_are_and_audited():
    prices, value = stocks(assets=6, strength=0.4)
    given = value.iloc[40:] / 50
    settings = strategy(list(prices), signals={"theirs": given}, forecast={"given": "theirs"})
    result = allocator.audit(settings, prices, shuffles=19, jobs=1)
    assert_frame_equal(result.forecasts, given, check_freq=False)
    np.testing.assert_allclose(result.weights, (given > 0) / 6)
    assert result.p_value == 0.05 and not result.look_ahead and result.evidence.p_values["clark_west"] < 0.001


@pytest.mark.parametrize("use", [{"forecast": {"given": "x"}}, {"portfolio": {"signal": "rank(x)", "top": 1}}])
@pytest.mark.parametrize("freq", ["ME", "B"])
def test_a_file_that_knows_the_future_is_caught(use, freq):
    prices = walk(120 if freq == "ME" else 2500, "ABC", freq)
    future = prices.resample("BME" if freq == "B" else "ME").last().pct_change().shift(-1)
    unlagged = strategy("ABC", signals={"x": {"file": future, "lag": 0}}, **use)
    assert "looks ahead" in allocator.run(unlagged, prices).page.verdict.headline
    assert not allocator.run(strategy("ABC", signals={"x": {"file": future, "lag": 1}}, **use), prices).evidence.leaks


@pytest.mark.parametrize("months", [6, 12])
def test_a_column_of_labels_is_caught(months):
    prices, _ = stocks(assets=8, rows=120)
    settings = strategy(list(prices), signals={"x": prices.pct_change(months).shift(-months)})
    assert allocator.run(settings | {"portfolio": {"signal": "x", "top": 2}}, prices).evidence.leaks


def test_markowitz_refuses_given_forecasts_in_percent():
    prices, value = stocks(assets=3)
    settings = strategy(list(prices), signals={"x": value}, portfolio={"rule": "markowitz"})
    with pytest.raises(InputError, match="x / 100"):
        allocator.run(settings | {"forecast": {"given": "x"}}, prices)
    assert allocator.run(settings | {"forecast": {"given": "x / 100"}}, prices).weights.any(axis=None)
