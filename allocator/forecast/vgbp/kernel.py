"""`RecurrentFIR`'s outputs and derivatives, compiled.

`x`, `z` and `out` hold the inputs, hidden states and outputs of each step, flat and in time order. `z` starts
with `depth` steps of zeros, so that every tap reads one unbroken stretch.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from allocator.compiling import compiled

_compiled = compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
_helper = register_jitable(fastmath={"reassoc", "contract"}, error_model="numpy", forceinline=True, _nrt=False)

_FADED = 1e-13  # a derivative this much smaller than at its start is followed no further back


@_helper
def _dot(a: Any, i: int, b: Any, j: int, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += a[np.uint64(i + k)] * b[np.uint64(j + k)]
    return total


@_helper
def _add(to: Any, i: int, factor: float, source: Any, j: int, count: int) -> None:
    for k in range(count):
        to[np.uint64(i + k)] += factor * source[np.uint64(j + k)]


@_helper
def _forward(shape: Any, w: Any, x: Any, z: Any, out: Any, start: int, stop: int, closed: bool) -> None:
    inputs, lags, hidden, feedback, taps, outputs, linear = shape
    depth, wide, loop = max(feedback, taps), lags * inputs, feedback * hidden
    second, read, line = hidden * (wide + loop + 1), taps * hidden, linear * wide
    for t in range(start, stop):
        for i in range(inputs if closed and t > start else 0):
            x[t * inputs + i] = out[(t - 1) * outputs + i]
        now = (depth + t) * hidden
        for h in range(hidden):
            row = h * (wide + loop + 1)
            drive = _dot(w, row, x, (t + 1) * inputs - wide, wide) + _dot(w, row + wide, z, now - loop, loop)
            z[now + h] = 1 - 2 / (np.exp(2 * (drive + w[row + wide + loop])) + 1)
        for o in range(outputs):
            row = second + o * (read + line + 1)
            direct = _dot(w, row + read, x, (t + 1) * inputs - wide, line)
            out[t * outputs + o] = _dot(w, row, z, now + hidden - read, read) + direct + w[row + read + line]


@_helper
def _backward(shape: Any, w: Any, x: Any, z: Any, adjoints: Any, first: int, last: int, fed: int, total: Any) -> None:
    """Add to `total` the gradient for the output adjoints on steps `first` to `last`, and leave all adjoints 0.

    The inputs after step `fed` were the network's own outputs.
    """
    inputs, lags, hidden, feedback, taps, outputs, linear = shape
    by_x, by_z, by_out = adjoints
    depth, wide, loop = max(feedback, taps), lags * inputs, feedback * hidden
    read, line = taps * hidden, linear * wide
    second, strongest, quiet, t = hidden * (wide + loop + 1), 0.0, 0, last
    while t >= lags - 1 and (t >= min(first, fed) - taps + 1 or (feedback > 0 and quiet < depth)):
        now, size = (depth + t) * hidden, 0.0
        for o in range(outputs):
            error = by_out[t * outputs + o] + (by_x[(t + 1) * inputs + o] if fed <= t < last else 0.0)
            row = second + o * (read + line + 1)
            by_out[t * outputs + o] = 0
            if error != 0:
                _add(total, row, error, z, now + hidden - read, read)
                _add(total, row + read, error, x, (t + 1) * inputs - wide, line)
                _add(by_z, now + hidden - read, error, w, row, read)
                _add(by_x, (t + 1) * inputs - wide, error, w, row + read, line if t > fed else 0)
                total[row + read + line] += error
        for h in range(hidden):
            row, delta = h * (wide + loop + 1), by_z[now + h] * (1 - z[now + h] * z[now + h])
            size = max(size, abs(delta))
            _add(total, row, delta, x, (t + 1) * inputs - wide, wide)
            _add(total, row + wide, delta, z, now - loop, loop)
            _add(by_z, now - loop, delta, w, row + wide, loop)
            _add(by_x, (t + 1) * inputs - wide, delta, w, row, wide if t > fed else 0)
            total[row + wide + loop] += delta
        strongest = max(strongest, size)
        quiet, t = (0 if size > _FADED * strongest else quiet + 1), t - 1
    for place in range((t + 1) * hidden, (depth + last + 1) * hidden):
        by_z[place] = 0
    for place in range(max(t + 1 - lags, 0) * inputs, (last + 1) * inputs):
        by_x[place] = 0


@_compiled
def outputs(shape: tuple, w: np.ndarray, x: np.ndarray, starts: np.ndarray, length: int) -> tuple:
    """The hidden states, the open-loop outputs, and the closed-loop outputs for `length` steps from each start."""
    steps, width = len(x) // shape[0], shape[5]
    z, out = np.zeros((max(shape[3], shape[4]) + steps) * shape[2]), np.zeros(steps * width)
    _forward(shape, w, x, z, out, shape[1] - 1, steps, False)
    iterated, own_x, own_z, own_out = np.zeros((len(starts), length * width)), x.copy(), z.copy(), out.copy()
    for k, start in enumerate(starts):
        _forward(shape, w, own_x, own_z, own_out, start, start + length, True)
        _add(iterated[k], 0, 1.0, own_out, start * width, length * width)
        _restore(shape, own_x, own_z, x, z, start, length)
    return z, out, iterated


@_helper
def _restore(shape: Any, own_x: Any, own_z: Any, x: Any, z: Any, start: int, length: int) -> None:
    for place in range(start * shape[0], (start + length) * shape[0]):
        own_x[place] = x[place]
    first = max(shape[3], shape[4]) + start
    for place in range(first * shape[2], (first + length) * shape[2]):
        own_z[place] = z[place]


@_compiled
def derivatives(
    shape: tuple,
    w: np.ndarray,
    x: np.ndarray,
    z: np.ndarray,
    starts: np.ndarray,
    length: int,
    factors: np.ndarray,
    result: np.ndarray,
) -> None:
    """Each output's gradient times its factor; the open-loop outputs come first, then each window's.

    They go to one row of `result` each or, if it has one row only, are summed in a single pass.
    """
    steps, width, summed = len(x) // shape[0], shape[5], len(result) == 1
    adjoints = np.zeros(len(x)), np.zeros(len(z)), np.zeros(steps * width)
    own_x, own_z, own_out, done = x.copy(), z.copy(), np.zeros(steps * width), 0
    result[:] = 0
    for k in range(-1, len(starts)):
        first, count, fed = (0, steps, steps) if k < 0 else (starts[k], length, starts[k])
        if k >= 0:
            _forward(shape, w, own_x, own_z, own_out, first, first + count, True)
        for place in range(first * width, (first + count) * width):
            adjoints[2][place], t = factors[done], place // width
            if not summed and factors[done] != 0:
                _backward(shape, w, own_x, own_z, adjoints, t, t, fed, result[done])
            done += 1
        if summed:
            _backward(shape, w, own_x, own_z, adjoints, first, first + count - 1, fed, result[0])
        if k >= 0:
            _restore(shape, own_x, own_z, x, z, first, count)
