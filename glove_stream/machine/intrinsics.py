"""Machine instructions that numba does not offer: eight-float vectors, prefetch and the like.

Left to itself, LLVM wraps each 100-float loop in alias checks and remainder loops that cost as
much as the loop.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _numba_intrinsic
from numba.extending import models, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)

intrinsic: Callable[[Callable[..., Any]], Any] = _numba_intrinsic


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_lanes = _Lanes("float32x8")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of args[0][args[1]], with no bounds check and no negative indexing."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _call(builder: Any, name: str, result: Any, args: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


@intrinsic
def load(_typing: Any, array: Any, _index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _element(context, builder, signature, args)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _lanes(array, types.intp), build


@intrinsic
def store(_typing: Any, array: Any, _index: Any, _value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _element(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _lanes), build


@intrinsic
def spread(_typing: Any, _value: Any) -> Any:
    """The same number in every lane."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return _lanes(types.float32), build


@intrinsic
def multiply(_typing: Any, _a: Any, _b: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda _context, builder, _signature, args: builder.fmul(*args)


@intrinsic
def multiply_add(_typing: Any, _a: Any, _b: Any, _c: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.fmuladd.v8f32", _VECTOR, list(args))

    return _lanes(_lanes, _lanes, _lanes), build


@intrinsic
def lane_sum(_typing: Any, _value: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        operands = [ir.FloatType()(-0.0), args[0]]
        name = "llvm.vector.reduce.fadd.v8f32"
        return _call(builder, name, ir.FloatType(), operands, fastmath=("reassoc", "nsz"))

    return types.float32(_lanes), build


@intrinsic
def prefetch(_typing: Any, array: Any, _index: Any) -> Any:
    """Start to fetch the cache line of array[index]. Any index is safe."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_element(context, builder, signature, args), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), build


@intrinsic
def set_bits(_typing: Any, words: Any, _index: Any, _bits: Any) -> Any:
    """Set bits in words[index], atomically across threads. Return how many were not set before."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _element(context, builder, signature, args)
        before = builder.atomic_rmw("or", address, args[2], "monotonic")
        return builder.ctpop(builder.and_(args[2], builder.not_(before)))

    return types.int64(words, types.intp, types.int64), build


@intrinsic
def lowest_bit(_typing: Any, _value: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@intrinsic
def scramble(_typing: Any, _value: Any) -> Any:
    """One step of Knuth's 64-bit generator, for hashes and random draws. Use the high bits.

    Written in plain numba it is wrong: LLVM is told that signed products never overflow.
    """

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        number = args[0].type
        product = builder.mul(args[0], number(6364136223846793005))
        return builder.add(product, number(1442695040888963407))

    return types.int64(types.int64), build
