"""Whatever goes wrong, the answer is the right result or one clear error, and earlier output stays whole."""

import contextlib
import errno
import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import allocator
from allocator import AllocatorError, compiling
from tests.data.test_holdings import FIDELITY, INTERACTIVE, PLAIN, SCHWAB, VANGUARD, read
from tests.worlds import planted, strategy, walk, write_strategy

EQUAL = 'assets = { A.price = "A", B.price = "B" }\nportfolio.rule = "equal"\n'
TABLES = [
    "Date,A,B\n2024-01-02,1.5,2\n2024-01-03,,3\n2024-01-04,2,4\n",
    'Title\n\nDatum;Symbol;Close\n13.01.24;A;"1.234,5 €"\n14.01.24;B;(2)\nEnd\n',
    "Price,Close,Close\nTicker,A,B\nDate,,\nJan 2024,1,2\nFeb 2024,3,4\n",
    "Name,2021,2022,2023\nA,1,2,3\nB,4,5,6\n",
]
PIECES = [
    *',;\t"\n\r .-/%$()e0',
    "",
    "2024",
    "13",
    "1e999",
    "Date",
    "Symbol",
    "Header",
    "nan",
    "Q1",
    "\0",
    "é",
    "٣",
    "²",
]


@st.composite
def damaged(draw, texts):
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(1, 5))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(st.sampled_from(PIECES)) + text[start + draw(st.sampled_from([0, 1, 4, 12, 999])) :]
    return text.encode()


@settings(max_examples=300)
@given(damaged(TABLES) | st.binary(max_size=40))
def test_any_file_is_read_or_refused(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_bytes(content)
    with contextlib.suppress(AllocatorError):
        table = allocator.read_table(path)
        assert table.index.is_monotonic_increasing and table.index.is_unique and not np.isinf(table).any(axis=None)


@settings(max_examples=200)
@given(damaged([FIDELITY, SCHWAB, INTERACTIVE, VANGUARD, PLAIN, "SPY,1\n"]))
def test_any_holdings_are_read_or_refused(tmp_path_factory, content):
    with contextlib.suppress(AllocatorError):
        held = read(tmp_path_factory.getbasetemp(), content.decode())
        assert np.isfinite([*held.quantities.values(), held.cash or 0]).all()


KEYS = """
    name seed format data data.frequency data.currency data.start data.end series.A series.A.lag series.A.kind
    series.A.sampling series.signal.lag series.signal.kind assets assets.A assets.A.start assets.A.end assets.A.hedged
    assets.A.class assets.B.groups cash cash.rate cash.returns currencies.EUR forecast forecast.model forecast.horizon
    forecast.inputs forecast.lookbacks forecast.network walk_forward.start walk_forward.end walk_forward.window
    walk_forward.refit_every walk_forward.min_history walk_forward.train_start portfolio portfolio.rule portfolio.delay
    portfolio.rebalance portfolio.band portfolio.objective portfolio.max_weight portfolio.min_weight portfolio.lookback
    portfolio.risk_aversion portfolio.constraints portfolio.covariance portfolio.robustness costs.trade_bps costs.assets
"""
VALUES = """
    0 1 -1 3 9 40 0.5 1e-300 1e300 99999999999999999999 nan inf true "" "A" "signal" "yearly" "never" "price" "start"
    "cvar" "max_sharpe" "factor" "mean" "sign" "risk_parity" 0001-01-01 1992-06-15 1996-12-31 9999-12-31 12:00:00
    [] [1] ["A","A"] [{}] {} {price="B"} {A=1} [{type="cash",min=-3}] [{type="group",assets="Z",max=1}]
"""


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(KEYS.split()), st.sampled_from(VALUES.split()), min_size=1, max_size=2))
def test_any_strategy_runs_or_is_refused(tmp_path_factory, changes):
    usual = {
        "assets.A.price": '"A"',
        "assets.B.price": '"B"',
        "forecast.model": '"ridge"',
        "portfolio.rule": '"markowitz"',
    }
    kept = {key: value for key, value in usual.items() if not any(key.startswith(f"{other}.") for other in changes)}
    path = tmp_path_factory.getbasetemp() / "fuzz.toml"
    path.write_text("\n".join(f"{key} = {value}" for key, value in (kept | changes).items()))
    with contextlib.suppress(AllocatorError):
        result = allocator.run(path, planted(84), jobs=1)
        assert np.isfinite(result.returns).all() and np.isfinite(result.weights).all(axis=None) and result.evidence


