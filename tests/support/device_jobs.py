"""Jobs that need a process of their own. Each prints one line of JSON."""

import collections
import json
import sys

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import zymase as zy


def loss(parameters, x, y):
    return np.mean((np.tanh(x @ parameters["w"]) @ parameters["v"] - y) ** 2)


@zy.compile
def train(parameters, x, y):
    value, gradient = zy.value_and_grad(loss)(parameters, x, y)
    for name in parameters:
        parameters[name] -= 0.1 * gradient[name]
    return value


@zy.compile
def diffuse(u):
    for _ in range(20):
        u[1:-1] += 0.2 * np.tanh(u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u * u)


def sharded():
    """Each result equals that of one device, and keeps its sharding."""
    mesh = jax.make_mesh((jax.device_count(),), ("rows",))
    rows, whole = (NamedSharding(mesh, spec) for spec in (PartitionSpec("rows"), PartitionSpec()))
    rng = np.random.default_rng(0)
    parameters = {"w": rng.normal(size=(3, 8)), "v": rng.normal(size=8)}
    batch = rng.normal(size=(16, 3)), rng.normal(size=16)
    spread, parts = zy.to_device((parameters, batch), sharding=(whole, rows))
    for _ in range(3):
        np.testing.assert_allclose(float(train(spread, *parts)), train(parameters, *batch))
    np.testing.assert_allclose(zy.to_numpy(spread["w"]), parameters["w"])
    assert spread["w"].sharding.is_fully_replicated and len(spread["w"].sharding.device_set) == 4

    u = rng.normal(size=(16, 5))
    grid = zy.to_device(u, sharding=rows)
    gradient = zy.grad(diffuse)(grid)
    np.testing.assert_allclose(zy.to_numpy(gradient), zy.grad(diffuse)(u))
    np.testing.assert_allclose(float(diffuse(grid)), diffuse(u))
    np.testing.assert_allclose(zy.to_numpy(grid), u)
    assert [x.sharding.shard_shape(x.shape) for x in (grid, gradient)] == [(4, 5)] * 2
    slope = zy.compile(zy.grad(lambda u: u[1:].sum()), backend="cpu")(grid)
    assert slope.sharding == grid.sharding and "all-reduce" in zy.code_xla(np.sum, grid)
    zy.compile(lambda u: print(u.sum()))(grid)
    return {"devices": jax.device_count(), "processes": jax.process_count()}


def distributed(port, number):
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, int(number), coordinator_bind_address=address)
    return sharded()


def cached(folder):
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    events = collections.Counter()
    jax.monitoring.register_event_listener(lambda name, **_: events.update([name]))
    zy.hessian(lambda u: diffuse(u * np.arange(6)))(zy.to_device(np.ones(6)))
    return {kind: events[f"/jax/compilation_cache/cache_{kind}"] for kind in ("hits", "misses")}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
