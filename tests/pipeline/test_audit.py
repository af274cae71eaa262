import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator.pipeline.parallel import run_tasks
from allocator.simulation import forecasting
from tests.worlds import planted, strategy, walk, write_strategy

RIDGE = strategy(forecast={"model": "ridge", "inputs": "signal"}, walk_forward={"refit_every": 60})
TEXT = """
assets = { A.price = "A", B.price = "B" }
forecast = { model = "ridge", inputs = ["signal"] }
series.signal.lag = 0
walk_forward.refit_every = 60
"""


def audited(table, **more):
    return allocator.audit(RIDGE, table, shuffles=1, jobs=1, **more)


@pytest.mark.parametrize(
    ("strength", "headline"), [(0.03, "Better than buy-and-hold"), (0, "Not distinguishable from buy-and-hold")]
)
def test_skill_passes_the_luck_test_and_its_absence_does_not(cli, tmp_path, strength, headline):
    done = cli(
        "audit",
        write_strategy(tmp_path, planted(strength=strength), TEXT),
        "--shuffles",
        19,
        "--jobs",
        1,
        "--out",
        "out",
    )
    found = json.loads((tmp_path / "out" / "audit.json").read_text("utf-8"))
    assert done.code == 0 and headline in done.out and found["look_ahead"] is False
    assert (found["p_value"] == 0.05) == bool(strength) and len(found["surrogate_gains"]) == 19


@pytest.mark.parametrize(
    ("leak", "words"),
    [(lambda t: t["A"].shift(-2), "change of signal"), (lambda t: -t["A"].pct_change().shift(-1), "level of signal")],
)
def test_a_column_from_the_future_is_caught_even_by_a_plain_run(leak, words):
    table = planted(strength=0).assign(signal=leak)
    assert audited(table).look_ahead
    verdict = allocator.run(RIDGE, table).page.verdict
    assert "looks ahead" in verdict.headline and words in verdict.reasons[0]


@pytest.mark.parametrize(
    ("function", "rows_early"),
    [(lambda t: t["B"].rolling(7, center=True).mean(), 2), (lambda t: t["B"] - t["B"].mean(), None)],
)
def test_an_input_function_that_looks_ahead_is_named(function, rows_early):
    table = planted(strength=0)
    result = audited(table, inputs={"mine": function})
    leak = result.evidence.leaks[0]
    assert leak.stage == "inputs" and "mine" in leak.description
    assert leak.date == table.index[0 if rows_early is None else table.index.get_loc(result.checked[0]) - rows_early]


def test_honest_inputs_and_rules_pass():
    assert not audited(
        planted(), inputs={"mine": lambda t: t["B"].rolling(7).mean()}, rule=lambda s: np.sign(s.expected) / 2
    ).look_ahead


def test_rules_that_peek_are_caught():
    table = planted(strength=0)
    tomorrow = np.sign(table["A"].diff().shift(-1)).fillna(0)
    for rule in (lambda s: {"A": tomorrow[s.date]}, lambda s: s.returns.base[-1]):
        assert {leak.stage for leak in audited(table, rule=rule).evidence.leaks} == {"weights"}


def test_undeclared_averages_draw_a_warning():
    table = walk(8000, "A", "B").resample("ME").mean().iloc[:-1].join(walk(500, "B", seed=1))
    (warning,) = allocator.run(strategy(portfolio={"rule": "equal"}), table).warnings
    assert "of A follow" in warning


