import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor

import allocator
from allocator.forecast import shrinkage
from allocator.forecast.inputs import build_inputs
from allocator.pipeline.study import open_study
from tests.worlds import planted, strategy, walk

MARKOWITZ = {"rule": "markowitz", "max_weight": 0.7}
SMALL = {"members": 16, "epochs": 20}


@pytest.mark.parametrize(
    ("table", "sections"),
    [
        (planted(130), {"forecast": {"horizon": 3, "inputs": "signal", "network": SMALL}, "portfolio": MARKOWITZ}),
        (planted(130), {"forecast": {"model": "ridge", "inputs": "signal"}, "walk_forward": {"window": 40}}),
        (walk(1000, freq="B"), {"forecast": {"network": SMALL}, "portfolio": MARKOWITZ | {"rebalance": "weekly"}}),
    ],
    ids=["monthly", "rolling", "daily"],
)
def test_the_future_changes_nothing(table, sections):
    whole = allocator.run(strategy(**sections), table)
    date = whole.weights.index[len(whole.weights) // 2 + 1]
    changed = table.copy()
    later = changed.index > date
    changed[later] *= np.random.default_rng(0).uniform(0.5, 2, changed[later].shape)
    for other in (table.loc[:date], changed):
        part = allocator.run(strategy(**sections), other)
        assert_frame_equal(part.forecasts.loc[:date], whole.forecasts.loc[:date], check_exact=True)
        assert_frame_equal(part.weights.loc[:date], whole.weights.loc[:date], check_exact=True)
    assert not part.forecasts.equals(whole.forecasts)


def test_jobs_do_not_change_the_result():
    one, many = (allocator.run(strategy(), walk(110), jobs=jobs).forecasts for jobs in (1, 3))
    assert_frame_equal(one, many, check_exact=True)


@pytest.mark.parametrize(("walking", "first"), [({}, 0), ({"window": 50}, 100 - 3 - 1 + 1 - 50)])
def test_a_model_learns_only_complete_tradable_outcomes(walking, first):
    table = walk(140, "A")
    sections = {"forecast": {"model": "mean", "horizon": 3}, "portfolio": {"delay": 1}}
    result = allocator.run(strategy("A", walk_forward={"start": table.index[100].date(), **walking}, **sections), table)
    outcomes = table["A"].shift(-4) / table["A"].shift(-1) - 1
    assert result.forecasts["A"].iloc[0] == approx(outcomes.iloc[first:97].mean())
    np.testing.assert_allclose(result.comparison.forecasts.outcomes["A"], outcomes.iloc[100:])
    assert result.wealth.index[0] == table.index[101]


@pytest.mark.parametrize(("every", "fits"), [(None, 5), (20, 3), ("never", 1)])
def test_refits_count_decisions(every, fits):
    result = allocator.run(
        strategy("A", forecast={"model": "mean"}, walk_forward={"refit_every": every}), walk(120, "A")
    )
    assert result.forecasts["A"].nunique() == fits


@pytest.mark.parametrize(
    "model", ["unified", "classical", "ridge", ExtraTreesRegressor(15, min_samples_leaf=5)], ids=str
)
def test_skill_earns_weight_and_its_absence_does_not(model):
    walking = {"start": "2005-01-01", "refit_every": 40}
    result = allocator.run(strategy(forecast={"inputs": "signal"}, walk_forward=walking), planted(), model=model)
    weights = result.comparison.forecasts.shrinkage.mean()
    assert weights["A"] > 0.8 and weights["B"] < 0.25
    assert result.metrics["out_of_sample_r2"] > 0.2
    assert result.metrics["sharpe_ratio"] > result.baselines["historical_mean"].metrics["sharpe_ratio"] + 0.3


def test_a_regressor_that_knows_nothing_gives_the_historical_mean():
    result = allocator.run(strategy(), walk(100), model=DummyRegressor())
    np.testing.assert_allclose(result.forecasts, result.comparison.forecasts.baseline, atol=1e-8)


def test_declared_averages_of_a_random_walk_give_no_skill():
    steps = np.random.default_rng(0).normal(0, 0.008, (2400, 21))
    averages = np.exp(steps.cumsum()).reshape(steps.shape).mean(axis=1)
    table = pd.DataFrame({"A": averages}, pd.date_range("1800-01-01", periods=2400, freq="MS"))
    sections = {"forecast": {"model": "ridge"}, "walk_forward": {"refit_every": 120}, "costs": {"trade_bps": 0}}
    fooled = allocator.run(strategy("A", **sections), table).metrics
    honest = allocator.run(strategy("A", series={"A": {"sampling": "average"}}, **sections), table).metrics
    assert fooled["hit_rate"] > 0.555 and fooled["sharpe_ratio"] > 0.4
    assert honest["hit_rate"] == approx(0.5, abs=0.025) and honest["sharpe_ratio"] < 0.15


def test_a_class_shares_one_model_and_a_late_asset_joins_it():
    table = walk(200, "ABC")
    table.iloc[:80, 2] = np.nan
    assets = {name: {"price": name, "class": "equity"} for name in "ABC"}
    found = allocator.run({"assets": assets, "forecast": {"network": SMALL}}, table).comparison.forecasts
    assert list(found.models) == ["equity"]
    assert found.values["C"].first_valid_index() == table.index[144] and found.values["A"].notna().all()


def test_inputs_follow_each_series_kind():
    table = walk(30, "APR") / 20
    sections = {
        "series": {"P": {"kind": "price", "lag": 0}, "R": {"kind": "rate", "lag": 0}},
        "forecast": {"inputs": ["P", "R"]},
    }
    inputs = build_inputs(open_study(strategy("A", **sections), table).market, ["P", "R"], [], [6], np.array([8, 20]))
    made = pd.DataFrame(inputs.at(np.array([8, 20]), np.array([0])), columns=inputs.names)
    price, rate = np.log(table["P"].to_numpy()), table["R"].to_numpy()
    assert made.iloc[1, 2:].to_dict() == approx(
        {
            "P: momentum 6": price[20] - price[14],
            "P: force 6": price[20] - 2 * price[14] + price[8],
            "R: momentum 6": rate[20] - rate[14],
            "R: force 6": rate[20] - 2 * rate[14] + rate[8],
            "R: level": rate[20],
        }
    )
    assert np.isnan(made.loc[0, "own force 6"])


def test_evidence_allows_for_overlap():
    random, scores = np.random.default_rng(0), []
    for _ in range(300):
        departure, surprise = (np.convolve(random.standard_normal(605), np.ones(6), "valid") for _ in range(2))
        found = shrinkage.slope(departure, surprise, np.arange(600), overlap=6)
        scores.append(found.estimate * found.precision**0.5)
    assert np.std(scores) == approx(1, abs=0.2)


def test_earlier_failures_outweigh_held_out_skill():
    skill = shrinkage.Slope(1.0, 16)
    assert shrinkage.weight(skill) > 0.9
    assert shrinkage.weight(skill, shrinkage.Slope(-0.5, 40)) < 0.05


def test_networks_by_name_are_the_estimator_that_users_get():
    settings = strategy(forecast={"inputs": "signal"}, walk_forward={"refit_every": "never"})
    by_name = allocator.run(settings, planted())
    by_object = allocator.run(settings, planted(), model=allocator.CleaningForecaster())
    np.testing.assert_allclose(by_name.forecasts, by_object.forecasts, rtol=1e-6)
    for name, fitted in by_name.models.items():
        ours, theirs, rows = fitted.estimator, by_object.models[name].estimator, fitted.training_inputs.to_numpy()
        assert vars(ours).keys() == vars(theirs).keys()
        np.testing.assert_array_equal(ours.predict(rows), theirs.predict(rows))


@pytest.mark.parametrize(
    ("horizon", "rebalance", "overlap"), [(1, "monthly", 1), (2, "monthly", 1), (21, "yearly", 1), (63, "monthly", 3)]
)
def test_a_horizon_far_shorter_than_the_time_between_decisions_gets_its_report(horizon, rebalance, overlap):
    settings = strategy(forecast={"model": "ridge", "horizon": horizon}, portfolio={"rebalance": rebalance})
    result = allocator.run(settings, walk(1500, "AB", "B"))
    assert result.comparison.forecasts.overlap == overlap and result.page.verdict.headline
