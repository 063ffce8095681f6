"""Machine instructions for kernels that take text many bytes at a time.

numba has no names for them, so they are written in LLVM's terms, for any little-endian processor.
They check no bounds, so a text has `lines.PADDING`.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

STRIDE = 64
"""How many bytes `distance_to` and `same_bytes` look at."""

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, STRIDE)


def _instruction(result: Any, *parameters: Any) -> Callable[[Any], Callable[..., Any]]:
    """Make `emit(builder, a, b, ...)` callable by kernels. `None` stands for an array's address."""

    def define(emit: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.cast(builder, value, given, wanted)
                if wanted
                else context.make_array(given)(context, builder, value).data
                for value, given, wanted in zip(arguments, signature.args, parameters, strict=True)
            ]
            return emit(builder, *values)

        defined = intrinsic(wraps(emit)(lambda _, *given: (result(*given), generate)))
        defined.py_func = emit  # So that the kernels' cache notices an edit.
        return defined

    return define


def _load(builder: Any, text: Any, at: Any, kind: Any) -> Any:
    address = builder.gep(builder.bitcast(text, _BYTE.as_pointer()), [at])
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _first_where(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    bits = builder.bitcast(builder.icmp_unsigned(comparison, left, right), _WORD)
    return builder.cttz(bits, ir.IntType(1)(0))


@_instruction(types.uint64, None, types.intp)
def word_at(builder: Any, text: Any, at: Any) -> Any:
    """Return the eight bytes from `at`. The first is the lowest."""
    return _load(builder, text, at, _WORD)


@_instruction(types.intp, None, types.intp)
def byte_at(builder: Any, text: Any, at: Any) -> Any:
    """`text[at]` for tight loops: numba checks a signed index for counting from the end."""
    return builder.zext(_load(builder, text, at, _BYTE), _WORD)


@_instruction(types.intp, None, types.intp, types.uint8)
def distance_to(builder: Any, text: Any, at: Any, byte: Any) -> Any:
    """Return how far from `at` the byte first occurs, or STRIDE if it is further."""
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), STRIDE), None)
    first = builder.insert_element(ir.Constant(_VECTOR, None), byte, _WORD(0))
    wanted = builder.shuffle_vector(first, first, zeros)
    return _first_where(builder, "==", _load(builder, text, at, _VECTOR), wanted)


@_instruction(types.intp, None, types.intp, None, types.intp)
def same_bytes(builder: Any, text: Any, at: Any, other: Any, other_at: Any) -> Any:
    """Return how many bytes two texts have in common from these places on, up to STRIDE."""
    ours, theirs = _load(builder, text, at, _VECTOR), _load(builder, other, other_at, _VECTOR)
    return _first_where(builder, "!=", ours, theirs)


@_instruction(types.uint64, types.uint64, types.intp)
def first_bytes(builder: Any, word: Any, count: Any) -> Any:
    """Return a word with zeros after its first `count` bytes, which may be any number."""
    some = builder.and_(word, builder.not_(builder.shl(_WORD(-1), builder.shl(count, _WORD(3)))))
    none_or_some = builder.select(builder.icmp_signed("<", count, _WORD(0)), _WORD(0), some)
    return builder.select(builder.icmp_signed("<", count, _WORD(8)), none_or_some, word)


@_instruction(types.uint64, types.uint64, types.uint64)
def folded_product(builder: Any, left: Any, right: Any) -> Any:
    """Return the two halves of a 128-bit product, XORed: the step of hashes such as wyhash."""
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), _WORD)


@_instruction(types.uint64, types.uint64, types.uint64)
def rotated(builder: Any, word: Any, bits: Any) -> Any:
    """Return a word rotated to the right, by 1 to 63 bits."""
    return builder.or_(builder.lshr(word, bits), builder.shl(word, builder.sub(_WORD(64), bits)))


@_instruction(types.intp, None, types.intp, types.intp, types.intp)
def move(builder: Any, text: Any, at: Any, end: Any, to: Any) -> Any:
    """Copy `text[at:end]` to `to`, which it may overlap. Return where it ends there."""
    count = builder.sub(end, at)
    cgutils.raw_memmove(builder, builder.gep(text, [to]), builder.gep(text, [at]), count, 1)
    return builder.add(to, count)
