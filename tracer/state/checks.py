"""Raising NumPy's errors at run time, where they depend on the data."""

from __future__ import annotations

import functools

from zymase.ir import Op, TraceError, Value, ops
from zymase.ir.ops.host import raise_unless_zero
from zymase.ir.source_lines import Located, at_line
from zymase.tracer.state.trace import current_trace
from zymase.tracer.user_code import located, raised_at, refusal, user_location

_UNCAUGHT = (
    "compiled code cannot pass this {} to the `try` or the `with` around it. Test for the "
    "condition with `if`, or put that statement around the call of the compiled function. It says: "
)


def escaped(text: str) -> str:
    """`text` as part of a message that has `{}` fields."""
    return text.replace("{", "{{").replace("}", "}}")


def check(
    holds: Value, error: type[BaseException], message: str, *details: Value, rare: bool = False
) -> Op | None:
    """Raise `error` unless `holds` is true everywhere: now if that is known, else at run time.

    Inside a `try` that would catch it, a `rare` error is refused only once it happens.
    The failing element of each of `details` fills a `{}` in the message.
    """
    if holds.constant is not None and holds.constant.all():
        return None
    known = [x.constant for x in (holds, *details) if x.constant is not None]
    message += escaped(at_line("", user_location()))
    if len(known) > len(details):
        ops.Check(error, message).run(*known)
    if rare and _is_handled(error):
        error, message = TraceError, _UNCAUGHT.format(error.__name__) + message
    return fail_unless(holds, error, message, *details)


def raise_at_run_time(error: Exception) -> None:
    """Have the program raise `error` whenever it gets here."""
    if current_trace().may_swallow:
        fail_unless(
            ops.constant(False), type(error), escaped(at_line(str(error), raised_at(error)))
        )
        return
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
    if current_trace().may_swallow and error is not TraceError:
        error, message = TraceError, _UNCAUGHT.format(error.__name__) + message
    (op := ops.Check(error, message)).emit(holds, *details)
    return op


def _is_handled(error: type[BaseException]) -> bool:
    handlers = () if error is TraceError else current_trace().handled
    return any(issubclass(error, caught()) for caught in handlers)


def _refuse_if_handled(error: type[BaseException]) -> None:
    if _is_handled(error):
        raise refusal(
            f"this may raise {error.__name__} at run time, and compiled code cannot pass that to "
            "the `except` clause around it. Test for the condition with `if`, "
            "or put the `try` around the call of the compiled function"
        )
