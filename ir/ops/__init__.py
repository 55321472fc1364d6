"""Every op, and the helpers that emit them, under one name: `ops.Exp()(x)`, `ops.reshape(x, ...)`.

The rules of ops are written in terms of other ops, so the modules here refer to each other through
this package.
"""

# ruff: noqa: F401, F403
from zymase.ir import Op as Op
from zymase.ir.constants import *
from zymase.ir.ops import (
    convolution,
    custom,
    determinant,
    exponential,
    extrema,
    factorizations,
    foreign_rule,
    fourier,
    host,
    known,
    matrices,
    routine,
    sorting,
    special,
    spectra,
)
from zymase.ir.ops.arithmetic import *
from zymase.ir.ops.base import *
from zymase.ir.ops.control import *
from zymase.ir.ops.conversion import *
from zymase.ir.ops.dot import *
from zymase.ir.ops.effects import *
from zymase.ir.ops.enzyme import *
from zymase.ir.ops.families import *
from zymase.ir.ops.indexing import *
from zymase.ir.ops.logic import *
from zymase.ir.ops.operators import *
from zymase.ir.ops.reduction import *
from zymase.ir.ops.shape import *
from zymase.ir.ops.slicing import *
from zymase.ir.ops.solve import *
from zymase.ir.ops.transcendental import *
