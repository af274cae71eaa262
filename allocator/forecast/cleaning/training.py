"""The training schedule for one group of members: phases, early stopping and the pruning loop."""

import math
from typing import NamedTuple, get_args

import numpy as np

from allocator.errors import TrainingError
from allocator.forecast.cleaning import pruning, updates
from allocator.forecast.cleaning.eras import Treatment
from allocator.forecast.cleaning.networks import Network
from allocator.forecast.cleaning.settings import CleaningSettings, Noise
from allocator.forecast.cleaning.state import Draws, Loop, Patterns, State, aligned, aligned_zeros
from allocator.forecast.cleaning.updates import Step
from allocator.forecast.folds import Folds

_CHECK_EVERY = 2000  # patterns between looks at the validation error, rounded to whole epochs
# Corrections at a rate of their own let the error creep down for long. After so many patterns, a smaller gain than
# this no longer prolongs training.
_LONG, _LEAST_GAIN = 40_000, 0.004
_PATIENCE = 25_000  # patterns without a better validation error that end a phase
_PRUNED_SHARE = 0.25  # of the remaining weights, in each round
_LEAST_ERROR = 0.1  # of the targets' variance; the weight on cleaning grows as the error falls, down to this
_NOISE_TABLE = 4096
_DIVERGED = 1e18  # the size of a weight


class Snapshot(NamedTuple):
    error: float  # on held-out rows; NaN without any
    epoch: int
    state: State


