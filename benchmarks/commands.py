"""Whole processes on ten funds, beside release 0.1.0 and beside peers. Needs the peers' environment and git.

"First" is the first run after installing, which also compiles the kernels. The others are medians.
"""

import compileall
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, process, table
from universes import TEN

RELEASE = "f3f6a4d"
SEEDS = 5

FIXED, DEFAULT = "`run`, fixed weights", "`run`, networks and Markowitz"
ORDERS = "`rebalance`, the same"
RELEASED = {
    FIXED: "run fixed.toml",
    DEFAULT: "run funds.toml",
    ORDERS: "rebalance funds.toml --holdings held.csv --as-of {last}",
    "`sweep`, 8 trials": "sweep funds.toml --vary seed=0,1 --vary portfolio.risk_aversion=2,5,10,20",
    "`demo`": "demo",
    "`report`": "report prices.csv --prices SPY --benchmark TLT",
    "`init`": "init prices.csv --out reports/drafted.toml",
    "`inspect`": "inspect prices.csv",
}
ADDED = {
    "`run`, a ranking rule": "run ranking.toml",
    "`run`, a retiree's account": "run retiree.toml",
    "`compare`, fixed weights and Markowitz": "compare fixed.toml funds.toml",
    "`project`, 30 years": "project retiree.toml --years 30",
    "`rebalance`, fixed weights, two accounts": "rebalance fixed.toml --holdings accounts.csv --as-of {last}",
    "`report --values --flows`": "report account.csv --values value --flows flow",
}

_READ = f"import pandas as pd\nprices = pd.read_csv('prices.csv', index_col=0, parse_dates=True)[{TEN}]\n"
_BT = """
import bt
steps = [bt.algos.RunAfterDays({wait}), bt.algos.RunMonthly(), bt.algos.SelectAll(), {weigh}, bt.algos.Rebalance()]
test = bt.Backtest(bt.Strategy("peer", steps), {prices}, commissions=lambda q, p: abs(q) * p / 1000)
bt.run(test).display()
"""
_SKFOLIO = """
from skfolio.model_selection import WalkForward, cross_val_predict
from skfolio.optimization import EqualWeighted, MeanRisk, ObjectiveFunction
returns = prices.pct_change().dropna()
model = MeanRisk(objective_function=ObjectiveFunction.MAXIMIZE_UTILITY, risk_aversion=2.5)
"""
PEERS = {
    FIXED: {
        "bt": _BT.format(wait=0, weigh="bt.algos.WeighSpecified(SPY=0.6, TLT=0.4)", prices="prices[['SPY', 'TLT']]"),
        "vectorbt": """
import vectorbt
prices = prices[["SPY", "TLT"]]
ends = prices.groupby(prices.index.to_period("M")).tail(1).index
targets = pd.DataFrame({"SPY": 0.6, "TLT": 0.4}, ends).reindex(prices.index)
together = {"cash_sharing": True, "call_seq": "auto", "freq": "D", "fees": 0.001}
print(vectorbt.Portfolio.from_orders(prices, targets, size_type="targetpercent", **together).stats())
""",
        "skfolio": """
from skfolio import Portfolio
print(Portfolio(prices[["SPY", "TLT"]].pct_change().dropna(), [0.6, 0.4], compounded=True).summary())
""",
    },
    DEFAULT: {
        "bt": _BT.format(wait=504, weigh="bt.algos.WeighMeanVar(pd.DateOffset(years=2))", prices="prices"),
        "skfolio": _SKFOLIO + "print(cross_val_predict(model, returns, cv=WalkForward(21, 504)).summary())",
    },
    ORDERS: {"skfolio": _SKFOLIO + "print(model.fit(returns[-504:]).weights_)"},
}


def workspace(folder: Path, data: Path) -> str:
    """Returns the last date."""
    funds, rates = (
        pd.read_csv(data / name, index_col=0, parse_dates=True)
        for name in ("etf_daily_adjclose.csv", "us_yields_daily.csv")
    )
    prices = funds[TEN].dropna()
    prices.assign(DGS3MO=rates["DGS3MO"]).to_csv(folder / "prices.csv")
    flows = pd.Series(100.0, prices.index[::21]).reindex(prices.index, fill_value=0)
    account = {"value": (flows / prices["SPY"]).cumsum() * prices["SPY"], "flow": flows}
    pd.DataFrame(account).to_csv(folder / "account.csv")
    fixed = "portfolio.weights = { SPY = 0.6, TLT = 0.4 }"
    strategies = {
        "fixed": fixed,
        "retiree": fixed + '\naccount = { start_value = 1e6, flows = [{ amount = -3500, every = "monthly" }] }',
        "funds": 'portfolio.rule = "markowitz"\nforecast.model = "unified"',
        "ranking": 'portfolio = { signal = "change(price, 252)", top = 3 }',
    }
    for name, text in strategies.items():
        assets = [f'assets.{fund}.price = "{fund}"' for fund in TEN if fixed not in text or fund in fixed]
        lines = ['data.files = ["prices.csv"]', 'cash.rate = "DGS3MO"', text, *assets]
        (folder / f"{name}.toml").write_text("\n".join(lines), encoding="utf-8")
    (folder / "held.csv").write_text("symbol,quantity\nSPY,100\nTLT,200\nCASH,5000\n", encoding="utf-8")
    held = "account,symbol,quantity\nIRA,SPY,100\nIRA,CASH,900\nJoint,TLT,200\nJoint,CASH,5000\n"
    (folder / "accounts.csv").write_text(held, encoding="utf-8")
    return f"{prices.index[-1]:%Y-%m-%d}"


