"""Raising NumPy's errors at run time, where they depend on the data."""

from __future__ import annotations

import functools

from zymase.ir import Op, Value, ops
from zymase.ir.ops.host import raise_unless_zero
from zymase.ir.source_lines import Located, at_line
from zymase.tracer.state.trace import current_trace
from zymase.tracer.user_code import located, raised_at, refusal, user_location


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
    message += escaped(at_line("", user_location()))
    if len(known) > len(details):
        ops.Check(error, message).run(*known)
    return fail_unless(holds, error, message, *details)


def raise_at_run_time(error: Exception) -> None:
    """Have the program raise `error` whenever it gets here."""
    if vars(error).keys() - {"__notes__"} or len(error.args) > 1:
        _refuse_if_handled(type(error))
        located(error, raised_at(error)).with_traceback(None)
        raise_unless_zero(ops.constant(1), functools.partial(_another, error))
        return
    deferred = len(error.args) == 1 and hasattr(type(error.args[0]), "template")
    message, values = error.args[0].template() if deferred else (escaped(str(error)), [])
    if not any(isinstance(x, Located) for x in error.args):
        message += escaped(at_line("", raised_at(error)))
    fail_unless(ops.constant(False), type(error), message, *values)


def _another(error: Exception, _: int) -> Exception:
    """A copy, made without running a constructor whose signature is unknown."""
    new = type(error).__new__(type(error), *error.args)
    new.args = error.args
    vars(new).update(vars(error))
    return new


def fail_unless(holds: Value, error: type[BaseException], message: str, *details: Value) -> Op:
    """Emit the run-time check."""
    _refuse_if_handled(error)
    (op := ops.Check(error, message)).emit(holds, *details)
    return op


def _refuse_if_handled(error: type[BaseException]) -> None:
    if any(issubclass(error, caught()) for caught in current_trace().handled):
        raise refusal(
            f"this may raise {error.__name__} at run time, and compiled code cannot pass that to "
            "the `except` clause around it. Test for the condition with `if`, "
            "or put the `try` around the call of the compiled function"
        )
