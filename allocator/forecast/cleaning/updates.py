"""The paper's update rules, each written once.

Autograd calls them on torch tensors and the kernel on `Lanes`; either way the last axis is the member.
"""

from typing import Any, NamedTuple

from numba.extending import register_jitable

Value = Any  # a torch tensor, or Lanes in compiled code

NO_NOISE, RESAMPLED, UNIFORM, GAUSSIAN = range(4)  # in the order of `settings.Noise`

VARIANCE_FLOOR = 1e-8  # keeps Vario-Eta finite for a weight whose gradient never varies
TIDY_EVERY = 64  # patterns between two rounds of input decay and weight averaging
AVERAGING_SPAN = 1000  # patterns
LARGEST_SURPRISE = 30.0  # under QLIKE, a target counts as at most this many times its forecast


class Step(NamedTuple):
    """What the pattern loop does with each pattern."""

    rate: float = 0.0  # η of the weights
    batch: int = 1  # N, patterns per weight update
    vario_eta: bool = False
    cleaning_rate: float = 0.0  # η of the corrections; 0 leaves them as they are
    cleaning_weight: float = 1.0
    noise: int = NO_NOISE
    adapt_noise: bool = False
    track_gradients: bool = False  # keep each weight's gradient mean and variance
    input_decay: float = 0.0  # per weight update
    averaging: bool = False
    probe: int = -1  # differentiate this output instead of the error
    qlike: bool = False  # the loss, in place of squared error


@register_jitable
def positive(output: Value) -> Value:
    """What an output forecasts under QLIKE: exp(asinh), which is 1 at 0 and needs only a square root."""
    return output + (1.0 + output * output) ** 0.5  # as a power, it also serves NumPy arrays


@register_jitable
def error_slope(output: Value, target: Value, qlike: bool) -> Value:
    """The loss's derivative by the output. QLIKE is target / forecast + log(forecast), least at the target's mean."""
    if qlike:
        return (1.0 - (target / positive(output)).clamp_max(LARGEST_SURPRISE)) / (1.0 + output * output).sqrt()
    return output - target


@register_jitable
def descended(weight: Value, gradient: Value, rate: Value) -> Value:
    """Eq. 3, 4 and 12, to which the structure half of eq. 22 reduces."""
    return weight - rate * gradient


@register_jitable
def vario_eta_scaled(gradient: Value, variance: Value) -> Value:
    """Eq. 5: the batch's gradient over the standard deviation of single patterns' gradients."""
    return gradient / (variance + VARIANCE_FLOOR).sqrt()


@register_jitable
def smoothing(active: Value, seen: Value, rows: int) -> Value:
    """The rate of running averages: exact over the first pass, 1/T after it, and 0 on held-out rows."""
    return active / seen.clamp_min(1.0).clamp_max(rows)


@register_jitable
def followed(mean: Value, value: Value, rate: Value) -> Value:
    """One step of a running average."""
    return mean + rate * (value - mean)


@register_jitable
def tracked(mean: Value, variance: Value, gradient: Value, rate: Value) -> tuple[Value, Value]:
    """The running mean (g̃ of eq. 22) and variance of per-pattern gradients."""
    surprise = gradient - mean
    return followed(mean, gradient, rate), (1.0 - rate) * (variance + rate * surprise * surprise)


@register_jitable
def corrected(correction: Value, input_gradient: Value, rate: float, weight: Value) -> Value:
    """Eq. 14; `input_gradient` is (y - y_d) ∂y/∂x, and `weight` is 1 in the paper."""
    return (1.0 - rate) * correction - rate * weight * input_gradient


@register_jitable
def presented(observed: Value, correction: Value, noise_level: Value, draw: Value) -> Value:
    """Eq. 13 and 19; with a draw of -Δx_k at level 1, eq. 20 and the data half of eq. 22."""
    return observed + correction + noise_level * draw


@register_jitable
def adapted(noise_level: Value, input_gradient: Value, rate: Value, noise: int) -> Value:
    """Eq. 18: ξ follows the mean absolute input gradient (eq. 16) or its root mean square (eq. 17)."""
    if noise == UNIFORM:
        return followed(noise_level, input_gradient.abs(), rate)
    return followed(noise_level * noise_level, input_gradient * input_gradient, rate).clamp_min(0.0).sqrt()


@register_jitable
def input_survival(norm: Value, largest: Value, decay: Value) -> Value:
    """The factor on all weights from one input, whose length is `norm`; not in the paper.

    This is the proximal step of a group penalty that spares the inputs whose length is near the `largest`.
    It never reaches 0, so an input can come back, and it leaves lengths near 0 alone, so none underflows.
    """
    pressure = 0.07 / (0.07 + norm / (largest + 1e-9))
    return (1.0 - decay * pressure * norm / (norm * norm + 1e-8)).clamp_min(0.25)


@register_jitable
def averaged(average: Value, weight: Value, patterns: int) -> Value:
    """A moving average that keeps the structure and cancels the parameter noise; not in the paper."""
    return followed(average, weight, patterns / (patterns + AVERAGING_SPAN))
