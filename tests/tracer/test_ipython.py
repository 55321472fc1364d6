"""zymase in a real IPython kernel."""

import re
import textwrap

import pytest

manager = pytest.importorskip("jupyter_client.manager")


@pytest.fixture(scope="module")
def run():
    """Runs a cell, and gives all that it shows as text, or as `kind` where it has that."""
    kernel, client = manager.start_new_kernel()

    def run(cell, kind="text/plain"):
        shown = []

        def collect(message):
            content = message["content"]
            shown.extend([content.get("text", ""), content.get("data", {}).get(kind, "")])
            shown.extend(line + "\n" for line in content.get("traceback", ()))

        client.execute_interactive(textwrap.dedent(cell), output_hook=collect, timeout=300)
        return re.sub(r"\x1b\[[\d;]*m", "", "".join(shown))

    run("%load_ext zymase\nimport numpy as np, zymase as zy\nx = np.array([1.0, -2.0])")
    yield run
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


def test_functions_in_cells_are_rewritten_and_follow_their_helpers(run):
    run("def helper(v):\n    return 2 * v")
    run("""
        @zy.compile
        def f(x):
            out = np.zeros(2)
            for i in range(2):
                if x[i] > 0:
                    out[i] = helper(x[i])
            return out.sum()
        slope = zy.grad(lambda x: f(x))
    """)
    assert run("print(f(x), slope(x))") == "2.0 [2. 0.]\n"
    run("def helper(v):\n    return 5 * v")
    assert run("print(f(x), slope(x))") == "5.0 [5. 0.]\n"
    run("@zy.compile\ndef f(x):\n    return x[1] if x[0] > 0 else x[0]")
    assert run("print(f(x), slope(x))") == "-2.0 [0. 1.]\n"


def test_the_magic_shows_each_stage(run):
    run("def cube(x, optimize=1):\n    return np.sum(np.sin(x) ** 3) * optimize")
    for option in ("optimize=False", "optimize=before_enzyme", "optimize = 'before_enzyme',"):
        assert "enzyme.autodiff @cube" in run(f"%code_hlo {option} zy.grad(cube)(x)")
    html = run("%code_hlo zy.grad(cube)(x)", "text/html")
    assert "stablehlo.cosine" in html and "enzyme." not in html
    assert re.search(r"// In\[\d+\]:2  return np.sum", html)
    assert "dense<7.0>" in run("%code_hlo cube(*[x], **{'optimize': 7})")
    assert run("m = %code_hlo cube(x)\nstr(m) == str(zy.code_hlo(cube, x))") == "True"


def test_the_magic_sees_locals_and_rewrites_lambdas(run):
    shown = run("""
        def look(k):
            m = %code_hlo (lambda y: y * k if y[0] > 0 else y)(x)
            return m
        look(9)
    """)
    assert "stablehlo.if" in shown and "dense<9.0>" in shown


@pytest.mark.parametrize("line", ["", "np.sin", "np.sin(", "optimize=maybe np.sin(x)"])
def test_the_magic_says_how_to_use_it(run, line):
    assert re.match(r"UsageError: .*optimize=False\|before_enzyme\|True", run(f"%code_hlo {line}"))


@pytest.mark.parametrize(
    "call",
    [
        "%code_hlo outer(x)",
        *(f"zy.{name}(outer, x)" for name in ("code_hlo", "code_xla", "to_stablehlo")),
        *(f"zy.{name}(outer)(x)" for name in ("compile", "to_jax")),
    ],
)
def test_errors_show_only_the_users_frames(run, call):
    run("def inner(v):\n    return v @ np.ones(5)\ndef outer(x):\n    return zy.grad(inner)(x)")
    shown = run(call)
    assert re.findall(r"^Cell In.*, in (\w+)", shown, re.MULTILINE) == ["outer", "inner"]
    assert "ValueError: matmul" in shown and not re.search(r"^File ", shown, re.MULTILINE)


def test_errors_name_the_cell(run):
    shown = run("def far(x, i):\n    return x[i]\nzy.compile(far)(x, np.int64(7))")
    assert re.search(r"IndexError: .*\n  at In\[\d+\]:2\n    return x\[i\]", shown)
    shown = run("zy.compile(lambda x: np.sqrt(x), debug_nans=True)(x)")
    assert re.search(r"FloatingPointError: .*\n  at In\[\d+\]:1\n", shown)


@pytest.mark.parametrize(
    "cell",
    [
        "%%time\n\n@zy.compile\ndef f(x):\n    return x[0] if x[1] > 0 else 3.5\nprint(f(x))",
        "%time print(zy.compile(lambda x: x[0] if x[1] > 0 else 3.5)(x))",
        "%timeit -n 1 -r1 print(zy.compile(lambda x: x[0] if x[1] > 0 else 3.5)(x))",
    ],
)
def test_functions_under_timing_magics_are_rewritten(run, cell):
    assert run(cell).startswith("3.5\n")
