"""A Numba type for sixteen float32 values that are computed on together.

The training kernel puts one ensemble member in each lane, so that code written for one network trains
sixteen, with no sum across lanes anywhere. LLVM maps the type to the processor's vector registers.
Lanes mix with plain numbers in arithmetic and have the few methods of a torch tensor that the
updates call.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, overload_method, register_model

WIDTH = 16

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FLAGS = ("contract",)  # allow fused multiply-add, but keep the order of sums and the meaning of NaN


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _VECTOR)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, Lanes):
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [arguments[1]])


def _holds_lanes(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Row `row` of a contiguous float32 array seen as (rows, WIDTH). Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_LANES(array, types.intp), emit) if _holds_lanes(array) else None


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """The reverse of `load`; a plain number goes to every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _as_vector(context, builder, arguments[2], value)
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    return (types.void(array, types.intp, value), emit) if _holds_lanes(array) else None


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start to bring a number of a contiguous array into the cache. `place` counts through all its axes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, flag = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, to keep near, and data

    return types.void(array, types.intp), emit


def _elementwise(instruction: Callable[..., Any]) -> Any:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return instruction(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

        return _LANES(left, right), emit

    return apply


def _define_operator(symbols: tuple[Any, ...], instruction: Callable[..., Any]) -> None:
    apply = _elementwise(instruction)

    def choose(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    for symbol in symbols:
        overload(symbol)(choose)


def _llvm(name: str, builder: Any, *values: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), values)


def _define_method(name: str, instruction: Callable[..., Any]) -> None:
    apply = _elementwise(lambda builder, value, _: instruction(builder, value))
    overload_method(Lanes, name)(lambda x: lambda x: apply(x, x))


_define_operator((operator.add, operator.iadd), lambda b, x, y: b.fadd(x, y, flags=_FLAGS))
_define_operator((operator.sub, operator.isub), lambda b, x, y: b.fsub(x, y, flags=_FLAGS))
_define_operator((operator.mul, operator.imul), lambda b, x, y: b.fmul(x, y, flags=_FLAGS))
_define_operator((operator.truediv, operator.itruediv), lambda b, x, y: b.fdiv(x, y, flags=_FLAGS))
_define_operator((operator.pow,), partial(_llvm, "pow"))

_define_method("sqrt", partial(_llvm, "sqrt"))
_define_method("abs", partial(_llvm, "fabs"))
_define_method("log", partial(_llvm, "log"))
_define_method("sin", partial(_llvm, "sin"))
_define_method("step", lambda b, x: b.uitofp(b.fcmp_ordered(">", x, ir.Constant(_VECTOR, None)), _VECTOR))

_first = _elementwise(lambda b, x, _: x)
_at_least = _elementwise(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))
_at_most = _elementwise(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), y, x))

overload_method(Lanes, "clamp_min")(lambda x, limit: lambda x, limit: _at_least(x, limit))
overload_method(Lanes, "clamp_max")(lambda x, limit: lambda x, limit: _at_most(x, limit))


def spread(number: float) -> Any:
    """The same number in every lane; compiled code only."""
    raise NotImplementedError


overload(spread)(lambda number: lambda number: _first(number, number))
