"""How a Module shows itself. The HTML and the SVG are read back by the standard parsers."""

import base64
import collections
import functools
import itertools
import linecache
import random
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import zymase as zy
from zymase.ir import ops, pipeline
from zymase.ir.builder import build
from zymase.ir.types import TensorType
from zymase.tracer.inspect import dataflow, diff, layout
from zymase.tracer.inspect.rows import Row, count_ops
from zymase.tracer.inspect.steps import Steps

X = np.arange(1.0, 4.0)


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.html = shown._repr_html_()
        self.open, self.tags, self.inside = [], [], collections.defaultdict(list)
        self.feed(self.html)
        assert not self.open

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.open += [tag] * (tag != "img")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        for tag in set(self.open):
            self.inside[tag].append(data)

    def text(self, tag):
        return "".join(self.inside[tag])


def labels(graph):
    return [each.text for each in ElementTree.fromstring(graph.svg).findall(".//{*}text")]


def relax(x, rate):
    for _ in range(20):
        x = x - rate * np.sin(x)
    if x[0] > 0:
        x = np.sort(x) * X
    return np.sum(x * x)


def nested(x):
    return zy.hessian(relax)(x, 0.1)


def chain(length):
    def body(x):
        values = [x, x]
        for n in range(length):
            values.append(ops.Sin()(values[-1]) if n % 3 else values[-1] * values[n // 2])
        return [values[-1] * 1]

    return zy.Module(build(body, [TensorType((3,), np.dtype(float))]))


@pytest.mark.parametrize("optimize", [False, "before_enzyme", True])
def test_the_listing_is_the_mlir_with_comments(optimize):
    module = zy.code_hlo(nested, X, optimize=optimize)
    shown = re.sub(r"// .*", "", Page(module.listing()).text("pre"))
    assert shown.split() == str(module).split()


def test_enzyme_ops_and_activities_are_marked_without_the_style_sheet():
    module = zy.code_hlo(nested, X, optimize=False)
    marked = re.findall(r"(?<!#)enzyme\.\w+|enzyme_\w+", str(module))
    assert {"enzyme.autodiff", "enzyme.fwddiff", "enzyme_active"} <= set(marked)
    assert Page(module).inside["b"] == marked


def test_each_op_follows_its_source_line():
    page = Page(zy.code_hlo(relax, X, 0.1))
    sources, comment = {}, None
    for line in page.text("pre").splitlines():
        if line.lstrip().startswith("//"):
            comment = line.strip()
        elif found := re.search(r"stablehlo\.(\w+)", line):
            sources[found[1]] = comment
    first = relax.__code__.co_firstlineno
    assert sources["while"] == f"// test_display.py:{first + 1}  for _ in range(20):"
    assert sources["sine"] == f"// test_display.py:{first + 2}  x = x - rate * np.sin(x)"
    assert sources["if"].endswith("if x[0] > 0:")
    assert sources["custom_call"].endswith("x = np.sort(x) * X")
    assert ("span", {"title": sources["sine"][3:]}) in page.tags


def test_names_and_source_text_are_escaped(monkeypatch):
    markup = '</pre></text><em title="\'">&amp;é'
    source, file = f"def f(x):\n    return np.sum(np.sin(x))  # {markup}\x0b\n", 'a"<u>é.py'
    monkeypatch.setitem(linecache.cache, file, (0, None, re.findall(".*\n", source), file))
    scope = {"np": np, "__name__": "user"}
    exec(compile(source, file, "exec"), scope)
    scope["f"].__name__ = "<s>\0&"
    module = zy.code_hlo(zy.grad(scope["f"]), X, optimize=False)
    pages = [Page(each) for each in (module, module.passes(), module.graph())]
    for page in pages:
        tags = {tag for tag, _ in page.tags}
        assert tags <= set("div style i b pre span details summary code img".split())
        assert not re.search(r"https?:|url\(|@import", page.html)
    cited = f"{file}:2  return np.sum(np.sin(x))  # {markup}"
    assert cited in pages[0].text("pre")
    assert ("span", {"title": cited}) in pages[1].tags
    assert any(label.endswith(cited) for label in labels(module.graph()))


def test_a_long_constant_is_cut_short():
    module = zy.code_hlo(lambda x: x * np.sin(np.arange(3000.0)), np.ones(3000))
    assert len(str(module)) > 48_000 and len(module._repr_html_()) < 3000


def test_a_large_module_shows_a_bounded_part():
    module = chain(20_000)
    page, steps = Page(module), module.passes()
    assert "20,001 ops" in page.text("i") and "see .listing(500, 1000)" in page.text("pre")
    assert str(module).splitlines()[15_000] in repr(module.listing(15_000, 15_001))
    assert "… 19,801 more ops" in labels(module.graph())
    assert steps.counts[-1].total() == 20_000
    assert max(len(each._repr_html_()) for each in (module, steps, module.graph())) < 500_000


def test_enzyme_ops_stay_in_sight_in_a_long_module(monkeypatch):
    monkeypatch.setattr("zymase.tracer.inspect.listing.SHOWN", 2)
    page = Page(zy.code_hlo(nested, X, optimize=False))
    assert "enzyme.autodiff" in page.inside["b"] and "sine" not in page.text("pre")


def test_the_steps_lead_from_the_trace_to_what_xla_gets():
    steps = zy.code_hlo(nested, X).passes()
    assert str(steps[0]) == str(zy.code_hlo(nested, X, optimize=False))
    assert str(steps[-1]) == str(zy.code_hlo(nested, X))
    expanded = steps.names.index("differentiate")
    assert "enzyme." in str(steps[expanded - 1]) and "enzyme." not in str(steps["differentiate"])
    with pytest.raises(KeyError, match="only simplify"):
        steps["simplified"]
    for module, counts in zip(steps, steps.counts, strict=True):
        for name in ("stablehlo.sine", "stablehlo.while", "enzyme.autodiff"):
            assert counts[name] == str(module).count(name)
    assert len(repr(steps).splitlines()) == len(steps) == Page(steps).html.count("<details>")


def test_any_pipeline_can_be_stepped_through():
    inner = pipeline.Pipeline((functools.partial(pipeline.simplify), pipeline.Differentiate()))
    steps = Steps(chain(3).main, pipeline.Pipeline((inner, pipeline.simplify)), count_ops)
    assert steps.names == ["trace", "simplify", "differentiate", "simplify"]
    assert [counts.total() for counts in steps] == [4, 3, 3, 3]
    assert repr(steps).count("no change") == 2


def test_a_diff_ignores_renumbering():
    page = Page(zy.code_hlo(lambda x: np.cos(np.sin(x.T.T)), np.eye(2, 3) + 1).passes())
    assert not re.search(r"^[+-].*sine", page.text("pre"), re.MULTILINE)
    page = Page(zy.code_hlo(lambda x: (np.exp(x), np.cos(np.sin(x)))[1], X).passes())
    assert re.findall(r"^([+-]).*stablehlo\.(\w+)", page.text("pre"), re.M) == [
        ("-", "exponential")
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_diff_holds_both_sides(seed, monkeypatch):
    monkeypatch.setattr(diff, "_WINDOW", 7)
    rng = random.Random(seed)
    old, new = ([Row(rng.choice("abcdefgh")) for _ in range(rng.randrange(80))] for _ in range(2))
    changes = list(diff.changes(old, new))
    assert [row for sign, row in changes if sign != "+"] == old
    assert [row for sign, row in changes if sign != "-"] == new


def test_the_graph_follows_the_data():
    def f(x, dx):
        return 2 * zy.jvp(np.sin, (x,), (dx,))[1]

    main, callee = dataflow.panels_of(zy.code_hlo(f, X, X + 1, optimize=False).main, 100)
    names = [node.lines[0] for node in main.nodes]
    assert {(names[a], names[b], is_shadow) for a, b, is_shadow in main.edges} == {
        ("arg 0", "enzyme.fwddiff", False),
        ("arg 1", "enzyme.fwddiff", True),
        ("enzyme.fwddiff", "multiply(2, ·)", True),
        ("multiply(2, ·)", "return", False),
    }
    assert main.nodes[2].lines[1:3] == [callee.title, "dup → dup"]


@pytest.mark.parametrize("optimize", [False, True])
def test_the_graph_draws_every_region(optimize):
    graph = zy.code_hlo(nested, X, optimize=optimize).graph(1000)
    assert {"@main", "body", "then", "else", "sine"} <= {x.split()[0] for x in labels(graph)}
    source = Page(graph).tags[-1][1]["src"]
    assert base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")).decode() == graph.svg


@pytest.mark.parametrize("f", [lambda x: None, lambda x: x, lambda x: np.array([True, False])])
def test_a_program_without_ops_shows_itself(f):
    module = zy.code_hlo(f, X)
    assert "0 ops" in Page(module).text("i") and "0 ops" in repr(module.passes())
    assert any(label.startswith("return") for label in labels(module.graph()))


@pytest.mark.parametrize("limit", [0, 2.5, None])
def test_the_limit_is_checked(limit):
    with pytest.raises(ValueError, match="positive integer"):
        chain(2).graph(limit)


@pytest.mark.parametrize("seed", range(5))
def test_nodes_never_overlap_and_edges_point_down(seed):
    rng = random.Random(seed)
    widths = [rng.uniform(20, 200) for _ in range(40)]
    edges = [tuple(sorted(rng.sample(range(40), 2))) for _ in range(70)]
    layers, centres, routes, width = layout.arrange(widths, edges)
    for edge, route in zip(edges, routes, strict=True):
        assert (route[0], route[-1]) == edge
        assert all(layers[b] == layers[a] + 1 for a, b in itertools.pairwise(route))
    widths += [0] * (len(centres) - len(widths))
    for a, b in itertools.combinations(range(len(centres)), 2):
        assert layers[a] != layers[b] or abs(centres[a] - centres[b]) > (widths[a] + widths[b]) / 2
    assert all(-1e-6 <= x - w / 2 and x + w / 2 <= width + 1e-6 for x, w in zip(centres, widths))
