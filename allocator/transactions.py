"""Replacement of a set of files in one directory, as a transaction.

New contents are written to hidden files, and a journal lists them. All old files are then moved aside before the
first new one is moved in, so that old and new files never appear together. Moving the last new file commits the
transaction. An error rolls it back at once, and after a killed process the next `lock_directory` does.
"""

import hashlib
import json
import os
import signal
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from allocator.errors import InputError
from allocator.storage import make_write_error, write_synced

_LOCK_NAME = ".allocator-lock"
_JOURNAL_NAME = ".allocator-journal"
_NEW_PREFIX = ".allocator-new-"
_OLD_PREFIX = ".allocator-old-"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, lock it against other allocator processes, and recover any unfinished transaction.

    Termination signals are deferred while the lock is held, so the block must be short.
    """
    lock_path = directory / _LOCK_NAME
    # A lock file that a killed process leaves behind must be writable by every user of the directory.
    lock = FileLock(lock_path, mode=0o666)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with lock, _defer_termination():
            try:
                _recover_transaction(directory)
                yield
            finally:
                # On POSIX, filelock retries on a lock file that was unlinked. On Windows, it deletes the file itself.
                with suppress(OSError):
                    lock_path.unlink()
    except OSError as error:
        raise make_write_error(directory, error) from error


def replace_files(directory: Path, contents: Mapping[str, bytes], old_names: Collection[str]) -> None:
    """Replace the files `old_names` by `contents`, or leave them unchanged. The caller holds `lock_directory`.

    The first file of `contents`, the manifest, is replaced in one step, so it is never absent. The last file is the
    first to be moved aside and the last to appear, so its presence implies that of all others.
    """
    first_name, last_name = next(iter(contents)), list(contents)[-1]
    old_paths = [directory / name for name in sorted(old_names, key=lambda name: (name != last_name, name))]
    try:
        for path in old_paths:
            _move_file(path, path, path)  # fails on a file that Windows holds open, before anything has changed
        for name, content in contents.items():
            write_synced(directory / (_NEW_PREFIX + name), content)
        if first_name in old_names:
            write_synced(directory / (_OLD_PREFIX + first_name), (directory / first_name).read_bytes())
        hashes = {name: hash_content(content) for name, content in contents.items()}
        write_synced(directory / _JOURNAL_NAME, json.dumps(hashes).encode())
        for path in old_paths:
            if path.name != first_name:
                _move_file(path, directory / (_OLD_PREFIX + path.name), path)
        for name in contents:
            _move_file(directory / (_NEW_PREFIX + name), directory / name, directory / name)
    finally:
        with suppress(OSError):  # the journal then stays, and the next lock_directory tries again
            _recover_transaction(directory)


def hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _move_file(source: Path, target: Path, result_path: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot replace {result_path}: {error.strerror}. If it is open in another program, such as Excel, close "
            "it and run the command again. The previous results are unchanged."
        ) from error


def _recover_transaction(directory: Path) -> None:
    """Roll back an uncommitted transaction, and delete its hidden files. This may be interrupted and repeated."""
    journal_path = directory / _JOURNAL_NAME
    new_hashes = _read_journal(journal_path)
    if any((directory / (_NEW_PREFIX + name)).exists() for name in new_hashes):
        _roll_back(directory, new_hashes)
    journal_path.unlink(missing_ok=True)
    for path in [*directory.glob(_NEW_PREFIX + "*"), *directory.glob(_OLD_PREFIX + "*")]:
        path.unlink()


def _read_journal(path: Path) -> dict[str, str]:
    """Return the hash of each new file by name. A journal is incomplete only before any file has been moved."""
    try:
        return {Path(name).name: digest for name, digest in json.loads(path.read_bytes()).items()}
    except (FileNotFoundError, ValueError):
        return {}


def _roll_back(directory: Path, new_hashes: dict[str, str]) -> None:
    """Restore the old files. A file that the user has edited or created since the failure is left as it is."""
    for name, digest in reversed(new_hashes.items()):
        path, staged_path = directory / name, directory / (_NEW_PREFIX + name)
        if not staged_path.exists() and path.is_file() and hash_content(path.read_bytes()) == digest:
            path.rename(staged_path)
    last_backup_name = _OLD_PREFIX + next(reversed(new_hashes))
    for backup_path in sorted(directory.glob(_OLD_PREFIX + "*"), key=lambda path: path.name == last_backup_name):
        path = directory / backup_path.name.removeprefix(_OLD_PREFIX)
        if not os.path.lexists(path):
            backup_path.rename(path)


@contextmanager
def _defer_termination() -> Iterator[None]:
    """Deliver Ctrl-C, SIGTERM and SIGHUP only after the block. Python allows that in the main thread alone."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    signals = [number for number in signal.Signals if is_main_thread and number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    received: list[int] = []
    previous_handlers = {
        number: signal.signal(number, lambda received_number, _: received.append(received_number))
        for number in signals
        if signal.getsignal(number) is not None  # a handler that was not installed from Python cannot be restored
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        for received_number in received:
            signal.raise_signal(received_number)
