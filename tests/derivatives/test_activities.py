"""`autodiff`, with every mode and annotation."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import assert_same, raises_at, trace_of
from zymase import Active, BatchDuplicated, Const, Duplicated, Forward, Reverse, autodiff

X = np.array([1.0, 2.0])


@pytest.fixture(params=["on its own", "inside compile"])
def call(request):
    return (
        autodiff if request.param == "on its own" else zy.compile(lambda *given: autodiff(*given))
    )


def scaled(u, t):
    return u @ u * t * t


def test_what_forward_returns(call):
    arguments = Duplicated(X, np.array([1.0, 0.0])), Const(3.0)
    assert call(Forward, scaled, *arguments) == (18,)
    assert call(Forward, scaled, zy.DuplicatedNoNeed, *arguments) == (18,)
    assert call(zy.ForwardWithPrimal, scaled, Duplicated, *arguments) == (18, 45)
    assert call(Forward, scaled, Const, *arguments) == ()
    assert call(zy.ForwardWithPrimal, scaled, Const, *arguments) == (45,)
    assert call(Forward, scaled, Const(X), Const(3.0)) == (0,)


def test_what_reverse_returns(call):
    shadow = np.ones(2)
    assert call(Reverse, scaled, Duplicated(X, shadow), Active(3.0)) == ((None, 30),)
    assert shadow.tolist() == [19, 37]
    (gradient, nothing), y = call(zy.ReverseWithPrimal, scaled, Active, Active(X), Const(3.0))
    assert (gradient.tolist(), nothing, y) == ([18, 36], None, 45)
    assert call(Reverse, scaled, Const, Const(X), Active(3.0)) == ((None, 0),)
    assert call(Reverse, np.sin, Active(X))[0][0] == pytest.approx(np.cos(X))


def test_a_constant_is_a_run_time_input():
    f = zy.compile(lambda u, t: autodiff(Reverse, scaled, Active(u), Const(t))[0][0].tolist())
    assert (f(X, 1.0), f(X, 3.0), f.cache_info().misses) == ([2, 4], [18, 36], 1)


@pytest.mark.parametrize("width", [1, 2])
def test_batches(call, width):
    rows, units = np.eye(2)[:width], zy.onehot(X)[:width]
    for annotation in (BatchDuplicated, zy.BatchDuplicatedNoNeed):
        assert call(Forward, scaled, annotation(X, units), Const(1.0)) == ((2, 4)[:width],)
    for annotation in (zy.StackedBatchDuplicated, zy.StackedBatchDuplicatedNoNeed):
        assert_same(call(Forward, scaled, annotation(X, rows), Const(1.0))[0], 2 * X[:width])
    gradients = call(Reverse, scaled, BatchDuplicated(X, units), Active(1.0))
    assert gradients == ((None, (10,) * width),)
    assert_same(np.array(units), np.eye(2)[:width] + 2 * X)


def squares_into(out, x):
    out[:2] = x * x


def test_the_shadow_of_an_overwritten_array_is_the_seed(call):
    out, seeds, gradients = np.ones(3), np.array([[1.0, 0, 5], [0, 1, 6]]), np.zeros((2, 2))
    stacked = zy.StackedBatchDuplicated
    assert call(Reverse, squares_into, stacked(out, seeds), stacked(X, gradients)) == (
        (None, None),
    )
    assert_same((out, gradients), (np.array([1.0, 4, 1]), np.diag(2 * X)))
    assert seeds.tolist() == [[0, 0, 5], [0, 0, 6]]
    tangent = np.full(3, 7.0)
    assert call(Forward, squares_into, Duplicated(out, tangent), Duplicated(X, np.ones(2))) == ()
    assert tangent.tolist() == [2, 4, 7]


def test_a_derivative_flows_through_a_constant_buffer(call):
    def f(x, scratch):
        scratch[:] = x * x
        return scratch @ x

    scratch = np.zeros(2)
    assert call(Reverse, f, Active(X), Const(scratch))[0][0].tolist() == [3, 12]
    assert scratch.tolist() == [1, 4]
    assert call(Forward, f, Duplicated(X, np.ones(2)), Const(scratch)) == (15,)


@dataclass
class Layer:
    w: np.ndarray
    gain: float

    def __call__(self, x):
        return self.gain * (self.w @ x)

    def grow(self):
        self.w = self.w * self.gain


def test_an_annotated_function(call):
    layer = Layer(X.copy(), 3.0)
    shadow = zy.make_zero(layer)
    assert_same(shadow, Layer(np.zeros(2), 0.0))
    assert_same(call(Reverse, Duplicated(layer, shadow), Active(X)), ((3 * X,),))
    assert_same(shadow, Layer(3 * X, 5.0))
    assert call(Forward, Duplicated(layer, Layer(np.zeros(2), 1.0)), Const(X)) == (5,)


def test_an_annotated_closure(call):
    weights = X.copy()

    def f(x):
        return weights @ x**2

    shadow = zy.make_zero(f)
    call(Reverse, Duplicated(f, shadow), Const(X))
    assert shadow(np.array([0.0, 1.0])) == 4 and weights.tolist() == [1, 2]


def test_rebound_attributes_reach_the_primal_and_the_shadow(call):
    layer, shadow = Layer(X.copy(), 3.0), Layer(np.ones(2), 0.0)
    call(Reverse, Layer.grow, Duplicated(layer, shadow))
    assert_same((layer, shadow), (Layer(3 * X, 3.0), Layer(np.full(2, 3.0), 3.0)))


def test_forward_over_reverse_through_shadows():
    def gradient_into(x, dx):
        autodiff(Reverse, lambda x: (x**3).sum(), Duplicated(x, dx))

    gradient, product = np.zeros(2), np.zeros(2)
    autodiff(Forward, gradient_into, Duplicated(X, np.ones(2)), Duplicated(gradient, product))
    assert (gradient.tolist(), product.tolist()) == ([3, 12], [6, 12])


def test_the_op_shows_the_activities_in_order():
    def f(u, t, du):
        return autodiff(
            zy.set_strong_zero(Reverse), lambda t, u: scaled(u, t), Const(t), Duplicated(u, du)
        )

    line = next(x for x in trace_of(f, X, 2.0, X * 0).splitlines() if "enzyme.autodiff" in x)
    activities = ["const", "active", "activenoneed", "activenoneed"]
    assert re.findall(r"enzyme_(\w+)", line) == activities and "strong_zero = true" in line


@pytest.mark.parametrize(
    ("text", "mode", "arguments"),
    [
        ("argument 1 has no activity", Reverse, (Active(X), 1.0)),
        ("argument 1 is Active", Forward, (Const(X), Active(1.0))),
        ("argument 0 has width 0", Forward, (BatchDuplicated(X, ()), Const(1.0))),
        (
            "argument 0 has width 0",
            Forward,
            (zy.StackedBatchDuplicated(X, np.ones((0, 2))), Const(1.0)),
        ),
        ("argument 1 has width 1", Forward, (BatchDuplicated(X, (X, X)), Duplicated(1.0, 1.0))),
        ("argument 0 has shape (3,)", Reverse, (Duplicated(X, np.ones(3)), Const(1.0))),
        ("argument 0 is a list", Forward, (Duplicated(X, [X]), Const(1.0))),
        ("argument 1 is a number", Reverse, (Const(X), Duplicated(1.0, 0.0))),
        ("argument 0 has dtype int64", Reverse, (Duplicated(X, np.zeros(2, int)), Const(1.0))),
        ("cannot be Active", Forward, (Active, Const(X), Const(1.0))),
        ("must be zymase's", "reverse", (Const(X), Const(1.0))),
    ],
)
def test_misuse_says_which_argument(text, mode, arguments):
    message = raises_at(
        zy.ActivityError, "autodiff(mode", lambda: autodiff(mode, scaled, *arguments)
    )
    assert text in message and X.tolist() == [1, 2]
