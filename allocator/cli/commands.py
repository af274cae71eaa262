"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import allocator
from allocator.cli import terminal
from allocator.errors import AllocatorError, InputError, printable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_REPORTS = Path("reports")

StrategyFile = Annotated[Path, typer.Argument(metavar="STRATEGY", help="A strategy file in TOML.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write; by default a folder in reports/.")]
Data = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Use this file in place of the strategy's files and downloads. May be repeated."),
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Use this seed in place of the strategy's.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Cores to use; by default all. Results are the same.")]
Offline = Annotated[bool, typer.Option("--offline", help="Use cached downloads, however old.")]
DayFirst = Annotated[bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.")]
Decimal = Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark: . or ,")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="For text not in UTF-8, UTF-16 or Windows-1252.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="A workbook's sheet; by default the first with dates.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")]


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and no garbage; scanning them takes a tenth of a short run
    atexit.register(gc.freeze)  # nor need they be scanned on the way out
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a name that the terminal cannot show must not end the run
    try:
        app(prog_name="allocator")
    except (AllocatorError, OSError, MemoryError) as error:
        print(
            f"Error: {'out of memory.' if isinstance(error, MemoryError) else printable(str(error))}", file=sys.stderr
        )
        sys.exit(2)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"allocator {allocator.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Backtests and asset allocation with neural forecasters, always beside their baselines."""


def _prepare_directory(out: Path | None, default_name: str, kind: str, source: Path | None = None) -> Path:
    """Return the output directory for results of this `kind` from `source`, validated before the work starts."""
    from allocator.folders import FILES, check_results_folder, select_default_directory
    from allocator.storage import check_writable

    directory = check_writable(out or select_default_directory(_REPORTS / default_name, FILES[kind], source))
    check_results_folder(directory, FILES[kind])
    return directory


def _adapt_suggestions(strategy: Path) -> AbstractContextManager[None]:
    from allocator.pipeline.suggestions import adapt_suggestions

    return adapt_suggestions(strategy)


def _write_run(label: str, folder: Path, work: Callable[..., Any], **options: Any) -> None:
    with terminal.progress_bar(label) as progress:
        result = work(**options, progress=progress)
        result.save(folder)
    terminal.show_page(result.page, result.notes, folder / "report.html")


@app.command()
def demo(out: Out = None, seed: Seed = None, jobs: Jobs = None) -> None:
    """Backtest US equities, bonds and bills since 1960, offline."""
    from allocator.pipeline.run import demo

    directory = _prepare_directory(out, "demo", "run", Path(allocator.__file__).with_name("demo.toml"))
    _write_run("Training", directory, demo, seed=seed, jobs=jobs)


