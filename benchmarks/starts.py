"""The first call in a new process, with an empty cache and with a full one."""

import tempfile

import jax
import numpy as np

import zymase as zy
from benchmarks.harness import Row, alone, duration, selected, timed
from benchmarks.headline import misfit
from benchmarks.models import layers, normal
from benchmarks.nested import net, poisson


def jobs():
    loss, network = poisson(net())(np, zy), (layers(8, 64, 64, 64, 1), normal(256, 8))
    return {
        "Poisson PINN gradient": (zy.compile(loss), network),
        "the same with native=False": (zy.compile(loss, native=False), network),
        "gradient of a loop": (zy.grad(misfit), (normal(100), normal(101))),
    }


def first_call(name, folder):
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.devices()
    function, arguments = jobs()[name]
    return timed(function, arguments)[0], function.compile_times().tracing


def rows():
    for name in filter(selected, jobs()):
        with tempfile.TemporaryDirectory() as folder:
            (cold, _), (warm, tracing) = (alone(first_call, name, folder) for _ in range(2))
        yield Row(name, {}, {"zymase": warm}, f"tracing {duration(tracing)}; cold {duration(cold)}")
