"""Random loop nests whose slices follow the counters. Here checks and clamps are proved away."""

import importlib.util

import numpy as np
import pytest

import zymase as zy
from zymase.ir.interpret import interpret

pytestmark = pytest.mark.usefixtures("route")

N = 12


def random_source(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def limit(names):
        i, j, c = pick(*names), pick(*names), pick(1, 2, 3)
        return pick(
            *(i, i, f"{i} + {c}", f"{i} - {c}", f"-{i}", f"{N} - {i}", f"{i} - {j}", f"2 * {i}"),
            *(f"max(0, {i} - {c})", f"min({N}, {i} + {c})", f"{i} // 2", f"{c}", "None", "None"),
        )

    def index(names):
        i = pick(*names)
        return pick(i, i, i, f"{i} - 1", f"-1 - {i}", f"({i} + 5) % {N}", f"{i} // 2")

    def window(names):
        i, step = pick(*names), pick("", "", "", "", ":-1", ":2", ":-2")
        return pick(f"{limit(names)}:{limit(names)}{step}", f"{i}:{i} + 3", f":{i}", f"{i}:")

    def statement(names):
        s, t, i, j = window(names), window(names), index(names), index(names)
        u, v = pick("xy", "yx", "xx")
        return pick(
            f"{u}[{i}] = np.sin({v}[{s}] @ a[{j}, {s}])",
            f"{u}[{s}] += np.sin(a[{s}, {i}] * {v}[{s}][::-1])",
            f"a[{s}, {t}] -= np.sin(np.outer({u}[{s}], {v}[{t}]))",
            f"total += {u}[{s}][{t}].sum() * len({v}[{s}])",
            f"total += {u}[{i}] * a[{i}, {j}]",
            f"{u}[{i}] = {v}[{j}] * 0.5 + a[{j}, {i}]",
            f"a[{i}, {j}] = np.cos(a[{i}, {j}] + {v}[{j}])",
            f"if {v}[{j}] > 0.1: {u}[{i}] -= 0.7",
            f"if {v}[{j}] < 0.1: a[{i}, {s}] *= 0.9",
        )

    outer = pick(f"range({N})", f"range(1, {N - 1})", f"range({N - 1}, 0, -1)")
    inner = pick("range(i)", f"range(i + 1, {N})", f"range({N})", "range(max(0, i - 9), i + 1)")
    lines = ["def program(a, x, y):", " a, x, y, total = a.copy(), x.copy(), y.copy(), 0.0"]
    lines += [f" for i in {outer}:", f"  {statement('i')}"]
    if rng.random() < 0.6:
        lines += [f"  for j in {inner}:", *(f"   {statement('ij')}" for _ in range(pick(1, 2)))]
    return "\n".join(["import numpy as np", *lines, " return np.sin(a @ x + y).sum() + total\n"])


def compare(seed, folder):
    rng = np.random.default_rng(seed)
    path = folder / f"nest_{seed}.py"
    path.write_text(source := random_source(rng))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    arguments = [rng.normal(size=shape) for shape in ((N, N), N, N)]
    assert "stablehlo.while" in str(zy.code_hlo(module.program, *arguments, optimize=False)), source
    function = zy.code_hlo(zy.value_and_grad(module.program), *arguments).main
    value, gradient = interpret(function, arguments)
    np.testing.assert_allclose(value, module.program(*arguments), 1e-6, err_msg=source)
    step = 1e-30j * rng.normal(size=(N, N))
    slope = module.program(arguments[0] + step, *(x + 0j for x in arguments[1:])).imag
    np.testing.assert_allclose(np.sum(gradient * step.imag), slope, 1e-5, 1e-38, err_msg=source)


@pytest.mark.parametrize("seed", range(20))
def test_random_nests(seed, tmp_path):
    compare(seed, tmp_path)
