"""The output directories of release 0.2.0 are recognized as the results of their commands."""

import shutil
from pathlib import Path

import pytest

from allocator import InputError
from allocator.folders import FILES, write_results

KINDS = {"rebalance": "orders", "project": "projection"}


@pytest.mark.parametrize("command", ["run", "audit", "rebalance", "sweep", "compare", "project", "report"])
def test_a_released_directory_is_replaced_by_its_own_command_alone(tmp_path, command):
    shutil.unpack_archive(Path(__file__).with_name("0.2.0-output.zip"), tmp_path)
    directory, names = tmp_path / command, FILES[KINDS.get(command, command)]
    old_contents = {path.name: path.read_bytes() for path in directory.glob("*.*")}
    with pytest.raises(InputError, match=f"results of `allocator {command}`"):
        write_results(directory, {"sweep.json" if command == "report" else "report.html": "new"})

    write_results(directory, {name: "new" for name in names if name != "manifest.json"}, overwrite_orders=True)
    assert {path.name for path in directory.glob("*.*")} == set(names)
    backup_contents = {path.name: path.read_bytes() for path in directory.glob("backup-*/*")}
    assert backup_contents == ({} if "manifest.json" in old_contents else old_contents)
