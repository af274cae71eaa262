"""The forward and backward pass of a `Program`, for sixteen members at once; compiled code only.

`values` is the program's memory. `gradients` has the error's gradient at each place, and `slopes` the derivative of
each place that a function of one value wrote.
"""

import math
from typing import Any

from numba.extending import register_jitable

from allocator.forecast.cleaning import updates
from allocator.forecast.cleaning.lanes import load, spread, store
from allocator.forecast.cleaning.program import Operation

_inlined = register_jitable(forceinline=True, _nrt=False)


@_inlined
def _tanh(x: Any) -> Any:
    """The Padé approximant of order 9/8, within 1e-5 of tanh everywhere."""
    x = x.clamp_min(-6.3).clamp_max(6.3)
    s = x * x
    above = x * (34459425.0 + s * (4729725.0 + s * (135135.0 + s * (990.0 + s))))
    return above / (34459425.0 + s * (16216200.0 + s * (945945.0 + s * (13860.0 + s * 45.0))))


@_inlined
def _exp(x: Any) -> Any:
    """The Padé approximant of order 4/4 at x / 32, to the power of 32. Up to 30 it errs by 1e-5 of itself."""
    x = x.clamp_min(-80.0).clamp_max(80.0) * (1 / 32)
    s = x * x
    even, odd = 1680.0 + s * (180.0 + s), x * (840.0 + s * 20.0)
    value = (even + odd) / (even - odd)
    for _ in range(5):
        value = value * value
    return value


@_inlined
def _function(operation: int, x: Any) -> tuple[Any, Any]:
    """The value and slope of any function but tanh."""
    if operation == Operation.RELU:
        return x.clamp_min(0.0), x.step()
    if operation == Operation.SIGMOID:
        value = 0.5 + 0.5 * _tanh(0.5 * x)
        return value, value * (1.0 - value)
    if operation == Operation.STEP:
        return x.step(), spread(0.0)
    if operation == Operation.RECIPROCAL:
        return 1.0 / x, -1.0 / (x * x)
    if operation == Operation.SQRT:
        return x.sqrt(), 0.5 / x.sqrt()
    if operation == Operation.EXP:
        return _exp(x), _exp(x)
    if operation == Operation.LOG:
        return x.log(), 1.0 / x
    if operation == Operation.SIN:
        return x.sin(), (x + math.pi / 2).sin()
    # Abramowitz and Stegun's 7.1.26 for erf.
    size = x.abs().clamp_max(6.0)
    t, bell = 1.0 / (1.0 + 0.3275911 * size), _exp(0.0 - size * size)
    tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * bell
    return (2.0 * x.step() - 1.0) * (1.0 - tail), 2 / math.sqrt(math.pi) * bell


@_inlined
def _product(values: Any, result: int, matrix: int, vector: int, units: int, width: int) -> None:
    """Four units at a time, so that each input is loaded once for all."""
    for unit in range(0, units - 3, 4):
        a = b = c = d = spread(0.0)
        for j in range(width):
            place, value = matrix + unit * width + j, load(values, vector + j)
            a += load(values, place) * value
            b += load(values, place + width) * value
            c += load(values, place + 2 * width) * value
            d += load(values, place + 3 * width) * value
        store(values, result + unit, a)
        store(values, result + unit + 1, b)
        store(values, result + unit + 2, c)
        store(values, result + unit + 3, d)
    for unit in range(units - units % 4, units):
        a = spread(0.0)
        for j in range(width):
            a += load(values, matrix + unit * width + j) * load(values, vector + j)
        store(values, result + unit, a)


@_inlined
def _instruction(instructions: Any, row: int) -> tuple[int, int, int, int, int, int]:
    """Read one by one, since a view of the row would have to be counted as a reference."""
    return (
        instructions[row, 0],
        instructions[row, 1],
        instructions[row, 2],
        instructions[row, 3],
        instructions[row, 4],
        instructions[row, 5],
    )


