"""The results that Python computes exactly and then rounds once, from ordinary arithmetic."""

from __future__ import annotations

from collections.abc import Callable

from zymase.ir import INDEX, Value, ops

_SPLITTER = 2.0**27 + 1


def _two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum and what the rounding lost (Knuth)."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def _halves(x: Value) -> tuple[Value, Value]:
    high = x * _SPLITTER - (x * _SPLITTER - x)
    return high, x - high


def _two_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product and what the rounding lost (Dekker)."""
    (p, q), (r, s) = _halves(a), _halves(b)
    return a * b, ((p * r - a * b) + p * s + q * r) + q * s


def round_decimal(x: Value, digits: int) -> Value:
    """`round(x, digits)`. A tie after scaling is settled by the digits that the scaling lost."""
    scale = ops.full(x.type, 10.0 ** abs(digits))
    if digits >= 0:
        scaled, lost = _two_product(x, scale)
    else:
        scaled = ops.ExactDivide()(x, scale)
        back, error = _two_product(scaled, scale)
        lost = (x - back) - error
    is_false_tie = (scaled - ops.Floor()(scaled)).eq(0.5) & lost.ne(0)
    whole = ops.RoundEven()(ops.select(is_false_tie, scaled + ops.Sign()(lost) * 0.5, scaled))
    whole = ops.select(whole.eq(0), x * 0, whole)
    rounded = ops.ExactDivide()(whole, scale) if digits >= 0 else whole * scale
    return ops.select(ops.Abs()(scaled) < 2.0**53, rounded, x)


def rounded_sum(terms: Value) -> Value:
    """The sum of a vector, rounded once. Its derivative is that of any sum.

    Each trip splits off the leading bits of all terms at one position, which add up without error
    (Rump, Ogita and Oishi, 2008). Three floats collect those sums.
    """
    room, zero = 2.0 ** (terms.size + 2).bit_length(), ops.constant(0.0)

    def largest(x: Value) -> Value:
        return ops.reduce(ops.ReduceMax, ops.Abs()(x))

    def step(x: Value, high: Value, low: Value, rest: Value) -> list[Value]:
        exponent = ops.Bitcast(INDEX)(largest(x) * (2 * room)) & (0x7FF << 52)
        pivot = ops.broadcast_to(ops.Bitcast(x.dtype)(exponent), x.shape)
        leading = (pivot + x) - pivot
        high, lost = _two_sum(high, ops.reduce_sum(leading, (0,)))
        low, lost = _two_sum(low, lost)
        return [x - leading, high, low, rest + lost]

    plain, x = ops.reduce_sum(terms, (0,)), ops.frozen(terms)
    fits = largest(x) * (4 * room) < 1.7e308
    state = [ops.select(fits, x, 0), zero, zero, zero]
    _, high, low, rest = ops.while_loop(lambda x, *_: [largest(x) > 0], step, state)
    high, low = _two_sum(high, low)
    low, rest = _two_sum(low, rest)
    high, low = _two_sum(high, low)
    is_false_tie = (ops.Sign()(low) * ops.Sign()(rest) > 0) & ((high + 2 * low) - high).eq(2 * low)
    total = ops.select(is_false_tie, high + 2 * low, high)
    return ops.select(fits, total + (plain - ops.frozen(plain)), plain)


def _by_bits(start: Value, x: Value, count: Value, join: Callable[[Value, Value], Value]) -> Value:
    """`x` joined into `start` `count` times, by doubling."""

    def step(total: Value, x: Value, n: Value) -> list[Value]:
        return [ops.select((n & 1).ne(0), join(total, x), total), join(x, x), n / 2]

    return ops.while_loop(lambda _, __, n: [n > 0], step, [start, x, count])[0]


def modular_power(base: Value, exponent: Value, modulus: Value) -> Value:
    """`pow(base, exponent, modulus)` for `0 <= base < modulus`, with nothing past 64 bits."""

    def plus(a: Value, b: Value) -> Value:
        return ops.select(a >= modulus - b, a - (modulus - b), a + b)

    def times(a: Value, b: Value) -> Value:
        return ops.branch(
            modulus < 2**31,
            lambda: [ops.Remainder()(a * b, modulus)],
            lambda: [_by_bits(ops.zeros(a.type), a, b, plus)],
        )[0]

    return _by_bits(ops.full(base.type, 1), base, exponent, times)
