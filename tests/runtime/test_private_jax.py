"""What `runtime/private.py` assumes of jax. A failure's message says what it breaks."""

import re
from pathlib import Path

import jax
import numpy as np

from zymase.runtime import private


def test_the_scope_for_64_bit_types():
    problem = "a repeated call would run in single precision, or leave 64-bit types on"
    before, scope = private.x64.value, private.x64(not private.x64.value)
    for _ in range(2):
        with scope:
            assert private.x64.value is not before, problem
        assert private.x64.value is before, problem


def test_tracers_and_abstract_values():
    seen = []
    jax.jit(lambda x: seen.append(x))(np.float32(1))
    assert isinstance(seen[0], private.Tracer), "to_jax would not take jax's tracers as arrays"
    assert private.ShapedArray((2,), np.float32).shape == (2,), "to_jax cannot give result types"


def test_the_tables_of_rules():
    needed = {
        private.ad: "primitive_jvps primitive_transposes Zero is_undefined_primal "
        "instantiate_zeros",
        private.batching: "fancy_primitive_batchers",
        private.mlir: "register_lowering lower_fun make_ir_context",
    }
    gone = [name for x, names in needed.items() for name in names.split() if not hasattr(x, name)]
    assert not gone, f"to_jax and the MLIR reader need {gone}"


def test_ordered_callbacks():
    seen = []

    def f():
        for n in range(3):
            private.io_callback(lambda n=n: seen.append(n), None, ordered=True)

    jax.jit(f)()
    jax.effects_barrier()
    assert seen == [0, 1, 2], "print and callback would run out of order"


def test_no_other_module_uses_an_unstable_part():
    unstable = re.compile(r"jax\.(_src|core|interpreters|experimental)\b")
    paths = (Path(__file__).parents[2] / "runtime").rglob("*.py")
    users = {path.name for path in paths if unstable.search(path.read_text())}
    assert users == {"private.py"}