@_inlined
def forward(instructions: Any, gathered: Any, values: Any, slopes: Any) -> None:
    for row in range(len(instructions)):
        operation, result, left, right, length, width = _instruction(instructions, row)
        if operation <= Operation.OWN_PRODUCT:
            _product(values, result, left, right, length, width)
        elif operation == Operation.TANH:
            for i in range(length):
                value = _tanh(load(values, left + i))
                store(values, result + i, value)
                store(slopes, result + i, 1.0 - value * value)
        elif operation == Operation.GATHER:
            for i in range(length):
                store(values, result + i, load(values, gathered[left + i]))
        elif operation <= Operation.MULTIPLY:
            for i in range(length):
                a, b = load(values, left + i), load(values, right + i * width)
                store(values, result + i, a + b if operation == Operation.ADD else a * b)
        else:
            for i in range(length):
                value, slope = _function(operation, load(values, left + i))
                store(values, result + i, value)
                store(slopes, result + i, slope)


@_inlined
def _add(gradients: Any, place: int, share: Any) -> None:
    store(gradients, place, load(gradients, place) + share)


@_inlined
def _pass_back(values: Any, gradients: Any, place: int, delta: Any, x: Any, rate: float, descend: bool) -> Any:
    """One weight's share of the gradient at its input `x`. The weight descends, or else its own gradient is kept."""
    weight = load(values, place)
    if descend:
        store(values, place, updates.descended(weight, delta, rate * x))
    else:
        _add(gradients, place, delta * x)
    return weight * delta


@_inlined
def _product_back(
    values: Any,
    gradients: Any,
    result: int,
    matrix: int,
    vector: int,
    units: int,
    width: int,
    rate: float,
    descend: bool,
) -> None:
    """It runs last unit first, while those weights are in cache."""
    for unit in range(units - units % 4, units):
        delta = load(gradients, result + unit)
        for j in range(width):
            place, x = matrix + unit * width + j, load(values, vector + j)
            _add(gradients, vector + j, _pass_back(values, gradients, place, delta, x, rate, descend))
    for unit in range(units - units % 4 - 4, -1, -4):
        a, b = load(gradients, result + unit), load(gradients, result + unit + 1)
        c, d = load(gradients, result + unit + 2), load(gradients, result + unit + 3)
        for j in range(width):
            place, x = matrix + unit * width + j, load(values, vector + j)
            total = load(gradients, vector + j) if descend else spread(0.0)  # else the matrix may hold the vector
            total += _pass_back(values, gradients, place, a, x, rate, descend)
            total += _pass_back(values, gradients, place + width, b, x, rate, descend)
            total += _pass_back(values, gradients, place + 2 * width, c, x, rate, descend)
            total += _pass_back(values, gradients, place + 3 * width, d, x, rate, descend)
            store(gradients, vector + j, total if descend else total + load(gradients, vector + j))


@_inlined
def backward(
    instructions: Any, gathered: Any, values: Any, slopes: Any, gradients: Any, rate: float, direct: bool
) -> None:
    """Carry the gradients at the outputs to all other places. If `direct`, the weights of own products descend."""
    for row in range(len(instructions) - 1, -1, -1):
        operation, result, left, right, length, width = _instruction(instructions, row)
        if operation <= Operation.OWN_PRODUCT:
            descend = direct and operation == Operation.OWN_PRODUCT
            _product_back(values, gradients, result, left, right, length, width, rate, descend)
        elif operation >= Operation.TANH:
            for i in range(length):
                _add(gradients, left + i, load(gradients, result + i) * load(slopes, result + i))
        elif operation == Operation.GATHER:
            for i in range(length):
                _add(gradients, gathered[left + i], load(gradients, result + i))
        else:
            for i in range(length):
                gradient, other, adds = load(gradients, result + i), right + i * width, operation == Operation.ADD
                _add(gradients, left + i, gradient if adds else gradient * load(values, other))
                _add(gradients, other, gradient if adds else gradient * load(values, left + i))
