"""Raising NumPy's errors at run time, where they depend on the data."""

from __future__ import annotations

import functools

from zymase.ir import Op, TraceError, Value, ops
from zymase.ir.ops.host import raise_unless_zero
from zymase.ir.source_lines import Located, at_line
from zymase.tracer.state import speculation
from zymase.tracer.state.lessons import here
from zymase.tracer.state.trace import current_trace
from zymase.tracer.user_code import located, raised_at, user_location

_UNCAUGHT = (
    "compiled code cannot pass {} to the `try` or the `with` around it. Test for the condition "
    "with `if`, or put that statement around the call of the compiled function"
)


def escaped(text: str) -> str:
    """`text` as part of a message that has `{}` fields."""
    return text.replace("{", "{{").replace("}", "}}")


def check(holds: Value, error: type[BaseException], message: str, *details: Value) -> Op | None:
    """Raise `error` unless `holds` is true everywhere: now if that is known, else at run time.

    The failing element of each of `details` fills a `{}` in the message.
    """
    if holds.constant is not None and holds.constant.all():
        return None
    known = [x.constant for x in (holds, *details) if x.constant is not None]
    op = ops.Check(error, message + escaped(at_line("", user_location())))
    if len(known) > len(details):
        op.run(*known)
    if not is_handled(error):
        op.emit(holds, *details)
        return op
    if not speculation.hope(holds, [here("check")]):
        if not speculation.holds(ops.reduce(ops.ReduceAnd, holds)):
            raise error(op.message.replace("{}", "...").replace("{{", "{").replace("}}", "}"))
    return None


def raise_at_run_time(error: Exception) -> None:
    """Have the program raise `error` whenever it gets here.

    If the function would catch it, getting here calls for a trace in which it is really raised.
    """
    never = ops.constant(False)
    if is_handled(type(error)):
        speculation.require(never, _UNCAUGHT.format(repr(error)), *speculation.enclosing())
    elif vars(error).keys() - {"__notes__"} or len(error.args) > 1:
        located(error, raised_at(error)).with_traceback(None)
        raise_unless_zero(ops.constant(1), functools.partial(_another, error))
    else:
        deferred = len(error.args) == 1 and hasattr(type(error.args[0]), "templates")
        place = (
            "" if any(isinstance(x, Located) for x in error.args) else at_line("", raised_at(error))
        )
        plain = [(never, escaped(str(error)), list[Value]())] if not deferred else []
        for holds, message, values in plain or error.args[0].templates():
            ops.Check(type(error), message + escaped(place)).emit(holds, *values)


def _another(error: Exception, _: int) -> Exception:
    """A copy, made without running a constructor whose signature is unknown."""
    new = type(error).__new__(type(error), *error.args)
    new.args = error.args
    vars(new).update(vars(error))
    return new


def is_handled(error: type[BaseException]) -> bool:
    """Whether a `try` or a `with` of the traced code may catch this error."""
    trace = current_trace()
    is_caught = trace.may_swallow or any(issubclass(error, caught()) for caught in trace.handled)
    return bool(is_caught) and error is not TraceError
