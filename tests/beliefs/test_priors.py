"""Priors and views. Figures credited to PyPortfolioOpt are from its release 1.6.0, on the same returns."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import allocator
from allocator import InputError
from tests.worlds import HISTORICAL, linked, planted, stormy, strategy, walk

MEAN, MARKOWITZ = {"model": "mean"}, {"rule": "markowitz"}
FLAT = {"carry": 0, "history": False, "trend": 0}
MIX = {"A": 0.4, "B": 0.3, "C": 0.2, "D": 0.1}


def run(table, beliefs=None, portfolio=None, **sections):
    sections |= {"beliefs": beliefs or {}, "portfolio": MARKOWITZ | (portfolio or {})}
    return allocator.run(strategy(list(table), **{"forecast": MEAN} | sections), table)


def view(assets, expected, **more):
    return {"assets": assets, "return": expected, "from": "1990-01-01", **more}


@pytest.mark.parametrize("off", [{}, {"trend": 0}, {"history": False}, FLAT])
def test_the_default_prior_is_its_formula(off):
    table = walk(200, "ABC") ** np.array([0.5, 1, 2])
    returns = table.pct_change()
    usual, recent = (np.sqrt((returns**2).ewm(halflife=months).mean() * 12) for months in (60, 6))
    years = returns.expanding().count() / 12
    history = years / (years + 100) * (returns.expanding().mean() * 12 / usual - 0.3)
    trend = (np.log(table).diff(12) / usual).clip(-1, 1)
    sharpe = 0.3 + off.get("history", True) * history + off.get("trend", 0.15) * trend
    found = run(table, off).forecasts
    np.testing.assert_allclose(found * 12, (sharpe * np.sqrt(usual * recent)).loc[found.index])


def test_carry_counts_only_where_there_is_a_yield():
    table = walk(120).assign(B=walk(120, "B", volatility=0.1, drift=0)["B"] / 25, bill=1.0)
    assets = {"A": {"price": "A"}, "bond": {"yield": "B", "maturity": 10}}
    settings = {"assets": assets, "cash": {"rate": "bill"}, "forecast": MEAN, "portfolio": MARKOWITZ}
    without, half, whole = (
        allocator.run(settings | {"beliefs": FLAT | {"carry": carry}}, table).forecasts for carry in (0, 0.5, 1)
    )
    np.testing.assert_allclose(half, (without + whole) / 2)
    assert half["A"].equals(without["A"]) and not half["bond"].equals(without["bond"])
    assert (whole["bond"] * 1200 / (table["B"] - 1)).mean() == approx(1, abs=0.1)


@pytest.mark.parametrize("asset", [{"rate": "deposit"}, {"price": "fund"}])
def test_what_earns_more_interest_than_cash_is_held_in_its_place(asset):
    table = walk(120, "A").assign(deposit=4.0, bill=1.0, fund=1.04 ** (np.arange(120) / 12))
    settings = {"assets": {"A": {"price": "A"}, "B": asset}, "cash": {"rate": "bill"}}
    result = allocator.run(settings | {"forecast": MEAN, "portfolio": MARKOWITZ}, table)
    np.testing.assert_allclose(result.forecasts["B"] * 12, 0.03, atol=1e-3)
    np.testing.assert_allclose(result.weights.sum(axis=1), 1)


def test_a_backtest_waits_for_its_benchmark_or_says_that_it_did_not():
    table, settings = walk(60), strategy(benchmark={"A": 0.4, "B": 0.6}, portfolio={"rule": "equal"})
    table.iloc[:20, 1] = np.nan
    assert allocator.run(settings, table).weights.index[0] == table.index[20]
    notes = allocator.run(settings | {"walk_forward": {"start": "1990-01-01"}}, table).notes
    assert notes[0].startswith("In the benchmark") and "20 of 60 decisions" in notes[0]


def test_beliefs_that_nothing_reads_are_named():
    assert (
        "beliefs.trend has no effect"
        in allocator.run(strategy(beliefs={"trend": 0}), walk(60), rule="risk_parity").notes[0]
    )
    described = allocator.Strategy(**strategy(portfolio={"rule": "risk_parity"})).described()
    assert not allocator.run(described, walk(60)).notes


def test_a_past_winner_does_not_take_all():
    table = walk(1500, "ABC", "B", drift=0.03)
    table["C"] *= np.exp(np.minimum(np.arange(1500), 600) * 0.003)
    assert run(table, HISTORICAL).weights["C"].median() > 0.99
    weights = run(table).weights
    assert weights.max().max() < 0.7 and weights.median().min() > 0.1


def test_the_sign_rule_and_a_users_rule_keep_the_historical_mean():
    table = walk(120)
    historical = run(table, HISTORICAL).forecasts
    for rule in ("sign", lambda situation: (situation.expected > 0) / 2):
        result = allocator.run(strategy(forecast=MEAN), table, rule=rule)
        assert_frame_equal(result.forecasts, historical)
        assert "prior" not in result.baselines and result.volatility is None
    stated = allocator.run(strategy(forecast=MEAN, beliefs={"prior": "risk_premium"}), table)
    assert_frame_equal(stated.forecasts, run(table).forecasts)


def test_forecasts_shrink_to_the_prior_unless_they_have_skill():
    sections = {"forecast": {"model": "ridge", "inputs": "signal"}, "portfolio": MARKOWITZ}
    skilled, noise = (allocator.run(strategy(**sections), planted(strength=size)) for size in (0.02, 0))
    assert skilled.comparison.forecasts.shrinkage["A"].iloc[-1] > 0.8
    assert skilled.metrics["sharpe_ratio"] > skilled.baselines["prior"].metrics["sharpe_ratio"] + 0.5
    assert (noise.weights - noise.baselines["prior"].targets).abs().mean().max() < 0.01


def test_the_luck_test_does_not_credit_a_model_with_the_priors_gain():
    table = walk(300, volatility=0.08, drift=0).mul(np.exp(np.sin(np.arange(300) / 20)), axis=0)
    result = allocator.audit(strategy(forecast=MEAN, portfolio=MARKOWITZ), table, shuffles=2, jobs=1)
    assert result.metrics["sharpe_ratio"] > result.baselines["equal_weights"].metrics["sharpe_ratio"] + 0.5
    assert (result.luck.baseline, result.luck.gain, result.p_value) == ("prior", 0, 1)


@pytest.mark.parametrize("aversion", [2, 5])
def test_equilibrium_without_views_holds_the_benchmark(aversion):
    result = run(linked(), {"prior": "equilibrium"}, {"risk_aversion": aversion}, benchmark=MIX, costs={"trade_bps": 0})
    np.testing.assert_allclose(result.weights - [*MIX.values(), 0], 0, atol=1e-7)
    assert result.returns.to_numpy() == approx(result.baselines["benchmark"].backtest.returns.to_numpy(), abs=1e-7)
    assert "the benchmark" in result.page.verdict.headline


def test_equilibrium_and_views_agree_with_pyportfolioopt():
    beliefs = {"prior": "equilibrium", "risk_aversion": 2.5, "volatility": "window"}
    views = [view({"B": 1, "C": -1}, 0.02), view("E", 0.01, confidence=0.8)]
    implied, blended = (
        run(linked(), beliefs | {"views": given}, {"covariance": "sample"}, benchmark=MIX).forecasts.iloc[-1] * 12
        for given in ([], views)
    )
    assert list(implied) == approx([0.0736932248, 0.052899611, 0.0353578009, 0.0732809617, 0.0246935719])
    assert list(blended) == approx([0.0686349742, 0.0511076812, 0.0329765385, 0.071146575, 0.0129699157])


@pytest.mark.parametrize("confidence", [0, 0.25, 1])
def test_a_view_moves_its_mix_by_its_confidence_and_only_between_its_dates(confidence):
    table, dates = linked(), {"from": "1997-01-01", "until": "1998-12-31"}
    plain, viewed = run(table), run(table, {"views": [view({"B": 1, "C": -1}, 0.1, confidence=confidence, **dates)]})
    before, after = ((result.forecasts["B"] - result.forecasts["C"]) * 12 for result in (plain, viewed))
    np.testing.assert_allclose(after, before + confidence * (0.1 - before) * before.index.year.isin([1997, 1998]))
    assert_frame_equal(viewed.weights.loc[:"1996"], plain.weights.loc[:"1996"])
    assert not confidence or (viewed.weights - plain.weights).loc["1998", "B"].min() > 0.03
    assert_frame_equal(viewed.baselines["prior"].targets, viewed.weights)
    assert ("held at 24 of 60 decisions: B - C earns 10% a year" if confidence else "no effect") in viewed.notes[0]


def test_certain_views_that_contradict_each_other_meet_in_the_middle():
    result = run(linked(), {"views": [view("A", 0.02, confidence=1), view("A", 0.06, confidence=1)]})
    np.testing.assert_allclose(result.forecasts["A"] * 12, 0.04)


def test_a_view_waits_for_its_asset():
    table = walk(200)
    table.iloc[:80, 1] = np.nan
    result = run(table, {"views": [view({"B": 1, "A": -1}, 0.1, confidence=1)]})
    viewed, absent = result.forecasts, result.forecasts["B"].isna()
    assert f"held at {(~absent).sum()} of" in result.notes[0]
    assert 0 < absent.mean() < 1 and viewed[absent].equals(run(table).forecasts[absent])
    np.testing.assert_allclose((viewed["B"] - viewed["A"])[~absent] * 12, 0.1)


def test_every_part_passes_the_look_ahead_test_and_repeats_from_its_manifest(tmp_path):
    table, _ = stormy(900)
    for prior in ("risk_premium", "equilibrium"):
        beliefs = {"prior": prior, "views": [view("A", 0.1)]}
        settings = strategy("ABCD", forecast={"model": "ridge"}, beliefs=beliefs, portfolio=MARKOWITZ, benchmark=MIX)
        result = allocator.audit(settings, table, shuffles=1, jobs=1)
        assert not result.look_ahead
        manifest = json.loads((result.save(tmp_path) / "manifest.json").read_text())
        assert manifest["settings"]["beliefs"]["volatility"] == "learned"
        assert_frame_equal(allocator.run(manifest["settings"], table).weights, result.weights)


def test_a_sweep_varies_beliefs_and_each_rule_gets_its_own():
    table, settings = walk(120), strategy(forecast=MEAN)
    vary = {"portfolio.rule": ["sign", "markowitz"], "beliefs.volatility": ["learned", "window"]}
    swept = allocator.sweep(settings, vary, table, jobs=1)
    for place, changes in enumerate(swept.trials[list(vary)].to_dict("records")):
        alone = allocator.run(allocator.Strategy(**settings).varied(changes), table)
        pd.testing.assert_series_equal(swept.returns[place], alone.returns, check_names=False)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"beliefs": {"prior": "equilibrium"}}, "needs weights"),
        ({"beliefs": {"prior": "historical", "trend": 0}}, 'belongs to prior = "risk_premium"'),
        ({"beliefs": {"volatility": "garch"}}, "'learned', 'exponential' or 'window'"),
        ({"beliefs": {"views": [{"assets": "A", "return": 0.02}]}}, "from is missing"),
        ({"beliefs": {"views": [view("A", 2)]}}, "2% is 0.02"),
        ({"beliefs": {"views": [view("A", 0.02, confidence=50)]}}, "confidence is 50"),
        ({"beliefs": {"views": [view("Z", 0.02)]}}, '"Z", which is not an asset'),
        ({"beliefs": {"views": [view({"A": 0}, 0.02)]}}, "at least one asset"),
        ({"beliefs": {"views": [view("A", 0.02, until="1980-01-01")]}}, "before from"),
        ({"benchmark": {"A": 6, "B": 4}}, "60% is 0.6"),
        ({"benchmark": {"Z": 1}, "beliefs": {"prior": "equilibrium"}}, '"Z", which is not an asset'),
    ],
)
def test_bad_beliefs_are_refused(sections, message):
    with pytest.raises(InputError, match=message):
        allocator.Strategy(**strategy(**sections))
