"""Exactly which rows a model may learn from, and how its weight is earned."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import allocator
from allocator import InputError
from allocator.forecast import shrinkage
from allocator.forecast.folds import purged_folds
from allocator.forecast.models import Fit, Forecaster
from allocator.forecast.settings import MODELS
from tests.worlds import strategy, walk


@given(st.lists(st.integers(0, 200), min_size=40, unique=True), st.integers(1, 12), st.integers(2, 8))
def test_a_fold_trains_on_all_rows_that_share_no_data_with_its_own_and_no_others(moments, overlap, count):
    times = np.repeat(sorted(moments), 2)
    folds = purged_folds(times, overlap, count)
    assert (folds.held_out.sum(axis=1) == 1).all()
    for trains, held_out in zip(folds.trains.T, folds.held_out.T, strict=True):
        own = times[held_out]
        assert list(trains) == [max(own.min() - time, time - own.max()) >= overlap for time in times]


def test_there_are_no_more_folds_than_dates():
    assert purged_folds(np.arange(3), 1, 8).trains.shape == (3, 3)


@pytest.fixture
def fits(monkeypatch):
    """The model "spy" forecasts its first input, and its fits are kept here."""
    kept = []

    class Spy(Forecaster):
        def fit(self, sample, jobs):
            held_out = np.array([0.3 * sample.targets + sample.inputs[:, 0], np.linspace(-1, 1, len(sample.targets))])
            kept.append(Fit(sample, sample.ahead[None, :, 0], held_out))
            return kept[-1]

    monkeypatch.setitem(MODELS, "spy", Spy)
    return kept


def spied(table, walking, **forecast):
    sections = {
        "forecast": {"model": "spy", "horizon": 3, **forecast},
        "portfolio": {"delay": 2},
        "cash": {"rate": "R"},
    }
    return allocator.run(strategy("A", walk_forward=walking, **sections), table, jobs=1)


@pytest.mark.parametrize("outcome", ["excess", "total"])
@pytest.mark.parametrize("window", [None, 40])
def test_a_sample_is_the_complete_outcomes_less_their_mean(fits, outcome, window):
    table = walk(130, "A").assign(R=np.linspace(2, 9, 130))
    result = spied(table, {"start": table.index[70].date(), "refit_every": 20, "window": window}, outcome=outcome)
    cash = ((1 + table["R"].shift().fillna(0) / 100) ** (1 / 12)).cumprod()
    earned = table["A"].shift(-5) / table["A"].shift(-2) - (
        cash.shift(-5) / cash.shift(-2) if outcome == "excess" else 1
    )
    found = result.comparison.forecasts
    for fit, row in zip(fits, (70, 90, 110), strict=True):
        known = earned.iloc[: row - 4].tail(window or 999)
        assert table.index[fit.sample.times].equals(known.index) and fit.sample.overlap == 3
        np.testing.assert_allclose(fit.sample.targets, (known - known.mean()) / known.std(ddof=0), atol=1e-10)
        assert found.baseline["A"].iloc[row - 70 + 19] == approx(known.mean())
        assert found.baseline_error["A"].iloc[row - 70] == approx(known.std(ddof=0) * (3 / len(known)) ** 0.5)


def test_the_weight_comes_from_held_out_rows_and_from_forecasts_whose_outcomes_are_in(fits):
    table = walk(130, "A").assign(R=3.0)
    table.iloc[30:, 0] *= 0.2  # a surprise far beyond five deviations
    sections = {"forecast": {"model": "spy"}, "walk_forward": {"start": table.index[70].date(), "refit_every": 30}}
    found = allocator.run(strategy("A", series={"A": {"jumps": True}}, **sections), table, jobs=1).comparison.forecasts
    (first, second), returns = fits, table["A"].pct_change().shift(-1).to_numpy()
    surprises = (returns[70:100] - returns[:70].mean()) / returns[:70].std()
    earlier = shrinkage.slope(first.forecasts[0], surprises, np.arange(70, 100), 1)
    for fit, place, before, shared in ((first, 0, shrinkage.Slope(), 0), (second, 30, earlier, 30 / 100)):
        forecast, mean = fit.held_out
        held_out = shrinkage.slope(forecast - mean, np.clip(fit.sample.targets - mean, -5, 5), fit.sample.times, 1)
        assert 0.01 < found.shrinkage["A"].iloc[place] == approx(shrinkage.weight(held_out, before, shared), rel=1e-6)


@pytest.mark.parametrize(("horizon", "least", "usual"), [(1, 24, 60), (10, 40, 80)])
def test_how_much_history_a_model_needs(horizon, least, usual):
    table = walk(130, "A")

    def first_decision(**walking):
        settings = strategy("A", forecast={"model": "mean", "horizon": horizon}, walk_forward=walking)
        return table.index.get_loc(allocator.run(settings, table).forecasts["A"].first_valid_index())

    enough = least + horizon - 1
    assert first_decision() == usual + horizon - 1
    assert first_decision(start=table.index[enough].date()) == first_decision(window=least) == enough
    for walking in ({"start": table.index[enough - 1].date()}, {"window": least - 1}):
        with pytest.raises(InputError, match=f"needs (at least )?{least}"):
            first_decision(**walking)


def test_an_asset_waits_for_the_usual_history_inside_the_window():
    table = walk(200)
    table.iloc[:80, 1] = np.nan
    late = {"start": table.index[150].date()}
    assert (
        allocator.run(strategy(forecast={"model": "mean"}, walk_forward=late), table).forecasts.notna().all(axis=None)
    )
    table = walk(200)
    table.iloc[100:130, 1] = np.nan
    rolling = strategy(forecast={"model": "mean"}, walk_forward={"window": 40, "refit_every": 1})
    known = allocator.run(rolling, table).forecasts["B"].loc[table.index[130] :]
    assert known.first_valid_index() == table.index[150]  # once half of the window has outcomes again
