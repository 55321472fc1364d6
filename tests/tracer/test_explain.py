"""`explain`, and what is shown of long work."""

import io
import re
import sys
import time

import numpy as np
import pytest
import scipy.signal
from tqdm import tqdm, trange

import zymase as zy
from zymase.runtime import stages


def model(x, n, out):
    total = 0.0
    for i in range(1, len(x)):  # kernel
        total = np.sin(total) + x[i]
    for i in range(len(x)):  # vectorised
        out[i] = 2 * x[i]
    for k in range(3):  # short
        total += k * x[k]
    names = {}
    for k in range(20):  # keys
        names[f"<b>{k}"] = total = total * x[k]
    return total + np.ones(int(n)).sum()  # specialised


def said(report, tag):
    lines = open(__file__).read().splitlines()
    found = [x for x in report.remarks if lines[x.location.line - 1].endswith(f"# {tag}")]
    return " ".join(x.text for x in found)


def test_each_loop_gets_its_remark_and_no_argument_changes():
    x, out = np.linspace(0.5, 1, 500), np.zeros(500)
    report = zy.explain(model, x, np.int64(3), out, profile=True)
    assert not out.any()
    assert said(report, "kernel") == "loop made a kernel"
    assert "vectorised" in said(report, "vectorised")
    assert said(report, "short") == "loop unrolled, since it is short"
    assert "loop unrolled, since" in said(report, "keys")
    assert "specialised on" in said(report, "specialised")
    assert "argument `out` (4 kB) is copied" in str(report)
    assert f"{__file__}:" in str(report) and "total = np.sin(total) + x[i]" in str(report)
    assert "&lt;b&gt;{k}" in report._repr_html_() and "<b>{k}" not in report._repr_html_()
    on_xla = zy.explain(zy.compile(model, native=False), x, 3, out)
    assert "on the value 3.0" in said(zy.explain(model, x, 3.0, out), "specialised")
    assert "run by XLA" in said(on_xla, "kernel")


def test_tapes_plans_capacities_and_host_calls():
    def loss(x, data):
        for _ in range(100):  # tape
            x = np.sin(x)
        peaks = scipy.signal.medfilt(data)  # host
        kept = data[data > 0.999]  # capacity
        curvature = np.trace(zy.hessian(lambda y: np.tanh(np.ones((4, 10)) @ y).sum())(x))  # plan
        return curvature * peaks.sum() * kept.sum()

    report = zy.explain(zy.grad(loss), np.ones(10), np.linspace(0, 1, 20_000))
    assert "tape of 8 kB" in said(report, "tape")
    assert "on the host" in said(report, "host")
    assert "capacity of" in said(report, "capacity")
    assert "only the trace of the Hessian" in said(report, "plan")


def lopsided(x, a):
    y = x + 1
    for _ in range(30):
        y = np.sin(np.exp(-y) ** 1.3)  # heavy
    return y.sum() + (a @ a).sum()


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("transform", [lambda f: f, zy.grad])
def test_the_profile_finds_the_line_that_does_nearly_all_the_work(native, transform):
    f = zy.compile(transform(lopsided), native=native)
    report = zy.explain(f, np.linspace(0, 1, 5000), np.ones((3, 3)), profile=True)
    assert sum(report.shares.values()) == pytest.approx(1)
    assert max(report.shares, key=report.shares.get).line == lopsided.__code__.co_firstlineno + 3
    assert re.search(r"\d\.\d% +\d+ +y = np.sin", str(report))


def test_a_profile_leaves_a_generator_alone_and_prints_once(capsys):
    def noisy(rng):
        print("drawn")
        return rng.normal(size=100).sum()

    zy.explain(noisy, rng := np.random.default_rng(0), profile=True)
    assert rng.random() == np.random.default_rng(0).random()
    assert capsys.readouterr().out == "drawn\n"


def test_a_slow_stage_names_its_line(monkeypatch):
    monkeypatch.setattr(stages, "PATIENCE", 0.02)
    monkeypatch.setattr(sys, "stderr", shown := io.StringIO())

    end = time.process_time() + 20
    with stages.Stopwatch("slow").stage("tracing", "tracing it"):
        zy.code_hlo(lambda x: np.sin(x), 1.0, optimize=False)
        while "explain" not in shown.getvalue() and time.process_time() < end:
            time.sleep(0.01)
    assert re.search(
        r"compiling slow: tracing it\n.*\n.*np.sin\(x\).*\n.*explain", shown.getvalue()
    )


def counts(screen):
    return [int(n) for n in re.findall(r"(\d+)/\d+ \[", screen.getvalue())]


@pytest.mark.parametrize("native", [True, False])
def test_a_bar_shows_the_trips_of_each_run(native):
    screen = io.StringIO()

    def f(x, stop):
        for i, _ in enumerate(tqdm(range(50), "steps", file=screen, mininterval=0, miniters=1)):
            if i == stop:
                break
            x = np.sin(x)
        return x

    compiled = zy.compile(f, native=native)
    assert "stablehlo.while" in str(zy.code_hlo(f, 1.0, np.int64(99))) and not counts(screen)
    for stop, last in ((99, 50), (7, 7)):
        screen.seek(0), screen.truncate()
        y = compiled(1.0, np.int64(stop))
        assert sorted(set(counts(screen))) == [*range(last + 1)] and "steps" in screen.getvalue()
        assert y == pytest.approx(f(1.0, stop))


def test_other_ways_to_use_a_bar():
    screen = io.StringIO()
    options = {"file": screen, "mininterval": 0}

    def f(x):
        for _ in (bar := trange(40, **options)):
            x = np.sin(x)
            bar.set_postfix(x=x)
        with tqdm(total=30, **options) as bar:
            for _ in range(30):
                x = np.cos(x)
                bar.update(1)
        for word in tqdm(["a", "bc"], **options):
            x = x * len(word)
        return x

    slope = zy.grad(f)(1.0)
    assert all(text in screen.getvalue() for text in ("40/40", "x=0.2", "30/30", "2/2"))
    assert slope == pytest.approx((f(1.01) - f(0.99)) / 0.02, rel=1e-2)
    assert "sine" in zy.to_stablehlo(f, 1.0)