@app.command()
def init(
    sources: Annotated[
        list[str], typer.Argument(metavar="FILE_OR_SYMBOL...", help="Files, Yahoo symbols or FRED:IDs.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("strategy.toml"),
    role: Annotated[str | None, typer.Option("--as", metavar="KIND", help="price, returns or yield.")] = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Write a commented strategy file that runs."""
    from allocator.data.settings import ReadSettings
    from allocator.pipeline.drafting import format_run_command, init

    reading = ReadSettings(day_first=day_first, decimal=decimal, encoding=encoding, sheet=sheet)
    draft = init(sources, out, role, reading)
    terminal.show_roles(draft.assets, draft.cash)
    terminal.show_notes(draft.notes)
    terminal.say(f"Wrote {out}. Next: {format_run_command(out)}")


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, or a folder with a file per asset.")],
    csv: Annotated[bool, typer.Option("--csv", help="Print the table with ISO dates.")] = False,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Show how a file is read, with its gaps and jumps."""
    from allocator.data.inspection import describe
    from allocator.storage import csv_text

    table = allocator.read_table(file, day_first=day_first, decimal=decimal, encoding=encoding, sheet=sheet)  # type: ignore[arg-type]
    if csv:
        sys.stdout.buffer.write(csv_text(table).encode())
    else:
        terminal.show_columns(describe(table))
    terminal.show_notes(table.attrs.get("notes", ()), error=csv)


@app.command()
def fetch(strategy: StrategyFile) -> None:
    """Download a strategy's series into the cache."""
    from allocator.data.downloads.cache import cache_folder, fetch

    with _adapt_suggestions(strategy):
        wanted = {name: facts.download for name, facts in allocator.Strategy.from_file(strategy).series.items()}
    for name, download in wanted.items():
        if download:
            column = fetch(*download, "always").column
            dates = column.values.index
            terminal.say(f"{name}: {column.source}, {len(dates):,} rows, {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}")
    terminal.say(f"Cached in {cache_folder()}" if any(wanted.values()) else f"{strategy} has nothing to download.")


@app.command()
def run(
    strategy: StrategyFile,
    out: Out = None,
    data: Data = None,
    seed: Seed = None,
    jobs: Jobs = None,
    offline: Offline = False,
) -> None:
    """Backtest a strategy and write its report."""
    work = partial(allocator.run, strategy, data or None)
    directory = _prepare_directory(out, strategy.stem, "run", strategy)
    with _adapt_suggestions(strategy):
        _write_run("Running", directory, work, seed=seed, jobs=jobs, offline=offline)


@app.command()
def audit(
    strategy: StrategyFile,
    out: Out = None,
    shuffles: Annotated[
        int | None,
        typer.Option(metavar="N", help="How often to retrain on surrogate data; by default until decided, 99 at most."),
    ] = None,
    scheduler: Scheduler = None,
    data: Data = None,
    seed: Seed = None,
    jobs: Jobs = None,
    offline: Offline = False,
) -> None:
    """Backtest a strategy, and test it for luck and for look-ahead."""
    work = partial(allocator.audit, strategy, data or None, shuffles=shuffles, scheduler=scheduler)
    folder = _prepare_directory(out, f"{strategy.stem}-audit", "audit", strategy)
    with _adapt_suggestions(strategy):
        _write_run("Retraining", folder, work, seed=seed, jobs=jobs, offline=offline)


@app.command()
def sweep(
    strategy: StrategyFile,
    vary: Annotated[list[str], typer.Option(metavar="KEY=A,B", help="Such as forecast.horizon=3,6 or seed=0,1,2.")],
    more: Annotated[list[str] | None, typer.Argument(metavar="[KEY=A,B]...", help="More settings to vary.")] = None,
    out: Out = None,
    scheduler: Scheduler = None,
    data: Data = None,
    jobs: Jobs = None,
    offline: Offline = False,
) -> None:
    """Compare a grid of settings and seeds. Run it again to resume."""
    with terminal.progress_bar("Trials") as progress, _adapt_suggestions(strategy):
        from allocator.pipeline.sweep import parse_grid

        folder = _prepare_directory(out, f"{strategy.stem}-sweep", "sweep", strategy)
        grid = parse_grid([*vary, *(more or ())])
        where: dict[str, Any] = {"folder": folder, "scheduler": scheduler, "jobs": jobs}
        result = allocator.sweep(strategy, grid, data or None, **where, offline=offline, progress=progress)
        result.save(folder)
    resumed = [f"{result.resumed} of the trials were read back from {folder / 'trials'}."] if result.resumed else []
    terminal.show_page(result.page, resumed, folder / "sweep.html")


@app.command()
def compare(
    strategies: Annotated[list[Path], typer.Argument(metavar="STRATEGY...", help="Two or more strategy files.")],
    out: Out = None,
    data: Data = None,
    jobs: Jobs = None,
    offline: Offline = False,
) -> None:
    """Put strategies side by side, on the dates that all share."""
    folder = _prepare_directory(out, "compare", "compare")
    with terminal.progress_bar("Running") as progress:
        result = allocator.compare(strategies, data or None, jobs=jobs, offline=offline, progress=progress)
        result.save(folder)
    terminal.show_page(result.page, result.notes, folder / "compare.html")


@app.command()
def project(
    strategy: StrategyFile,
    years: Annotated[int, typer.Option(metavar="N", help="How far to look ahead.")],
    lower_by: Annotated[float, typer.Option(metavar="RATE", help="Take this off the yearly return; 0.02 is 2%.")] = 0,
    paths: Annotated[int, typer.Option(metavar="N", help="How many futures to draw.")] = 10_000,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="When it begins; by default today.")] = None,
    out: Out = None,
    data: Data = None,
    seed: Seed = None,
    jobs: Jobs = None,
    offline: Offline = False,
) -> None:
    """Will the money last? Follow a strategy's [account] through resampled returns."""
    folder = _prepare_directory(out, f"{strategy.stem}-projection", "projection", strategy)
    with terminal.progress_bar("Running") as progress, _adapt_suggestions(strategy):
        work = partial(allocator.project, strategy, data or None, seed=seed, jobs=jobs, offline=offline)
        result = work(years=years, lower_by=lower_by, paths=paths, start=start, progress=progress)
        result.save(folder)
    terminal.show_page(result.page, result.notes, folder / "projection.html")


@app.command()
def report(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of prices, returns or account values.")],
    prices: Annotated[str | None, typer.Option(metavar="COLUMN", help="A column of prices.")] = None,
    returns: Annotated[str | None, typer.Option(metavar="COLUMN", help="A column of returns.")] = None,
    values: Annotated[str | None, typer.Option(metavar="COLUMN", help="An account's values, flows included.")] = None,
    flows: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Its deposits, and negative withdrawals. May be repeated."),
    ] = None,
    withdrawals: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Its withdrawals, of either sign. May be repeated.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column that only looks like flows. May be repeated.")
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Another column: of returns beside returns, else of prices.")
    ] = None,
    unit: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the returns: fraction, percent, log or log_percent.")
    ] = None,
    missing_returns: Annotated[
        str, typer.Option(metavar="NAME", help="A long run of empty returns: error, or zero to accept it.")
    ] = "error",
    cash_rate: Annotated[float | None, typer.Option(metavar="RATE", help="What cash earns; 0.03 is 3% a year.")] = None,
    jumps: Annotated[
        list[str] | None, typer.Option(metavar="DATE", help="A date whose odd-looking price is real. May be repeated.")
    ] = None,
    out: Out = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Write the report for any prices or returns, or for a real account."""
    from allocator.data.settings import ReadSettings

    folder = _prepare_directory(out, file.stem, "report", file)
    reading = ReadSettings(day_first=day_first, decimal=decimal, encoding=encoding, sheet=sheet)
    columns: dict[str, Any] = {"prices": prices, "returns": returns, "benchmark": benchmark, "unit": unit}
    columns |= {"values": values, "flows": flows or (), "withdrawals": withdrawals, "ignore": ignore or ()}
    columns |= {"missing_returns": missing_returns}
    result = allocator.tearsheet(file, **columns, cash_rate=cash_rate, jumps=jumps or False, reading=reading)
    terminal.show_page(result.page, result.notes, result.save(folder) / "report.html")


def _by_account(meaning: str) -> Any:
    return typer.Option(metavar="[ACCOUNT=]AMOUNT", help=f"{meaning} Repeat it for several accounts.")


def _amounts(option: str, given: list[str] | None) -> float | dict[str, float] | None:
    amounts = {}
    for name, _, amount in (text.rpartition("=") for text in given or ()):
        try:
            amounts[name.strip()] = float(amount)
        except ValueError:
            raise InputError(f'{option} is "{amount}", but it must be a plain number such as 1500.50.') from None
    if len(amounts) < len(given or ()) or ("" in amounts and len(amounts) > 1):
        raise InputError(f'{option} stands twice. Give one amount, or one for each account as in {option} "IRA=500".')
    return amounts.get("", amounts or None)


def _save_to_unused_directory(save: Callable[[Path], Path], preferred: Path) -> Path:
    """Save to `preferred`, or else to the first of preferred-2, preferred-3 and so on that holds no other files."""
    from allocator.folders import DirectoryInUseError, generate_numbered_paths, is_directory_unused

    unused_directories = filter(is_directory_unused, generate_numbered_paths(preferred))
    while True:
        with suppress(DirectoryInUseError):  # a concurrent command has taken the directory since it was checked
            return save(next(unused_directories))


@app.command()
def rebalance(
    strategy: StrategyFile,
    holdings: Annotated[
        list[Path], typer.Option(metavar="FILE", help="symbol,quantity rows, or a broker's export. May be repeated.")
    ],
    cash: Annotated[list[str] | None, _by_account("The cash balance, in place of the file's.")] = None,
    deposit: Annotated[list[str] | None, _by_account("Money to add to that balance.")] = None,
    withdraw: Annotated[list[str] | None, _by_account("Money to raise and take out.")] = None,
    buy_only: Annotated[bool, typer.Option("--buy-only", help="Sell nothing.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="DATE", help="Decide on a past date, on what was known then.")
    ] = None,
    out: Out = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier orders in --out.")] = False,
    data: Data = None,
    offline: Offline = False,
    decimal: Decimal = None,
    jobs: Jobs = None,
) -> None:
    """Write orders from your holdings to the target weights. No broker is contacted."""
    from allocator.folders import FILES, check_results_folder
    from allocator.storage import check_writable

    with terminal.progress_bar("Deciding") as progress, _adapt_suggestions(strategy):
        check_writable(out or _REPORTS / strategy.stem)
        if out:
            check_results_folder(out, FILES["orders"], overwrite_orders=overwrite)
        money: dict[str, Any] = {"cash": _amounts("--cash", cash), "buy_only": buy_only}
        money |= {"deposit": _amounts("--deposit", deposit) or 0.0, "withdraw": _amounts("--withdraw", withdraw) or 0.0}
        options: dict[str, Any] = {"as_of": as_of, "offline": offline, "decimal": decimal, "jobs": jobs}
        result = allocator.rebalance(strategy, holdings, data or None, **money, **options, progress=progress)
        default_directory = _REPORTS / strategy.stem / f"orders-{result.date:%Y-%m-%d}"
        folder = result.save(out, overwrite) if out else _save_to_unused_directory(result.save, default_directory)
    terminal.show_page(result.page, result.notes, folder / "orders.csv", every_table=True)
