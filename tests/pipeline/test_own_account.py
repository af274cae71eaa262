"""The report on a real account's values and flows."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import allocator
from allocator import InputError
from allocator.data.account_history.history import build_account_history
from allocator.data.columns import Column
from tests.worlds import strategy, walk


def record(seed=0, rows=120, freq="ME", size=0.2):
    """An account in one fund, with flows on a fifth of its rows."""
    random, fund = np.random.default_rng(seed), walk(rows, "A", freq, seed)["A"]
    shares = np.r_[0, random.uniform(-size / 2, size, rows - 1) * (random.random(rows - 1) < 0.2)]
    value = 100 * fund * np.cumprod(1 + shares)
    return pd.DataFrame({"value": value, "flow": value * shares / (1 + shares), "fund": fund})


def report(table, **columns):
    return allocator.tearsheet(table, **({"values": "value", "flows": "flow"} | columns))


@given(st.integers(0, 10**6), st.sampled_from(["ME", "B"]), st.sampled_from([0.01, 0.2, 1.5]))
def test_a_deposit_is_never_a_return(seed, freq, size):
    table = record(seed, 60, freq, size)
    found = build_account_history(Column("value", table["value"], ""), [Column("flow", table["flow"], "")], [], False)
    assert found.wealth.to_numpy() == pytest.approx(table["fund"] / table["fund"].iloc[0])


def test_the_command_gives_both_returns_and_the_same_flows_in_a_benchmark(cli, tmp_path):
    table = record()
    table.assign(flow=table["flow"].replace(0, np.nan)).to_csv(tmp_path / "mine.csv")
    outcome = cli("report", "mine.csv", "--values", "Value", "--flows", "flow", "--benchmark", "fund", "--out", "out")
    assert "Money-weighted return" in outcome.out and "Paid in" in outcome.out
    measures = json.loads((tmp_path / "out/metrics.json").read_text())
    assert measures["strategy"] == pytest.approx(measures["baselines"]["fund"], abs=1e-6)
    assert measures["strategy"]["paid_in"] == pytest.approx(table["value"].iloc[0] + table["flow"].clip(lower=0).sum())


def test_a_backtests_account_reads_back_to_its_own_figures():
    account = {"start_value": 1e4, "fee_bps": 50, "flows": [{"amount": 300, "every": "quarterly"}]}
    result = allocator.run(strategy(account=account, costs={"trade_bps": 0}, portfolio={"rule": "equal"}), walk())
    again = report(result.account).metrics
    assert again == pytest.approx({key: result.metrics[key] for key in again})


def test_other_layouts_give_the_same_figures():
    table = record()
    apart = table.assign(deposits=table["flow"].clip(lower=0), Withdrawals=-table["flow"].clip(upper=0))
    padded = pd.concat([pd.DataFrame(0.0, pd.date_range("1989-10-31", periods=3, freq="ME"), table.columns), table])
    padded.loc[table.index[0], "flow"] = table["value"].iloc[0]
    for other in (
        report(apart, flows=["deposits", "withdrawals"]),
        report(apart.rename(columns={"Withdrawals": "spent"}), flows="deposits", withdrawals="spent"),
        report(padded),
    ):
        assert other.metrics == pytest.approx(report(table).metrics)


def test_a_flow_between_two_values_counts_for_its_days():
    dates = pd.to_datetime(["2024-03-31", "2024-04-10", "2024-04-30", "2024-05-31"])
    table = pd.DataFrame({"value": [1000, None, 1324, 1324], "flow": [None, 300, None, None]}, dates)
    assert (1 + report(table).metrics["annualized_return"]) ** (2 / 12) == pytest.approx(1 + 24 / 1200)


@pytest.mark.parametrize("amounts", [(500, 500), (700, 300)])
def test_flows_of_one_day_add_up(amounts, tmp_path):
    rows = "".join(f"2024-02-15,,{amount}\n" for amount in amounts)
    text = f"date,value,flow\n2024-01-31,9000,\n{rows}2024-02-29,10000,\n2024-03-31,10000,\n"
    (path := tmp_path / "mine.csv").write_text(text)
    assert report(path).metrics["paid_in"] == 10_000 and report(path).metrics["annualized_return"] == 0
    path.write_text(text + "2024-04-30,10100,100\n" * 2)
    with pytest.raises(InputError, match="row 8 repeats an earlier one"):
        report(path)


@pytest.mark.parametrize(
    "opening", [{"2023-12-31": (0, 0), "2024-01-31": (510, 500)}, {"2024-01-15": (None, 500), "2024-01-31": (510, 0)}]
)
def test_what_the_opening_deposit_earned_is_not_paid_in(opening):
    table = pd.DataFrame(opening | {"2024-02-29": (510, 0), "2024-03-31": (510, 0)}, ["value", "flow"], dtype=float).T
    measures = report(table.set_axis(pd.to_datetime(table.index))).metrics
    assert (measures["paid_in"], measures["gain"]) == (500, 10)


def test_an_account_may_be_emptied_and_filled_again():
    table = pd.DataFrame({"value": [100, 110, 0, 0, 500, 550], "flow": [0, 0, -121, 0, 500, 0]}, walk(6).index)
    measures = report(table).metrics
    assert (1 + measures["annualized_return"]) ** (5 / 12) == pytest.approx(1.1**3) and measures["max_drawdown"] == 0


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        (lambda t: t.assign(flow=-t["flow"]), {}, "with the other sign"),
        (lambda t: t.assign(flow=t["flow"].shift(-1)), {}, "a row later"),
        (lambda t: t.assign(flow=t["flow"].cumsum()), {}, "running total"),
        (
            lambda t: t.mul(np.where(np.arange(120) > 50, 2, 1), axis=0),
            {},
            "looks like a deposit",
        ),
        (lambda t: t.assign(value=t["value"] - 2e4), {}, "must not be negative"),
        (
            lambda t: t.assign(
                value=t["value"] + 1.2e7 * (t.index == t.index[-1]), flow=t["flow"] + 1e7 * (t.index == t.index[-1])
            ),
            {},
            "a row of its own",
        ),
        (lambda t: t, {"flows": ()}, 'has a column "flow"'),
        (lambda t: t, {"flows": "value"}, "named twice"),
        (lambda t: t, {"flows": "flwo"}, 'Did you mean "flow"'),
        (lambda t: t, {"flows": (), "withdrawals": "flow"}, "both signs"),
        (lambda t: t, {"values": None, "prices": "value"}, "Name those with --values"),
    ],
)
def test_flows_that_do_not_fit_the_values_are_refused(change, columns, message):
    with pytest.raises(InputError, match=message):
        report(change(record(size=0.4)), **columns)
