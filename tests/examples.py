"""Running the examples of a manual, and strategies whose data is downloaded."""

import re
import shlex
from pathlib import Path
from unittest import mock

import numpy as np

from allocator.beliefs.priors import PRIORS
from allocator.portfolio.settings import RULES
from tests.worlds import stocks, walk


@mock.patch.dict(RULES)
@mock.patch.dict(PRIORS)
def run_examples(page, cli):
    """In the current folder. Returns how many there were."""
    walk(950, ["SPY", "TLT", "GLD"], "B", start="2020-01-01").to_csv("prices.csv")
    np.log(walk(950, ["DGS10", "DGS3MO"], "B", seed=1, start="2020-01-01")).to_csv("rates.csv")
    prices, value = stocks(assets=6, rows=120)
    files = {"stocks": prices, "book_to_price": value, "members": value > -2, "french": walk(120).pct_change()}
    for name, table in files.items():
        table.to_csv(f"{name}.csv")
    scope, examples = {}, re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for language, code in examples:
        if language == "python":
            exec(code, scope)
        elif language == "csv":
            Path("holdings.csv").write_text(code)
        elif named := re.match(r"# (\w+\.toml)\n", code):  # a later example runs it
            Path(named[1]).write_text(code)
        elif language == "toml":
            Path("example.toml").write_text(code)
            assert cli("run", "example.toml", "--data", "prices.csv", "--data", "rates.csv").code == 0
        elif language == "console":
            assert all(cli(*shlex.split(line)[1:]).code == 0 for line in code.splitlines())
    return len(examples)


def stand_in(strategy):
    """Made-up values under the names of the strategy's downloads."""
    monthly = any(facts.sampling == "average" for facts in strategy.series.values())
    table = walk(330, list(strategy.series), "MS", start="1970") if monthly else walk(2000, list(strategy.series), "B")
    return np.log(table)
