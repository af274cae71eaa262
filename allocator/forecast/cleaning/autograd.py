"""The pattern loop for any network on any device. It mirrors `kernel`, with gradients from autograd."""

import copy
from typing import Any

import numpy as np
import torch

from allocator.forecast.cleaning import updates
from allocator.forecast.cleaning.module import Ensemble
from allocator.forecast.cleaning.networks import Network
from allocator.forecast.cleaning.state import Draws, Patterns, State
from allocator.forecast.cleaning.updates import Step
from allocator.forecast.neural import one_thread


class Eager:
    """The `Loop` on torch."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.network, self.device = network, device

    def group_size(self, members: int) -> int:
        return members

    def present(self, patterns: Patterns, state: State, draws: Draws, step: Step) -> None:
        moved = self._moved(state)
        with one_thread():
            _train(self._ensemble(moved.weights), self._moved(patterns), moved, self._moved(draws), step)
        for array, tensor in zip(state, moved, strict=True):
            array[...] = tensor.cpu().numpy()

    def outputs(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        with torch.no_grad(), one_thread():
            ensemble = self._ensemble(torch.tensor(weights, device=self.device))
            return ensemble(torch.tensor(inputs, device=self.device).permute(2, 0, 1)).permute(1, 2, 0).cpu().numpy()

    def _moved(self, arrays: Any) -> Any:
        return type(arrays)(*(torch.tensor(array, device=self.device) for array in arrays))

    def _ensemble(self, weights: torch.Tensor) -> Ensemble:
        """On the memory of these weights. A module cannot be called from two threads, so the network is a copy."""
        return Ensemble(copy.deepcopy(self.network), weights).to(self.device)


@torch.no_grad()
def _train(ensemble: Ensemble, patterns: Patterns, state: State, draws: Draws, step: Step) -> None:
    units, width = ensemble.network.input_layer
    rows, n_inputs = patterns.inputs.shape
    gradient_sum, in_batch, untidy = torch.zeros_like(state.weights), torch.zeros_like(state.seen), 0

    for position, (t, k) in enumerate(zip(draws.order.tolist(), draws.partners.tolist(), strict=True)):
        trains = patterns.active[t]
        state.seen.add_(trains)
        smoothing = updates.smoothing(trains, state.seen, rows)

        if step.noise == updates.RESAMPLED:
            draw = -state.corrections[k]
        else:
            draw = 0.0 if step.noise == updates.NO_NOISE else draws.table[k : k + n_inputs]
        level = state.noise_level.clamp_min(state.noise_floor) * patterns.noise_scale[t, :, None]
        x = updates.presented(patterns.inputs[t, :, None], state.corrections[t], level, draw).requires_grad_()

        with torch.enable_grad():
            output = ensemble(x.T[:, None])[:, 0]
        error = updates.error_slope(output, patterns.targets[t], step.qlike)
        if step.probe >= 0:
            error = torch.zeros_like(error)
            error[:, step.probe] = 1
        state.squared_error.copy_(updates.followed(state.squared_error, error.square().sum(dim=1), smoothing))
        counted = trains[:, None] * error * patterns.importance[t]
        gradient, input_gradient = torch.autograd.grad(output, (ensemble.weights, x), counted)

        if step.cleaning_rate > 0:
            weight = step.cleaning_weight * patterns.cleaning_scale[t, :, None]
            state.corrections[t] = updates.corrected(state.corrections[t], input_gradient, step.cleaning_rate, weight)
        if step.adapt_noise:
            state.noise_level.copy_(updates.adapted(state.noise_level, input_gradient, smoothing, step.noise))
        if step.track_gradients:
            mean, variance = updates.tracked(state.gradient_mean, state.gradient_variance, gradient, smoothing)
            state.gradient_mean.copy_(mean)
            state.gradient_variance.copy_(variance)

        gradient_sum += gradient
        in_batch += trains
        untidy += 1
        last = position + 1 == len(draws.order)
        if (position + 1) % step.batch and not last:
            continue
        gradient = gradient_sum / in_batch.clamp_min(1.0) * state.mask
        if step.vario_eta:
            gradient = updates.vario_eta_scaled(gradient, state.gradient_variance)
        state.weights.copy_(updates.descended(state.weights, gradient, step.rate))
        gradient_sum.zero_()
        in_batch.zero_()
        if untidy >= updates.TIDY_EVERY or last:
            if step.input_decay > 0 and units:
                layer = state.weights[: units * width].view(units, width, -1)[:, :n_inputs]
                decay = step.input_decay * untidy / step.batch * state.squared_error.sqrt()
                norms = layer.square().sum(dim=0).sqrt()
                layer *= updates.input_survival(norms, norms.amax(dim=0), decay)
            if step.averaging:
                state.average.copy_(updates.averaged(state.average, state.weights, untidy))
            untidy = 0
