"""Finding devices, and moving data to and from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec, Sharding

from zymase.ir import Array, Shape, ZymaseError
from zymase.runtime import private
from zymase.runtime.process import refuse_if_forked

Device: TypeAlias = Any
"""A `jax.Device`, for which jax has no type annotations."""
DeviceBuffer = jax.Array
JAX_ARRAYS = (jax.Array, private.Tracer)

_REMEMBERED_BYTES = 4096


def find_device(backend: str | None) -> Any:
    if not isinstance(backend, str | None):
        raise TypeError(
            f"backend must be a name such as 'cpu', not {backend!r}. "
            "To choose a device, use to_device(x, sharding=device)"
        )
    try:
        return jax.local_devices(backend=backend)[0]
    except RuntimeError:
        present = sorted({"cpu", jax.default_backend()})
        raise ZymaseError(
            f"the {backend!r} backend is not available. Choose one of {present}, "
            "or install a build of jax that supports it"
        ) from None


def wholly_on(device: Any) -> Any:
    """The sharding of an array on one device. Newer versions of jax have a function for it."""
    make = getattr(jax.sharding, "make_single_device_sharding", None)
    return (make or jax.sharding.SingleDeviceSharding)(device)


def result_shardings(arguments: Sequence[Any], shapes: Sequence[Shape], home: Any) -> list[Any]:
    """Where results of these shapes go, or None for where XLA likes.

    One that is shaped like arguments which are all split in one way is split so too, as a gradient
    should be. The others go `home`, unless an argument is elsewhere on the same backend.
    """
    by_shape: dict[Shape, set[Any]] = {}
    for x in arguments:
        sharding = getattr(x, "sharding", None)
        by_shape.setdefault(np.shape(x), set()).add(sharding)
        if home is not None and sharding not in (None, home):
            home = None if _platform(sharding) == _platform(home) else home
    split = {
        shape: sharding
        for shape, (sharding, *others) in by_shape.items()
        if sharding is not None and not others and not sharding.is_fully_replicated
    }
    return [split.get(shape, home) for shape in shapes]


def _platform(sharding: Any) -> str:
    return str(next(iter(sharding.device_set)).platform)


def is_placement(x: object) -> bool:
    return x is None or isinstance(x, Sharding | jax.Device)


def upload(data: Any, placement: Any) -> Any:
    """A buffer that shares memory with nothing. Every process passes the whole of `data`."""
    refuse_if_forked()
    if isinstance(placement, NamedSharding) and isinstance(mesh := placement.mesh, Mesh):
        # XLA's partitioner lays out the intermediate values, which it does on automatic axes.
        automatic = Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))
        placement = NamedSharding(automatic, placement.spec if np.ndim(data) else PartitionSpec())
    with jax.enable_x64(True):
        if isinstance(data, DeviceBuffer):
            return jax.device_put(data, placement, may_alias=False)
        host = np.array(data, np.asarray(data).dtype.newbyteorder("="), order="C")
        if isinstance(placement, Sharding) and not placement.is_fully_addressable:
            return jax.make_array_from_callback(host.shape, placement, host.__getitem__)
        return jax.device_put(host, placement)


def remembering_upload() -> Callable[[Array], Any]:
    """For an input of one type that rarely changes: a small one is sent again only if it has."""
    earlier: tuple[bytes | None, Any] = (None, None)

    def send(data: Array) -> Any:
        nonlocal earlier
        if data.nbytes > _REMEMBERED_BYTES:
            return data
        contents, (seen, buffer) = data.tobytes(), earlier
        if contents != seen:
            earlier = contents, None
            return data
        if buffer is None:
            earlier = contents, (buffer := upload(data, None))
        return buffer

    return send


def download(buffer: Any) -> Array:
    """A writable copy. For a buffer that spans processes, all of them must ask."""
    if not buffer.is_fully_addressable and not buffer.is_fully_replicated:
        with jax.enable_x64(True):
            everywhere = NamedSharding(buffer.sharding.mesh, PartitionSpec())
            buffer = jax.jit(_identity, out_shardings=everywhere)(buffer)
    return np.array(buffer)


def _identity(x: Any) -> Any:
    return x
