"""Corners of the StableHLO specification, and of what Enzyme accepts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import zymase as zy
from support.mlir_tools import run_with_jax
from zymase.ir import TensorType, ops
from zymase.runtime.mlir.reader import read_main
from zymase.runtime.opt import main
from zymase.runtime.xla.primitives import basic

Z = np.array([1 + 2j, 0.1 - 0.5j, 2 - 1j])
W = np.array([1 + 3j, 0.5, 1 + 1j])


def type_of(x):
    return TensorType(np.shape(x), np.asarray(x).dtype)


def module(body, like, *arguments):
    """`body` defines `%y` from `%0`, `%1`, ... In it, `T0` is the type of `%0`, and `R` of `%y`."""
    takes = ", ".join(f"%{n}: T{n}" for n in range(len(arguments)))
    text = f"func.func @main({takes}) -> R {{\n{body}\nreturn %y : R\n}}"
    for n, x in enumerate(arguments):
        text = text.replace(f"T{n}", str(type_of(x)))
    return text.replace(" R", f" {type_of(like)}")


def generic(name, count, attributes=""):
    operands, types = (", ".join(f"{x}{n}" for n in range(count)) for x in "%T")
    return f'%y = "{name}"({operands}) {{{attributes}}} : ({types}) -> R'


def check(body, expected, *arguments, rtol=1e-12):
    """Run on arguments, folded on constants, and read back from the exported text."""
    f = zy.from_stablehlo(module(body, expected, *arguments))
    lists = [(np.asarray(x).tolist(), np.asarray(x).dtype) for x in arguments]
    folded = zy.compile(lambda: f(*(np.array(*pair) for pair in lists)))
    for found in (
        f(*arguments),
        folded(),
        zy.from_stablehlo(zy.to_stablehlo(f, *arguments))(*arguments),
    ):
        assert type_of(found) == type_of(expected)
        if expected.dtype.kind in "fc":
            assert_allclose(found, expected, rtol)
            assert_array_equal(np.signbit(found.real), np.signbit(expected.real))
        else:
            assert_array_equal(found, expected)


def test_conversions():
    check(generic("stablehlo.convert", 1), np.array([True, False]), np.array([1, 2j]))
    wild = np.array([300.0, -300, np.nan, np.inf, -1.5])
    check(generic("stablehlo.convert", 1), np.array([127, -128, 0, 127, -1], "i1"), wild)
    check(generic("stablehlo.convert", 1), np.array([300, 0, 0, 2**64 - 1, 0], "u8"), wild)


def test_extrema_of_zeros():
    a, b = np.array([0.0, -0.0]), np.array([-0.0, 0.0])
    check(generic("stablehlo.maximum", 2), np.zeros(2), a, b)
    check(generic("stablehlo.minimum", 2), -np.zeros(2), a, b)


def test_complex_operands():
    check(generic("stablehlo.maximum", 2), np.maximum(Z, W), Z, W)
    check(generic("stablehlo.minimum", 2), np.minimum(Z, W), Z, W)
    check(generic("stablehlo.logistic", 1), 1 / (1 + np.exp(-Z)), Z)
    check(generic("stablehlo.cbrt", 1), Z ** (1 / 3), Z)
    check(generic("stablehlo.atan2", 2), np.arctan(Z / (W + 3)), Z, W + 3)
    value = "value = #complex.number<:f64 1.5, -2.0e-3> : complex<f64>"
    check(generic("chlo.constant_like", 1, value), np.full(3, 1.5 - 2e-3j), Z)


def test_bitcasts():
    cast, octets = generic("stablehlo.bitcast_convert", 1), np.array([5, 200], "u1")
    flags = np.unpackbits(octets[:, None], 1, bitorder="little").astype(bool)
    check(cast, flags, octets)
    check(cast, octets, flags)
    narrow = (W + 0.1 + 0.1j).astype("c8")[:2]
    check(cast, narrow.view("c16").reshape(()), narrow)
    check(cast, narrow, narrow.view("c16").reshape(()))


def test_products_of_wide_integers_are_exact():
    a, b = np.array([2**62 + 1, 3], "u8"), np.array([1, 1], "u8")
    dot = "%y = stablehlo.dot %0, %1 : (T0, T1) -> R"
    check(dot, np.array(2**62 + 4, "u8"), a, b)
    check(dot, np.array(2**62 + 4, "i8"), a, b)


def test_half_precision_cholesky():
    a = np.array([[4, 2], [2, 10]], "f2")
    check(generic("stablehlo.cholesky", 1, "lower = true"), np.array([[2, 0], [1, 3]], "f2"), a)


def sizes(**named):
    return "".join(
        f"%{name} = stablehlo.constant dense<{x}> : {type_of(x)}\n" for name, x in named.items()
    )


def test_dynamic_ops_with_constant_sizes():
    x, one = np.arange(6.0), "tensor<1xi64>"
    pad = f"%y = stablehlo.dynamic_pad %0, %1, %a, %b, %c : (T0, T1, {one}, {one}, {one}) -> R"
    check(sizes(a=[1], b=[-4], c=[0]) + pad, np.array([9.0, 0, 1]), x, np.array(9.0))
    cut = f"%y = stablehlo.real_dynamic_slice %0, %1, %b, %c : (T0, T1, {one}, {one}) -> R"
    check(sizes(b=[6], c=[2]) + cut, x[1::2], x, np.array([1]))
    numbers = "#stablehlo.gather<offset_dims = [1], start_index_map = [0], index_vector_dim = 1>"
    gather = f'%y = "stablehlo.dynamic_gather"(%0, %1, %a) {{dimension_numbers = {numbers}}}'
    gather += f" : (T0, T1, {one}) -> R"
    check(sizes(a=[2]) + gather, np.array([[3.0, 4], [0, 1]]), x, np.array([[3], [0]]))
    numbers = "#stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>"
    conv = f'%y = "stablehlo.dynamic_conv"(%0, %1, %a) {{dimension_numbers = {numbers}, '
    conv += "batch_group_count = 1, feature_group_count = 1} : (T0, T1, tensor<1x2xi64>) -> R"
    expected = np.convolve(x, [1, 1])[:-1].reshape(1, 6, 1)
    check(sizes(a=[[1, 0]]) + conv, expected, x.reshape(1, 6, 1), np.ones((2, 1, 1)))


def loop(start, stop, step, attributes=""):
    """Squares `%0` on each trip."""
    return sizes(a=start, b=stop, c=step) + (
        f"%e, %y = stablehlo.while(%i = %a, %x = %0) : tensor<i64>, T0 {attributes} cond {{\n"
        "%t = stablehlo.compare LT, %i, %b : (tensor<i64>, tensor<i64>) -> tensor<i1>\n"
        "stablehlo.return %t : tensor<i1> } do {\n"
        "%j = stablehlo.add %i, %c : tensor<i64>\n%s = stablehlo.multiply %x, %x : T0\n"
        "stablehlo.return %j, %s : tensor<i64>, T0 }"
    )


def test_a_loop_whose_distance_overflows():
    check(loop(-(2**63), 2**62 - 1, 2**62), np.array(256.0), np.array(2.0))
    check(loop(2**62 + 1, -(2**62) - 1, 1), np.array(2.0), np.array(2.0))


@pytest.mark.parametrize(
    ("attributes", "policy"),
    [
        ("enzyme.enable_checkpointing = true", zy.Periodic(3)),
        ("enzyme.enable_checkpointing = false, enzyme.checkpoint_period = 2", None),
        ("enzymexla.enable_checkpointing = true, enzymexla.checkpoint_period = 2", zy.Periodic(2)),
        (
            "enzyme.enable_checkpointing = true, enzyme.binomial_checkpointing, "
            "enzyme.checkpoint_period = 2",
            zy.Binomial(2),
        ),
    ],
)
def test_enzymes_checkpointing_attributes(attributes, policy):
    text = module(loop(0, 9, 1, f"attributes {{{attributes}}}"), 1.0, 1.0)
    assert [x.op.policy for x in read_main(text).walk() if x.op.regions] == [policy]
    assert_allclose(zy.grad(zy.from_stablehlo(text))(1.001), 512 * 1.001**511)


def test_two_modules_in_one_file():
    text = f"module {{\n{module(generic('stablehlo.negate', 1), 1.0, 1.0)}\n}}\n"
    with pytest.raises(zy.ZymaseError, match=":7: the file holds 2 modules"):
        zy.from_stablehlo(text + text)


def test_exports_keep_nans_and_ask_for_full_precision():
    x = np.arange(9000.0)
    x[17] = np.nan
    f = lambda x: (x.max(), np.minimum(x, 1).sum(), x[20:] @ x[20:], np.convolve(x[20:], x[:9]))
    text = zy.to_stablehlo(f, x)
    for found, expected in zip(run_with_jax(text, x), f(x)):
        assert_allclose(found, expected)
    products = [x for x in text.splitlines() if "dot_general" in x or ".convolution" in x]
    assert products and all("HIGHEST" in line for line in products)


def with_derivative(body, x, like=None):
    """A module that gives the gradient of `body` at `%0`, for the seed `%1`."""
    like = x if like is None else like
    op = "%y = enzyme.autodiff @f(%0, %1) <activity = [#enzyme.activity<enzyme_active>], "
    op += "ret_activity = [#enzyme.activity<enzyme_activenoneed>]> : (T0, T1) -> R"
    return module(body, like, x).replace("@main", "private @f") + module(op, x, x, like)


def test_active_integers():
    n, seed = np.array([1, 2, 3]), np.array([1, 2, 4])
    square = with_derivative("%y = stablehlo.multiply %0, %0 : T0", n)
    assert_array_equal(zy.from_stablehlo(square)(n, seed), [2, 8, 24], strict=True)
    widened = with_derivative(generic("stablehlo.convert", 1), n, n * 1.0)
    assert_array_equal(zy.from_stablehlo(widened)(n, seed * 1.0), [0, 0, 0], strict=True)


ZERO = "%z = stablehlo.constant dense<0.0> : T0\n"


@pytest.mark.parametrize(
    ("body", "ours", "enzymes"),
    [
        (ZERO + "%y = stablehlo.maximum %0, %z : T0", 0.5, 1),
        (ZERO + "%y = stablehlo.maximum %z, %0 : T0", 0.5, 0),
        (ZERO + "%y = stablehlo.minimum %0, %z : T0", 0.5, 1),
        ("%y = stablehlo.abs %0 : T0", 0, 1),
        ("%y = stablehlo.sqrt %0 : T0", np.inf, 0),
    ],
)
def test_conventions_at_zero(body, ours, enzymes, tmp_path, capsys):
    (path := tmp_path / "f.mlir").write_text(with_derivative(body, 0.0))
    assert zy.from_stablehlo(path)(0.0, 1.0) == ours
    assert zy.from_stablehlo(path, conventions="enzyme")(0.0, 1.0) == enzymes
    assert main([str(path), "--conventions", "enzyme"]) == 0
    assert zy.from_stablehlo(capsys.readouterr().out)(0.0, 1.0) == enzymes


def test_conventions_at_ties_in_a_reduction():
    x = np.array([1.0, 1, 0])
    text = zy.to_stablehlo(np.max, x)
    assert_array_equal(zy.grad(zy.from_stablehlo(text, conventions="enzyme"))(x), [0, 1, 0])
    with pytest.raises(ValueError, match="conventions must be one of"):
        zy.from_stablehlo(text, conventions="jax")


def network(x, w):
    bias = jnp.array([0.1, -jnp.inf, 3], jnp.bfloat16)
    hidden = jax.nn.relu(x @ w + bias) * jnp.asarray(
        np.linspace(1, 2, 600).reshape(200, 3), "bfloat16"
    )
    bits = jax.lax.bitcast_convert_type(x, jnp.int16)[:, :1] & 1
    return jax.lax.fori_loop(0, 3, lambda _, h: jnp.tanh(h) + h, hidden + bits)


def test_bfloat16_modules():
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype(bfloat16) for shape in ((200, 4), (4, 3)))
    text = jax.export.export(jax.jit(network))(x, w).mlir_module()
    expected = np.asarray(network(jnp.asarray(x), jnp.asarray(w)))
    exported = zy.to_stablehlo(zy.from_stablehlo(text), x, w)
    for f in (zy.from_stablehlo(text), zy.from_jax(network), zy.from_stablehlo(exported)):
        assert_array_equal(f(x, w), expected, strict=True)
    slope = zy.grad(lambda w: zy.from_jax(network)(x, w).astype(np.float32).sum())(w)
    theirs = jax.grad(lambda w: network(x, w).astype(jnp.float32).sum())(w)
    assert slope.dtype == bfloat16
    assert_allclose(slope.astype(float), np.asarray(theirs, float), 0.03, 0.3)


def test_bfloat16_arrays_in_numpy_code():
    def f(x):
        y = np.where(x > 0, np.abs(x) * x + 0.5, x)[::-1]
        for _ in range(20):
            x = x - x[0] * x / bfloat16(9)
        return y, x, x.max(), np.stack([x, x]).T, x.astype(np.float32), np.isnan(x)

    x = np.linspace(-2, 3, 7).astype(bfloat16)
    for found, expected in zip(zy.compile(f)(x), f(x)):
        assert type_of(found) == type_of(expected)
        assert_allclose(found.astype(float), expected.astype(float), 1e-6)


def test_an_op_that_the_device_lacks(monkeypatch):
    def root(x):
        return np.cbrt(x + 1.25)

    missing = jax.extend.core.Primitive("missing")
    missing.def_abstract_eval(lambda x: x)
    monkeypatch.setitem(basic.ELEMENTWISE, ops.Cbrt, missing.bind)
    with pytest.raises(zy.ZymaseError, match="(?s)XLA has no stablehlo.cbrt.*np.cbrt"):
        zy.compile(root, native=False)(np.ones(3))
