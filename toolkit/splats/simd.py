"""A vector of eight float32 values for Numba kernels, which LLVM maps to the processor's SIMD registers.

LLVM's loop vectoriser needs long loops, but a splat covers only a few pixels of a row. A vector supports `+`, `-`, `*`,
`/` and `min`, with another vector or with a scalar on either side.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANE_COUNT = 8
Vector = Any  # exists only inside kernels
_VECTOR_IR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_FUSABLE = ("contract",)  # lets LLVM fuse a multiplication with an addition
intrinsic: Any = extending.intrinsic  # its stubs do not know that Numba supplies the first argument


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANE_COUNT}")


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR_IR)


_VECTOR = _VectorType()


def _broadcast_value(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _VECTOR:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    single = builder.insert_element(_VECTOR_IR(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(single, single, ir.VectorType(cgutils.int32_t, LANE_COUNT)(None))


def _lower_lanewise(emit_instructions: Callable[..., Any]) -> Callable[..., Any]:
    """Return Numba's code generator for `emit_instructions(builder, *vectors)`, which broadcasts scalar arguments."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit_instructions(builder, *(_broadcast_value(context, builder, *pair) for pair in pairs))

    return generate_code


def _overload_binary(function: Callable[..., Any], emit_instructions: Callable[..., Any]) -> None:
    @extending.type_callable(function)
    def infer_type(context: Any) -> Any:
        return lambda a, b: _VECTOR if _VECTOR in (a, b) else None

    for operand_types in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
        extending.lower_builtin(function, *operand_types)(_lower_lanewise(emit_instructions))


_overload_binary(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSABLE))
_overload_binary(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSABLE))
_overload_binary(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSABLE))
_overload_binary(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_overload_binary(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def broadcast(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    return _VECTOR(scalar), _lower_lanewise(lambda _, vector: vector)


@intrinsic
def get_lane_indices(typing_context: Any) -> Any:
    """Return the vector 0, 1, ..., 7."""
    return _VECTOR(), lambda *_: _VECTOR_IR([float(lane) for lane in range(LANE_COUNT)])


@intrinsic
def select_less(typing_context: Any, a: Any, b: Any, if_less: Any, otherwise: Any) -> Any:
    """Return `if_less if a < b else otherwise` in each lane."""

    def emit_instructions(builder: Any, a: Any, b: Any, if_less: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), if_less, otherwise)

    return _VECTOR(a, b, if_less, otherwise), _lower_lanewise(emit_instructions)


@intrinsic
def has_positive_lane(typing_context: Any, vector: Any) -> Any:
    def emit_instructions(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", vector, _VECTOR_IR(None)), ir.IntType(LANE_COUNT))
        return cgutils.is_true(builder, bits)

    return types.boolean(vector), _lower_lanewise(emit_instructions)


@intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    def emit_instructions(builder: Any, vector: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR_IR])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.vector.reduce.fadd.v8f32")
        return builder.call(function, [ir.FloatType()(-0.0), vector], fastmath=("reassoc",))

    return types.float32(vector), _lower_lanewise(emit_instructions)


def _get_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR_IR.as_pointer())


@intrinsic
def load_vector(typing_context: Any, array: Any, index: Any) -> Any:
    """Return `array.flat[index : index + 8]` of a contiguous float32 array. Bounds are not checked."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, arguments), align=4, typ=_VECTOR_IR)

    return _VECTOR(array, types.intp), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """The inverse of `load_vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _get_vector_pointer(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, vector), generate_code


@intrinsic
def prefetch_element(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """Start loading array[row, column] into the cache."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array_struct = context.make_array(array)(context, builder, arguments[0])
        item = cgutils.get_item_pointer(context, builder, array, array_struct, arguments[1:])
        word = ir.IntType(32)
        address = builder.bitcast(item, cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, into every level, as data
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp), generate_code
