"""Money in the backtest: flows, fees, fixed fees and market impact."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

import allocator
from allocator import InputError, metrics
from tests.worlds import strategy, walk, write_strategy

FREE = {"trade_bps": 0, "borrow_bps": 0, "margin_bps": 0}
MONTHLY = {"amount": 1000, "every": "monthly"}


def steady(rows=121, growth=1.005, assets="A"):
    dates = pd.date_range("1999-12-31", periods=rows, freq="ME", name="date")
    return pd.DataFrame({name: 100 * growth ** np.arange(rows) for name in assets}, dates)


def run(table, account, weights=None, portfolio=(), assets=None, **sections):
    weights = weights or {"A": 1}
    settings = strategy(weights, portfolio={"weights": weights, **dict(portfolio)}, **({"costs": FREE} | sections))
    for name, more in (assets or {}).items():
        settings["assets"][name] |= more
    return allocator.run(settings | ({"account": account} if account else {}), table)


def test_a_saver_gets_the_value_of_an_annuity():
    result = run(steady(), {"start_value": 5000, "flows": [MONTHLY]})
    assert result.account["flow"].tolist() == [0] + [1000] * 120
    assert result.metrics["final_value"] == pytest.approx(5000 * 1.005**120 + 1000 * (1.005**120 - 1) / 0.005)
    assert result.metrics["annualized_return"] == pytest.approx(1.005**12 - 1)
    assert result.metrics["money_weighted_return"] == pytest.approx(1.005**12 - 1, abs=5e-5)
    assert result.metrics["paid_in"] == 125_000


def test_the_money_runs_out_when_the_annuity_says_and_the_returns_go_on():
    result = run(steady(), {"start_value": 50_000, "flows": [{"amount": -1000, "every": "monthly"}]})
    whole = int(-np.log(1 - 50 * 0.005) / np.log(1.005))
    assert result.comparison.own.backtest.statement.ran_out == steady().index[whole + 1]
    flows = result.account["flow"].to_numpy()
    assert (flows[1 : whole + 1] == -1000).all() and -1000 < flows[whole + 1] < 0 and not flows[whole + 2 :].any()
    assert not result.account["value"].iloc[whole + 1 :].any()
    assert result.returns.to_numpy() == pytest.approx(0.005)
    assert f"The money ran out on {steady().index[whole + 1]:%Y-%m-%d}" in result.page.verdict.reasons[0]


def test_a_last_withdrawal_that_is_paid_in_full_is_no_failure():
    flows = [{"amount": -100, "every": "monthly", "until": "10m"}]
    result = run(steady(growth=1), {"start_value": 1000, "flows": flows})
    assert result.metrics["taken_out"] == pytest.approx(1000)
    assert result.comparison.own.backtest.statement.ran_out is None


def test_a_fee_and_a_share_compound():
    account = {"start_value": 1e5, "fee_bps": 100, "flows": [{"share": -0.04, "every": "yearly"}]}
    result = run(steady(), account)
    assert result.metrics["final_value"] == pytest.approx(1e5 * (1.005**12 * 0.99 * 0.96) ** 10)
    assert result.metrics["annualized_return"] == pytest.approx(1.005**12 * 0.99 - 1)
    assert result.comparison.own.backtest.attribution.sum() == pytest.approx(result.wealth.iloc[-1] - 1)


@pytest.mark.parametrize(
    ("flow", "dates"),
    [
        ({"every": "quarterly"}, ["2024-03-28", "2024-06-28", "2024-09-30"]),  # the last one is under way
        ({"every": "monthly", "from": "2024-02-29", "until": "2024-04-29"}, ["2024-02-29", "2024-03-28"]),
        ({"every": "monthly", "until": "2m"}, ["2024-01-31", "2024-02-29"]),
        ({"every": "monthly", "from": "8m"}, ["2024-09-30", "2024-10-31"]),
        ({"date": "2024-03-30"}, ["2024-04-01"]),
        ({"date": "1m"}, ["2024-02-02"]),
        ({"every": "yearly"}, []),
    ],
)
def test_flows_fall_on_their_closes(flow, dates):
    table = walk(230, "A", "B", start="2024-01-01").drop(pd.Timestamp("2024-03-29"))
    result = run(table, {"start_value": 100, "flows": [{"amount": 5, **flow}]})
    assert result.account.index[result.account["flow"] == 5].strftime("%F").tolist() == dates
    assert any("never made" in note for note in result.notes) == (not dates)


def test_flows_finer_than_the_data_add_up_on_the_next_row():
    result = run(steady(13), {"start_value": 100, "flows": [{"amount": 1, "every": "weekly"}]})
    assert result.account["flow"].sum() == 52 and result.account["flow"].iloc[1:].between(4, 5).all()


def test_flows_follow_the_price_index_as_it_was_published():
    table = steady(25).assign(CPI=200 * 1.01 ** np.arange(25))
    flows = [MONTHLY, {"amount": 7, "every": "monthly", "indexed": False}]
    result = run(table, {"start_value": 1, "flows": flows, "inflation": "CPI"})
    assert result.account["flow"].iloc[[1, 2, 3, 24]].tolist() == pytest.approx([1007, 1007, 1017, 7 + 1000 * 1.01**22])
    constant = run(table, {"start_value": 1, "flows": [MONTHLY], "inflation": 0.03})
    assert constant.account["flow"].iloc[-1] == pytest.approx(1000 * 1.03**2, rel=1e-4)


@pytest.mark.parametrize(("amount", "trades"), [(100, {"B": 100}), (-100, {"A": -100}), (900, {"A": 200, "B": 700})])
def test_a_flow_rebalances_and_nothing_else_is_traded(amount, trades):
    table = steady(5, 1, "AB").assign(A=[100.0, 125, 150, 150, 150])
    account = {"start_value": 2000, "flows": [{"amount": amount, "date": "2m"}]}
    result = run(table, account, {"A": 0.5, "B": 0.5}, {"rebalance": "yearly"})
    made = result.trades.loc[table.index[2] :]
    assert dict(zip(made["symbol"], made["value"] * np.sign(amount), strict=True)) == pytest.approx(trades)
    assert set(made["side"]) == {"buy" if amount > 0 else "sell"}
    alone = run(table, None, {"A": 0.5, "B": 0.5}, {"rebalance": "yearly"})
    assert np.allclose(result.baselines["benchmark"].backtest.holdings, alone.baselines["benchmark"].backtest.holdings)


def test_a_flow_on_a_decision_is_netted_with_its_trades():
    account = {"start_value": 1e4, "flows": [MONTHLY]}
    table, settings = walk(60), strategy(account=account, portfolio={"rule": "equal"})
    stepped, at_once = (allocator.run(settings, table, rule=rule) for rule in (lambda _: [0.5, 0.5], None))
    pd.testing.assert_frame_equal(stepped.trades, at_once.trades)
    assert stepped.metrics["turnover"] == pytest.approx(at_once.metrics["turnover"])


def test_fixed_fees_count_and_small_trades_are_pooled():
    account, mix = {"start_value": 1e4, "flows": [{"amount": 100, "every": "monthly"}]}, dict.fromkeys("ABCD", 0.25)
    each = run(steady(13, 1, "ABCD"), account, mix, orders={"fixed_fee": 2})
    assert len(each.trades) == 52 and each.metrics["final_value"] == pytest.approx(11_200 - 104)
    pooled = run(steady(13, 1, "ABCD"), account, mix, orders={"fixed_fee": 2, "min_order": 90})
    assert len(pooled.trades) == 16 and pooled.metrics["final_value"] == pytest.approx(11_200 - 32)
    assert pooled.holdings.iloc[-1].to_numpy() == pytest.approx(0.25, abs=1e-3)
    with pytest.raises(allocator.InputError, match="orders.fixed_fee .* cannot charge it"):
        run(steady(13, 1, "ABCD"), None, mix, orders={"fixed_fee": 2})


@pytest.mark.parametrize("start", [100, 5000])
def test_deposits_under_the_least_order_are_invested_once_they_add_up(start):
    table, mix = walk(240, seed=2), {"A": 0.6, "B": 0.4}
    account = {"start_value": start, "flows": [{"amount": 300, "every": "monthly"}]}
    pooled, free = (
        run(table, account, mix, {"rebalance": "yearly"}, orders={"min_order": least}) for least in (500, 0)
    )
    for name, track in pooled.comparison.tracks.items():
        backtest, twin = track.backtest, free.comparison.tracks[name].backtest
        assert ((1 - backtest.holdings.sum(axis=1)) * backtest.statement.values).max() < 1000
        assert backtest.holdings.iloc[-1].to_numpy() == pytest.approx(twin.holdings.iloc[-1].to_numpy(), abs=0.02)


@pytest.mark.parametrize("layout", ["number", "column", "bars", "long"])
def test_market_impact_follows_the_square_root_law(layout, tmp_path):
    prices = pd.Series(np.tile([100, 102.0], 100), pd.bdate_range("2024-01-01", periods=200, name="date"))
    table, volume = pd.DataFrame({"A": prices, "shares": 4e6 / prices}), {"number": 4e6, "column": "shares"}.get(layout)
    if volume is None:
        bars = table.set_axis(["Close", "Volume"], axis=1)
        bars = pd.concat([bars.assign(symbol=name) for name in "AB"]) if layout == "long" else bars
        bars.to_csv(table := tmp_path / "A.csv")
    account = {"start_value": 1e4, "flows": [{"amount": 1e6, "date": "2024-09-02"}]}
    trade = run(table, account, assets={"A": {"volume": volume}}).trades.iloc[-1]
    assert trade["value"] + trade["cost"] == pytest.approx(1e6)
    assert trade["cost"] / trade["value"] == pytest.approx(0.0198 * (trade["value"] / 4e6) ** 0.5, rel=2e-3)
    assert run(table, account, assets={"A": {"volume": volume}}, costs=FREE | {"impact": 0}).trades["cost"].sum() == 0


def random_flows(random, scale):
    flows = [{"amount": float(random.normal() * scale), "every": random.choice(["weekly", "monthly", "yearly"])}]
    flows += [{"share": float(random.uniform(-0.3, 0.1)), "every": "quarterly"}]
    return [*flows, {"amount": float(abs(random.normal()) * 30 * scale), "date": f"{random.integers(1, 9)}m"}]


@given(st.integers(0, 10**6))
def test_money_is_conserved_to_the_cent(seed):
    random, names = np.random.default_rng(seed), list("ABCD")
    table = walk(300, names, "B", seed=seed)
    table.iloc[5:, :3] = table.iloc[5:, :3].mask(random.random((295, 3)) < 0.03 * (seed % 2))
    table.iloc[200 + seed % 200 :, 0] = np.nan
    account = {"start_value": float(random.choice([0, 300, 1e5])), "fee_bps": 80 * (seed % 3)}
    settings = strategy(
        names,
        account=account | {"flows": random_flows(random, random.choice([30, 3000]))},
        portfolio={"band": random.choice([0, 0.05]), "rebalance": random.choice(["weekly", "quarterly"])},
        orders={"fixed_fee": random.choice([0, 3]), "min_order": random.choice([0, 200])},
    )
    settings["assets"]["B"]["volume"] = 1e6
    result = allocator.run(settings, table, rule=lambda _: random.dirichlet([1] * 5)[:4] * (random.random(4) < 0.8))
    backtest, (values, flows) = result.comparison.own.backtest, result.account.to_numpy().T
    # An outside bookkeeper gets the same values from the trades, the flows and the prices alone.
    prices, shares, cash = table.ffill().loc[result.wealth.index].to_numpy(), np.zeros(4), values[0]
    signed = result.trades["value"] * np.where(result.trades["side"] == "buy", 1, -1)
    trades = signed.to_frame().assign(name=result.trades["symbol"]).pivot_table("value", "date", "name", "sum")
    trades = trades.reindex(result.wealth.index, columns=names).fillna(0).to_numpy()
    costs = result.trades["cost"].groupby(level=0).sum().reindex(result.wealth.index, fill_value=0).to_numpy()
    kept = (1 - account["fee_bps"] / 1e4) ** (1 / 252)
    for row in range(len(values)):
        shares, cash = (shares * kept, cash * kept) if row else (shares, cash)
        shares, cash = shares + trades[row] / prices[row], cash + flows[row] - trades[row].sum() - costs[row]
        assert row == 0 or shares @ prices[row] + cash == pytest.approx(values[row], abs=0.005)
        assert cash > -0.005 and (shares * prices[row]).min() > -0.005
    assert not backtest.ruined and backtest.statement.costs["trading"] == pytest.approx(costs.sum(), abs=0.005)
    assert backtest.attribution.sum() == pytest.approx(result.wealth.iloc[-1] - 1)


@given(st.integers(0, 10**6), st.sampled_from([1.0, 1.5, -0.5]))
def test_flows_never_change_the_time_weighted_return_of_a_single_asset(seed, weight):
    random, prices = np.random.default_rng(seed), walk(300, "A", "B", seed=seed)
    weights = pd.DataFrame({"A": weight}, prices.index[::40])
    account = {"start_value": float(random.choice([0, 1e3, 1e6])), "flows": random_flows(random, 1000)}
    plain, funded = (allocator.backtest(weights, prices, 0, 1, cash_rate=0.02, account=one) for one in (None, account))
    assert funded.returns.to_numpy() == pytest.approx(plain.returns.to_numpy(), abs=1e-10)


@given(st.integers(0, 10**6))
def test_the_money_weighted_return_is_the_internal_rate(seed):
    random, dates = np.random.default_rng(seed), pd.date_range("2000", periods=50, freq="37D")
    flows = pd.Series(np.r_[0, random.uniform(-5, 30, 49)], dates)
    values = pd.Series(np.r_[np.full(49, 500.0), random.uniform(200, 5000)], dates)
    years = (dates - dates[0]).days / 365.25
    rate = brentq(lambda r: 500 + (flows / (1 + r) ** years).sum() - values.iloc[-1] / (1 + r) ** years[-1], -0.9, 5)
    assert metrics.money_weighted_return(values, flows) == pytest.approx(rate, abs=1e-9)


def test_the_money_weighted_return_of_a_total_loss_and_of_nothing():
    dates = pd.date_range("2000", periods=3, freq="YE")
    assert metrics.money_weighted_return(pd.Series([9.0, 9, 0], dates), pd.Series([0.0, 4, 0], dates)) == -1
    assert metrics.money_weighted_return(pd.Series([9.0, 9, 0], dates), pd.Series(0.0, dates)) == -1
    assert np.isnan(metrics.money_weighted_return(pd.Series([0.0, 0, 5], dates), pd.Series([0.0, 0, 5], dates)))


def test_an_account_raises_no_alarm_in_an_audit_and_can_be_swept():
    table = walk(700, freq="B").assign(CPI=np.linspace(100, 110, 700), shares=1e4)
    table = table[~table.index.is_month_end]  # so no cut market can tell that a month is over
    account = {"start_value": 1e5, "flows": [MONTHLY], "inflation": "CPI"}
    settings = strategy(account=account, orders={"fixed_fee": 1}, portfolio={"rule": "markowitz"})
    settings |= {"forecast": {"model": "mean"}, "beliefs": {"volatility": "window"}}
    settings["assets"]["A"]["volume"] = "shares"
    assert not allocator.audit(settings, table, shuffles=2, jobs=1).look_ahead
    swept = allocator.sweep(settings, {"account.flows.0.amount": [-90_000, 200]}, table, jobs=1)
    assert (swept.trials["final_value"] > 0).tolist() == [False, True] and "Final value" in swept.page.html()
    without_account = settings | strategy(account=None, orders={})
    assert "Money in and out" in allocator.compare([settings, without_account], table).page.html()


def test_high_fixed_fees_are_pointed_out():
    account = {"start_value": 100, "flows": [{"amount": 100, "every": "monthly"}]}
    assert any("Set orders.min_order" in note for note in run(steady(13), account, orders={"fixed_fee": 5}).notes)


def test_the_command_writes_the_account_and_its_trades(cli, tmp_path):
    text = 'assets.A.price = "A"\nportfolio.rule = "equal"\n[account]\nstart_value = 1e4\n'
    path = write_strategy(tmp_path, steady(), text + 'flows = [{ amount = -200, every = "Monthly" }]')
    outcome = cli("run", path, "--out", "out")
    assert "The money ran out on 2004-10-31" in outcome.out and "Money-weighted return" in outcome.out
    assert (tmp_path / "out/account.csv").read_text().startswith("date,value,flow\n1999-12-31,10000.0,0.0\n")
    assert (tmp_path / "out/trades.csv").read_text().startswith("date,symbol,side,value,cost\n1999-12-31,A,buy,9990.0")
    measures = json.loads((tmp_path / "out/metrics.json").read_text())
    assert measures["ran_out"]["strategy"] == "2004-10-31"
    assert measures["baselines"]["buy_and_hold"]["money_weighted_return"] == pytest.approx(0.061, abs=1e-3)


@pytest.mark.parametrize(
    ("account", "message"),
    [
        ({"start_value": None}, "start_value"),
        ({"start_value": -1}, "start_value"),
        ({"start_value": 0}, "never any money"),
        ({"flows": [{"amount": 5}]}, "exactly one of every"),
        ({"flows": [{"every": "monthly"}]}, "exactly one of amount, share"),
        ({"flows": [{"amount": 5, "every": "fortnightly"}]}, "every is 'fortnightly'"),
        ({"flows": [{"amount": float("nan"), "every": "monthly"}]}, "amount is nan"),
        ({"flows": [{"amount": 5, "every": "daily"}]}, "the data is monthly"),
        ({"flows": [{"share": -4, "every": "yearly"}]}, "4% is -0.04"),
        ({"flows": [{"amount": 5, "date": 2005}]}, "2005 is no date"),
        ({"flows": [{"amount": 5, "date": "1990-01-01"}]}, "only starts on 1999-12-31"),
        ({"flows": [MONTHLY | {"from": "5y", "until": "2y"}]}, "until is 2y, before from"),
        ({"flows": [MONTHLY | {"indexed": True}]}, "give inflation"),
        ({"inflation": 2.5}, "2% is 0.02"),
        ({"inflation": "CIP"}, 'account.inflation is "CIP".*"CPI"'),
        ({"inflation": "rate"}, "not its rate of change"),
        ({"inflation": "CPI"}, "no value from 2005-04-30 to 2009-12-31"),
    ],
)
def test_a_bad_account_gets_one_clear_error(account, message):
    table = steady().assign(CPI=steady()["A"].iloc[:61], rate=2 + np.sin(np.arange(121) / 5))
    with pytest.raises(InputError, match=message):
        run(table, {"start_value": 100} | account)