@pytest.mark.parametrize(
    ("table", "sections"),
    [
        (walk(2, "A"), {"portfolio": {"rule": "equal"}}),
        (walk(3, "A", "B"), {"portfolio": {"weights": {"A": 0}, "rebalance": "daily"}}),
        (walk(63, "A"), {}),
        (walk(80) * 0 + 5, {"portfolio": {"rule": "markowitz"}}),
        (
            walk(80).assign(B=5.0),
            {"forecast": {"model": "vgbp", "inputs": "B"}, "portfolio": {"target_volatility": 0.1}},
        ),
        (walk(80).assign(B=5.0), {"portfolio": {"rule": "risk_parity"}}),
        (walk(80, volatility=1), {"portfolio": {"weights": {"A": -10, "B": 10}}}),
    ],
    ids=["two rows", "only cash", "one forecast", "all constant", "constant input", "constant asset", "ruin"],
)
def test_degenerate_markets_get_a_report(table, sections, tmp_path):
    result = allocator.run(strategy(list(table), **sections), table)
    page = (result.save(tmp_path) / "report.html").read_text("utf-8")
    assert np.isfinite(result.returns).all() and "nan" not in page.replace("dominant", "").replace("financ", "")


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_full_disk_leaves_the_earlier_output(cli, tmp_path, monkeypatch):
    cli("run", write_strategy(tmp_path, walk(30), EQUAL), "--out", "out")
    before, room = snapshot(tmp_path / "out"), iter(range(3))

    def fill(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill)
    done = cli("run", write_strategy(tmp_path, walk(40), EQUAL), "--out", "out")
    assert done.code == 2 and "No space left" in done.err and snapshot(tmp_path / "out") == before


def test_an_output_folder_that_cannot_be_written_is_named_before_the_work(cli, tmp_path):
    (tmp_path / "file").touch()
    done = cli("run", "absent.toml", "--out", "file/out")
    assert done.code == 2 and "Cannot write to" in done.err


def test_without_a_writable_cache_kernels_still_compile():
    scope = {}
    exec("def double(x): return 2 * x", scope)  # a function without a file has nowhere to be cached
    assert compiling.compiled()(scope["double"])(4) == 8


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(("sent", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_sweep_that_is_stopped_resumes(cli, tmp_path, sent, code):
    path = write_strategy(tmp_path, walk(90), EQUAL + '\nforecast.model = "mean"')
    command = ["sweep", str(path), "--vary", "seed=0,1,2", "--jobs", "1", "--out", "out"]
    stopped_after_one_trial = f"""
import signal, allocator.cli, allocator.pipeline.sweep as sweep
signal.signal(signal.SIGINT, signal.default_int_handler)
write = sweep.write_files
sweep.write_files = lambda *files: (write(*files), signal.raise_signal(signal.{sent}))
allocator.cli.main()
"""
    child = subprocess.run([sys.executable, "-c", stopped_after_one_trial, *command], capture_output=True, check=False)
    assert child.returncode == code and b"Traceback" not in child.stderr
    assert "1 of the trials were read back" in cli(*command).out


@pytest.mark.parametrize(("pattern", "damage"), [("*.nbi", b""), ("*.nbc", b""), ("*.nbc", b"rubbish")])
def test_a_damaged_kernel_cache_is_compiled_again(tmp_path, pattern, damage):
    (path := tmp_path / "doubling.py").write_text("def double(x): return 2 * x")

    def load():
        spec = importlib.util.spec_from_file_location("doubling", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return compiling.compiled("int64(int64)")(module.double)

    load()
    (cached,) = tmp_path.rglob(pattern)
    cached.write_bytes(damage)
    assert load()(4) == 8 and load().stats.cache_hits
