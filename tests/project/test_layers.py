"""Folders are layers: a module imports only from its own layer and those below, and in no circle.

Imports inside functions and under `TYPE_CHECKING` count too.
"""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = """
    ir.errors ir.strict ir.types ir.index_maps ir.syntax ir.core ir ir.source_lines ir.constants
    ir.builder ir.remarks ir.interpret ir.ops ir.printer ir.verify ir.analysis ir.batching ir.passes
    ir.autodiff ir.autodiff.smoothing ir.autodiff.wide ir.autodiff.plan
    ir.autodiff.differentiate ir.pipeline

    tracer.private tracer.user_code tracer.rewrite tracer.objects tracer.state tracer.arrays
    tracer.python tracer.callees tracer.equations tracer.library tracer.program

    runtime.private runtime.process runtime.stages runtime.store runtime.marks
    runtime.backend runtime.devices
    runtime.tiling runtime.xla runtime.jitted runtime.native
    runtime.executable runtime.profiling runtime.mlir runtime.jax runtime.opt

    tracer.jit tracer.derivatives tracer.extending tracer.inspect tracer.interop
""".split()
"""From the bottom up. A module is in the layer with the longest name that it starts with."""

PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in ("ir", "runtime", "tracer")
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """The full name of everything that a module imports, anywhere in it."""
    for node in ast.walk(ast.parse(PATHS[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def within(name, prefix):
    return f"{name}.".startswith(f"{prefix}.")


def longest(name, prefixes):
    return max((p for p in prefixes if within(name, p)), key=len, default=None)


IMPORTS = {module: set(imports(module)) for module in PATHS}
GRAPH = {
    module: {longest(x.removeprefix("zymase."), PATHS) for x in names if within(x, "zymase")}
    for module, names in IMPORTS.items()
}


def test_every_module_has_a_layer():
    assert {m for m in PATHS if longest(m, LAYERS) in (None, "ir")} == {"ir", "runtime", "tracer"}
    assert [layer for layer in LAYERS if layer not in PATHS] == []


def test_no_module_imports_from_a_higher_layer():
    def height(module):
        return LAYERS.index(longest(module, LAYERS))

    upward = [(m, x) for m, found in GRAPH.items() for x in found if height(x) > height(m)]
    assert sorted(upward) == []


def test_the_runtime_does_not_import_the_tracer():
    pairs = [(m, x) for m, found in GRAPH.items() for x in found if within(m, "runtime")]
    assert [(m, x) for m, x in pairs if within(x, "tracer")] == []


def test_there_is_no_circle():
    """The rules of ops emit one another, so `ir.ops` counts as one module."""

    def node(module):
        return "ir.ops" if within(module, "ir.ops") else module

    sorter = graphlib.TopologicalSorter()
    for module, found in GRAPH.items():
        sorter.add(node(module), *{node(x) for x in found} - {node(module)})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_no_module_of_ours_is_looked_up_by_name():
    for module, path in PATHS.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call | ast.Subscript):
                text = ast.unparse(node)
                if text.startswith(("importlib.", "import_module", "__import__", "sys.modules")):
                    assert "zymase" not in text, module


@pytest.mark.parametrize(
    ("folder", "foreign"), [("ir", {"jax", "jaxlib", "scipy"}), ("tracer", {"jax", "jaxlib"})]
)
def test_the_back_end_stays_in_the_runtime(folder, foreign):
    names = [(m, x) for m, found in IMPORTS.items() for x in found if within(m, folder)]
    assert [(m, x) for m, x in names if x.partition(".")[0] in foreign] == []


def test_private_modules_of_other_packages_are_imported_in_one_place():
    found = [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if "._" in name.replace(".__", "") and "private" not in module.split(".")
    ]
    assert found == []
