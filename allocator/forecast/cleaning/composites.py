"""torch's operations in terms of the few that a `Program` has, by their names in ATen.

At a tie, each has the slope that torch gives it. A comparison gives 1 or 0. Where torch also returns values that only
its own backward pass reads, these return any.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Axes = Sequence[int] | None

FAR = 1e30  # stands for infinity, which times 0 would be undefined
_NEAR = 1e-20  # is added where the slope at 0 would be infinite


def _folded(x: Tensor, axes: Axes, keep: bool, fold: Callable[[Tensor], Tensor]) -> Tensor:
    """`fold` takes a matrix to a value for each row."""
    chosen = sorted(axis % x.ndim for axis in axes or range(x.ndim))
    others = [axis for axis in range(x.ndim) if axis not in chosen]
    rows = x.permute(*others, *chosen).reshape(-1, math.prod(x.shape[axis] for axis in chosen))
    return fold(rows).reshape(
        [size if axis in others else 1 for axis, size in enumerate(x.shape) if keep or axis in others]
    )


def _sum(x: Tensor, axes: Axes = None, keep: bool = False, dtype: Any = None) -> Tensor:
    return _folded(x, axes, keep, lambda rows: torch.ones(1, rows.shape[1]).mm(rows.T))


def _mean(x: Tensor, axes: Axes = None, keep: bool = False, dtype: Any = None) -> Tensor:
    total = _sum(x, axes, keep)
    return total * (total.numel() / x.numel())


def _largest(x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
    return _folded(x, axes, keep, lambda rows: reduce(_at_least, rows.unbind(1)))


def _shared_largest(x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
    is_largest = x >= _largest(x, axes, True)
    return _sum(is_largest * x, axes, keep) / _sum(is_largest, axes, keep)


def _with_position(values: Tensor) -> tuple[Tensor, Tensor]:
    """No position is known. One that is out of range stops the trace if the module reads it."""
    return values, torch.full(values.shape, 2**40)


def _max(x: Tensor, axis: int | None = None, keep: bool = False) -> Any:
    return _shared_largest(x) if axis is None else _with_position(_largest(x, [axis], keep))


def _min(x: Tensor, axis: int | None = None, keep: bool = False) -> Any:
    return -_shared_largest(-x) if axis is None else _with_position(-_largest(-x, [axis], keep))


def _norm(x: Tensor, order: float = 2, axes: Axes = None, keep: bool = False, dtype: Any = None) -> Tensor:
    return (_sum(x.abs() ** order, axes, keep) + _NEAR) ** (1 / order)


def _weight_norm(direction: Tensor, length: Tensor, axis: int = 0) -> tuple[Tensor, Tensor]:
    norm = _norm(direction, 2, [other for other in range(direction.ndim) if other != axis], True)
    return direction * (length / norm), norm


def _running_sum(x: Tensor, axis: int, dtype: Any = None) -> Tensor:
    return torch.stack(list(accumulate(x.unbind(axis))), axis)


def _variance(x: Tensor, axes: Axes = None, correction: float | None = 1, keepdim: bool = False) -> Tensor:
    total = _sum((x - _mean(x, axes, True)) ** 2, axes, keepdim)
    return total / (x.numel() / total.numel() - (1 if correction is None else correction))


def _where(condition: Any, chosen: Any, other: Any) -> Tensor:
    share = condition * 1.0
    return share * chosen + (1 - share) * other


def _at_least(x: Any, low: Any) -> Tensor:
    return _where(x < low, low, x)


def _at_most(x: Any, high: Any) -> Tensor:
    return _where(x > high, high, x)


def _clamp(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    x = x if low is None else _at_least(x, low)
    return x if high is None else _at_most(x, high)


def _hardtanh(x: Tensor, low: float = -1, high: float = 1) -> Tensor:
    return _where(x > low, _where(x < high, x, high), low)


def _power(x: Tensor, exponent: Any) -> Tensor:
    if isinstance(exponent, int | float) and exponent == 0.5:
        return x.sqrt()
    if not isinstance(exponent, int | float) or exponent % 1 or not 0 < abs(exponent) <= 8:
        return ((x + _NEAR).log() * exponent).exp()
    whole = reduce(torch.mul, [x] * abs(int(exponent)))
    return whole if exponent > 0 else whole.reciprocal()


def _leaky(x: Tensor, slope: Any = 0.01) -> Tensor:
    return x * slope + x.relu() * (1 - slope)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    above = x.relu()
    below = (above * -input_scale + x * input_scale).exp() - 1
    return above * scale + below * (alpha * scale)


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return x * (x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)).sigmoid()
    return x * ((x * math.sqrt(0.5)).erf() * 0.5 + 0.5)


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    above = x.relu()
    return above + (((x - 2 * above) * beta).exp() + 1).log() / beta


def _softmax(x: Tensor, axis: int, *_: Any) -> Tensor:
    powers = (x - _largest(x, [axis], True)).exp()
    return powers / _sum(powers, [axis], True)


def _log_sum_exp(x: Tensor, axes: Axes, keep: bool = False) -> Tensor:
    largest = _largest(x, axes, True)
    logs = _sum((x - largest).exp(), axes, keep).log()
    return logs + largest.reshape(logs.shape)


def _scaled(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _by_channel(values: Tensor | None, x: Tensor) -> Any:
    return None if values is None else values.reshape(-1, *[1] * (x.ndim - 2))


def _layer_norm(x: Tensor, shape: Sequence[int], weight: Any, bias: Any, epsilon: float) -> tuple[Tensor, ...]:
    axes = range(-len(shape), 0)
    centred = x - (mean := _mean(x, axes, True))
    scale = (_mean(centred * centred, axes, True) + epsilon).rsqrt()
    return _scaled(centred * scale, weight, bias), mean, scale


def _group_norm(x: Tensor, weight: Any, bias: Any, rows: int, _: int, __: int, groups: int, epsilon: float) -> Any:
    normal, mean, scale = _layer_norm(x.reshape(rows, groups, -1), [1], None, None, epsilon)
    return _scaled(normal.reshape(x.shape), _by_channel(weight, x), _by_channel(bias, x)), mean, scale


def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, _: bool, __: float, epsilon: float) -> Any:
    normal = (x - _by_channel(mean, x)) * _by_channel((variance + epsilon).rsqrt(), x)
    return _scaled(normal, _by_channel(weight, x), _by_channel(bias, x)), torch.zeros(0), torch.zeros(0)


def _padded(x: Tensor, widths: Sequence[int], value: float = 0) -> Tensor:
    """Each position takes its own value, or else the one that is put in front of all."""
    positions = functional.pad(torch.arange(1, x.numel() + 1).reshape(x.shape), list(widths))
    return torch.cat([torch.full((1,), float(value)), x.flatten()])[positions]


def _windows(x: Tensor, sizes: Sequence[int], strides: Any, padding: Any, dilation: Any, fill: float = 0) -> Tensor:
    """Over the last axes. A window's own axes come after all others."""
    count = len(sizes)
    strides, padding, dilation = (list(each) * count for each in (strides or sizes, padding, dilation))
    x = _padded(x, [width for width in padding[:count][::-1] for _ in range(2)], fill)
    for size, stride, gap in zip(sizes, strides, dilation, strict=False):
        x = x.unfold(x.ndim - count, (size - 1) * gap + 1, stride)[..., ::gap]
    return x


