"""A saver's backtest beside bt; the speed of projections and of orders across accounts; and how safe "safe" is."""

import sys
import tempfile
from pathlib import Path

import bt
import numpy as np
import pandas as pd
from common import process, random_prices, seconds, table

import allocator
from allocator.evidence import projection
from allocator.ledger.account import AccountSettings

RETIREE = {"start_value": 1e6, "inflation": 0.025, "flows": [{"amount": -3500, "every": "monthly"}]}


def strategy(prices: pd.DataFrame, **sections: object) -> dict:
    return {"assets": {name: {"price": name} for name in prices}, "portfolio": {"rule": "equal"}, **sections}


def saver(assets: int) -> list[str]:
    prices = random_prices(5220, assets).loc[:"2012"]
    ends = prices.groupby(prices.index.to_period("M")).tail(1).index
    prices, weights = prices.loc[ends[0] :], pd.DataFrame(1 / assets, ends, prices.columns)
    account = {"start_value": 1e4, "flows": [{"amount": 1000, "every": "monthly"}]}

    def peer() -> float:
        steps = [
            bt.algos.RunOnDate(*ends),
            bt.algos.CapitalFlow(1000),
            bt.algos.WeighTarget(weights),
            bt.algos.Rebalance(),
        ]
        test = bt.Backtest(bt.Strategy("saver", steps), prices, initial_capital=9000, integer_positions=False)
        test.run()
        return test.strategy.values.iloc[-1]

    def ours() -> float:
        return allocator.backtest(weights, prices, 0, delay=0, account=account).metrics["final_value"]

    np.testing.assert_allclose(ours(), peer(), rtol=1e-9)
    theirs, own = seconds(peer, 3), seconds(ours)
    return [assets, f"{theirs * 1000:,.0f} ms", f"{own * 1000:.1f} ms", f"{theirs / own:.0f}"]


def holdings(prices: pd.DataFrame, accounts: int, positions: int) -> pd.DataFrame:
    random, rows = np.random.default_rng(0), []
    for number in range(accounts):
        account = f"{'IRA' if number % 2 else 'Joint'} {number}"
        for name in random.choice(prices.columns, positions // accounts, replace=False):
            price, date = prices[name].iloc[-1], random.choice(prices.index)
            rows.append((account, name, random.integers(10, 500), price * random.uniform(0.4, 1.3), date))
        rows.append((account, "CASH", random.integers(20_000), None, None))
    return pd.DataFrame(rows, columns=["account", "symbol", "quantity", "cost per share", "acquired"])


def timed(label: str, command: list[object], work: object, folder: Path) -> list[str]:
    runs = [process([sys.executable, "-m", "allocator", *command], folder) for _ in range(3)]
    elapsed, peak, _ = sorted(runs)[1]
    return [label, f"{work:.2f} s", f"{elapsed:.1f} s", f"{peak:.0f} MB"]


def commands(folder: Path) -> list[list[str]]:
    def saved(prices: pd.DataFrame, more: str = "") -> None:
        prices.to_csv(folder / "prices.csv")
        assets = "".join(f'assets.{name}.price = "{name}"\n' for name in prices)
        (folder / "s.toml").write_text(f'data.files = ["prices.csv"]\n{assets}portfolio.rule = "equal"\n{more}')

    rows, prices = [], random_prices(7560, 4)
    saved(prices, '[account]\nstart_value = 1e6\ninflation = 0.025\nflows = [{amount = -3500, every = "monthly"}]')
    settings = strategy(prices, account=RETIREE)
    for paths in (10_000, 100_000):
        work = seconds(lambda paths=paths: allocator.project(settings, prices, years=30, paths=paths), 3)
        command = ["project", "s.toml", "--years", 30, "--paths", paths]
        rows.append(timed(f"`project`, {paths:,} paths of 30 years", command, work, folder))
    for accounts, positions, assets in ((10, 200, 20), (10, 200, 200), (100, 2000, 200)):
        prices = random_prices(500, assets)
        held, date = holdings(prices, accounts, positions), f"{prices.index[-1]:%Y-%m-%d}"
        saved(prices)
        held.to_csv(folder / "held.csv", index=False)
        work = seconds(lambda p=prices, h=held, d=date: allocator.rebalance(strategy(p), h, p, as_of=d).orders, 3)
        command = ["rebalance", "s.toml", "--holdings", "held.csv", "--as-of", date]
        label = f"`rebalance`, {accounts} accounts, {positions:,} positions in {assets} assets"
        rows.append(timed(label, command, work, folder))
    return rows


def safety(years: int, worlds: int = 400) -> list[str]:
    """How often the withdrawal that one past calls safe lasts in the true world, which is lognormal."""
    random, dates = np.random.default_rng(years), pd.DatetimeIndex([])
    schedule = projection.schedule_flows(AccountSettings(start_value=1), pd.Timestamp("2030-01-31"), 30, 12)
    mean, spread = 0.05 / 12, 0.16 / 12**0.5
    futures = ((np.exp(random.normal(mean, spread, 20_000)), np.ones(20_000)) for _ in range(360))
    truth, held = projection.follow(schedule, futures, 20_000).most_income, []
    for seed in range(worlds):
        past = projection.Past(random.normal(mean, spread, 12 * years), np.zeros(12 * years), dates, 12)
        found = (
            projection.follow(schedule, projection.resampled(past, 360, 1000, seed, on), 1000) for on in (True, False)
        )
        held.append([np.mean(truth >= outcomes.safe_withdrawal) for outcomes in found])
    return [years, *(f"{rate:.1%}" for rate in np.mean(held, axis=0))]


def main() -> None:
    table(["Assets", "bt", "allocator", "Times faster"], map(saver, (3, 30)))
    with tempfile.TemporaryDirectory() as name:
        table(["Work", "From Python", "Whole command", "Peak memory"], commands(Path(name)))
    table(["Years of history", "Lasted", "Had the error in the mean been ignored"], map(safety, (10, 20, 50)))


if __name__ == "__main__":
    main()
