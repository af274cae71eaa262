"""The page of a sweep."""

import math

import numpy as np
import pandas as pd

from allocator.errors import counted, listing
from allocator.evidence.edge import MIN_SHARPE_LEAD, sharpe_gain
from allocator.evidence.ranking import Ranking
from allocator.report import performance
from allocator.report.blocks import Block, Cell, Page, Section, Table, Verdict
from allocator.report.evidence import withheld_for_cash
from allocator.report.formats import LEVEL, apart, money, number, p_value, percent

_MOST_ROWS = 100


def sweep_page(name: str, result: Ranking) -> Page:
    ranking, dates, rival = result.ranking, result.returns.index, result.rival
    keys = [key for key in ranking.columns[: ranking.columns.get_loc("sharpe_ratio")] if key != "seed"]
    best, worst, top = ranking.index[0], ranking.index[-1], ranking.head(_MOST_ROWS)
    labels = {
        place: ", ".join(f"{key} = {ranking.at[place, key]}" for key in keys) or "As given" for place in top.index
    }
    baseline, sharpe = f"Baseline: {rival.name}", result.benchmark_metrics["sharpe_ratio"]
    *ratios, its_ratio = apart(number, [*top["sharpe_ratio"], sharpe])
    rows: list[list[str | Cell]] = []
    for ratio, (place, row) in zip(ratios, top.iterrows(), strict=True):
        seeds = f"{number(row.lowest)} to {number(row.highest)}" if len(result.trials) > len(ranking) else ""
        rows.append([labels[place], Cell(ratio, seeds), percent(row.annualized_return), percent(row.max_drawdown)])
        if "final_value" in top:
            rows[-1].append("nothing left" if row.final_value == 0 else money(row.final_value))
    ahead = int((ranking["sharpe_ratio"] > np.nan_to_num(sharpe) + 1e-9).sum())
    its_measures = (percent(result.benchmark_metrics[key]) for key in ("annualized_return", "max_drawdown"))
    header = ["", "Sharpe ratio", "Return", "Drawdown", *(["Final value"] if "final_value" in top else [])]
    rows.insert(ahead, [baseline, its_ratio, *its_measures, *[""] * (len(header) - 4)])
    caption = f"Each setting's median seed; sweep.csv has every trial. The baseline holds: {rival.holds}"

    tests = [
        [f"No setting beats {rival.name} (SPA), p-value", p_value(result.spa_p_value)],
        ["Probability of backtest overfitting", percent(result.overfitting_probability, 0)],
        ["Deflated Sharpe ratio of the best", percent(ranking["deflated_sharpe"].iloc[0])],
    ]
    meaning = (
        "The first decides the verdict. The second is how often the best setting on half of the dates was below the "
        "median on the other half: it says whether the order can be trusted. The third is the probability that the "
        "best one beats cash, which is no sign that it beats anything else."
    )
    shown = {"Best setting": result.returns[best], baseline: result.benchmark, "Worst setting": result.returns[worst]}
    blocks: list[Block] = [
        Table("Settings, the best first", header, rows, caption, wide=True),
        performance.growth(performance.wealth_of(shown)),
        Table("Allowing for the search", (), tests, meaning),
    ]
    subtitle = f"{len(result.trials):,} trials, compared from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}"
    tested = (
        f"This sweep backtests {counted(len(ranking), 'variant')} of the strategy on the same dates, and ranks them by "
        f"Sharpe ratio: the return over cash for each unit of risk. They are measured against {rival.name}."
    )
    verdict = _verdict(result, labels[best], ahead)
    if ineffective_keys := _find_ineffective_keys(result.trials):
        verdict = verdict._replace(
            reasons=[*verdict.reasons, f"Varying {listing(ineffective_keys)} changed no result."]
        )
    return Page(name, subtitle, verdict, [Section("", blocks)], tested)


def _find_ineffective_keys(trials: pd.DataFrame) -> list[str]:
    """Return the varied keys whose values all give the same results, whatever the other keys are."""
    keys = list(trials.columns[: trials.columns.get_loc("sharpe_ratio")])
    results = [column for column in trials if column not in keys]

    def is_ineffective(key: str) -> bool:
        others = [other for other in keys if other != key]
        combination_count = len(trials[others].drop_duplicates()) if others else 1
        return trials[key].nunique() > 1 and len(trials[others + results].drop_duplicates()) == combination_count

    return list(filter(is_ineffective, keys))


def _verdict(result: Ranking, best: str, ahead: int) -> Verdict:
    """First whether anything beats the baseline, and only then whether the order of the settings means anything."""
    if result.leaks:
        return Verdict("Do not trust these figures: the best setting looks ahead.", result.leaks[:3])
    rival, count, wins = result.rival.name, len(result.ranking), result.spa_p_value <= LEVEL
    lead = sharpe_gain(result.ranking["sharpe_ratio"].iloc[0], result.benchmark_sharpe)
    reasons = [f"The best setting is: {best}.", f"{ahead:,} of {count:,} have a higher Sharpe ratio than {rival}."]
    if result.doubted_p_value is not None and (result.doubted_p_value <= LEVEL) != wins:
        return withheld_for_cash(reasons)
    chance = f"(SPA test, p-value {p_value(result.spa_p_value)})"
    if not wins:
        reasons[1] += f" Luck could explain that {chance}." if ahead else ""
        return Verdict(f"No setting is shown to beat {rival}, allowing for all {count:,} tried.", reasons)
    if lead < MIN_SHARPE_LEAD:
        return Verdict(f"The best setting is tied with {rival}: the difference is too small to matter.", reasons)
    reasons[1] += f" The lead is more than luck would give {chance}."
    if math.isfinite(result.overfitting_probability) and result.overfitting_probability >= 0.25:
        share = percent(result.overfitting_probability, 0)
        reasons.append(f"The best on one half of the dates was below the median on the other {share} of the time.")
        return Verdict(f"The idea beats {rival}, but which setting is best may be luck.", reasons)
    return Verdict(f"The best setting beats {rival}, allowing for all {count:,} tried.", reasons)
