"""A new prior, cost, rule or model is one class and one registration, and every rule starts fresh."""

import ctypes
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pydantic import PrivateAttr
from pytest import approx
from sklearn.linear_model import LinearRegression

import allocator
from allocator import Costs, InputError
from allocator.beliefs.priors import PRIORS, Prior
from allocator.costs import Cost
from allocator.forecast.history import History
from allocator.forecast.inputs import Inputs
from allocator.forecast.models import Forecaster
from allocator.forecast.samples import Target
from allocator.forecast.settings import MODELS, ForecastSettings, WalkForwardSettings
from allocator.forecast.walk_forward import walk_forward
from allocator.pipeline.study import open_study
from allocator.portfolio.rules import Rule
from allocator.portfolio.settings import RULES
from allocator.portfolio.situation import Decision
from tests.worlds import HISTORICAL, planted, strategy, walk

MEAN = {"model": "mean"}


class LastYear(Prior):
    strength: float = 1.0

    def estimate(self, view, past):
        return self.strength * view["return"].tail(12).sum().to_numpy(), past.volatility


def test_a_new_prior_feeds_the_forecasts_the_rule_the_baseline_and_the_pages(monkeypatch):
    monkeypatch.setitem(PRIORS, "last_year", LastYear)
    table, beliefs = planted(), {"prior": "Last_Year", "strength": 0.5}
    prior = 0.5 * table[["A", "B"]].pct_change().rolling(12).mean()
    alone = allocator.run(strategy(forecast=MEAN, beliefs=beliefs), table)
    np.testing.assert_allclose(alone.forecasts, prior.loc[alone.forecasts.index], atol=1e-12)
    assert_frame_equal(alone.weights, (alone.forecasts > 0) / 2)

    settings = strategy(forecast={"model": "ridge", "inputs": "signal"}, beliefs=beliefs)
    result = allocator.audit(settings, table, shuffles=2, jobs=1)
    assert_frame_equal(result.baselines["prior"].targets, alone.weights)
    assert result.luck.baseline == "prior" and not result.look_ahead and result.metrics["out_of_sample_r2"] > 0.15
    orders = allocator.rebalance(settings, {}, table, cash=1e4, as_of=table.index[-1])
    assert all("R² is against the prior" in shown.page.html() for shown in (result, orders))

    swept = allocator.sweep(settings, {"beliefs.strength": [0.5, -1]}, table, jobs=1)
    assert swept.returns[0].equals(result.returns.rename(0)) and not swept.returns[1].equals(swept.returns[0])
    with pytest.raises(InputError, match='belongs to prior = "last_year"'):
        allocator.Strategy(**strategy(beliefs={"strength": 1}))


class Custody(Cost):
    custody_bps: float = 0

    def rates(self, assets):
        return super().rates(assets).plus(hold=self.custody_bps / 1e4, trade=1e-3)

    def phrases(self):
        return [f"{self.custody_bps:g} bp a year for custody", *super().phrases()]


class WithCustody(Custody, Costs):
    pass


def test_a_new_cost_reaches_the_ledger_the_optimizer_the_orders_and_the_page():
    costs, flat = WithCustody(custody_bps=120, trade_bps=0), walk(13, "A") * 0 + 50
    expected = (1 - 0.012 / 12) / 1.001
    assert allocator.backtest(flat.iloc[:1] / 50, flat, costs).wealth.iloc[1] == approx(expected, abs=1e-14)
    growth = allocator.backtest_signals(flat / 50, flat["A"], costs)["annualized_return"].item()
    assert growth == approx(allocator.backtest(flat / 50, flat, costs).metrics["annualized_return"]) and growth < -0.012

    mean, covariance = pd.Series({"A": 0.05}), pd.DataFrame({"A": {"A": 0.04}})
    far = {"type": "tracking_error", "max": 9, "benchmark": {}}  # binds nowhere, but takes the route through cvxpy
    for rule in (allocator.Markowitz(), allocator.Markowitz(constraints=[far])):
        assert rule.weights(mean, covariance, costs=costs).item() == approx((0.05 - 0.012 - 0.001) / 0.2, abs=1e-7)

    settings, table = strategy("A", portfolio={"rule": "equal"}, costs=costs), walk(30, "A")
    result = allocator.rebalance(settings, {}, table, cash=1e4, as_of=table.index[-1])
    assert result.orders["fee"].item() == approx(1e-3 * result.orders["value"].item())
    assert "120 bp a year for custody" in result.page.html()
    swept = allocator.sweep(settings, {"costs.custody_bps": [0, 500]}, table, jobs=1).trials["annualized_return"]
    assert swept[0] - swept[1] == approx(0.05, abs=0.01)


