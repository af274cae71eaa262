"""A failure at any file operation leaves the old results or the new ones, and the next run cleans up."""

import errno
import itertools
import json
import os
import signal
import stat
from contextlib import suppress
from pathlib import Path

import pytest

from allocator import InputError
from allocator.folders import check_results_folder, is_directory_unused, write_results

OLD_FILES = {"rebalance.html": "old page", "lots.csv": "old lots", "same.csv": "same", "orders.csv": "old orders"}
NEW_FILES = {"rebalance.html": "new page", "added.csv": "added", "same.csv": "same", "orders.csv": "new orders"}

requires_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="kills a forked process")


def read_files(directory, pattern="*"):
    return {path.name: path.read_bytes() for path in directory.glob(pattern)}


def write_new_files(directory):
    write_results(directory, NEW_FILES, overwrite_orders=True)


def create_directory(path, files):
    path.mkdir()
    (path / "notes.txt").write_text("user's notes")
    if files:
        write_results(path, files)
    return path


def inject_failure(patch, operation_index, fail):
    """Call `fail` in place of the file operation with this index. Return a list that records whether it was called."""
    counter, failures = itertools.count(), []

    def wrap(operation):
        def call(*arguments, **options):
            if next(counter) == operation_index:
                failures.append(operation)
                fail()
            return operation(*arguments, **options)

        return call

    for name in ("open", "replace", "rename", "unlink"):
        patch.setattr(Path, name, wrap(getattr(Path, name)))
    patch.setattr(os, "fsync", wrap(lambda descriptor: None))
    return failures


def run_until_signal(action, directory, operation_index, signal_number):
    """Run `action` in a child process that signals itself at a file operation. Return whether that ended it."""
    if (pid := os.fork()) == 0:
        try:
            inject_failure(pytest.MonkeyPatch(), operation_index, lambda: signal.raise_signal(signal_number))
            action(directory)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


@pytest.fixture(params=[OLD_FILES, {}], ids=["replacing", "first write"])
def old_files(request):
    return request.param


@pytest.fixture
def file_sets(old_files, tmp_path):
    """The directory's contents before and after a write that succeeds."""
    return [
        read_files(create_directory(tmp_path / name, files)) for name, files in (("a", old_files), ("b", NEW_FILES))
    ]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_an_exception_leaves_the_old_files_or_the_new_ones(tmp_path, old_files, file_sets, error):
    def fail():
        raise error

    for index in itertools.count():
        directory = create_directory(tmp_path / str(index), old_files)
        with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
            failures = inject_failure(patch, index, fail)
            try:
                write_new_files(directory)
            except InputError:
                assert read_files(directory) == file_sets[0]
        if not failures:
            break
        assert read_files(directory, "[!.]*") in file_sets
        write_new_files(directory)
        assert read_files(directory) == file_sets[1]
    assert index > 15


@requires_fork
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_a_killed_process_never_mixes_files_and_the_next_run_recovers(tmp_path, old_files, file_sets, signal_name):
    for index in itertools.count():
        directory = create_directory(tmp_path / str(index), old_files)
        if not run_until_signal(write_new_files, directory, index, signal.Signals[signal_name]):
            break
        visible_files = read_files(directory, "[!.]*")
        if signal_name == "SIGTERM" or "orders.csv" in visible_files:
            assert visible_files in file_sets
        assert any(visible_files.items() <= files.items() for files in file_sets)
        if signal_name == "SIGTERM":
            assert read_files(directory) == visible_files
        else:
            assert stat.S_IMODE((directory / ".allocator-lock").stat().st_mode) == 0o666

        check_results_folder(directory, NEW_FILES, overwrite_orders=True)
        assert read_files(directory) in file_sets
        write_new_files(directory)
        assert read_files(directory) == file_sets[1]
    assert index > 15


def kill_before_commit(directory):
    """Leave `directory` as a process does that is killed just before it moves its last file."""
    replace = Path.replace

    def replace_or_kill(source, target):
        if target.name == "orders.csv" and source != target:
            signal.raise_signal(signal.SIGKILL)
        return replace(source, target)

    def write(directory):
        Path.replace = replace_or_kill
        write_new_files(directory)

    assert run_until_signal(write, directory, -1, signal.SIGKILL)


@requires_fork
def test_a_recovery_that_is_killed_is_resumed(tmp_path):
    for index in itertools.count():
        directory = create_directory(tmp_path / str(index), OLD_FILES)
        expected = read_files(directory)
        kill_before_commit(directory)
        was_killed = run_until_signal(is_directory_unused, directory, index, signal.SIGKILL)
        assert not is_directory_unused(directory) and read_files(directory) == expected
        if not was_killed:
            break
    assert index > 10


@requires_fork
def test_recovery_keeps_a_file_that_was_edited_after_the_failure(tmp_path):
    directory = create_directory(tmp_path / "out", OLD_FILES)
    kill_before_commit(directory)
    (directory / "rebalance.html").write_text("edited")
    with pytest.raises(InputError, match="rebalance.html"):
        write_new_files(directory)
    assert (directory / "rebalance.html").read_text() == "edited"


@pytest.mark.parametrize("open_name", [*OLD_FILES, "manifest.json"])
def test_a_file_that_windows_holds_open_is_named_and_nothing_changes(tmp_path, open_name):
    directory = create_directory(tmp_path / "out", OLD_FILES)
    expected = read_files(directory)

    def deny_open_file(operation):
        def call(*paths, **options):
            if directory / open_name in paths:
                raise PermissionError(errno.EACCES, "Access is denied")
            return operation(*paths, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, deny_open_file(getattr(Path, name)))
        with pytest.raises(InputError, match=f"{open_name}: Access is denied.*close it"):
            write_new_files(directory)
    assert read_files(directory) == expected
    write_new_files(directory)
    assert json.loads((directory / "manifest.json").read_text())["files"].keys() == NEW_FILES.keys()


def test_temporary_files_of_killed_writers_are_deleted_and_others_stay(tmp_path):
    stale_paths = [tmp_path / ".sweep.csv.0123abcd.part", tmp_path / f"trials/.{'a' * 24}.json.0123abcd.part"]
    unrelated_path = tmp_path / ".video.0123abcd.part"
    (tmp_path / "trials").mkdir()
    for path in [*stale_paths, unrelated_path]:
        path.touch()
    write_results(tmp_path, {"sweep.json": "{}"})
    assert unrelated_path.exists() and not any(path.exists() for path in stale_paths)
