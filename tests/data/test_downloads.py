"""yfinance's real code on a fake transport, and FRED on a loopback server."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlparse

import numpy as np
import pandas as pd
import pytest
import requests
import yfinance
from pytest import approx
from urllib3.exceptions import MaxRetryError

import allocator
from allocator.data.downloads import cache, fred, yahoo
from allocator.errors import DownloadError, InputError
from tests.worlds import walk


def chart(
    closes, adjusted=None, currency="USD", zone="America/New_York", start="2024-06-03", events=None, closes_in=-9
):
    opens = pd.bdate_range(start, periods=len(closes), tz=zone) + pd.Timedelta(hours=9, minutes=30)
    end = int(pd.Timestamp.now("UTC").timestamp()) + closes_in
    session = {"timezone": "X", "start": end - 3600, "end": end, "gmtoffset": 0}
    meta = {
        "currency": currency,
        "instrumentType": "ETF",
        "exchangeTimezoneName": zone,
        "priceHint": 2,
        "validRanges": ["1d", "max"],
        "currentTradingPeriod": dict.fromkeys(("pre", "regular", "post"), session),
    }
    quote = {name: list(closes) for name in ("open", "high", "low", "close")} | {"volume": [1] * len(closes)}
    stamps = [int(day.timestamp()) for day in opens]
    result = {
        "meta": meta,
        "timestamp": stamps,
        "indicators": {"quote": [quote], "adjclose": [{"adjclose": list(adjusted or closes)}]},
    }
    if events:
        result["events"] = {kind: {"0": {"date": stamps[row], **event}} for kind, (row, event) in events.items()}
    return {"chart": {"result": [result], "error": None}}


class FakeYahoo(requests.adapters.BaseAdapter):
    def __init__(self):
        self.charts, self.failures, self.requests, self.sorry = {}, [], 0, b"<html>Sorry</html>"

    def send(self, request, **_):
        reply, path = requests.Response(), urlparse(request.url).path
        reply.url, reply.request, reply.status_code, reply._content = request.url, request, 200, b"crumb"
        if "/finance/" in path:
            self.requests += 1
            unknown = {"chart": {"result": None, "error": {"code": "Not Found", "description": "No data found"}}}
            found = self.charts.get(unquote(path.rsplit("/", 1)[1]))
            reply.status_code, reply._content = (200 if found else 404), json.dumps(found or unknown).encode()
            if self.failures:
                reply.status_code, reply._content = self.failures.pop(0), self.sorry
        return reply

    def close(self):
        pass


@pytest.fixture
def waits(monkeypatch):
    slept = []
    for service in (yahoo, fred):
        monkeypatch.setattr(service.download.retry, "sleep", slept.append)
    return slept


@pytest.fixture
def fake(monkeypatch, tmp_path_factory, waits):
    yfinance.set_tz_cache_location(str(tmp_path_factory.mktemp("zones")))
    session, adapter = requests.Session(), FakeYahoo()
    session.mount("https://", adapter)
    session.mount("http://", adapter)
    monkeypatch.setattr(yahoo, "session", session)
    return adapter


@pytest.fixture
def replies(monkeypatch, waits):
    """By series: the (status, text) replies that the stand-in for FRED has yet to give."""
    queue = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = (queue.get(parse_qs(urlparse(self.path).query)["id"][0]) or [(404, "")]).pop(0)
            if status == "reset":
                return
            is_incomplete = status in ("stall", "cut")
            self.send_response(200 if is_incomplete else status)
            self.send_header("Content-Length", str(len(text.encode()) + is_incomplete))
            self.end_headers()
            self.wfile.write(text.encode())
            if status == "stall":
                self.rfile.read()  # until the client disconnects

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(fred, "URL", f"http://127.0.0.1:{server.server_port}/graph/fredgraph.csv")
        yield queue
        server.shutdown()


def test_a_dividend_is_no_loss_and_the_raw_close_is_kept(fake):
    fake.charts["A"] = chart([100, 99], [99, 99], events={"dividends": (1, {"amount": 1})})
    column = cache.fetch("yahoo", "a").column
    assert (list(column.values), list(column.closes), column.currency) == ([99, 99], [100, 99], "USD")
    assert yfinance.config.debug.hide_exceptions


def test_later_splits_are_undone_in_the_raw_close(fake):
    fake.charts["A"] = chart(
        [25, 26, 27], events={"splits": (1, {"numerator": 4, "denominator": 1, "splitRatio": "4:1"})}
    )
    assert list(cache.fetch("yahoo", "A").column.closes) == [100, 26, 27]


def test_volumes_are_the_shares_of_their_day(fake):
    split = {"splits": (2, {"numerator": 4, "denominator": 1, "splitRatio": "4:1"})}
    fake.charts["A"] = chart([25, 25, 25], events=split)
    column = cache.fetch("yahoo", "A").column
    assert (column.volumes * column.closes).tolist() == [25, 25, 25] and column.volumes.iloc[0] == 0.25


@pytest.mark.parametrize(("currency", "price"), [("GBp", 75), ("GBP", 7500)])
def test_london_keeps_its_dates_and_pence_become_pounds(fake, currency, price):
    fake.charts["A.L"] = chart([7500, None], currency=currency, zone="Europe/London")
    column = cache.fetch("yahoo", "A.L").column
    assert column.closes.to_dict() == {pd.Timestamp("2024-06-03"): approx(price)} and column.currency == "GBP"


@pytest.mark.parametrize(("closes_in", "rows"), [(600, 2), (-600, 3)])
def test_todays_bar_counts_once_the_session_is_over(fake, closes_in, rows):
    zone = f"Etc/GMT{pd.Timestamp.now('UTC').hour - 12:+d}"  # where it is noon
    reply = fake.charts["A"] = chart([1, 2, 3], zone=zone, closes_in=closes_in)
    reply["chart"]["result"][0]["timestamp"][-1] = int(pd.Timestamp.now("UTC").timestamp()) - 900
    assert len(cache.fetch("yahoo", "A").column.values) == rows


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_yahoo_is_tried_again_after_growing_waits(fake, waits, status):
    fake.charts["A"], fake.failures = chart([1, 2]), [status] * 4
    assert len(cache.fetch("yahoo", "A").column.values) == 2
    assert len(waits) >= 2 and waits == sorted(waits)


def test_one_failed_symbol_stops_the_run(fake, cli, tmp_path):
    fake.charts["A"] = chart([1, 2, 3])
    text = "[series]\nA.yahoo = 'A'\nB.yahoo = 'NOPE'\n[assets]\nA.price = 'A'\nB.price = 'B'"
    (tmp_path / "s.toml").write_text(text)
    done = cli("run", "s.toml")
    assert done.code == 2 and "NOPE" in done.err and "misspelt or delisted" in done.err


def test_the_cache_is_used_while_fresh_and_then_replaced_whole(fake, monkeypatch):
    fake.charts["A"] = chart([100, 100])
    cache.fetch("yahoo", "A")
    fake.charts["A"], asked = chart([100, 100, 99], [99, 99, 99]), fake.requests
    assert list(cache.fetch("yahoo", "A").column.values) == [100, 100] and fake.requests == asked
    monkeypatch.setattr(cache, "FRESH_FOR", pd.Timedelta(0))
    assert list(cache.fetch("yahoo", "A").column.values) == [99, 99, 99]


@pytest.mark.parametrize("reply", [None, chart([None] * 6), chart([1, 2])], ids=["unknown", "all null", "cut short"])
def test_a_failed_refresh_leaves_the_cache_whole(fake, reply):
    fake.charts["A"] = chart([1, 2, 3, 4, 5, 6])
    cache.fetch("yahoo", "A")
    fake.charts["A"] = reply
    with pytest.raises(DownloadError, match="--offline"):
        cache.fetch("yahoo", "A", "always")
    assert len(cache.fetch("yahoo", "A", "never").column.values) == 6


def test_from_tickers_in_two_currencies_to_a_report(fake, cli, tmp_path):
    prices = walk(800, "ABX", "B")
    for symbol, name, currency in (("SPY", "A", "USD"), ("ISF.L", "B", "GBp"), ("GBPUSD=X", "X", "USD")):
        fake.charts[symbol] = chart(prices[name], currency=currency, start="2020-01-01")
    assert cli("init", "spy", "ISF.L").code == 0
    assert "800 rows" in cli("fetch", "strategy.toml").out
    fake.charts.clear()
    done = cli("run", "strategy.toml", "--offline")
    assert done.code == 0 and "up to 0 hours old" in done.out and (tmp_path / "reports/strategy/report.html").exists()
    assert allocator.Strategy.from_file("strategy.toml").currencies["GBP"].in_base == "GBPUSD=X"


@pytest.mark.parametrize(("name", "rows"), [("AAPL_split_dividend", 49), ("MUV2.DE", 124)])
def test_recorded_replies(fake, shared, name, rows):
    fake.charts["A"] = json.loads((shared / "exports" / f"yahoo_chart_v8_{name}.json").read_text("utf-8"))
    column = cache.fetch("yahoo", "A").column
    assert rows - 2 <= len(column.values) <= rows and (column.values < column.closes).all()
    assert not column.notes


@pytest.mark.parametrize(("heading", "gap"), [("DATE", "."), ("observation_date", "")])
def test_fred_replies_old_and_new(replies, waits, heading, gap):
    replies["DGS10"] = [(429, ""), (500, ""), (200, f"{heading},DGS10\n2024-01-01,{gap}\n2024-01-02,0.00\n")]
    assert cache.fetch("fred", "dgs10").column.values.to_dict() == {pd.Timestamp("2024-01-02"): 0}
    assert len(waits) == 2


@pytest.mark.parametrize(
    ("queued", "message"),
    [([], "404"), ([(200, "<html>Error</html>")], "no rows"), ([(503, "")] * 9, "kept answering 503")],
)
def test_fred_failures_name_the_series(replies, queued, message):
    replies["X"] = queued
    with pytest.raises(DownloadError, match=f"X from FRED.*{message}"):
        cache.fetch("fred", "X")


def test_a_damaged_cache_is_fetched_again_or_named(replies):
    replies["X"] = [(200, "DATE,X\n2024-01-02,1\n")] * 2
    cache.fetch("fred", "X")
    (path,) = cache.cache_folder().rglob("*.parquet")
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="damaged"):
        cache.fetch("fred", "X", "never")
    assert list(cache.fetch("fred", "X").column.values) == [1]


def test_runs_at_once_each_see_a_whole_file(replies):
    replies["X"] = [(200, walk(500, "X", "B").to_csv())] * 13
    cache.fetch("fred", "X")
    with ThreadPoolExecutor(4) as pool:
        fetched = pool.map(lambda policy: cache.fetch("fred", "X", policy), ["always", "never", "never"] * 12)
        assert {len(download.column.values) for download in fetched} == {500}


def test_a_split_whose_first_bar_is_still_open_is_allowed_for(fake):
    zone = f"Etc/GMT{pd.Timestamp.now('UTC').hour - 12:+d}"  # where it is noon
    now = pd.Timestamp.now(zone)
    split = {"splits": (2, {"numerator": 4, "denominator": 1, "splitRatio": "4:1"})}
    reply = fake.charts["A"] = chart([103, 103.25, 103], zone=zone, closes_in=600, events=split)
    stamps = [int(now.timestamp()) - 900 - days * 86_400 for days in (2, 1, 0)]
    reply["chart"]["result"][0]["timestamp"], reply["chart"]["result"][0]["events"]["splits"]["0"]["date"] = (
        stamps,
        stamps[2],
    )
    half = {"series": {"A": {"yahoo": "A"}}, "assets": {"A": {"price": "A"}}, "portfolio": {"weights": {"A": 0.5}}}
    today = allocator.rebalance(half, {"A": 400}, cash=41_300, as_of=now.date())
    assert today.orders.empty and today.before.prices[0] == 103.25 and "split 4 for 1" in today.notes[-1]
    yesterday = allocator.rebalance(half, {"A": 100}, cash=41_300, as_of=(now - pd.Timedelta(days=1)).date())
    assert yesterday.orders.empty and yesterday.before.prices[0] == 413


def fund(counted):
    """A fund that gains 0.2% a row, and twice pays out a tenth as capital gains, which Yahoo counts once or twice."""
    paid = np.isin(np.arange(60), [20, 40]) * 0.1
    closes = 100 * np.cumprod(1.002 - paid + 0.001 * (-1) ** np.arange(60))
    steps = 1 - counted * paid
    reply = chart(closes, list(closes * np.cumprod(steps[::-1])[::-1] / steps))
    result = reply["chart"]["result"][0]
    result["meta"]["instrumentType"] = "MUTUALFUND"
    payments = {str(row): {"date": result["timestamp"][row], "amount": 0.1 * closes[row - 1]} for row in (20, 40)}
    result["events"] = {"capitalGains": payments} | ({"dividends": payments} if counted == 2 else {})
    return reply


@pytest.mark.parametrize("counted", [1, 2])
def test_a_funds_capital_gains_count_once(fake, counted):
    fake.charts["F"] = fund(counted)
    values = cache.fetch("yahoo", "F").column.values
    assert values.iloc[-1] / values.iloc[0] == approx(1.002**59, rel=0.002)


def test_capital_gains_are_corrected_as_by_yfinances_own_repair(fake):
    fake.charts["F"] = fund(2)
    repaired = yfinance.Ticker("F", session=yahoo.session).history(period="max", auto_adjust=False, repair=True)
    assert list(cache.fetch("yahoo", "F").column.values) == approx(list(repaired["Adj Close"]))


def test_fils_become_dinars(fake):
    fake.charts["A.KW"] = chart([750, 760], currency="KWF")
    column = cache.fetch("yahoo", "A.KW").column
    assert (list(column.closes), column.currency) == (approx([0.75, 0.76]), "KWD")


@pytest.mark.parametrize("count", [2, 4, 7])
@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, {"chart": {"result": None, "error": {"code": "Internal Server Error", "description": "Error"}}}),
        (401, {"finance": {"result": None, "error": {"code": "Unauthorized", "description": "Invalid Crumb"}}}),
    ],
)
def test_errors_in_json_pass_on_a_retry(fake, status, body, count):
    fake.charts["A"], fake.failures, fake.sorry = chart([1, 2]), [status] * count, json.dumps(body).encode()
    assert len(cache.fetch("yahoo", "A").column.values) == 2


def test_a_timeout_at_fred_is_tried_again_and_a_refusal_is_no_unknown_id(replies, waits, monkeypatch):
    replies["X"] = [(403, ""), (200, "DATE,X\n2024-01-02,1\n")]
    with pytest.raises(DownloadError, match="403.*refuses"):
        cache.fetch("fred", "X")
    get = requests.get

    def slow_at_first(*given, **options):
        if not waits:
            raise requests.ReadTimeout
        return get(*given, **options)

    monkeypatch.setattr(requests, "get", slow_at_first)
    assert list(cache.fetch("fred", "X").column.values) == [1]


@pytest.mark.parametrize("lost", [30, 400])
def test_the_cache_keeps_the_past_that_fred_drops(replies, lost):
    table = walk(520, "X", "B")
    replies["X"] = [(200, part.to_csv()) for part in (table[:500], table[lost:], 2 * table[lost + 1 :])]
    cache.fetch("fred", "X")
    assert list(cache.fetch("fred", "X", "always").column.values) == approx(list(table["X"]))
    with pytest.raises(DownloadError, match="cannot be joined"):
        cache.fetch("fred", "X", "always")


@pytest.mark.parametrize("fred_answers", [True, False])
def test_init_adds_a_bill_rate_to_tickers(fake, replies, cli, fred_answers):
    prices, rate = walk(800, "A", "B", start="2020-01-01"), np.log(walk(800, ["DGS3MO"], "B", start="2020-01-01"))
    fake.charts = {"SPY": chart(prices["A"], start="2020-01-01"), "^IRX": chart(rate["DGS3MO"], start="2020-01-01")}
    replies["DGS3MO"] = [(200, rate.to_csv())] if fred_answers else []
    assert cli("init", "SPY").code == 0 and cli("run", "strategy.toml").code == 0
    assert allocator.Strategy.from_file("strategy.toml").cash.rate == ("DGS3MO" if fred_answers else "^IRX")


def test_init_knows_yields_by_their_maturity(fake, replies, cli):
    rates = np.log(walk(100, ["TB3MS", "FEDFUNDS"], "MS"))
    replies |= {name: [(200, rates[[name]].to_csv())] for name in rates}
    fake.charts = {name: chart([4.0, 4.1, 4.2]) for name in ("^IRX", "^FVX", "^TYX")}
    cli("init", "^IRX", "^FVX", "^TYX", "--out", "yahoo.toml")
    written = allocator.Strategy.from_file("yahoo.toml")
    assert written.cash.rate == "^IRX" and [asset.maturity for asset in written.assets.values()] == [5, 30]
    cli("init", "FRED:FEDFUNDS", "FRED:TB3MS", "--out", "fred.toml")
    written = allocator.Strategy.from_file("fred.toml")
    assert written.cash.rate == "TB3MS" and written.assets["FEDFUNDS"].role == "rate"


def make_dividend_reply(listed_scale, applied_scale, seed=0):
    """Return a London reply for a stock that pays 2% every 20 rows, and its true growth."""
    growth = 1 + np.random.default_rng(seed).normal(0, 0.008, 240)
    paid = (np.arange(240) % 20 == 10) * 0.02
    closes = 1000 * np.cumprod(growth * (1 - paid))
    steps = 1 - applied_scale * paid
    reply = chart(closes, list(closes * np.cumprod(steps[::-1])[::-1] / steps), "GBp", "Europe/London")
    result = reply["chart"]["result"][0]
    amounts = {result["timestamp"][row]: listed_scale * paid[row] * closes[row - 1] for row in np.flatnonzero(paid)}
    result["events"] = {"dividends": {str(date): {"date": date, "amount": amount} for date, amount in amounts.items()}}
    return reply, growth[1:].prod()


@pytest.mark.parametrize(
    ("listed_scale", "applied_scale", "is_repaired"),
    [
        *((1, 1, False), (1, 0, True), (1, 0.01, True), (1, 2, True), (1, 100, True)),
        *((0.01, 1, False), (0.01, 0.01, True), (100, 1, False), (100, 0, True), (100, 100, True)),
    ],
)
def test_dividend_adjustments_are_repaired_to_what_was_paid(fake, listed_scale, applied_scale, is_repaired):
    fake.charts["A.L"], expected = make_dividend_reply(listed_scale, applied_scale)
    column = cache.fetch("yahoo", "A.L").column
    assert column.values.iloc[-1] / column.values.iloc[0] == approx(expected)
    assert any("corrected for 12 dividends" in note for note in column.notes) == is_repaired


def test_history_beyond_99_years_is_requested_and_then_kept(fake, monkeypatch):
    dates = pd.date_range("1920-01-31", periods=1260, freq="BME", tz="America/New_York")
    bars = pd.DataFrame({"Close": 10.0, "Adj Close": 8.0, "Volume": 1, "Stock Splits": 0.0}, dates)
    replies = [bars[60:-1], bars[:61], bars[61:].assign(**{"Adj Close": 4.0}), None]

    def get_history(self, **_):
        if (reply := replies.pop(0)) is None:
            raise yfinance.exceptions.YFException("the range is refused")
        return reply

    monkeypatch.setattr(yfinance.Ticker, "history", get_history)
    monkeypatch.setattr(yfinance.Ticker, "history_metadata", {"currency": "USD"})
    assert cache.fetch("yahoo", "OLD").column.values.tolist() == [8] * 1259
    column = cache.fetch("yahoo", "OLD", "always").column
    assert (column.values.tolist(), column.closes.tolist(), column.currency) == ([4] * 1260, [10] * 1260, "USD")


@pytest.mark.parametrize("failure", ["stall", "reset", "cut"])
def test_broken_fred_reply_is_retried(replies, waits, monkeypatch, failure):
    replies["X"] = [(failure, "DATE,X\n2024-01-02,1"), (200, "DATE,X\n2024-01-02,1.5\n")]
    monkeypatch.setattr(fred, "TIMEOUT", 0.2 if failure == "stall" else 30)
    monkeypatch.setattr(fred.download.retry, "sleep", lambda _: monkeypatch.setattr(fred, "TIMEOUT", 30))
    assert cache.fetch("fred", "X").column.values.tolist() == [1.5]


def test_failure_to_connect_is_not_retried(waits, monkeypatch):
    def fail(*_, **__):
        raise requests.ConnectionError(MaxRetryError(None, "/"))

    monkeypatch.setattr(requests, "get", fail)
    with pytest.raises(DownloadError, match="no answer"):
        cache.fetch("fred", "X")
    assert waits == []
