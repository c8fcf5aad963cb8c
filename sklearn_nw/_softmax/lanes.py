"""A SIMD vector type for Numba, with which the loop keeps values in registers.

A vector is several registers wide, and LLVM cuts it to what the processor has. It is
read from, and written to, a row of an array of shape (rows, lanes).
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import factorial, log
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.polynomial import Chebyshev, Polynomial

from .._utils.sums import lowest_logit

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

VECTOR_BYTES = 256 if "+avx512f" in _FEATURES else 64
"""Four such vectors fill half of the registers: 32 of 64 bytes, or 16 of 32 with AVX2,
or 32 of 16 on Arm."""

_DEGREES = {32: 5, 64: 10}
"""By float width, the degree of the polynomial that gives 2ᶠ for |f| ≤ 1/2."""

_INDEX = ir.IntType(32)
"""The type of a lane's position."""


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        cell = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(cell, kind.lanes))


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    """Return a pointer to a row of a C-ordered array, as a vector."""
    data = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(Vector(kind.dtype))
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, array, *values), align=4)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, array, *values[:2]), align=4)

    return types.none(array, types.intp, vector), emit


@intrinsic
def broadcast(_: Any, number: Any, like: Any) -> Any:
    """Put a number in every lane of a vector with an array's float type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        first = builder.insert_element(kind(None), values[0], _INDEX(0))
        zeros = ir.VectorType(_INDEX, kind.count)(None)
        return builder.shuffle_vector(first, first, zeros)

    return Vector(like.dtype)(like.dtype, like), emit


def _on_vectors(emit: Callable[..., Any], n_arguments: int) -> Any:
    """Wrap a function that emits LLVM code as a Numba intrinsic on vectors."""

    def typed(*vectors: Any) -> Any:
        return vectors[0](*vectors), lambda _, builder, __, values: emit(
            builder, *values
        )

    # Numba reads the arguments off the signature.
    return intrinsic(
        (
            lambda _, a: typed(a),
            lambda _, a, b: typed(a, b),
            lambda _, a, b, c: typed(a, b, c),
            lambda _, a, b, c, d: typed(a, b, c, d),
        )[n_arguments - 1]
    )


def _call(builder: Any, name: str, *values: Any) -> Any:
    """Emit a call of an LLVM intrinsic, such as "sqrt", on vectors."""
    kind = values[0].type
    bits = 32 if kind.element == ir.FloatType() else 64
    signature = ir.FunctionType(kind, [kind] * len(values))
    name = f"llvm.{name}.v{kind.count}f{bits}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, name), values
    )


def _exp(builder: Any, x: Any) -> Any:
    """exp(x) = 2ⁿ 2ᶠ for x ≤ 0, with n whole. Below ``lowest_logit`` it is 0."""
    info: Any = np.finfo(np.float32 if x.type.element == ir.FloatType() else np.float64)
    whole = ir.VectorType(ir.IntType(info.bits), x.type.count)

    def constant(number: float, kind: Any = x.type) -> Any:
        return kind([number] * kind.count)

    # Adding this rounds to n, and leaves the exponent field of 2ⁿ in the last bits.
    shifter = constant(1.5 * 2.0**info.nmant + info.maxexp - 1)
    shifted = _call(builder, "fmuladd", x, constant(1 / log(2)), shifter)
    f = _call(
        builder, "fmuladd", x, constant(1 / log(2)), builder.fsub(shifter, shifted)
    )
    # 2ᶠ = 1 + f p(f). Chebyshev's form lets Taylor's series for p be cut shorter.
    taylor = Polynomial([log(2) ** k / factorial(k) for k in range(1, 20)])
    short = taylor.convert([-0.5, 0.5], Chebyshev).truncate(_DEGREES[info.bits])
    terms = [constant(float(c)) for c in np.r_[1, short.convert(kind=Polynomial).coef]]
    power = terms.pop()
    while terms:
        power = _call(builder, "fmuladd", power, f, terms.pop())
    scale = builder.shl(builder.bitcast(shifted, whole), constant(info.nmant, whole))
    result = builder.fmul(power, builder.bitcast(scale, x.type))
    negligible = builder.fcmp_ordered("<", x, constant(lowest_logit(info.dtype)))
    return builder.select(negligible, constant(0.0), result)


exp = _on_vectors(_exp, 1)
sqrt = _on_vectors(lambda builder, a: _call(builder, "sqrt", a), 1)
if_less = _on_vectors(
    lambda ir, a, b, *xy: ir.select(ir.fcmp_ordered("<", a, b), *xy), 4
)
"""``if_less(a, b, x, y)`` is x in the lanes where a < b, and y in the others."""
multiply_add = _on_vectors(lambda ir, *abc: _call(ir, "fmuladd", *abc), 3)


def _define(symbol: Any, instruction: str) -> None:
    """Overload an arithmetic operator for vectors with an LLVM instruction."""
    apply = _on_vectors(lambda builder, a, b: getattr(builder, instruction)(a, b), 2)
    overload(symbol)(
        lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
