"""The verdict, and the tables that support it."""

import math
from collections.abc import Mapping, Sequence

from allocator.errors import listing
from allocator.evidence.assessment import Assessment, Lead, LuckTest
from allocator.evidence.bootstrap import Interval
from allocator.evidence.edge import MIN_SHARPE_LEAD
from allocator.evidence.surrogates import as_good
from allocator.report import charts
from allocator.report.blocks import Block, Section, Table, Verdict
from allocator.report.formats import LEVEL, MEASURES, TRACKS, apart, number, p_value, span

AUTOCORRELATION_HEADLINE = "No verdict: the returns follow one another too closely to tell skill from luck"

_PROSE = {"benchmark": "the benchmark", "buy_and_hold": "buy-and-hold", "equal_weights": "equal weights"}
_PROSE |= {track: f"the same rule on the {TRACKS[track].lower()}" for track in ("historical_mean", "prior")}
_TESTS = {
    "pesaran_timmermann": "Right direction, {prior} included (Pesaran-Timmermann)",
    "clark_west": "Adds to the {prior} (Clark-West)",
    "diebold_mariano": "Less error than the {prior} (Diebold-Mariano)",
}


def verdict(
    found: Assessment,
    sharpe: float,
    ruined: bool = False,
    luck: LuckTest | None = None,
    prior: str = "",
    benchmark: str = "",
) -> Verdict:
    """Plain words that claim no more than the intervals and tests do. The first baseline is the one to beat."""
    if found.leaks:
        return Verdict(
            "Do not trust these figures: the strategy looks ahead.", [leak.description for leak in found.leaks[:3]]
        )
    if ruined:
        return Verdict("Ruined: the strategy lost everything.")
    if not found.intervals:
        return Verdict("Too short a record to judge.")
    prose = _prose(benchmark)
    rival, lead = "holding cash", Lead(sharpe, found.intervals["sharpe_ratio"])
    reason = f"The Sharpe ratio is {number(sharpe)}"
    if found.doubted is not None:
        reason = f"With cash earning nothing, the Sharpe ratio is {number(sharpe)}"
    if found.comparisons:
        name, lead = next(iter(found.comparisons.items()))
        rival = prose.get(name, name)
        reason += f"; its lead over {rival} is {number(lead.sharpe_gain)}"
    (low, high), side = lead.interval, judge_lead(lead.sharpe_gain, lead.interval)
    reasons = [f"{reason}, with a 95% interval from {number(low)} to {number(high)}."]
    headline = _headline(found, rival, side, luck, prior)
    if standing(low, high) and not side:
        headline = f"Tied with {rival}: the difference is too small to matter"
    if lead.is_baseline_ruined:
        headline, reasons = f"Better than {rival}, which lost everything", [f"{reason}."]
    elif math.isnan(sharpe):
        reasons = ["The returns over cash never varied, so there is no Sharpe ratio."]
    elif found.comparisons and max(abs(low), abs(high)) <= 1e-9:
        reasons = [f"It took the same positions as {rival} throughout, for a Sharpe ratio of {number(sharpe)}."]
    elif math.isnan(low):
        headline, reasons = AUTOCORRELATION_HEADLINE, [f"{reason}, but a confidence interval cannot be estimated."]
    if not lead.is_baseline_ruined and depends_on_cash_rate(lead.sharpe_gain, lead.interval, found.doubted):
        headline = "No verdict: it depends on what cash earned"
        reasons.append(
            "No cash rate is given, and a plausible one could overturn the result. Give the real one: as [cash] in a "
            "strategy, or with --cash-rate in a report."
        )

    p = found.p_values.get("clark_west", math.nan)
    if found.likely_averages and (low > 1e-9 or p <= LEVEL):
        reason = f"The returns of {listing(found.likely_averages)} follow the one before, as those of averages do, "
        reason += 'which looks like skill but cannot be traded. Set sampling to "average" or "end" under [series].'
        return Verdict("No verdict: the prices may be period averages.", [reason])
    if math.isfinite(p) and not (found.doubted and math.isnan(found.doubted[0])):  # or they may forecast the rate
        shows = "carry some information" if p <= LEVEL else "show no skill"
        reasons.append(f"The forecasts {shows} beyond the {prior} ({_p(p)}).")
    if luck is not None:
        matched = as_good(luck.gain, luck.by_luck).sum()
        reasons.append(
            f"On data with nothing to predict, {matched} of {len(luck.by_luck)} reruns gained at least as much over "
            f"{prose[luck.baseline]} ({_p(luck.p_value)})."
            + (" More reruns could not have ruled out luck." if luck.stopped_early else "")
        )
        reasons.append(
            "Reruns with the future cut off gave the same decisions. That test cannot see what is out of its reach: "
            f"{'; '.join(found.out_of_reach)}."
        )
    return Verdict(f"{headline}.", reasons)


