"""Commands and options that the command line suggests work when they are pasted into a shell."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.worlds import walk

pytestmark = pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")


def split_in_shell(text):
    """Return the arguments that a shell passes for `text`."""
    output = subprocess.run(["sh", "-c", f"printf '%s\\0' {text}"], capture_output=True, check=True).stdout
    return output.decode().split("\0")[:-1]


@pytest.mark.parametrize("name", ["My Strategy.toml", "Bob's.toml", "plan $100k.toml", "-x.toml", "a;b&(c)*.toml"])
def test_the_command_after_init_runs(cli, name):
    walk(40).to_csv("prices.csv")
    program, *arguments = split_in_shell(cli("init", "prices.csv", f"--out={name}").out.rpartition("Next: ")[2].strip())
    assert program == "allocator" and cli(*arguments).code == 0


@pytest.mark.parametrize(
    ("option", "column", "pattern"),
    [
        ("--prices", "Fund $A", r"pass ((?:--jumps [\d-]+ ?)+)"),
        ("--values", "Fund $A", r"pass (--jumps [\d-]+)"),
        ("--returns", "log_return", r"pass (--unit \w+)"),
        ("--returns", "Fund's gain", r"pass (--unit \w+)"),
        ("--returns", "with a gap", r"pass (--missing-returns \w+)"),
    ],
)
def test_the_options_that_a_refused_report_suggests_cure_it(cli, option, column, pattern):
    prices = walk(400, "A", "B")["A"]
    table = {
        "Fund $A": prices * np.where(np.arange(400) < 200, 1, 0.5),
        "log_return": np.log(prices).diff(),
        "Fund's gain": 100 * prices.pct_change(),
        "with a gap": prices.pct_change().mask(prices.index.isin(prices.index[100:160])),
    }
    table[column].rename(column).to_csv("table.csv")
    command = ["report", "table.csv", option, column, "--out", "out"]
    refusal = cli(*command)
    assert refusal.code == 2 and not Path("out").exists()
    assert cli(*command, *split_in_shell(re.search(pattern, refusal.err)[1])).code == 0


def test_the_option_for_an_unread_column_is_not_expanded(cli):
    table = walk(40, "A").rename(columns={"A": "value"}).assign(**{"Mom's $HOME `withdrawals`": 0.5})
    table.to_csv("account.csv")
    command = ["report", "account.csv", "--values", "value"]
    suggestion = re.search("Add (.*) to count it", cli(*command).err)[1]
    assert cli(*command, *split_in_shell(suggestion)).code == 0
