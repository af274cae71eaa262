"""Orders are right or refused, on the faults of release 0.1.0 and on generated accounts."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from pytest import approx

import allocator
from allocator import InputError
from tests.worlds import ROOT, strategy, walk

FAULTS = ROOT / "tests" / "faults" / "holdings"
PRICES = pd.read_csv(FAULTS / "prices.csv", index_col=0, parse_dates=True)
RIGHT = {"SPY": 100, "TLT": 378, "GLD": 99, "CASH": 100}
WEIGHTS = {"SPY": 0.5, "TLT": 0.3, "GLD": 0.2}


def plan(prices=PRICES, holdings=RIGHT, as_of="2024-06-28", options=None, **sections):
    described = strategy(WEIGHTS, portfolio={"weights": WEIGHTS})
    described["assets"] |= sections.pop("assets", {})
    return allocator.rebalance(described | sections, holdings, prices, as_of=as_of, **options or {})


def changed(name, rows, values):
    prices = PRICES.copy()
    prices.loc[prices.index[rows], name] = values
    return prices


@pytest.fixture
def rebalance(cli, tmp_path):
    shutil.copytree(FAULTS, tmp_path, dirs_exist_ok=True)

    def call(holdings, *options):
        command = "rebalance", "strategy.toml", "--as-of", "2024-06-28", "--out", "out", "--holdings", holdings
        done = cli(*command, *options)
        return done._replace(out=" ".join(done.out.split()))

    return call


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("trade_history", "history of transactions"),
        ("no_positions_section", "Open Positions"),
        ("base_currency_yen", "account in JPY"),
        ("misspelt", 'Did you mean "SPY"'),
    ],
)
def test_files_that_are_refused(rebalance, tmp_path, name, message):
    done = rebalance(f"{name}.csv")
    assert done.code == 2 and message in done.err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("right", "Left out Nothing"),
        ("option_row", "SPY Put 2024-09-20 500 (derivative) 20"),
        ("position_in_dollars", "SPY 100 53,300.00"),
        ("foreign_cash", "Cash (JPY) 1,000,000"),
    ],
)
def test_files_that_are_on_target(rebalance, tmp_path, name, said):
    done = rebalance(f"{name}.csv")
    assert done.code == 0 and said in done.out and pd.read_csv(tmp_path / "out/orders.csv").empty


def test_a_short_side_is_covered_and_pending_money_is_not_spent():
    short = plan(holdings=FAULTS / "side_column.csv")
    assert short.before.quantities[1] == -378 and short.orders.loc[0, ["symbol", "effect"]].tolist() == ["TLT", "cover"]
    pending = plan(holdings=FAULTS / "pending_activity.csv")
    assert pending.before.cash == 1000 and 900 < pending.orders["value"].sum() <= 1000


def test_a_declared_holding_is_left_alone():
    result = plan(holdings=FAULTS / "misspelt.csv", orders={"outside": ["SYP"]})
    assert result.outside == {"SYP": 100}
    with pytest.raises(InputError, match="which the strategy trades"):
        plan(orders={"outside": "spy"})


@pytest.mark.parametrize("factor", [0.1, 0.5, 0.66, 1.25, 2, 10])
def test_a_bad_last_tick_is_refused(factor):
    with pytest.raises(InputError, match="SPY.*2024-06-28"):
        plan(changed("SPY", -1, 533 * factor))


def test_a_bad_tick_in_the_raw_close_or_the_exchange_rate_is_refused():
    bars = PRICES.assign(Close=changed("SPY", -1, 53.3)["SPY"]).rename(columns={"SPY": "Adj Close"})
    with pytest.raises(InputError, match="to 53.3 on"):
        plan(bars, assets={"SPY": {"price": "Adj Close"}})
    rates = PRICES.assign(fx=changed("TLT", -1, 42)["TLT"] / 84)
    foreign = {"data": {"currency": "USD"}, "currencies": {"EUR": {"in_base": "fx"}}}
    with pytest.raises(InputError, match="fx"):
        plan(rates, assets={"GLD": {"price": "GLD", "currency": "EUR"}}, **foreign)


def test_a_split_on_the_last_row_of_raw_closes_is_no_bad_tick():
    bars = PRICES.assign(Close=changed("SPY", slice(-1), PRICES["SPY"][:-1] * 4)["SPY"])
    assert plan(bars.rename(columns={"SPY": "Adj Close"}), assets={"SPY": {"price": "Adj Close"}}).orders.empty


def test_a_real_crash_gives_orders():
    assert len(plan(changed("SPY", -1, 533 * 0.9)).orders)
    together = PRICES.copy()
    together.iloc[-1] *= [0.8, 1.06, 0.9]
    assert len(plan(together).orders)
    alone = changed("SPY", -1, 390)
    broker = pd.DataFrame({"quantity": RIGHT, "price": {"SPY": 388.5}})
    vouched = plan(alone, series={"SPY": {"jumps": ["2024-06-28"]}})
    assert len(vouched.orders) and plan(alone, broker).orders.equals(vouched.orders)


@pytest.mark.parametrize("rows", [6, 40, len(PRICES)])
def test_a_frozen_price_is_refused(rows):
    with pytest.raises(InputError, match="GLD.*(frozen|stood)"):
        plan(changed("GLD", slice(-rows, None), 215.0))


def test_a_price_that_repeats_twice_or_is_a_money_funds_is_not_frozen():
    assert plan(changed("GLD", slice(-3, None), 215.0)).orders.empty
    assert plan(PRICES.assign(GLD=1.0), RIGHT | {"GLD": 21300}).weights["resulting"]["GLD"] == approx(0.2, abs=0.002)


@pytest.mark.parametrize("rule", [{"rule": "risk_parity"}, {"rule": "markowitz", "objective": "min_variance"}])
def test_rules_that_estimate_risk_leave_out_a_price_that_never_moves(rule):
    result = plan(PRICES.assign(GLD=215.0), {"CASH": 1e5}, portfolio=rule)
    assert result.targets["GLD"] == 0 and result.targets.sum() == approx(1) and "stale" in result.notes[0]


@pytest.mark.parametrize("end", ["2024-02-01", "2024-06-21", "2024-06-28"])
@pytest.mark.parametrize("portfolio", [{"weights": WEIGHTS}, {"rule": "equal"}])
def test_an_asset_past_its_end_is_neither_money_nor_bought(end, portfolio):
    sections = {"assets": {"GLD": {"price": "GLD", "end": end}}, "portfolio": portfolio}
    held = plan(**sections)
    assert held.before.value == approx(53300 + 378 * 84.55 + 100) and held.holdings["GLD"] == 99
    assert "GLD" not in {*held.orders["symbol"], *plan(holdings={"CASH": 1e5}, **sections).orders["symbol"]}


def test_a_holiday_on_one_exchange_is_decided_on_the_last_row_as_in_the_backtest():
    result = plan(changed("TLT", -1, np.nan))
    assert result.situation.date == pd.Timestamp("2024-06-28") and "its last one is used" in result.notes[0]
    assert list(result.before.prices) == [533, 84.16, 215] and "2024-06-27 for TLT" in result.page.html()


@pytest.mark.parametrize(("as_of", "decided"), [("2024-07-10", "2024-05-31"), ("2024-08-15", "2024-05-31")])
def test_a_monthly_series_that_is_not_yet_out(as_of, decided):
    months = changed("TLT", slice(-20, None), np.nan).resample("ME").last()
    assert plan(months, as_of=as_of).situation.date == pd.Timestamp(decided)
    with pytest.raises(InputError, match="TLT is from 2024-05-31, too old"):
        plan(months, as_of="2024-09-15")


def test_daily_prices_go_stale_in_days_in_a_monthly_strategy_too():
    with pytest.raises(InputError, match="daily series"):
        plan(as_of="2024-07-20", data={"frequency": "monthly"})


@pytest.mark.parametrize("path", sorted((ROOT / "strategies").glob("*.toml")), ids=lambda path: path.stem)
def test_every_shipped_strategy_gives_orders_today(path):
    shipped = allocator.Strategy.from_file(path)
    monthly = any(facts.sampling == "average" for facts in shipped.series.values())
    today = pd.Timestamp.today().normalize()
    if monthly:  # published six weeks after the month's end
        dates = pd.date_range("1970", today - pd.Timedelta(days=45), freq="ME") - pd.offsets.MonthBegin()
    else:
        dates = pd.bdate_range(end=today - pd.Timedelta(days=1), periods=2000)
    table = np.log(walk(len(dates), list(shipped.series), "ME" if monthly else "B", drift=0.02)).set_axis(dates)
    quick = shipped.varied({"forecast.model": "ridge"}) if shipped.forecast else shipped
    result = allocator.rebalance(quick, {}, table, cash=1e6)
    assert result.weights["resulting"].to_numpy() == approx(result.targets.to_numpy(), abs=0.001)


def test_a_series_that_has_stopped_leaves_out_only_an_unheld_asset_without_a_price():
    table = walk(60, "ABCDE", start="2020").assign(E=3.0)
    table.iloc[-11:, 3:] = np.nan
    assets = strategy("ABC")["assets"] | {"deposit": {"rate": "E"}}
    described, as_of = {"assets": assets, "portfolio": {"rule": "equal"}}, "2025-01-10"
    result = allocator.rebalance(described, {}, table, cash=1e5, as_of=as_of)
    assert list(result.targets) == approx([1 / 3] * 3 + [0]) and "deposit is left out" in result.notes[0]
    with pytest.raises(InputError, match="deposit is held"):
        allocator.rebalance(described, {"deposit": 5}, table, cash=1e5, as_of=as_of)
    with pytest.raises(InputError, match="D is from 2024-01-31"):
        allocator.rebalance(described | strategy("ABCD"), {}, table, cash=1e5, as_of=as_of)


def test_nothing_is_sold_short_unless_asked():
    falling = walk(100, "A", drift=-0.2, start="2016")
    options = {"cash": 0, "as_of": falling.index[-1], "model": "mean"}
    closed = allocator.rebalance(strategy("A"), {"A": 400}, falling, **options)
    assert closed.orders.loc[0, ["quantity", "effect"]].tolist() == [400, "close"]
    short = allocator.rebalance(strategy("A", portfolio={"long_only": False}), {"A": 400}, falling, **options)
    assert short.orders["effect"][0] == "short" and "sell 400, and the rest short" in short.page.html()


def test_borrowing_is_refused_unless_asked_and_then_backtest_and_orders_agree():
    levered = {"weights": {"SPY": 0.7, "TLT": 0.5}}
    for call in (lambda: plan(portfolio=levered), lambda: allocator.run(strategy(WEIGHTS, portfolio=levered), PRICES)):
        with pytest.raises(InputError, match=r"120.0%.*max_leverage = 1.2"):
            call()
    with pytest.raises(InputError, match="max_leverage = 3"):
        allocator.run(strategy(WEIGHTS), PRICES, rule=lambda situation: np.ones(3))
    with pytest.raises(InputError, match="max_leverage is 1.1"):
        plan(portfolio=levered | {"max_leverage": 1.1})

    asked = levered | {"max_leverage": 1.2}
    result, tested = plan(portfolio=asked), allocator.run(strategy(WEIGHTS, portfolio=asked), PRICES)
    assert result.weights["resulting"].to_numpy() == approx(tested.weights.iloc[-1].to_numpy(), abs=0.005)
    assert result.cash == approx(-0.2 * result.after.value, rel=0.02) and "is borrowed" in result.page.html()
    years = len(tested.returns) / 252
    assert tested.comparison.own.backtest.attribution["cost", "financing"] == approx(-0.2 * 0.015 * years, rel=0.1)


def test_weights_that_pass_one_by_rounding_are_scaled_and_a_volatility_target_does_not_borrow():
    assert plan(portfolio={"weights": dict.fromkeys(WEIGHTS, 0.3334)}).targets.sum() == approx(1, abs=1e-12)
    calm, scaled = walk(100, "A", volatility=0.02), {"target_volatility": 0.2}
    for asked, most in (({}, 1), ({"max_leverage": 2}, 2)):
        assert allocator.run(strategy("A", portfolio=scaled | asked), calm, model="mean").weights.max().max() == most


def test_a_band_strands_neither_a_deposit_nor_the_backtests_cash():
    table = pd.DataFrame({"A": [100.0], "B": [50.0]}, pd.to_datetime(["2024-06-28"]))
    described = strategy(portfolio={"weights": {"A": 0.6, "B": 0.4}, "band": 0.05})
    for options in ({"deposit": 45000}, {"deposit": 45000, "buy_only": True}, {"cash": 9000}, {"deposit": 900}):
        result = allocator.rebalance(described, {"A": 3000, "B": 4000}, table, as_of="2024-06-28", **options)
        assert 0 <= result.cash < 100
    six = strategy("ABCDEF", portfolio={"weights": dict.fromkeys("ABCDEF", 1 / 6), "band": 0.05})
    held = allocator.run(six, walk(240, "ABCDEF", volatility=0.3)).comparison.own.backtest
    assert held.weights.sum(axis=1).to_numpy() == approx(1, abs=1e-9) and 3 < (held.turnover > 0).sum() < 100
    assert (held.weights - 1 / 6).abs().max().max() < 0.05 + 1e-3


def test_the_terminal_shows_what_is_held_now_and_after(rebalance):
    out = rebalance("right.csv", "--deposit", 50000).out
    before, after = out.split("Before the orders")[1].split("After the orders")
    assert "Positions 3 in the strategy" in out and "Deposit 50,000.00" in out and "closes of 2024-06-28" in out
    assert "SPY 100 53,300.00 50.0% 50.0%" in before and "Cash 100.00 0.1% 0.0%" in before
    assert "SPY 147 78,351.00 50.0% 50.0%" in after


def test_an_account_that_cannot_reach_its_target_is_told_so():
    verdict = plan(holdings={"SPY": 200}, options={"buy_only": True}).page.verdict
    assert verdict.headline == "No orders, but 50.0% of the account is off its target."
    assert "--buy-only" in verdict.reasons[1] and "deposit about 106,600" in verdict.reasons[1]


def written(random, held, prices, cash):
    """The account in one of several layouts, perhaps with a fault. Returns the text, and whether it has one."""
    table = pd.DataFrame({"Symbol": held.index, "Quantity": held.to_numpy()})
    if random.random() < 0.5 and held.iloc[0] > 2:  # two lots
        table = pd.concat([table.iloc[[0]].assign(Quantity=1), table], ignore_index=True)
        table.loc[1, "Quantity"] -= 1
    quoted = prices[table["Symbol"]].to_numpy() * random.uniform(0.98, 1.02)
    extras = {
        "Last Price": quoted.round(2),
        "Market Value": (quoted * table["Quantity"]).round(2),
        "Currency": "USD",
        "Account": "X1",
        "Asset Type": "ETF",
        "Cost Basis": 1234.5,
        "Date": "2024-06-28",
    }
    table = table.assign(**{name: values for name, values in extras.items() if random.random() < 0.5})
    if random.random() < 0.4:
        table = table.assign(Side=np.where(table["Quantity"] < 0, "Short", "Long"), Quantity=table["Quantity"].abs())
    rows = [table, pd.DataFrame([{"Symbol": "CASH", "Quantity": cash}, {"Symbol": "QQQ", "Quantity": 5}])]
    faults = [
        {"Symbol": held.index[0], "Quantity": 20, "Asset Type": "Put"},
        {"Symbol": held.index[0], "Quantity": 20, "Currency": "MXN"},
        {"Symbol": "CASH", "Quantity": 1e6, "Currency": "JPY"},
        {"Symbol": held.index[0], "Quantity": 20, "Action": "Sell"},
        {"Symbol": held.index[0], "Quantity": 20, "Market Value": 20},
        {"Symbol": f"{held.index[0]}.US", "Quantity": 20},
    ]
    faulty = random.random() < 0.4
    if faulty:
        rows.append(pd.DataFrame([faults[random.integers(len(faults))]]))
    table = pd.concat(rows).sample(frac=1, random_state=random).sample(frac=1, axis=1, random_state=random)
    table = table.rename(columns=random.choice([str, str.lower, str.upper]))
    return table.to_csv(index=False, sep=random.choice([",", ";", "\t"]), float_format="%.2f"), faulty


@settings(max_examples=200)
@given(st.integers(0, 10**9))
def test_any_account_is_refused_or_brought_no_further_from_its_target(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    names = ["SPY", "TLT", "GLD", "EFA", "VNQ"][: random.integers(1, 6)]
    table = walk(80, names, "B", seed, start="2024-03-11") * np.exp(random.uniform(-1, 2, len(names)))
    prices, bad_tick = table.iloc[-1].copy(), random.random() < 0.1
    if bad_tick:
        table.iloc[-1, 0] *= random.choice([0.01, 0.1, 0.5, 2, 10])
    weights = pd.Series(random.dirichlet(np.ones(len(names))) * random.choice([1, 1, 0.8]), names)
    weights.iloc[1:] *= random.choice([1, 1, 1, 1, 0, -0.3], len(names) - 1)
    held = pd.Series(random.integers(1, 400, len(names)) * 1.0, names)
    held.iloc[1:] *= random.choice([1, 1, 1, 0, -0.01], len(names) - 1)
    held = held.round()
    cash = round(random.uniform(5000, 30_000), 2) if (held < 0).any() else round(random.exponential(3000), 2)
    text, faulty = written(random, held, prices, cash)
    (path := tmp_path_factory.getbasetemp() / "account.csv").write_text(text)
    flow = random.choice([0, 0, 5000])
    described = strategy(names, portfolio={"weights": weights.to_dict(), "band": random.choice([0, 0, 0.05])})
    options = {"deposit": flow, "buy_only": random.random() < 0.2, "as_of": "2024-06-28"}
    try:
        orders = allocator.rebalance(described | {"data": {"currency": "USD"}}, path, table, **options).orders
    except InputError:
        event("refused")
        assert faulty or bad_tick
        return

    assert not bad_tick
    trades = (orders["quantity"] * np.where(orders["side"] == "buy", 1, -1)).set_axis(orders["symbol"])
    trades = trades.reindex(names, fill_value=0).astype(float)
    fees = 0.001 * trades.abs() @ prices
    assert cash + flow - trades @ prices - fees >= -1e-6
    assert ((held + trades >= np.minimum(held, 0)) | (weights < 0)).all()
    target = weights * (held @ prices + cash + flow - fees)
    assert (((held + trades) * prices - target).abs() <= (held * prices - target).abs() + 2 * fees + 1e-6).all()


def test_from_real_prices_to_orders_checked_by_separate_arithmetic(cli, tmp_path, shared):
    prices = pd.read_csv(shared / "data" / "etf_daily_adjclose.csv", index_col=0)[list(WEIGHTS)].dropna()
    prices.to_csv("prices.csv")
    (tmp_path / "held.csv").write_text("symbol,quantity\nSPY,40\nTLT,250\nCASH,25000\n")
    assert cli("init", "prices.csv").code == 0 and cli("run", "strategy.toml").code == 0
    assert (
        cli("rebalance", "strategy.toml", "--holdings", "held.csv", "--as-of", prices.index[-1], "--out", "o").code == 0
    )

    last, held = prices.iloc[-1], pd.Series({"SPY": 40, "TLT": 250, "GLD": 0})
    orders = pd.read_csv("o/orders.csv", index_col="symbol")
    trades = (orders["quantity"] * np.where(orders["side"] == "buy", 1, -1)).reindex(held.index, fill_value=0)
    cash = 25000 - trades @ last - 0.001 * trades.abs() @ last
    targets = pd.Series(json.loads((tmp_path / "o/manifest.json").read_text())["target_weights"])
    assert list(orders["price"]) == approx(list(last[orders.index])) and cash >= 0
    assert ((held + trades - targets * ((held + trades) @ last + cash) / last).abs() < 1.5).all()
