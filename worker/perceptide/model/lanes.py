"""Arithmetic on the four lanes of a block at once.

In Python, lanes are a NumPy array of float64. In a kernel they are one vector register, since the compiler
does not vectorise a loop of four by itself. Each lane gets exactly the result that it would get alone.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from perceptide.compiled import Array
from perceptide.model.layout import LANES


def load(array: Array, at: Any) -> Array:
    """The lanes that begin at `array[at]`. They can be indexed, and take `+`, `-` and `*`."""
    return array[int(at) : int(at) + LANES].astype(np.float64)


def store(array: Array, at: Any, lanes: Array) -> None:
    """Write the lanes from `array[at]` on. The array must be of float64."""
    array[int(at) : int(at) + LANES] = lanes


def positive_part(lanes: Array) -> Array:
    return np.maximum(lanes, 0)


class _LanesType(types.Type):
    pass


_LANES, _VECTOR = _LanesType("lanes"), ir.VectorType(ir.DoubleType(), LANES)


@register_model(_LanesType)
class _InRegister(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


type_callable(load)(lambda _: lambda array, at: _LANES)
type_callable(store)(lambda _: lambda array, at, lanes: types.void if array.dtype == types.float64 else None)
type_callable(positive_part)(lambda _: lambda lanes: _LANES)
type_callable(operator.getitem)(lambda _: lambda lanes, lane: types.float64 if lanes == _LANES else None)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    first = builder.gep(context.make_array(kind)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer())


@lower_builtin(load, types.Array, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.fpext(builder.load(_address(context, builder, signature, values), align=4), _VECTOR)


@lower_builtin(store, types.Array, types.Integer, _LanesType)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values), align=8)
    return context.get_dummy_value()


@lower_builtin(positive_part, _LanesType)
def _positive_part(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    zeros = ir.Constant(_VECTOR, [0.0] * LANES)
    return builder.select(builder.fcmp_ordered(">", values[0], zeros), values[0], zeros)


@lower_builtin(operator.getitem, _LanesType, types.Integer)
def _lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


def _define(operation: Any, instruction: str) -> None:
    """Let an operator take lanes on one side, and lanes or a float64 on the other."""

    def apply(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in values))

    type_callable(operation)(lambda _: lambda left, right: _LANES if _LANES in (left, right) else None)
    for kinds in (_LanesType, _LanesType), (_LanesType, types.float64), (types.float64, _LanesType):
        lower_builtin(operation, *kinds)(apply)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    lanes = ir.Constant(_VECTOR, ir.Undefined)
    for lane in range(LANES):
        lanes = builder.insert_element(lanes, value, ir.IntType(32)(lane))
    return lanes


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