class Winner(Rule):
    rows: int = 12

    def can_start(self, situation):
        return len(situation.returns) >= self.rows

    def decide(self, situation):
        growth = situation["price"].pct_change(self.rows).iloc[-1]
        return Decision(situation.assets == growth.idxmax())


def test_a_new_rule_gets_dated_and_labelled_tables_that_end_at_its_close(monkeypatch, tmp_path):
    monkeypatch.setitem(RULES, "winner", Winner)
    table, settings = walk(60, "ABC"), strategy("ABC", portfolio={"rule": "winner", "rows": 6})
    result = allocator.audit(settings, table, shuffles=1, jobs=1)
    assert result.weights.idxmax(axis=1).equals(table.pct_change(6).iloc[6:].idxmax(axis=1)) and not result.look_ahead
    for _ in range(2):  # its code may have changed since the last time
        assert not allocator.sweep(settings, {"portfolio.rows": [3, 6]}, table, folder=tmp_path, jobs=1).resumed
    with pytest.raises(InputError, match='Did you mean "price"'):
        allocator.run(strategy(), table, rule=lambda situation: situation["prices"])


class LeastSquares(Forecaster):
    def train(self, sample, rows):
        return LinearRegression().fit(sample.inputs[rows], sample.targets[rows])


def test_a_new_model_is_purged_and_shrunk_like_any_regressor(monkeypatch):
    monkeypatch.setitem(MODELS, "least_squares", LeastSquares)
    named = allocator.run(strategy(forecast={"model": "least_squares", "inputs": "signal"}), planted())
    passed = allocator.run(strategy(forecast={"inputs": "signal"}), planted(), model=LinearRegression())
    assert_frame_equal(named.forecasts, passed.forecasts)
    assert named.metrics["out_of_sample_r2"] > 0.15


@pytest.mark.parametrize("model", ["ridge", "unified", "vgbp"])
def test_any_target_is_forecast_around_its_own_baseline(model):
    market, random = open_study(strategy("A"), walk(300, "A")).market, np.random.default_rng(0)
    known, cause = 10 * random.standard_normal((300, 1)), random.standard_normal((300, 1))
    target = Target(
        History(market, known + 10 * cause, WalkForwardSettings(), horizon=1, delay=0),
        lambda _, rows: np.array([known[rows], np.zeros((len(rows), 1))]),
        lambda rows: Inputs(rows, cause[rows, None], np.empty((len(rows), 0)), ["cause"]),
    )
    found = walk_forward(target, np.arange(250, 300), 50, ForecastSettings(model=model))
    np.testing.assert_array_equal(found.baseline, known[250:])
    assert allocator.metrics.out_of_sample_r2(found.values, found.outcomes, found.baseline) > 0.9


class Counting:
    """Moves a hundredth further into A at each decision."""

    def __init__(self):
        self.calls = 0

    def __call__(self, situation):
        self.calls += 1
        return {"A": self.calls / 100}


class CountingRule(Rule):
    _calls: list = PrivateAttr(default_factory=list)

    def decide(self, situation):
        self._calls.append(situation.date)
        return Decision(np.array([len(self._calls) / 100, 0]))


def counting_function():
    calls = 0

    def rule(situation):
        nonlocal calls
        calls += 1
        return {"A": calls / 100}

    return rule


def counting_with_baggage():
    rule = Counting()
    rule.baggage = np, threading.Lock(), ctypes.pointer(ctypes.c_int())
    return rule


@pytest.mark.parametrize(
    "make",
    [
        Counting,
        CountingRule,
        counting_function,
        lambda: Counting().__call__,
        lambda: partial(counting_function()),
        counting_with_baggage,
    ],
)
def test_a_rule_with_memory_starts_afresh_in_every_track(make):
    settings, table = strategy(forecast=MEAN), walk(100)
    result = allocator.audit(settings, table, rule=make(), shuffles=2, jobs=1)
    steps = np.arange(1, len(result.weights) + 1) / 100
    for track in (result.comparison.own, result.baselines["historical_mean"]):
        np.testing.assert_array_equal(track.targets["A"], steps)
    assert not result.look_ahead and not result.luck.by_luck.any()
    swept = allocator.sweep(settings | {"portfolio": {"rule": make()}}, {"seed": [0, 1]}, table, jobs=1)
    assert all(swept.returns[trial].equals(result.returns.rename(trial)) for trial in (0, 1))


