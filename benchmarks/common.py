"""Timing and printing for the benchmarks."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd

_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def random_prices(rows: int, assets: int, seed: int = 0) -> pd.DataFrame:
    """Daily prices driven by three factors."""
    random = np.random.default_rng(seed)
    common = random.normal(0, 0.005, (rows, 3)) @ random.normal([[1], [0], [0]], 0.5, (3, assets))
    returns = 0.0003 + common + random.normal(0, random.uniform(0.005, 0.015, assets), (rows, assets))
    dates = pd.bdate_range("1993-01-01", periods=rows, name="date")
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, [f"A{place}" for place in range(assets)])


def real_stocks() -> pd.DataFrame:
    """The daily adjusted closes of twenty large US stocks that skfolio ships, in the peers' environment."""
    path = distribution("skfolio").locate_file("skfolio/datasets/data/sp500_dataset.csv.gz")
    return pd.read_csv(str(path), index_col=0, parse_dates=True)


def arguments(doc: str | None, seeds: int | None = None, data: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc)
    if data:
        parser.add_argument("data", type=Path, help="the folder of evaluation data; see docs/benchmarks.md")
    if seeds:
        parser.add_argument("--seeds", type=int, default=seeds)
    return parser


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median time of `work`, after one call that warms it up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, a row as soon as it is ready."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def process(command: Sequence[object], folder: Path) -> tuple[float, float, str]:
    """Seconds, peak megabytes of the largest process, and the output of a command. Needs Linux."""
    # A child's peak starts at its parent's, so a small process stands in between.
    watcher = [sys.executable, "-c", _WATCHER, *map(str, command)]
    *output, last = subprocess.run(
        watcher, cwd=folder, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()
    elapsed, kilobytes = map(float, last.split())
    return elapsed, kilobytes / 1024, "\n".join(output)
