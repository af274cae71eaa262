"""An output directory belongs to one command, and no input, edit or other command's result is ever lost."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import allocator
from allocator.folders import FILES, write_results
from tests.worlds import walk, write_strategy

STRATEGY = """
assets = { A.price = "A", B.price = "B" }
portfolio.rule = "inverse_volatility"
account.start_value = 1000
"""
COMMANDS = {
    "run": ["run", "strategy.toml"],
    "audit": ["audit", "strategy.toml", "--shuffles", 1, "--jobs", 1],
    "report": ["report", "prices.csv", "--prices", "A"],
    "sweep": ["sweep", "strategy.toml", "--vary", "costs.trade_bps=0,1", "--jobs", 1],
    "orders": ["rebalance", "strategy.toml", "--holdings", "held.csv", "--as-of", "1994-12-31"],
    "compare": ["compare", "strategy.toml", "strategy.toml"],
    "projection": ["project", "strategy.toml", "--years", 2, "--paths", 100],
}


@pytest.fixture
def run_command(cli, tmp_path):
    write_strategy(tmp_path, walk(60), STRATEGY)
    (tmp_path / "held.csv").write_text("A,10")
    return lambda kind, *options: cli(*COMMANDS[kind], "--out", "out", *options)


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize("first", COMMANDS)
def test_only_the_same_command_replaces_results_and_only_unedited_ones(run_command, first):
    overwrite = ["--overwrite"] * (first == "orders")
    assert run_command(first).code == 0
    result_paths = [path for path in Path("out").iterdir() if path.is_file()]
    assert {path.name for path in result_paths} >= set(FILES[first])
    Path("out/notes.txt").write_text("user's notes")
    before = read_files("out")

    for second in COMMANDS.keys() - {first}:
        outcome = run_command(second)
        assert outcome.code == 2 and "holds the results of" in outcome.err and read_files("out") == before
    for path in (path for path in result_paths if path.name in FILES[first]):
        path.write_bytes(before[path] + b"\n")
        outcome = run_command(first, *overwrite)
        assert outcome.code == 2 and path.name in outcome.err
        assert read_files("out") == before | {path: before[path] + b"\n"}
        path.write_bytes(before[path])
    assert run_command(first, *overwrite).code == 0 and read_files("out").keys() == before.keys()


def test_orders_are_replaced_only_with_overwrite(run_command):
    run_command("orders")
    before = read_files("out")
    assert "exists already" in run_command("orders").err and read_files("out") == before


def test_a_rerun_removes_results_that_it_no_longer_writes_unless_they_are_edited(run_command, tmp_path):
    run_command("run")
    Path("out/trades.csv").write_text("edited")
    write_strategy(tmp_path, walk(60), STRATEGY.replace("account.start_value = 1000", ""))
    assert run_command("run").code == 0
    assert not Path("out/account.csv").exists() and Path("out/trades.csv").read_text() == "edited"


@pytest.mark.parametrize(
    ("kind", "is_run_first"),
    [("report", True), ("report", False), ("audit", True), ("sweep", False), ("compare", True), ("projection", False)],
)
def test_commands_with_the_same_default_directory_keep_both_results(run_command, cli, kind, is_run_first):
    stem = {"report": "prices", "compare": "compare"}.get(kind, f"strategy-{kind}")
    shutil.copy("strategy.toml", f"{stem}.toml")
    commands = [["run", f"{stem}.toml"], COMMANDS[kind]]
    first, second = commands if is_run_first else reversed(commands)
    cli(*first)
    before = read_files("reports")
    assert cli(*second).code == 0 and read_files("reports").items() > before.items()
    suffix = 2 if stem.endswith(f"-{second[0]}") else second[0]
    assert {path.name for path in Path("reports").iterdir()} == {stem, f"{stem}-{suffix}"}


def test_files_of_the_same_name_get_separate_default_directories_and_reuse_them(cli):
    for seed, directory in enumerate(map(Path, ["a", "b"])):
        directory.mkdir()
        walk(30, seed=seed).to_csv(directory / "fund.csv")
    for source, expected in itertools.islice(itertools.cycle([("a", "fund"), ("b", "fund-report")]), 4):
        assert str(Path("reports", expected, "report.html")) in cli("report", f"{source}/fund.csv", "--prices", "A").out
        assert json.loads(Path("reports", expected, "manifest.json").read_text())["source"] == f"{source}/fund.csv"


@pytest.mark.parametrize(
    ("kind", "name"),
    [("run", "weights.csv"), ("run", "manifest.json"), ("report", "report.html"), ("sweep", "sweep.csv")],
)
def test_a_users_file_with_the_name_of_a_result_is_refused(run_command, kind, name):
    Path("out").mkdir()
    Path("out", name).write_text("user's file")
    outcome = run_command(kind)
    assert outcome.code == 2 and name in outcome.err and read_files("out") == {Path("out", name): b"user's file"}


def test_no_output_replaces_an_input(run_command, cli, tmp_path):
    walk(30).to_csv("returns.csv")
    assert "returns.csv" in cli("run", "strategy.toml", "--data", "returns.csv", "--out", ".").err
    with pytest.raises(allocator.InputError, match="is an input"):
        allocator.run("strategy.toml", "returns.csv").save(tmp_path)
    run_command("orders")
    assert "is an input" in run_command("orders", "--overwrite", "--holdings", "out/holdings_after.csv").err

    (tmp_path / "data").mkdir()
    walk(30).to_csv("data/p.csv")
    assert "is an input" in cli("run", "strategy.toml", "--data", "data", "--out", "data").err
    assert cli(*COMMANDS["report"], "--out", ".").code == 0


def test_concurrent_writers_do_not_mix_their_files(tmp_path):
    def write(number):
        write_results(tmp_path, dict.fromkeys(["returns.csv", "weights.csv"], str(number)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(24)))
    assert (tmp_path / "returns.csv").read_text() == (tmp_path / "weights.csv").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"returns.csv", "weights.csv", "manifest.json"}
