"""MLIR's types and attributes as Python values."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
from jax.extend.mlir import ir

from zymase.ir import Array, DType, IRError, TensorType, real_dtype
from zymase.ir.types import BFLOAT16, ELEMENT_NAMES

MAX_RANK = 32
MAX_ELEMENTS = 2**48

_DTYPES = {name: dtype for dtype, name in ELEMENT_NAMES.items()}
_DTYPES |= {f"s{name}": dtype for dtype, name in ELEMENT_NAMES.items() if dtype.kind == "i"}
_DTYPES["bf16"] = np.dtype(np.float32)  # The reader rounds after each op.


def dtype_of(element: Any) -> DType:
    if (name := str(element)) not in _DTYPES:
        raise IRError(
            f"the element type {name} is not supported. Use one of {list(ELEMENT_NAMES.values())}"
        )
    return _DTYPES[name]


def tensor_type(type: Any) -> TensorType:
    if isinstance(type, ir.ShapedType) and not (type.has_rank and type.has_static_shape):
        raise IRError(f"{type} has a dynamic shape. Export the module for fixed shapes")
    if not isinstance(type, ir.RankedTensorType):
        raise IRError(f"{type} is not supported: values must be tensors, such as tensor<f64>")
    if type.encoding is not None:
        raise IRError(f"{type} is not supported: tensors must be dense")
    shape = tuple(type.shape)
    if len(shape) > MAX_RANK or math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise IRError(f"{type} is past the limits of {MAX_RANK} axes and 2**48 elements")
    return TensorType(shape, dtype_of(type.element_type))


def is_bfloat16(type: Any) -> bool:
    return isinstance(type, ir.ShapedType) and str(type.element_type) == "bf16"


def plain(attribute: Any) -> Any:
    """Attributes of dialects, such as dimension numbers, stay as they are."""
    match attribute:
        case ir.BoolAttr() | ir.IntegerAttr() | ir.FloatAttr() | ir.StringAttr():
            return attribute.value
        case ir.FlatSymbolRefAttr():
            return Symbol(attribute.value)
        case ir.ArrayAttr():
            return tuple(map(plain, attribute))
        case ir.DenseI64ArrayAttr() | ir.DenseI32ArrayAttr() | ir.DenseBoolArrayAttr():
            return tuple(attribute)
        case ir.DictAttr():
            return {attribute[n].name: plain(attribute[n].attr) for n in range(len(attribute))}
        case ir.TypeAttr():
            is_tensor = isinstance(attribute.value, ir.ShapedType)
            return tensor_type(attribute.value) if is_tensor else dtype_of(attribute.value)
        case ir.UnitAttr():
            return None
        case ir.DenseElementsAttr():
            return np.asarray(attribute)
    return attribute


class Symbol(str):
    """The name of a function."""


def keyword(attribute: Any) -> str:
    """The case of an enumeration: `LT` of `#stablehlo<comparison_direction LT>`."""
    return str(re.findall(r"\w+", f"none {attribute}")[-1])


def _literal(operation: Any) -> str:
    text = operation.get_asm(use_local_scope=True, assume_verified=True)
    if (found := re.search(r"dense<([^>]*)>", text)) is None:
        raise IRError("the contents of this constant are not in the module")
    return found[1]


def bfloat16_constant(operation: Any, type: TensorType) -> Array:
    """The bindings cannot hand these over either. They are read again as bits or as float32."""
    literal = _literal(operation)
    if literal.startswith('"'):
        words = np.frombuffer(bytes.fromhex(literal[3:-1]), BFLOAT16)
        return np.broadcast_to(words.reshape(type.shape if words.size > 1 else ()), type.shape)
    literal = re.sub(r"0x\w+", r"\g<0>0000", literal)
    wide = ir.Attribute.parse(f"dense<{literal}> : {type}", operation.context)
    return np.array(wide).astype(BFLOAT16)


def complex_constant(operation: Any, type: TensorType) -> Array:
    """The bindings cannot hand over complex elements, so they are read again as pairs of reals."""
    found = _literal(operation)
    part = real_dtype(type.dtype)
    pairs = TensorType((2,) if found.startswith("(") else (*type.shape, 2), part)
    literal = found.replace("(", "[").replace(")", "]")
    data = np.array(ir.Attribute.parse(f"dense<{literal}> : {pairs}", operation.context), order="C")
    return np.broadcast_to(data.view(type.dtype)[..., 0], type.shape)
