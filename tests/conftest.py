import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from allocator.cli import main

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def shared():
    """The folder of evaluation data, which may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the evaluation data is absent")
    return folder


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command line in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["allocator", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture(autouse=True)
def _no_outside_world(monkeypatch, tmp_path):
    """An empty cache, and downloads that fail unless a test has set up a stand-in."""

    def refuse(*_, **__):
        pytest.fail("a test tried to reach the network")

    monkeypatch.setenv("ALLOCATOR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("curl_cffi.requests.Session.request", refuse)
    monkeypatch.setattr("allocator.data.downloads.fred.URL", "no-scheme")