def _convolution(x: Tensor, weight: Tensor, bias: Any, *layout: Any) -> Tensor:
    strides, padding, dilation, is_transposed, _, groups = layout
    if is_transposed:
        return NotImplemented
    windows = _windows(x, weight.shape[2:], strides, padding, dilation).movedim(1, x.ndim - 1)
    parts = zip(windows.flatten(x.ndim - 1).chunk(groups, -1), weight.flatten(1).chunk(groups), strict=True)
    outputs = torch.cat([functional.linear(part.contiguous(), filters) for part, filters in parts], -1)
    return _scaled(outputs, None, bias).movedim(-1, 1)


def _max_pool(x: Tensor, sizes: Any, strides: Any = (), padding: Any = (0,), dilation: Any = (1,)) -> Any:
    return _with_position(_largest(_windows(x, (sizes * 2)[:2], strides, padding, dilation, -math.inf), [-2, -1]))


def _even_windows(x: Tensor, counts: Sequence[int]) -> Tensor:
    """Of adaptive pooling, where they divide the last two axes."""
    return x.unflatten(-1, (counts[1], -1)).unflatten(-3, (counts[0], -1)).transpose(-3, -2)


def _average_pool(x: Tensor, sizes: Any, strides: Any = (), padding: Any = (0,)) -> Tensor:
    return _mean(_windows(x, (sizes * 2)[:2], strides, padding, (1,)), [-2, -1])


