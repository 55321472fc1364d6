"""All that rewritten code calls. Outside a trace, each hook does what plain Python would."""

# ruff: noqa: F401

from zymase.tracer.python.calls import entered, iterated, resolve, unpacked
from zymase.tracer.python.control import recursion
from zymase.tracer.python.control.branches import (
    both,
    branch,
    choose,
    either,
    negation,
    truth,
    unless,
)
from zymase.tracer.python.control.iteration import over
from zymase.tracer.python.control.jumps import jump, returned, settled
from zymase.tracer.python.control.loops import for_, while_
from zymase.tracer.python.hooks.access import Attributes, Items
from zymase.tracer.python.hooks.comprehensions import consumed, each, listed
from zymase.tracer.python.hooks.operations import (
    binary,
    chained,
    compared,
    in_place,
    unary,
    updating,
)
from zymase.tracer.python.hooks.patterns import matched
from zymase.tracer.python.hooks.scopes import (
    catching,
    evaluated,
    finalizing,
    own_cells,
    unless_refused,
    will_assign,
    will_import,
    will_rebind,
)
from zymase.tracer.python.text import formatted, joined, plain
from zymase.tracer.python.values import load, made
from zymase.tracer.rewrite import rewriting
from zymase.tracer.state.lessons import UNCATCHABLE

vars(rewriting.hooks).update(
    {name: x for name, x in globals().items() if callable(x)}, Refusal=UNCATCHABLE
)