def test_a_function_records_the_strategys_own_track_and_need_not_be_copyable():
    seen, lock = [], threading.Lock()

    def watched(situation):
        seen.append(situation.date)
        return {"A": 1}

    def locked(situation):
        with lock:
            return {"A": 1}

    result = allocator.run(strategy(forecast=MEAN), walk(100), rule=watched)
    assert seen == list(result.weights.index)
    assert allocator.run(strategy(forecast=MEAN), walk(100), rule=locked).returns.equals(result.returns)


@pytest.mark.parametrize("delay", [0, 1, 2, 3, 7])
def test_a_turnover_limit_counts_the_trades_that_are_pending(delay):
    limit = {"type": "turnover", "max": 0.05}
    portfolio = {"rule": "markowitz", "rebalance": "daily", "delay": delay, "constraints": [limit], "lookback": 60}
    sections = {
        "forecast": MEAN | {"horizon": 1},
        "walk_forward": {"window": 60, "refit_every": 1},
        "beliefs": HISTORICAL,
    }
    result = allocator.run(strategy("ABC", portfolio=portfolio, **sections), walk(300, "ABC", "B", drift=0.4))
    moves, traded = result.weights.diff().abs().sum(axis=1), result.comparison.own.backtest.turnover
    opened = result.weights.any(axis=1).shift(fill_value=False)
    assert 0.049 < moves[opened].max() < (0.05 + 1e-8 if delay else 0.07)
    assert traded[traded > 0].iloc[1:].max() < 0.07  # the limit, and a day's drift


def test_a_rule_sees_its_pending_targets():
    seen, table = [], walk(12)

    def rule(situation):
        seen.append(situation)
        return {"A": len(seen) / 100}

    allocator.run(strategy(portfolio={"delay": 3}), table, rule=rule)
    assert [len(situation.pending) for situation in seen[:5]] == [0, 1, 2, 2, 2]
    assert {date: targets[0] for date, targets in seen[5].pending.items()} == {
        table.index[3]: 0.04,
        table.index[4]: 0.05,
    }
    assert list(seen[5].holdings) == [0.05, 0] and seen[5]["return"].index[-1] == seen[5].date == table.index[5]


def test_copying_a_rule_leaves_sentinels_and_the_users_classes_as_they_are():
    sentinel, weight = object(), 0.2

    class Sized:
        mode = None

        def __call__(self, situation):
            return {"A": weight if self.mode is sentinel else 0}

    sized = Sized()
    sized.mode = sentinel
    for rule in (sized, lambda situation: sized(situation)):
        weight += 0.1
        result = allocator.run(strategy(forecast=MEAN), walk(100), rule=rule)
        assert result.weights["A"].iloc[-1] == weight == result.baselines["historical_mean"].targets["A"].iloc[-1]


def test_a_rule_may_edit_its_expected_returns():
    def long_only(situation):
        situation.expected[situation.expected < 0] = 0
        return np.sign(situation.expected) / 2

    assert not allocator.run(strategy(forecast=MEAN), walk(100, drift=-0.3), rule=long_only).weights.any(axis=None)


@pytest.mark.parametrize(
    "answer", [pd.Series({"B": 1.0, "A": 0}), Decision({"B": 1}), np.array([0, 1]), (0, 1)], ids=range(4)
)
def test_a_rules_answer_is_matched_by_name(answer):
    class Given(Rule):
        def decide(self, situation):
            return answer

    for rule in (Given(), lambda situation: answer):
        assert list(allocator.run(strategy(), walk(20), rule=rule).weights.iloc[-1]) == [0, 1]


def test_a_priors_answer_is_matched_by_name():
    class Named(Prior):
        def estimate(self, view, past):
            return pd.Series({"B": 0.12, "A": -0.24}), 0.01

    result = allocator.run(strategy(forecast=MEAN, beliefs={"prior": Named()}), walk(100))
    assert list(result.forecasts.iloc[-1]) == approx([-0.02, 0.01])


def test_what_a_user_registers_works_alike_in_worker_processes(monkeypatch, tmp_path):
    class Squares(Forecaster):
        def train(self, sample, rows):
            return LinearRegression().fit(sample.inputs[rows], sample.targets[rows])

    class Half(Rule):
        def decide(self, situation):
            return {"A": 0.5}

    monkeypatch.setitem(MODELS, "squares", Squares)
    monkeypatch.setitem(RULES, "half", Half)
    for settings, table in (
        (strategy(forecast={"model": "squares"}), walk(100)),
        (strategy(portfolio={"rule": "half"}), walk(100, freq="B")),
    ):
        here, there = (allocator.sweep(settings, {"seed": [0, 1]}, table, folder=tmp_path, jobs=n) for n in (1, 2))
        assert here.returns.equals(there.returns) and not there.resumed