COMPOSITES: dict[str, Callable[..., Any]] = {
    "neg": lambda x: x * -1,
    "sub": lambda a, b, alpha=1: a + b * -alpha,
    "rsub": lambda a, b, alpha=1: a * -alpha + b,
    "div": lambda a, b: a * (1 / b),
    "sign": lambda x: (x > 0) - (x < 0),
    "abs": lambda x: x * x.sign(),
    "fill": lambda x, value: value if isinstance(value, Tensor) else torch.full(x.shape, float(value)),
    "zero": torch.zeros_like,
    "lerp": lambda a, b, share: a + (b - a) * share,
    "addcmul": lambda x, a, b, value=1: x + a * b * value,
    "pow": _power,
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "log1p": lambda x: (x + 1).log(),
    "expm1": lambda x: x.exp() - 1,
    "cos": lambda x: (x + math.pi / 2).sin(),
    "lt": lambda a, b: a * -1 > b * -1,
    "ge": lambda a, b: 1 - (a < b),
    "le": lambda a, b: 1 - (a > b),
    "where": _where,
    "masked_fill": lambda x, mask, value: _where(mask, max(float(value), -FAR), x),
    "maximum": lambda a, b: _where(((a - b).sign() + 1) / 2, a, b),
    "minimum": lambda a, b: _where(((a - b).sign() + 1) / 2, b, a),
    "clamp": _clamp,
    "clamp_min": _at_least,
    "clamp_max": _at_most,
    "hardtanh": _hardtanh,
    "leaky_relu": _leaky,
    "_prelu_kernel": _leaky,
    "elu": _elu,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "gelu": _gelu,
    "silu": lambda x: x * x.sigmoid(),
    "softplus": _softplus,
    "mish": lambda x: x * _softplus(x).tanh(),
    "hardsigmoid": lambda x: _clamp(x / 6 + 0.5, 0, 1),
    "hardswish": lambda x: x * _clamp(x / 6 + 0.5, 0, 1),
    "glu": lambda x, axis=-1: x.chunk(2, axis)[0] * x.chunk(2, axis)[1].sigmoid(),
    "sum": _sum,
    "mean": _mean,
    "cumsum": _running_sum,
    "max": _max,
    "min": _min,
    "amax": _shared_largest,
    "amin": lambda x, *where: -_shared_largest(-x, *where),
    "linalg_vector_norm": _norm,
    "_weight_norm_interface": _weight_norm,
    "logsumexp": _log_sum_exp,
    "_log_softmax": lambda x, axis, _: x - _log_sum_exp(x, [axis], True),
    "var": _variance,
    "std": lambda *args, **kwargs: (_variance(*args, **kwargs) + _NEAR).sqrt(),
    "_softmax": _softmax,
    "_safe_softmax": _softmax,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "native_batch_norm": _batch_norm,
    "addmm": lambda bias, a, b: a.mm(b) + bias,
    "mv": lambda matrix, vector: vector[None].mm(matrix.T)[0],
    "dot": lambda a, b: _sum(a * b),
    "bmm": lambda a, b: torch.stack([left.mm(right) for left, right in zip(a, b, strict=True)]),
    "baddbmm": lambda bias, a, b: a.bmm(b) + bias,
    "constant_pad_nd": _padded,
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool,
    "avg_pool2d": _average_pool,
    "adaptive_max_pool2d": lambda x, counts: _with_position(_largest(_even_windows(x, counts), [-2, -1])),
    "_adaptive_avg_pool2d": lambda x, counts: _mean(_even_windows(x, counts), [-2, -1]),
}