class Training:
    """Members that see the patterns in one order and stop together; each holds out its own fold."""

    def __init__(
        self,
        network: Network,
        loop: Loop,
        members: int,
        data: tuple[np.ndarray, np.ndarray],
        folds: Folds | None,
        settings: CleaningSettings,
        random: np.random.Generator,
        treatment: Treatment | None = None,
    ) -> None:
        inputs, targets = map(aligned, data)
        self.network, self.loop, self.settings, self.random = network, loop, settings, random
        self.rows, self.epoch, self.qlike = len(inputs), 0, settings.loss == "qlike"
        self.members = members = loop.group_size(members)
        weights = network.fresh_weights(members, random)

        active = np.ones((self.rows, members), dtype=bool)
        self.held_out = ~active
        if folds is not None:
            fold = -1 - np.arange(members) % folds.trains.shape[1]  # a lone member holds out the latest rows
            active, self.held_out = folds.trains[:, fold], folds.held_out[:, fold]
        ones = np.ones_like(inputs)
        self.patterns = Patterns(inputs, targets, aligned(active), aligned(ones[:, 0]), ones, ones)
        self.trained_rows, self.holders = active.sum(axis=0), self.held_out.sum(axis=1)
        self.observed, self.is_treated = inputs, treatment is not None
        self.judged = inputs if treatment is None else self._treat(treatment)
        # Each member's held-out rows, padded to one length with rows that do not count.
        checked = np.argsort(~self.held_out.T, axis=1, kind="stable")[:, : self.held_out.sum(axis=0).max()].T
        self.checked_inputs = aligned(self.judged[checked].transpose(0, 2, 1))
        self.checked_rows = np.where(np.take_along_axis(self.held_out, checked, axis=0), checked, self.rows).ravel()

        self.noise = get_args(Noise).index(self.settings.noise or "none")
        self.table = self._noise_table(inputs.shape[1], members)
        self.state = self._fresh_state(weights)
        self.history: list[tuple[int, float]] = []

    def _treat(self, treatment: Treatment) -> np.ndarray:
        """Train on rows that are made like the latest. Returns such rows to be judged on."""
        self.settings = self.settings.replace(cleaning=1.0, noise="gaussian", noise_level=1.0)
        self.patterns = self.patterns._replace(
            inputs=aligned(treatment.inputs),
            importance=aligned(treatment.weights),
            cleaning_scale=aligned(treatment.cleaning / treatment.weights[:, None]),
            noise_scale=aligned(treatment.noise),
        )
        return aligned(treatment.inputs + treatment.noise * self.random.standard_normal(treatment.noise.shape))

    def run(self) -> "Training":
        """Train, and leave `state` as it was at the least validation error."""
        descents = (self.settings.descent or "pattern").split("_then_")
        best = None
        for descent in descents:
            best = self._phase(self._step(descent), math.ceil(self.settings.epochs / len(descents)), best)
        assert best is not None
        if self.settings.pruning != "none":
            best = self._prune(self._step(descents[-1]), best)
        self._restore(best)
        self.state.weights[:] = self.state.average
        self.epoch = best.epoch
        return self

    def held_out_forecasts(self) -> np.ndarray:
        """(rows, outputs): the mean forecast of the members that held each row out, or NaN if none did."""
        outputs = self.loop.outputs(self.state.average, self.checked_inputs)
        forecasts = (updates.positive(outputs) if self.qlike else outputs).swapaxes(0, 1)
        totals = [np.bincount(self.checked_rows, each.ravel(), self.rows)[: self.rows] for each in forecasts]
        return np.transpose(totals / np.where(self.holders, self.holders, np.nan))

    def present(self, step: Step, epochs: int) -> None:
        """Show every pattern `epochs` times, each time in a new order."""
        order = self.random.permuted(np.tile(np.arange(self.rows), (epochs, 1)), axis=1).ravel()
        partners = self.random.integers(self.rows if step.noise == updates.RESAMPLED else _NOISE_TABLE, size=len(order))
        self.loop.present(self.patterns, self.state, Draws(order, partners, self.table), step)
        if not step.averaging:
            self.state.average[:] = self.state.weights

    def gradient_statistics(self, probe: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance over the patterns of each weight's gradient, of the error or of one output."""
        before = self._copy()
        self.state.seen[:] = 0
        self.present(Step(batch=self.rows, track_gradients=True, probe=probe, qlike=self.qlike), epochs=1)
        statistics = self.state.gradient_mean.copy(), self.state.gradient_variance.copy()
        self._restore(Snapshot(math.nan, self.epoch, before))
        return statistics

    def mean_corrections(self) -> np.ndarray:
        """(rows, inputs): from what was observed, over the members that trained on each row."""
        treated, trained = self.patterns.inputs - self.observed, np.maximum(self.patterns.active.sum(axis=1), 1)
        if not self.settings.cleaning:
            return treated
        return treated + np.einsum("rim->ri", self.state.corrections) / trained[:, None]

    def correction_size(self) -> np.ndarray:
        """(inputs, members): the root mean square of the corrections."""
        corrections = self.state.corrections
        return np.sqrt(np.einsum("rim,rim->im", corrections, corrections) / self.trained_rows)

    def noise_size(self) -> np.ndarray:
        """(inputs, members): ξ, or the root mean square of the resampled corrections as they are added."""
        level = np.maximum(self.state.noise_level, self.state.noise_floor)
        if self.noise == updates.RESAMPLED:
            return level * self.correction_size()
        return level * (self.noise != updates.NO_NOISE) * np.sqrt((self.patterns.noise_scale**2).mean(axis=0))[:, None]

    def _step(self, descent: str) -> Step:
        settings = self.settings
        batch = {"pattern": 1, "batch": self.rows}.get(descent, min(settings.batch_size, self.rows))
        # Larger networks need smaller steps to stay stable; a batch's mean gradient allows longer ones.
        single = min(0.005, 0.5 / (self.patterns.inputs.shape[1] + settings.hidden))
        rate = settings.learning_rate or single * (2 if descent == "vario_eta" else min(batch, 20))
        return Step(
            rate=rate,
            batch=batch,
            vario_eta=descent == "vario_eta",
            cleaning_rate=(settings.cleaning_rate or min(rate, 1.0)) if settings.cleaning else 0.0,
            cleaning_weight=settings.cleaning or 0.0,
            noise=self.noise,
            adapt_noise=self.noise in (updates.UNIFORM, updates.GAUSSIAN) and settings.noise_level is None,
            track_gradients=descent == "vario_eta",
            input_decay=rate * settings.sparsity / self.rows**0.5,
            averaging=settings.averaging,
            qlike=self.qlike,
        )

    def _phase(self, step: Step, epochs: int, best: Snapshot | None) -> Snapshot:
        """Train on from `best` until the validation error stops falling."""
        if best is not None:
            self._restore(best)
        if step.vario_eta:
            mean, variance = self.gradient_statistics()
            self.state.gradient_mean[:] = mean
            self.state.gradient_variance[:] = variance
        validated = self.held_out.any() and self.settings.early_stopping
        epochs = min(epochs, math.ceil(self.settings.pattern_budget / self.rows))
        stride = min(math.ceil(_CHECK_EVERY / self.rows), 10)
        patience = max(min(_PATIENCE / self.rows, 50), 3)
        done, improved, bar = 0, 0, math.inf if best is None else best.error
        while done < epochs and (not validated or done - improved < max(patience, improved / 2)):
            cooling = 1 / (1 + done / (self.settings.anneal or math.inf))
            cooled = {name: getattr(step, name) * cooling for name in ("rate", "cleaning_rate", "input_decay")}
            if self.is_treated:  # a correction is worth more, the less else there is to explain the error
                cooled["cleaning_weight"] = 1 / max(self.history[-1][1] if self.history else 1.0, _LEAST_ERROR)
            count = min(stride, epochs - done)
            self.present(step._replace(**cooled), count)
            done, self.epoch = done + count, self.epoch + count
            if not np.abs(self.state.weights).max() < _DIVERGED:
                raise TrainingError(f"Training diverged at a learning_rate of {step.rate:g}. Lower it.")
            self._hold_noise_floor()
            if validated:
                error = self._held_out_loss()
                self.history.append((self.epoch, error))
                if best is None or error < best.error:
                    best = Snapshot(error, self.epoch, self._copy())
                if error < bar or not math.isfinite(bar):
                    is_long = self.settings.cleaning_rate and not self.qlike and done * self.rows >= _LONG
                    improved, bar = done, error * (1 - _LEAST_GAIN) if is_long else error
        return best if validated and best is not None else Snapshot(math.nan, self.epoch, self.state)

    def _held_out_loss(self) -> float:
        forecasts, targets = self.held_out_forecasts(), self.patterns.targets
        losses = targets / forecasts + np.log(forecasts) if self.qlike else (forecasts - targets) ** 2
        return float((losses * self.patterns.importance[:, None])[self.holders > 0].mean())

    def _prune(self, step: Step, best: Snapshot) -> Snapshot:
        """Prune and retrain until two rounds in a row bring no lower validation error."""
        prunable = self.network.prunable()
        keep, failures, latest = int(prunable.sum()), 0, best
        while failures < 2 and keep > 2:
            self._restore(latest)
            self.state.weights[:] = self.state.average
            keep = int(keep * (1 - _PRUNED_SHARE))
            self.state.mask[:] = pruning.mask_by_rank(self.pruning_scores(step.rate), prunable, keep)
            self.state.weights[:] = self.state.average[:] = self.state.weights * self.state.mask
            latest = self._phase(step, self.settings.epochs, None)
            best, failures = (latest, 0) if latest.error < best.error else (best, failures + 1)
        return best

    def pruning_scores(self, rate: float) -> np.ndarray:
        gradient, variance = self.gradient_statistics()
        if self.settings.pruning == "stochastic":
            scores = pruning.stochastic_scores(self.state.weights, gradient, variance, rate)
            return np.where(self.state.mask == 0, -1.0, scores)
        slopes = [self.gradient_statistics(output) for output in range(self.patterns.targets.shape[1])]
        curvature = np.sum([spread + mean**2 for mean, spread in slopes], axis=0)
        return pruning.brain_damage_scores(self.state.weights, gradient, curvature)

    def _hold_noise_floor(self) -> None:
        """Corrections fade as the fit improves; magnify the resampled ones so that the noise does not."""
        if self.noise == updates.RESAMPLED and self.settings.noise_floor:
            size = self.correction_size().max(axis=0)
            self.state.noise_floor[:] = self.settings.noise_floor / np.maximum(size, 1e-6)

    def _fresh_state(self, weights: np.ndarray) -> State:
        inputs, members, level, floor = self.network.inputs, self.members, self.settings.noise_level, 0.0
        if level is None:
            level, floor = (1.0, 0.0) if self.noise == updates.RESAMPLED else (0.0, self.settings.noise_floor)
        return State(
            weights=aligned(weights),
            average=aligned(weights),
            mask=aligned(np.ones_like(weights)),
            corrections=aligned_zeros(self.rows, inputs, members),
            noise_level=aligned(np.full((inputs, members), level)),
            noise_floor=aligned(np.full(members, floor)),
            gradient_mean=aligned_zeros(*weights.shape),
            gradient_variance=aligned_zeros(*weights.shape),
            squared_error=aligned_zeros(members),
            seen=aligned_zeros(members),
        )

    def _noise_table(self, inputs: int, members: int) -> np.ndarray:
        shape = (_NOISE_TABLE + inputs if self.noise in (updates.UNIFORM, updates.GAUSSIAN) else 1, members)
        uniform = self.noise == updates.UNIFORM
        return aligned(self.random.uniform(-1, 1, shape) if uniform else self.random.standard_normal(shape))

    def _copy(self) -> State:
        return State(*(array.copy() for array in self.state))

    def _restore(self, snapshot: Snapshot) -> None:
        for array, saved in zip(self.state, snapshot.state, strict=True):
            array[:] = saved