def withheld_for_cash(reasons: Sequence[str]) -> Verdict:
    """For strategies without `[cash]`, where a plausible rate would change the verdict."""
    doubt = "No cash rate is given, and a plausible one could overturn the result. Give the real one as [cash]."
    return Verdict("No verdict: it depends on what cash earned.", [*reasons, doubt])


def rival_name(track: str, benchmark: str) -> str:
    return _prose(benchmark)[track]


def _prose(benchmark: str) -> dict[str, str]:
    return _PROSE | ({"benchmark": benchmark} if benchmark else {})


def standing(low: float, high: float) -> int:
    """1 if the interval lies above 0, and -1 if below."""
    return int(low > 1e-9) - int(high < -1e-9)


def judge_lead(lead: float, interval: Interval) -> int:
    """Return 1 or -1 if a `lead` in Sharpe ratio is both statistically significant and large enough to matter."""
    return standing(*interval) if abs(lead) >= MIN_SHARPE_LEAD else 0


def depends_on_cash_rate(lead: float, interval: Interval, high_rate_interval: Interval | None) -> bool:
    """Return whether the missing cash rate is what prevents a verdict on `lead`.

    `high_rate_interval` is None if a rate is given, and NaN if the returns may be little else than the cash rate.
    """
    if high_rate_interval is None:
        return False
    if math.isnan(interval[0]):
        return math.isnan(high_rate_interval[0])
    return judge_lead(sum(high_rate_interval) / 2, high_rate_interval) != judge_lead(lead, interval)


def _headline(found: Assessment, rival: str, side: int, luck: LuckTest | None, prior: str) -> str:
    if side <= 0:
        return f"Worse than {rival} for the risk taken" if side else f"Not distinguishable from {rival}"
    headline, mean = f"Better than {rival} for the risk taken", found.comparisons.get(prior.replace(" ", "_"))
    if luck is not None and luck.p_value > LEVEL:
        return f"{headline}, but luck could explain the gain"
    if luck is None and mean is not None and judge_lead(mean.sharpe_gain, mean.interval) <= 0:
        relation = "worse than" if judge_lead(mean.sharpe_gain, mean.interval) else "not distinguishable from"
        return f"{headline}, but {relation} using the {prior}"
    return headline


def _p(value: float) -> str:
    return f"p {p_value(value)}" if value < 0.001 else f"p = {p_value(value)}"


def evidence_section(found: Assessment, luck: LuckTest | None = None, prior: str = "", benchmark: str = "") -> Section:
    blocks: list[Block] = []
    if found.comparisons:
        header, caption = ["Over", "Lead", "95% interval"], "Intervals are from a block bootstrap."
        if found.comparisons.keys() & _PROSE.keys():
            header.append("Gone at a cost of")
            caption += " The cost is per trade, with the trades unchanged."
        rows = []
        for name, lead in found.comparisons.items():
            row = [
                TRACKS.get(name, name),
                number(lead.sharpe_gain),
                span(number, lead.interval),
                _cost(lead.break_even_bps),
            ]
            rows.append(row[: len(header)])
        blocks.append(Table("Lead in Sharpe ratio", header, rows, caption))
    if found.p_values:
        rows = [[_TESTS[test].format(prior=prior), p_value(p)] for test, p in found.p_values.items()]
        caption = "One-sided, allowing for overlapping horizons. A dash: the forecasts never differed enough to test."
        blocks.append(Table("Tests of the forecasts", ["", "p-value"], rows, caption))
    if found.members:
        blocks.append(_members(found.members))
    if luck is not None:
        labels = "Gain in Sharpe ratio", "With nothing to predict", "On the real data"
        rival = _prose(benchmark)[luck.baseline]
        caption = f"The whole pipeline was retrained {len(luck.by_luck)} times. The gain is over {rival}."
        blocks.append(charts.histogram("The luck test", list(luck.by_luck), luck.gain, labels, caption))
    return Section("Skill or luck", blocks)


def _cost(bps: float) -> str:
    return "no lead" if math.isnan(bps) else "> 1,000 bp" if math.isinf(bps) else f"{number(bps, 0)} bp"


def _members(members: Mapping[str, Sequence[float]]) -> Table:
    rows = [[MEASURES[key].label, *apart(MEASURES[key].show, values)] for key, values in members.items()]
    caption = "How much a lucky seed alone can change."
    return Table("Single networks of the ensemble", ["", "Worst", "Median", "Best"], rows, caption)