def installed(root: Path) -> dict[str, Path]:
    """Both versions as pip leaves them: with bytecode, and no compiled kernels."""
    project, release, now = Path(__file__).parents[1], root / "release", root / "now"
    subprocess.run(["git", "archive", "--output", root / "release.zip", RELEASE, "allocator"], cwd=project, check=True)
    shutil.unpack_archive(root / "release.zip", release)
    shutil.copytree(project / "allocator", now / "allocator", ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(root, quiet=1)
    return {"release": release, "now": now}


Process = tuple[list[str], Path | str]  # Python's arguments, and where it finds allocator


class Timer:
    def __init__(self, folder: Path, last: str) -> None:
        self.folder, self.last, self.versions = folder, last, installed(folder / "versions")

    def command(self, line: str, version: str = "now") -> Process:
        return ["-m", "allocator", *shlex.split(line.format(last=self.last))], self.versions[version]

    def once(self, arguments: list[str], package: Path | str) -> float:
        shutil.rmtree(self.folder / "reports", ignore_errors=True)
        settings = [f"PYTHONPATH={package}", f"NUMBA_CACHE_DIR={self.folder / 'kernels'}"]
        return process(["env", *settings, sys.executable, "-W", "ignore", *arguments], self.folder)[0]

    def side_by_side(self, *processes: Process, repeats: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """The first time of each, and its median after that. They take turns, since the machine's speed drifts."""
        shutil.rmtree(self.folder / "kernels", ignore_errors=True)
        times = np.array([[self.once(*each) for each in processes] for _ in range(1 + repeats)])
        return times[0], np.median(times[1:], axis=0)


def row(name: str, first: np.ndarray, warm: np.ndarray) -> list[str]:
    """From our times, and the release's if it has the command."""
    before = [f"{warm[1]:.2f}", f"{warm[1] / warm[0]:.1f}", f"{first[1]:.1f}"] if len(warm) > 1 else [""] * 3
    return [name, f"{warm[0]:.2f}", *before[:2], f"{first[0]:.1f}", before[2]]


def beside_the_release(timer: Timer) -> Iterator[list[str]]:
    for name, line in RELEASED.items():
        yield row(name, *timer.side_by_side(timer.command(line), timer.command(line, "release")))
    for name, line in ADDED.items():
        yield row(name, *timer.side_by_side(timer.command(line)))


def audits(timer: Timer) -> Iterator[list[object]]:
    """How soon the luck test stops depends on its p-value, and so on the seed. The release always reran 99 times."""
    timer.side_by_side(*(timer.command(RELEASED[DEFAULT], version) for version in timer.versions), repeats=1)
    before = timer.once(*timer.command("audit funds.toml", "release"))
    yield ["0.1.0", 99, f"{before:.1f}", ""]
    for option in [*(f"--seed {seed}" for seed in range(SEEDS)), "--shuffles 99"]:
        seconds = timer.once(*timer.command(f"audit funds.toml {option}"))
        found = json.loads((timer.folder / "reports/funds-audit/audit.json").read_text("utf-8"))
        yield [f"`{option}`", len(found["surrogate_gains"]), f"{seconds:.1f}", f"{before / seconds:.1f}"]


def beside_peers(timer: Timer) -> Iterator[list[str]]:
    for name, scripts in PEERS.items():
        peers = [(["-c", _READ + script], "") for script in scripts.values()]
        first, warm = timer.side_by_side(timer.command(RELEASED[name]), *peers)
        for place, peer in enumerate(scripts, start=1):
            ratio = warm[place] / warm[0]
            yield [name, peer, f"{warm[place]:.2f}", f"{ratio:.1f}", f"{first[place]:.1f}"]


def main() -> None:
    data = arguments(__doc__, data=True).parse_args().data
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "versions").mkdir()
        timer = Timer(Path(name), workspace(Path(name), data))
        header = ["Command", "Seconds", "In 0.1.0", "Times faster", "First run", "First in 0.1.0"]
        table(header, beside_the_release(timer))
        table(["`audit` of the networks and Markowitz", "Reruns", "Seconds", "Times faster"], audits(timer))
        table(["Job", "Peer", "Its seconds", "Times as long as allocator", "Its first run"], beside_peers(timer))


if __name__ == "__main__":
    main()