def test_a_sweep_shares_work_and_resumes(cli, tmp_path, monkeypatch):
    trained, real = [], forecasting.walk_forward
    monkeypatch.setattr(forecasting, "walk_forward", lambda *given: trained.append(1) or real(*given))
    command = "sweep", write_strategy(tmp_path, planted(), TEXT), "--jobs", 1, "--out", "out", "--vary"
    command += "forecast.model=ridge,mean", "costs.trade_bps=0,50", "--vary", "seed=0,1,2"
    done = cli(*command)
    first = pd.read_csv("out/sweep.csv")
    assert done.code == 0 and len(first) == 12 and len(trained) == 6 and "beats buy-and-hold" in done.out
    assert (
        json.loads((tmp_path / "out/sweep.json").read_text())["ranking"][0].items()
        >= {"forecast.model": "ridge", "costs.trade_bps": 0}.items()
    )

    next((tmp_path / "out" / "trials").iterdir()).write_text('{"format": 1, "ret')
    assert "11 of the trials were read back" in cli(*command).out and len(trained) == 7
    assert pd.read_csv("out/sweep.csv").equals(first)
    planted(seed=1).to_csv("prices.csv")
    assert "read back" not in cli(*command).out
    assert 'Did you mean "horizon"' in cli(*command, "forecast.horizn=1").err


def test_a_sweep_can_change_the_rule():
    base = RIDGE | {"portfolio": {"rule": "markowitz", "constraints": [{"type": "cash", "min": 0.5}]}}
    result = allocator.sweep(base, {"portfolio.rule": ["markowitz", "sign"]}, planted(), jobs=1)
    for trial, alone in enumerate([base, RIDGE | {"portfolio": {"rule": "sign"}}]):
        assert result.returns[trial].equals(allocator.run(alone, planted()).returns.rename(trial))
    assert not np.allclose(result.returns[0], result.returns[1])


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback, each in a folder of its own."""
    processes = []

    def start(*arguments):
        (folder := tmp_path / str(len(processes))).mkdir()
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", file := tmp_path / "scheduler.json")
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().strip().endswith("}")) and time.monotonic() < deadline:
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny")
        yield address, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_result(cluster):
    import distributed

    address, victim = cluster
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
    settings = strategy(
        forecast={"inputs": "signal", "network": {"members": 16, "epochs": 10}}, walk_forward={"refit_every": 99}
    )
    remote = allocator.audit(
        settings, planted(), shuffles=30, scheduler=address, progress=lambda done, _: done == 10 and victim.kill()
    )
    local = allocator.audit(settings, planted(), shuffles=30, jobs=2)
    assert victim.poll() is not None and remote.files() == local.files()
    stopped = allocator.audit(RIDGE, planted(strength=0), scheduler=address)
    assert stopped.luck.stopped_early and stopped.files() == allocator.audit(RIDGE, planted(strength=0), jobs=1).files()
    grid = {"seed": [0, 1], "costs.trade_bps": [0, 20]}
    assert allocator.sweep(settings, grid, planted(), scheduler=address).trials.equals(
        allocator.sweep(settings, grid, planted(), jobs=1).trials
    )


def test_a_task_that_kills_every_worker_is_an_error_and_no_endless_wait(cluster):
    import distributed

    with distributed.Client(cluster[0], set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    with pytest.raises(distributed.KilledWorker):
        list(run_tasks(os._exit, [1], None, cluster[0]))


@pytest.mark.filterwarnings("error::UserWarning")
def test_by_default_the_luck_test_stops_once_luck_is_the_answer_on_any_number_of_cores():
    table = planted(strength=0)
    alone, together = (allocator.audit(RIDGE, table, jobs=jobs) for jobs in (1, 2))
    count, summary = len(alone.luck.by_luck), json.loads(alone.files()["audit.json"])
    assert alone.files() == together.files() and summary["stopped_early"] and alone.p_value == 5 / count
    assert f"5 of {count} reruns" in " ".join(alone.page.verdict.reasons)
    stated = allocator.audit(RIDGE, table, shuffles=count + 2, jobs=1).luck
    assert list(stated.by_luck[:-2]) == summary["surrogate_gains"] and not stated.stopped_early


def test_skill_faces_all_99_reruns():
    result = allocator.audit(RIDGE, planted(strength=0.03), jobs=1)
    assert result.p_value == 0.01 and len(result.luck.by_luck) == 99
