"""The parts of a report on the forecasts and on what the model learned."""

import numpy as np
import pandas as pd

from allocator import metrics
from allocator.forecast.fitted import FittedModel
from allocator.forecast.forecasts import Forecasts
from allocator.report import charts
from allocator.report.blocks import Block, Cell, Section, Table
from allocator.report.formats import fine_percent, number, percent
from allocator.report.words import input_in_words
from allocator.simulation.plan import Plan

_MOST_MODELS = 4


def forecast_sections(forecasts: Forecasts, prior: str, plan: Plan) -> list[Section]:
    blocks: list[Block] = []
    known, shrinkage = (forecasts.values + forecasts.outcomes).notna().to_numpy(), forecasts.shrinkage
    if known.sum() > 1:
        x, y = forecasts.values.to_numpy()[known], forecasts.outcomes.to_numpy()[known]
        caption = "Returns over the horizon, all assets together. Skill shows as a rising line."
        blocks.append(charts.scatter("Forecasts against outcomes", x, y, ("Forecast", "Outcome"), caption))
    if forecasts.models and shrinkage.max().max() > 0 and len(shrinkage) > 1:
        weights = shrinkage if shrinkage.shape[1] <= 4 else shrinkage.mean(axis=1).to_frame("Mean over assets")
        caption = f"The rest of each forecast is the {prior}. Skill on unseen rows earns the weight."
        blocks.append(charts.lines("Weight on the model", weights, "share", caption))
    learned: list[Block] = []
    for group, model in list(forecasts.models.items())[:_MOST_MODELS]:
        learned += _learned(f": {group}" if len(forecasts.models) > 1 else "", model, plan)
    return [
        Section("Forecasts", [*blocks, quality_table(forecasts, prior)]),
        Section("What the model learned", learned),
    ]


def quality_table(forecasts: Forecasts, prior: str) -> Table:
    rows = []
    whole = [frame.to_numpy().T for frame in (forecasts.values, forecasts.outcomes, forecasts.baseline)]
    latest = [frame.iloc[-1].to_numpy() for frame in (forecasts.values, forecasts.spread, forecasts.shrinkage)]
    for name, forecast, outcome, mean, last, deviation, weight in zip(forecasts.values, *whole, *latest, strict=True):
        hits = percent(metrics.hit_rate(forecast, outcome)), percent(metrics.hit_rate(mean, outcome))
        sizes = map(fine_percent, (metrics.out_of_sample_r2(forecast, outcome, mean), last, deviation))
        rows.append([str(name), *hits, *sizes, percent(weight, 0)])
    header = ["", "Hit rate", f"{prior.capitalize()}'s hit rate", "R²", "Latest forecast", "Spread", "Model weight"]
    caption = f"R² is against the {prior}. Spread is the standard deviation over the ensemble's members."
    return Table("Forecast quality by asset", header, rows, caption, wide=True, folded=len(rows) > 12)


def _learned(group: str, model: FittedModel, plan: Plan) -> list[Block]:
    top, corrections = model.inputs.nlargest(8, "relevance"), model.corrections
    columns = {"Relevance": top.relevance.map(percent), "Effect": top.effect.map(lambda value: number(value, 3))}
    caption = (
        "An effect is how far the latest model's unshrunk forecast moves when the input rises by one standard "
        "deviation, in the asset's own. Relevance is the input's share of all such moves."
    )
    if corrections is not None:
        columns["Noise"] = top.noise_level.map(lambda value: number(value, 3))
    if share := model.treated_share:
        columns["Extra variance of old rows"] = top.oldest_excess.map(number)
        caption += f" {share:.0%} of the networks make up for the old rows' extra variance with cleaning or noise."
    rows = [[input_in_words(str(name), plan), *row] for name, row in pd.DataFrame(columns).iterrows()]
    relevant = Table(f"Inputs that matter{group}", ["", *columns], rows, caption)
    if corrections is None or not (size := np.sqrt((corrections**2).sum(axis=1)).nlargest(8)).any():
        return [relevant]
    dates: list[list[str | Cell]] = [
        [Cell(f"{date:%Y-%m-%d}", input_in_words(str(corrections.loc[date].idxmax()), plan)), number(value, 3)]
        for date, value in size.items()
    ]
    caption = (
        "Where cleaning moved the inputs furthest, in standard deviations: the dates that fit the model least. Under "
        "each is the input that moved most."
    )
    return [relevant, Table(f"Dates corrected most{group}", ["", "Size"], dates, caption)]
