"""One fit of an ensemble, from the data's units to forecasts in them. It needs neither torch nor scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from allocator.errors import InputError
from allocator.forecast import linear as ridge
from allocator.forecast import shrinkage
from allocator.forecast.cleaning import updates
from allocator.forecast.cleaning.eras import Treatment, excess_noise, treatment_for
from allocator.forecast.cleaning.kernel import Fused
from allocator.forecast.cleaning.mixing import train_mix
from allocator.forecast.cleaning.networks import Network, TanhNetwork
from allocator.forecast.cleaning.settings import CleaningSettings
from allocator.forecast.cleaning.state import Loop
from allocator.forecast.cleaning.training import Training
from allocator.forecast.folds import Folds, purged_folds
from allocator.forecast.scaling import Scaling
from allocator.forecast.threads import one_blas_thread

PREDICTED_AT_ONCE = 1024  # rows
_MEMBERS = 32


class Problem(NamedTuple):
    inputs: np.ndarray  # (rows, inputs)
    targets: np.ndarray  # (rows, outputs)
    times: np.ndarray
    horizon: int


class Parts(NamedTuple):
    """What stands between the networks and the data's units, as arrays or as tensors."""

    input_scaling: Any  # the four rows of a `Scaling`
    target_scaling: Any  # centre, scale, training mean and shrinkage weight
    line: Any  # the linear model's departure from that mean: its slopes on the scaled inputs, and its intercept

    def scaled(self, x: Any) -> Any:
        center, scale, low, high = self.input_scaling
        return (x.clip(low, high) - center) / scale

    def forecasts(self, x: Any, networks: Callable[[Any], Any], positive: bool) -> Any:
        """(members, rows, outputs)."""
        scaled, (center, scale, mean, weight) = self.scaled(x), self.target_scaling
        outputs = updates.positive(networks(scaled)) if positive else networks(scaled)
        simpler = scaled @ self.line[:-1] + self.line[-1]
        return mean + weight * (center + scale * outputs - mean) + (1 - weight) * simpler


@dataclass(frozen=True)
class FittedNetworks:
    """`CleaningForecaster` explains the fields that end in an underscore."""

    network: Network
    weights: np.ndarray
    parts: Parts
    is_positive: bool
    held_out_: np.ndarray
    shrinkage_: np.ndarray
    corrections_: np.ndarray
    excess_noise_: np.ndarray
    treated_share_: float
    noise_levels_: np.ndarray
    compiled_: bool
    epochs_: int
    history_: np.ndarray

    def predict_members(self, x: np.ndarray) -> np.ndarray:
        """(members, rows), of the first output."""
        networks = partial(self.network.forward, self.weights.astype(float, order="F"), xp=np)
        blocks = np.split(x, range(PREDICTED_AT_ONCE, len(x), PREDICTED_AT_ONCE))
        return np.hstack([self.parts.forecasts(block, networks, self.is_positive)[..., 0] for block in blocks])

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.predict_members(x).mean(axis=0)


def fit_networks(
    problem: Problem,
    settings: CleaningSettings,
    random_state: Any,
    jobs: int | None,
    network: Network | None = None,
    loop: Loop | None = None,
    shrink: bool = False,
    linear: bool = False,
) -> FittedNetworks:
    """By default the built-in network, on the kernel."""
    inputs, targets, times, horizon = problem
    if network is None or loop is None:
        network = TanhNetwork(inputs.shape[1], settings.hidden, targets.shape[1])
        loop = Fused(network, network.program())
    input_scaling, target_scaling = Scaling.fit(inputs), _target_scaling(targets, settings)
    data, complete = (input_scaling.apply(inputs), target_scaling.apply(targets)), settings.completed()
    folds = purged_folds(times, horizon, settings.folds) if settings.folds else None
    excess = excess_noise(data[0]) if settings.follows_eras and (np.diff(times) >= 0).all() else None
    treatment = None if excess is None else treatment_for(data[0], excess)

    def train(members: int, random: np.random.Generator, own: Treatment | None) -> Training:
        return Training(network, loop, members, data, folds, complete, random, own).run()

    overlap = shrinkage.dependent_times(times, horizon)
    mix = train_mix(train, settings.members or _MEMBERS, treatment, overlap, random_state, jobs)
    forecasts = target_scaling.center + target_scaling.scale * mix.mean(Training.held_out_forecasts)
    held_out = np.stack([forecasts, folds.training_means(targets) if folds else forecasts])
    weights, line = np.ones(network.outputs), np.zeros((network.inputs + 1, network.outputs))
    if shrink and folds:
        with one_blas_thread():
            weights, line = _shrinkage(problem, mix.leading, held_out, folds, linear and settings.loss == "squared")
    # A constant target has nothing to learn, and its forecast is that constant.
    varies = target_scaling.high > target_scaling.low
    center, scale = np.where(varies, target_scaling.center, target_scaling.low), target_scaling.scale * varies
    return FittedNetworks(
        network,
        mix.weights,
        Parts(np.stack(input_scaling), np.stack([center, scale, targets.mean(axis=0), weights]), line),
        is_positive=settings.loss == "qlike",
        held_out_=held_out,
        shrinkage_=weights,
        corrections_=mix.mean(Training.mean_corrections) * input_scaling.scale,
        excess_noise_=np.zeros(inputs.shape) if excess is None else excess * input_scaling.scale**2,
        treated_share_=mix.treated_share,
        noise_levels_=mix.mean(lambda group: group.noise_size().mean(axis=1)) * input_scaling.scale,
        compiled_=isinstance(loop, Fused),
        epochs_=mix.leading.epoch,
        history_=np.array(mix.leading.history).reshape(-1, 2),
    )


def _target_scaling(targets: np.ndarray, settings: CleaningSettings) -> Scaling:
    if settings.loss == "squared":
        return Scaling.fit(targets)
    low, high = targets.min(axis=0), targets.max(axis=0)
    if low.min() < 0:
        raise InputError(f'y has {low.min():g}, but with loss = "qlike" no target may be negative.')
    return Scaling(np.zeros_like(low), np.where(high > 0, targets.mean(axis=0), 1.0), low, high)


def _shrinkage(
    problem: Problem, group: Training, held_out: np.ndarray, folds: Folds, linear: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The weights on the networks, and the linear model's departure from the mean."""
    inputs, importance = group.judged.astype(float), group.patterns.importance.astype(float)
    _, targets, times, horizon = problem
    weights, line = np.ones(targets.shape[1]), np.zeros((inputs.shape[1] + 1, targets.shape[1]))
    rows_a_time = len(times) / len(np.unique(times))
    dependent = ridge.dependent_rows(inputs, rows_a_time * shrinkage.dependent_times(times, horizon))
    for output, values in enumerate(targets.T):
        forecast, simpler = held_out[..., output]
        if linear and inputs.shape[1] <= ridge.MOST_INPUTS:
            simpler = ridge.held_out(inputs, values, importance, dependent, folds)
            line[:, output] = ridge.bayesian_ridge(inputs, values, importance, dependent)
            line[-1, output] -= values.mean()
        departure, surprise = np.sqrt(importance) * np.array([forecast - simpler, values - simpler])
        weights[output] = shrinkage.weight(shrinkage.slope(departure, surprise, times, horizon))
    return weights, line
