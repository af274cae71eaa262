"""The pattern loop for a network's `Program`, fused into one compiled function for sixteen members."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from allocator.compiling import compiled
from allocator.forecast.cleaning import lanes, passes, program, updates
from allocator.forecast.cleaning.lanes import WIDTH, load, prefetch, spread, store
from allocator.forecast.cleaning.networks import Network
from allocator.forecast.cleaning.program import Program
from allocator.forecast.cleaning.state import Draws, Patterns, State
from allocator.forecast.cleaning.updates import Step


class Fused:
    """The `Loop` on the CPU. One member costs as much as WIDTH, so a group always has so many."""

    def __init__(self, network: Network, program: Program) -> None:
        self.network, self.program = network, program

    def group_size(self, members: int) -> int:
        return WIDTH

    def present(self, patterns: Patterns, state: State, draws: Draws, step: Step) -> None:
        direct = step.batch == 1 and not step.track_gradients and bool(state.mask.all())
        _train(*self.program, *self.network.input_layer, direct, *patterns, *state, *draws, *step)

    def outputs(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        results = np.empty((len(inputs), self.network.outputs, WIDTH), dtype=np.float32)
        _evaluate(*self.program, weights, inputs, results)
        return results

    def probe(self, weights: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
        """On one row for each member: the outputs, and their sum's gradients by the weights and by the inputs."""
        network = self.network
        gradients = _differentiate(*self.program, np.vstack([weights, inputs]), network.outputs).reshape(-1, WIDTH)
        by_weights, by_inputs, _ = np.split(gradients, [network.size, network.size + network.inputs])
        return [self.outputs(weights, inputs[None])[0], by_weights, by_inputs]


@register_jitable
def _scratch(rows: int) -> np.ndarray:
    """Zeroed lanes that start on a cache line."""
    memory = np.zeros((rows + 1) * WIDTH, np.float32)
    skip = np.int64(-memory.ctypes.data % 64) // 4
    return memory[skip : skip + rows * WIDTH]


