"""Weight decays that are set from the training rows, by MacKay's evidence rule."""

import numpy as np

from allocator.forecast.vgbp.network import Shape, layers

# Each rate is pulled toward its family's, as if by so many more weights.
_LEVEL_PULL = 1e-3
_LINEAR_PULL = 0.1
_HIDDEN_PULL = 0.3
_NOISY_PULL = 4000.0  # added to the hidden layer's, times the mean squared error
_PERSISTENT = 0.3  # the mean squared change over the variance, at an autocorrelation of 0.85


class Decay:
    """One rate for the weights from each input tap, and one for each of the network's other parts.

    A tap that does not help gets a high rate, and so drops out. On a noisy series the hidden layer's rates stay
    close together, or they would pick taps to fit the noise. The weights decay toward `rest`.
    """

    def __init__(self, shape: Shape, first: float, rest: np.ndarray) -> None:
        self.rest, self.groups = rest, np.zeros(shape.size, dtype=int)
        net = layers(shape, self.groups)
        net.level[:], net.read[:], net.loop[:], net.bias[:] = 0, 1, 2, 3
        net.taps[:] = 4 + np.arange(shape.taps)
        net.line[:] = 4 + shape.taps + np.arange(net.line.shape[1])
        self.families = np.repeat([0, 1, 2], [1, 3 + shape.taps, net.line.shape[1]])  # level, hidden and linear
        self.rates = np.full(shape.size, first)
        self.used = 0.0  # how many weights the rows determine

    def penalty(self, weights: np.ndarray) -> float:
        return float(self.rates @ (weights - self.rest) ** 2)

    def slope(self, weights: np.ndarray) -> np.ndarray:
        """Half the penalty's gradient."""
        return self.rates * (weights - self.rest)

    def update(self, weights: np.ndarray, variances: np.ndarray, misfit: float, count: float) -> None:
        """From the diagonal of the inverse curvature, and the summed squares of `count` independent errors."""
        determined = np.clip(1 - self.rates * variances, 0, 1)
        self.used = min(float(determined.sum()), count - 1)
        squares = (weights - self.rest) ** 2
        used, size = (np.bincount(self.groups, part, len(self.families)) for part in (determined, squares))
        shared = (np.bincount(self.families, used) + 1e-9) / (np.bincount(self.families, size) + 1e-12)
        pull = np.array([_LEVEL_PULL, _HIDDEN_PULL + _NOISY_PULL * misfit / count, _LINEAR_PULL])[self.families]
        precisions = (used + pull) / (size + pull / shared[self.families])
        self.rates = np.clip(misfit / (count - self.used) * precisions, 1e-14, 1e6)[self.groups]


def resting_weights(shape: Shape, series: np.ndarray | None) -> np.ndarray:
    """All 0, except that the linear path repeats the last value of each persistent column of a series.

    Else hidden units take over that part of the forecast, and flatten it when the series leaves its range.
    """
    weights = np.zeros(shape.size)
    if shape.linear and series is not None:
        persists = np.mean(np.diff(series, axis=0) ** 2, axis=0) < _PERSISTENT * series.var(axis=0)
        layers(shape, weights).line[:, -shape.inputs :] = np.diag(persists)
    return weights
