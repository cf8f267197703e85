"""Sixteen numbers side by side, as one value in a kernel: a SIMD register, or several.

Numba vectorises long loops well, and those over a dozen subbands or units poorly. Lanes hold
int32, or real or complex numbers in single or double precision. They take the usual operators, and
mix with scalars. In memory, complex lanes are planar: an array (..., 2, n) holds real parts, then
imaginary ones.
"""

import operator
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_DOUBLES, _SHORTS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(16), LANES)
_FAST = ("reassoc", "contract", "arcp", "nsz")


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, vector: Any, is_complex: bool = False) -> None:
        self.vector = vector
        self.form = ir.LiteralStructType([vector, vector]) if is_complex else vector
        super().__init__(name)


INT, REAL = _Lanes("int lanes", _INTS), _Lanes("real lanes", _FLOATS)
COMPLEX = _Lanes("complex lanes", _FLOATS, is_complex=True)
DOUBLE = _Lanes("double lanes", _DOUBLES)
DOUBLE_COMPLEX = _Lanes("double complex lanes", _DOUBLES, is_complex=True)
_COMPLEX_OF = {REAL: COMPLEX, DOUBLE: DOUBLE_COMPLEX}
_REAL_OF = {both: part for part, both in _COMPLEX_OF.items()}
_SCALARS = {_INTS: types.int32, _FLOATS: types.float32, _DOUBLES: types.float64}
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.form))