@register_jitable
def _memory(constants: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values = _scratch(len(constants))
    for place in range(len(constants)):
        store(values, place, load(weights, place) if place < len(weights) else spread(constants[place]))
    return values


@compiled(uses=[lanes, passes, program])
def _evaluate(
    instructions: np.ndarray,
    gathered: np.ndarray,
    constants: np.ndarray,
    loose_weights: np.ndarray,
    first_output: int,
    weights: np.ndarray,
    inputs: np.ndarray,
    results: np.ndarray,
) -> None:
    values, slopes = _memory(constants, weights), _scratch(len(constants))
    n_inputs, n_outputs = inputs.shape[1], results.shape[1]
    for row in range(len(inputs)):
        for j in range(n_inputs):
            store(values, len(weights) + j, load(inputs, row * n_inputs + j))
        passes.forward(instructions, gathered, values, slopes)
        for unit in range(n_outputs):
            store(results, row * n_outputs + unit, load(values, first_output + unit))


@compiled(uses=[updates, lanes, passes, program])
def _differentiate(
    instructions: np.ndarray,
    gathered: np.ndarray,
    constants: np.ndarray,
    loose_weights: np.ndarray,
    first_output: int,
    weights_and_inputs: np.ndarray,
    n_outputs: int,
) -> np.ndarray:
    values, slopes = _memory(constants, weights_and_inputs), _scratch(len(constants))
    gradients = _scratch(len(constants))
    passes.forward(instructions, gathered, values, slopes)
    for unit in range(n_outputs):
        store(gradients, first_output + unit, 1.0)
    passes.backward(instructions, gathered, values, slopes, gradients, 0.0, False)
    return gradients


@register_jitable(forceinline=True, _nrt=False)
def _decay_inputs(weights: Any, n_inputs: int, units: int, width: int, decay: Any, norms: Any) -> None:
    largest = spread(0.0)
    for j in range(n_inputs):
        square = spread(0.0)
        for place in range(j, units * width, width):
            square += load(weights, place) * load(weights, place)
        store(norms, j, square.sqrt())
        largest = largest.clamp_min(load(norms, j))
    for j in range(n_inputs):
        survival = updates.input_survival(load(norms, j), largest, decay)
        for place in range(j, units * width, width):
            store(weights, place, load(weights, place) * survival)


@compiled(uses=[updates, lanes, passes, program])
def _train(
    instructions: np.ndarray,
    gathered: np.ndarray,
    constants: np.ndarray,
    loose_weights: np.ndarray,
    first_output: int,
    first_units: int,
    first_width: int,
    direct: bool,
    inputs: np.ndarray,
    targets: np.ndarray,
    active: np.ndarray,
    importance: np.ndarray,
    cleaning_scale: np.ndarray,
    noise_scale: np.ndarray,
    weights: np.ndarray,
    average: np.ndarray,
    mask: np.ndarray,
    corrections: np.ndarray,
    noise_level: np.ndarray,
    noise_floor: np.ndarray,
    gradient_mean: np.ndarray,
    gradient_variance: np.ndarray,
    squared_error: np.ndarray,
    seen: np.ndarray,
    order: np.ndarray,
    partners: np.ndarray,
    table: np.ndarray,
    rate: float,
    batch: int,
    vario_eta: bool,
    cleaning_rate: float,
    cleaning_weight: float,
    noise: int,
    adapt_noise: bool,
    track_gradients: bool,
    input_decay: float,
    averaging: bool,
    probe: int,
    qlike: bool,
) -> None:
    rows, n_inputs = inputs.shape
    n_weights, n_outputs = len(weights), targets.shape[1]  # the inputs' places follow the weights'
    values, slopes, gradients = _memory(constants, weights), _scratch(len(constants)), _scratch(len(constants))
    # A weight's gradient adds up over the batch where it is, unless each pattern's is needed.
    gradient_sum, norms = _scratch(n_weights) if track_gradients else gradients, _scratch(n_inputs)
    floor, in_batch, untidy = load(noise_floor, 0), spread(0.0), 0

    for position in range(len(order)):
        t, k = order[position], partners[position]
        # Rows come in a random order, so the processor cannot foresee the next.
        following = min(position + 1, len(order) - 1)
        row, partner = order[following], partners[following] if noise == updates.RESAMPLED else order[following]
        prefetch(active, row * WIDTH)
        prefetch(targets, row * n_outputs)
        prefetch(importance, row)
        prefetch(inputs, row * n_inputs)
        prefetch(noise_scale, row * n_inputs)
        prefetch(cleaning_scale, row * n_inputs)
        for j in range(n_inputs):
            prefetch(corrections, (row * n_inputs + j) * WIDTH)
            prefetch(corrections, (partner * n_inputs + j) * WIDTH)

        trains = load(active, t)
        store(seen, 0, load(seen, 0) + trains)
        smoothing = updates.smoothing(trains, load(seen, 0), rows)

        for j in range(n_inputs):
            if noise == updates.RESAMPLED:
                draw = 0.0 - load(corrections, k * n_inputs + j)
            else:
                draw = spread(0.0) if noise == updates.NO_NOISE else load(table, k + j)
            level = load(noise_level, j).clamp_min(floor) * noise_scale[t, j]
            presented = updates.presented(inputs[t, j], load(corrections, t * n_inputs + j), level, draw)
            store(values, n_weights + j, presented)

        passes.forward(instructions, gathered, values, slopes)
        for place in range(n_weights, len(constants)):
            store(gradients, place, 0.0)
        square = spread(0.0)
        for unit in range(n_outputs):
            error = updates.error_slope(load(values, first_output + unit), targets[t, unit], qlike)
            if probe >= 0:
                error = spread(unit == probe)
            store(gradients, first_output + unit, trains * error * importance[t])
            square += error * error
        store(squared_error, 0, updates.followed(load(squared_error, 0), square, smoothing))
        passes.backward(instructions, gathered, values, slopes, gradients, rate, direct)

        for j in range(n_inputs):
            gradient, place = load(gradients, n_weights + j), t * n_inputs + j
            if cleaning_rate > 0:
                weight = cleaning_weight * cleaning_scale[t, j]
                correction = updates.corrected(load(corrections, place), gradient, cleaning_rate, weight)
                store(corrections, place, correction)
            if adapt_noise:
                store(noise_level, j, updates.adapted(load(noise_level, j), gradient, smoothing, noise))

        for place in range(n_weights if track_gradients else 0):
            gradient = load(gradients, place)
            tracked = updates.tracked(load(gradient_mean, place), load(gradient_variance, place), gradient, smoothing)
            store(gradient_mean, place, tracked[0])
            store(gradient_variance, place, tracked[1])
            store(gradient_sum, place, load(gradient_sum, place) + gradient)
            store(gradients, place, 0.0)
        in_batch += trains
        untidy += 1
        last = position + 1 == len(order)
        if batch > 1 and (position + 1) % batch and not last:
            continue
        share, in_batch = 1.0 / in_batch.clamp_min(1.0), spread(0.0)
        for number in range(len(loose_weights) if direct else n_weights):
            place = loose_weights[number] if direct else number
            gradient = load(gradient_sum, place) * share * load(mask, place)
            if vario_eta:
                gradient = updates.vario_eta_scaled(gradient, load(gradient_variance, place))
            store(values, place, updates.descended(load(values, place), gradient, rate))
            store(gradient_sum, place, 0.0)
        if untidy >= updates.TIDY_EVERY or last:
            if input_decay > 0:
                decay = input_decay * untidy / batch * load(squared_error, 0).sqrt()
                _decay_inputs(values, n_inputs, first_units, first_width, decay, norms)
            for place in range(n_weights if averaging else 0):
                store(average, place, updates.averaged(load(average, place), load(values, place), untidy))
            untidy = 0
    for place in range(n_weights):
        store(weights, place, load(values, place))
