"""Output directories. Each belongs to one command, which replaces only its own unedited results."""

import itertools
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import allocator
from allocator.errors import InputError, listing
from allocator.storage import TEMPORARY_SUFFIX_PATTERN, json_text, write_files
from allocator.transactions import hash_content, lock_directory, replace_files

MANIFEST = "manifest.json"
_REPORT = ("report.html", "metrics.json")
_SWEEP = ("sweep.html", "sweep.csv", "sweep.json")
_FIRST_RUN = (*_REPORT, "evidence.json", "returns.csv", "weights.csv", "forecasts.csv", MANIFEST)  # of release 0.1.0
_RUN = (*_FIRST_RUN, "holdings.csv", "volatility.csv")
FILES = {
    "report": (*_REPORT, MANIFEST),
    "run": _RUN,
    "account": ("account.csv", "trades.csv"),  # beside those of a run or an audit
    "audit": (*_RUN, "audit.json"),
    "orders": ("rebalance.html", MANIFEST, "holdings_after.csv", "orders.csv"),
    "lots": ("lots.csv",),  # beside orders
    "compare": ("compare.html", "metrics.json", "returns.csv", MANIFEST),
    "projection": ("projection.html", "projection.json", MANIFEST),
    "sweep": (*_SWEEP, MANIFEST),
}

# A set of files belongs to the command of the first entry that it contains.
_COMMAND_BY_FILE = {
    "orders.csv": "rebalance",
    "sweep.json": "sweep",
    "compare.html": "compare",
    "projection.html": "project",
    "audit.json": "audit",
    "evidence.json": "run",
    "report.html": "report",
}
_TRIAL_PATTERN = f"{'[0-9a-f]' * 24}.json"
_PAGE_MARK = b"""style-src 'unsafe-inline'; img-src data:">\n<link rel="icon" href="data:,">"""
_CHECKSUM_KEY = "manifest_sha256"
_CHECKSUM_PLACEHOLDER = "0" * 64


class DirectoryInUseError(InputError):
    """An output directory holds orders, or the results of another command."""


class PreviousResults(NamedTuple):
    """What allocator wrote to a directory before."""

    command: str | None
    replaceable_names: set[str]  # files that exist, and are not known to be edited
    has_hashes: bool  # if not, the files may have been edited


def write_results(
    folder: str | os.PathLike[str],
    files: Mapping[str, str | bytes],
    manifest: Mapping[str, Any] | None = None,
    inputs: Iterable[Path] = (),
    overwrite_orders: bool = False,
) -> Path:
    """Replace the previous results in `folder` by `files` and a manifest with their hashes, as one transaction.

    The first of `inputs` is recorded as the source of the results.
    """
    directory, input_paths = Path(folder), list(inputs)
    contents = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    contents = {MANIFEST: _serialize_manifest(manifest or {}, contents, input_paths)} | contents
    with lock_directory(directory):
        previous = _validate_directory(directory, contents, input_paths, overwrite_orders)
        if previous.replaceable_names and not previous.has_hashes:
            _back_up_files(directory, previous.replaceable_names)
        replace_files(directory, contents, previous.replaceable_names)
        _delete_temporary_files(directory)
    return directory


def check_results_folder(
    folder: Path, names: Collection[str], inputs: Iterable[Path] = (), overwrite_orders: bool = False
) -> None:
    """Raise `InputError` now, before a long computation, if `write_results` would refuse the files `names`."""
    if folder.is_dir():
        with lock_directory(folder):
            _validate_directory(folder, names, inputs, overwrite_orders)


def select_default_directory(preferred: Path, names: Collection[str], source: Path | None) -> Path:
    """Return `preferred`, unless it holds the results of another command or of another `source` file.

    The alternatives append the command's name, and then a number: reports/funds-report, reports/funds-report-2.
    """
    command = _identify_command(names)

    def is_available(directory: Path) -> bool:
        if not directory.is_dir():
            return not os.path.lexists(directory)
        with lock_directory(directory):
            if (owner := _find_previous_results(directory).command) != command:
                return owner is None
            return not _has_other_source(directory, source)

    suffix = f"-{command}"
    alternatives = generate_numbered_paths(preferred.with_name(preferred.name.removesuffix(suffix) + suffix))
    return next(filter(is_available, itertools.chain([preferred], alternatives)))


def is_directory_unused(directory: Path) -> bool:
    """Return whether `directory` is absent, or has no visible file once an unfinished transaction is recovered."""
    if not directory.is_dir():
        return not os.path.lexists(directory)
    with lock_directory(directory):
        return not any(directory.glob("[!.]*"))


def generate_numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, then path-2, path-3 and so on."""
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name}-{number}")


def _has_other_source(directory: Path, source: Path | None) -> bool:
    recorded_source = _read_json(directory / MANIFEST).get("source")
    if source is None or not source.exists() or not isinstance(recorded_source, str):
        return False
    return Path(recorded_source).exists() and not source.samefile(recorded_source)


def _serialize_manifest(details: Mapping[str, Any], contents: Mapping[str, bytes], inputs: list[Path]) -> bytes:
    manifest = {"format": 1, "versions": {"allocator": allocator.__version__}, **details}
    if inputs:
        # A relative path stays valid when the user moves or copies the working directory.
        source = inputs[0].relative_to(Path.cwd()) if inputs[0].is_relative_to(Path.cwd()) else inputs[0]
        manifest["source"] = source.as_posix().encode(errors="replace").decode()
    manifest["files"] = {name: hash_content(content) for name, content in contents.items()}
    return _insert_checksum(json_text(manifest | {_CHECKSUM_KEY: _CHECKSUM_PLACEHOLDER}).encode())


def _insert_checksum(manifest_bytes: bytes) -> bytes:
    """Replace the placeholder, which is the manifest's last value, by the hash of `manifest_bytes`."""
    head, _, tail = manifest_bytes.rpartition(_CHECKSUM_PLACEHOLDER.encode())
    return head + hash_content(manifest_bytes).encode() + tail