def padded(count: int) -> int:
    """The least whole number of lanes' worth that holds `count`."""
    return -(-count // LANES) * LANES


def planar(values: np.ndarray) -> np.ndarray:
    """Complex (..., n) as float32 (..., 2, padded n)."""
    parts = np.zeros((*values.shape[:-1], 2, padded(values.shape[-1])), np.float32)
    parts[..., 0, : values.shape[-1]], parts[..., 1, : values.shape[-1]] = values.real, values.imag
    return parts


def interleaved(parts: np.ndarray, count: int) -> np.ndarray:
    """The inverse of `planar`: complex64 (..., count)."""
    return np.ascontiguousarray(parts[..., :count].mT).view(np.complex64)[..., 0]


def _parts(context: Any, builder: Any, value: Any, kind: Any, form: Any = _FLOATS) -> list[Any]:
    """A value's vector, or its two if it is complex. A scalar fills every lane."""
    if kind in _REAL_OF:
        return [builder.extract_value(value, part) for part in range(2)]
    if isinstance(kind, _Lanes):
        return [value]
    if isinstance(kind, types.Complex):
        halves = (builder.extract_value(value, part) for part in range(2))
        return [_parts(context, builder, half, kind.underlying_float, form)[0] for half in halves]
    scalar = context.cast(builder, value, kind, _SCALARS[form])
    first = builder.insert_element(form(ir.Undefined), scalar, ir.IntType(32)(0))
    return [builder.shuffle_vector(first, first, _INTS([0] * LANES))]


def _joined(builder: Any, parts: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, parts) if parts[1:] else parts[0]


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions."""
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}")
    is_float = isinstance(getattr(result, "element", result), ir.FloatType | ir.DoubleType)
    return builder.call(function, arguments, fastmath=_FAST if is_float else ())


def _binary(*functions: Any) -> Callable[[Callable[..., list[Any]]], None]:
    """Give lanes an operator, from a rule for the vectors of its two operands."""

    def result(first: Any, second: Any) -> Any:
        kinds = [kind for kind in (first, second) if isinstance(kind, _Lanes)]
        is_complex = any(k in _REAL_OF or isinstance(k, types.Complex) for k in (first, second))
        if not kinds:
            return None
        return _COMPLEX_OF.get(kinds[0], kinds[0]) if is_complex else kinds[0]

    def register(rule: Callable[..., list[Any]]) -> None:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            form = signature.return_type.vector
            pairs = zip(values, signature.args, strict=True)
            operands = (_parts(context, builder, *pair, form) for pair in pairs)
            return _joined(builder, rule(builder, *operands))

        for function in functions:
            type_callable(function)(lambda _: result)
            for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
                lower_builtin(function, *kinds)(lower)

    return register


def _each(builder: Any, name: str, first: Any, second: Any) -> Any:
    if first.type == _INTS:
        return getattr(builder, name)(first, second)
    return getattr(builder, f"f{name}")(first, second, flags=_FAST)


def _by_part(builder: Any, name: str, first: list[Any], second: list[Any]) -> list[Any]:
    pairs = zip_longest(first, second, fillvalue=first[0].type(None))
    return [_each(builder, name, *pair) for pair in pairs]


def _multiply(builder: Any, first: list[Any], second: list[Any]) -> list[Any]:
    terms = [_each(builder, "mul", one, other) for one in first for other in second]
    if len(terms) < 4:
        return terms
    return [_each(builder, "sub", terms[0], terms[3]), _each(builder, "add", terms[1], terms[2])]


def _pick(builder: Any, test: str, first: list[Any], second: list[Any]) -> list[Any]:
    compare = builder.icmp_signed if first[0].type == _INTS else builder.fcmp_ordered
    return [builder.select(compare(test, first[0], second[0]), first[0], second[0])]


_binary(operator.add, operator.iadd)(lambda builder, *both: _by_part(builder, "add", *both))
_binary(operator.sub, operator.isub)(lambda builder, *both: _by_part(builder, "sub", *both))
_binary(operator.mul, operator.imul)(_multiply)
_binary(operator.truediv)(lambda builder, a, b: [_each(builder, "div", part, *b) for part in a])
_binary(operator.rshift)(lambda builder, a, b: [builder.ashr(*a, *b)])
_binary(max)(lambda builder, *both: _pick(builder, ">", *both))
_binary(min)(lambda builder, *both: _pick(builder, "<", *both))


def _pointers(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> list[Any]:
    """Where lanes start: at one place, or at two if `index` leaves out an axis of parts."""
    kind, struct = kinds[0], context.make_array(kinds[0])(context, builder, array)
    pairs = zip(cgutils.unpack_tuple(builder, index), kinds[1], strict=True)
    *outer, start = (context.cast(builder, *pair, types.intp) for pair in pairs)
    parts = [[]] if len(kinds[1]) == kind.ndim else [[cgutils.intp_t(part)] for part in range(2)]
    form = ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer()
    return [
        builder.bitcast(
            cgutils.get_item_pointer(context, builder, kind, struct, [*outer, *part, start]), form
        )
        for part in parts
    ]


def _load(_: Any, array: Any, *index: Any) -> Any:
    """`load(array, i, ..., start)`: lanes along the last axis, unchecked. int16 is widened."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, signature.args, *values)
        parts = [builder.load(pointer, align=1) for pointer in pointers]
        return builder.sext(*parts, _INTS) if kind == INT else _joined(builder, parts)

    part = {types.float32: REAL, types.float64: DOUBLE}.get(array.dtype, INT)
    kind = _COMPLEX_OF[part] if len(index) < array.ndim else part
    return kind(array, types.StarArgTuple.from_types(index)), lower


def _store(_: Any, lanes: Any, array: Any, *index: Any) -> Any:
    """`store(lanes, array, i, ..., start)`: the inverse of `load`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _pointers(context, builder, signature.args[1:], *values[1:])
        for part, pointer in zip(_parts(context, builder, values[0], lanes), pointers, strict=True):
            narrow = array.dtype == types.int16
            builder.store(builder.trunc(part, _SHORTS) if narrow else part, pointer, align=1)

    return types.void(lanes, array, types.StarArgTuple.from_types(index)), lower


def _dot_pairs(_: Any, inputs: Any, weights: Any) -> Any:
    """`dot_pairs(x, w)` = x[0] · w[:, 0] + x[1] · w[:, 1], for C-order int16 (2,), (LANES, 2).

    Most processors have one instruction for it, which is several times as quick as int32 products.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widened(kind: Any, array: Any, count: int) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            form = ir.VectorType(ir.IntType(16), count)
            loaded = builder.load(builder.bitcast(data, form.as_pointer()), align=1)
            repeated = builder.shuffle_vector(
                loaded, loaded, wide([*range(count)] * (both // count))
            )
            return builder.sext(repeated, wide)

        wide = ir.VectorType(ir.IntType(32), both := 2 * LANES)
        products = builder.mul(*map(widened, signature.args, values, (2, both)))
        halves = (_INTS([*range(first, both, 2)]) for first in range(2))
        return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))

    return INT(inputs, weights), lower


def _unary(rule: Callable[..., Any], results: dict[Any, Any]) -> Any:
    """A function of lanes, from a rule for their vectors, and its result by their type."""

    def function(_: Any, lanes: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            form = _INTS if signature.return_type == INT else _FLOATS
            return rule(builder, *_parts(context, builder, values[0], lanes, form))

        return results[types.unliteral(lanes)](lanes), lower

    return intrinsic(function)


def _total(builder: Any, *parts: Any) -> Any:
    if parts[0].type == _INTS:
        return _llvm(builder, "vector.reduce.add.v16i32", ir.IntType(32), *parts)
    zero = ir.FloatType()(0)
    sums = [_llvm(builder, "vector.reduce.fadd.v16f32", zero.type, zero, part) for part in parts]
    return _joined(builder, sums)


def _log2(builder: Any, lanes: Any) -> Any:
    """A float's bits, read as an integer, are its logarithm to within 0.09."""
    bits = builder.sitofp(builder.bitcast(lanes, _INTS), _FLOATS)
    scaled = _each(builder, "mul", bits, _FLOATS([2.0**-23] * LANES))
    return _each(builder, "sub", scaled, _FLOATS([127.0] * LANES))


load, store, dot_pairs = intrinsic(_load), intrinsic(_store), intrinsic(_dot_pairs)
# A scalar in every lane: int64, float64 or complex128, as Python writes them.
spread = _unary(
    lambda builder, *parts: _joined(builder, [*parts]),
    {types.int64: INT, types.float64: REAL, types.complex128: COMPLEX},
)
total = _unary(_total, {INT: types.int32, REAL: types.float32, COMPLEX: types.complex64})
greatest = _unary(
    lambda builder, lanes: _llvm(builder, "vector.reduce.fmax.v16f32", ir.FloatType(), lanes),
    {REAL: types.float32},
)
conj = _unary(
    lambda builder, re, im: _joined(builder, [re, builder.fneg(im)]),
    {kind: kind for kind in _REAL_OF},
)
real = _unary(lambda builder, re, im: re, _REAL_OF)
power = _unary(
    lambda builder, *parts: _each(builder, "add", *(_each(builder, "mul", p, p) for p in parts)),
    _REAL_OF,
)
sqrt = _unary(
    lambda builder, lanes: _llvm(
        builder, f"sqrt.v16{lanes.type.element.intrinsic_name}", lanes.type, lanes
    ),
    {kind: kind for kind in _COMPLEX_OF},
)
# ±1, and never 0.
sign = _unary(
    lambda builder, x: _llvm(builder, "copysign.v16f64", _DOUBLES, _DOUBLES([1.0] * LANES), x),
    {DOUBLE: DOUBLE},
)
widen = _unary(
    lambda builder, *parts: _joined(builder, [builder.fpext(part, _DOUBLES) for part in parts]),
    {REAL: DOUBLE, COMPLEX: DOUBLE_COMPLEX},
)
rough_log2 = _unary(_log2, {REAL: REAL})
