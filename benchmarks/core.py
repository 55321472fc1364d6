"""Everyday work: first derivatives, call overhead, and compile time against program size."""

import time

import numpy as np

import zymase as zy
from benchmarks.harness import Row, compare, duration, same_source, selected
from benchmarks.models import layers, mlp, normal
from zymase.ir import pipeline


def mlp_gradient(np, ad):
    network = mlp(np)
    return ad.grad(lambda parameters, x, y: np.mean((network(parameters, x) - y) ** 2))


def dense_hessian(np, ad):
    network = mlp(np)
    return lambda parameters, x: ad.hessian(lambda x: network(parameters, x)[0])(x)


def straight_line(steps):
    """A function of four ops a step. Recursion, unlike a loop, is never rolled."""

    def chain(x, count):
        if count == 1:
            return np.sin(x) * 0.5 + np.cos(x)
        return chain(chain(x, count // 2), count - count // 2)

    return lambda x: np.sum(chain(x, steps))


def scaling(size):
    name = f"tracing and passes, gradient of {size:,} ops"
    if not selected(name):
        return None
    start = time.perf_counter()
    module = zy.code_hlo(zy.grad(straight_line(size // 4)), normal(8), optimize=False)
    traced = time.perf_counter()
    pipeline.OPTIMIZED(module.main)
    done = time.perf_counter()
    count = sum(1 for _ in module.main.walk())
    note = (
        f"per op: tracing {duration((traced - start) / count)}, "
        f"passes {duration((done - traced) / count)}"
    )
    return Row(name, first={"zymase": done - start}, note=note)


def rows():
    yield compare(
        "MLP gradient, 64-256-256-10, 256 points",
        same_source(mlp_gradient),
        layers(64, 256, 256, 10),
        normal(256, 64),
        normal(256, 10),
    )
    yield compare(
        "dense Hessian, 64-128-128-1",
        same_source(dense_hessian),
        layers(64, 128, 128, 1),
        normal(64),
    )
    yield compare(
        "dense Hessian, 10-32-32-1", same_source(dense_hessian), layers(10, 32, 32, 1), normal(10)
    )
    yield compare(
        "call overhead, 8 elements", same_source(lambda np, ad: lambda x: x * 2 + 1), normal(8)
    )
    yield scaling(2_000)
    yield scaling(20_000)