def _is_manifest_edited(path: Path, checksum: object) -> bool:
    if checksum is None:  # release 0.2.0 stored none
        return False
    content = path.read_bytes()
    return _insert_checksum(content.replace(str(checksum).encode(), _CHECKSUM_PLACEHOLDER.encode())) != content


def _validate_directory(
    directory: Path, names: Collection[str], inputs: Iterable[Path], overwrite_orders: bool
) -> PreviousResults:
    """Raise `InputError` if writing `names` would destroy an input, a user's file or another command's results."""
    previous, command = _find_previous_results(directory), _identify_command(names)
    affected_paths = [directory / name for name in sorted(previous.replaceable_names.union(names))]
    for source in filter(Path.exists, inputs):
        for path in filter(Path.exists, [directory, *affected_paths]):
            if path.samefile(source):
                raise InputError(f"{path} is an input, and no output may replace or join it. Choose another folder.")
    if previous.command not in (None, command):
        raise DirectoryInUseError(
            f"{directory} holds the results of `allocator {previous.command}`, which `allocator {command}` does not "
            "replace. Choose another directory with --out, or delete those results."
        )
    user_files = [
        path.name for path in affected_paths if os.path.lexists(path) and path.name not in previous.replaceable_names
    ]
    if user_files:
        raise InputError(
            f"{directory} has {listing(user_files)}, which is an input or a file of your own, or a result that you "
            "have edited, and would be replaced. Move it away, or choose another directory with --out."
        )
    if "orders.csv" in previous.replaceable_names and not overwrite_orders:
        raise DirectoryInUseError(
            f"{directory / 'orders.csv'} exists already. Choose another directory with --out, or pass --overwrite."
        )
    return previous


def _identify_command(names: Collection[str]) -> str | None:
    return next((command for name, command in _COMMAND_BY_FILE.items() if name in names), None)


def _find_previous_results(directory: Path) -> PreviousResults:
    manifest = _read_json(directory / MANIFEST)
    versions, hashes = manifest.get("versions"), manifest.get("files")
    if not (isinstance(versions, dict) and "allocator" in versions):
        manifest, hashes = {}, None
    if isinstance(hashes, dict):
        listed_names = {name for name in hashes if name == Path(name).name}
        existing_names = {name for name in listed_names if (directory / name).is_file()}
        command = _identify_command(listed_names) if existing_names else None
        names = {name for name in existing_names if hash_content(_read_bytes(directory / name)) == hashes[name]}
        if not _is_manifest_edited(directory / MANIFEST, manifest.get(_CHECKSUM_KEY)):
            names.add(MANIFEST)
    else:
        names = _find_results_without_hashes(directory, manifest)
        command = _identify_command(names)
    if command is None and any(directory.glob(f"trials/{_TRIAL_PATTERN}")):
        command = "sweep"
    return PreviousResults(command, names, isinstance(hashes, dict))


def _find_results_without_hashes(directory: Path, manifest: Mapping[str, Any]) -> set[str]:
    """Recognize by content every result of release 0.1.0, and the reports and sweeps of release 0.2.0."""
    names: set[str] = set()
    if manifest:
        names.update(FILES["orders"] if "target_weights" in manifest else _FIRST_RUN)
    if "surrogate_gains" in _read_json(directory / "audit.json"):
        names.add("audit.json")
    if _is_page(directory / "report.html") and "baselines" in _read_json(directory / "metrics.json"):
        names.update(_REPORT)
    if _is_page(directory / "sweep.html") and "ranking" in _read_json(directory / "sweep.json"):
        names.update(_SWEEP)
    return {name for name in names if (directory / name).is_file()}


def _back_up_files(directory: Path, names: Collection[str]) -> None:
    """Copy results that may hold a user's edits to a subdirectory, whose name is the same on a repeated attempt."""
    contents = {name: _read_bytes(directory / name) for name in sorted(names)}
    write_files(directory / f"backup-{hash_content(b''.join(contents.values()))[:8]}", contents)


def _delete_temporary_files(directory: Path) -> None:
    """Delete what `write_files` left behind in a killed process. The results are complete even if this fails."""
    result_names = set().union(*FILES.values())
    for parent in (directory, directory / "trials", *directory.glob("backup-*")):
        for path in parent.glob(f".*{TEMPORARY_SUFFIX_PATTERN}"):
            target = Path(path.name[1:].rsplit(".", 2)[0])
            if target.name in result_names or target.match(_TRIAL_PATTERN):
                with suppress(OSError):
                    path.unlink()


def _is_page(path: Path) -> bool:
    return _PAGE_MARK in _read_bytes(path)[:1000]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(_read_bytes(path))
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _read_bytes(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
