"""`%code_hlo` and `%explain`, which `%load_ext zymase` installs."""

from __future__ import annotations

import ast
import re
from typing import Any

from zymase.tracer.inspect.explanation import report_for
from zymase.tracer.inspect.inspection import STAGES, module_for

_STAGES = {str(stage): stage for stage in STAGES}


def load_ipython_extension(shell: Any) -> None:
    from IPython.core import error, magic  # Only IPython calls this, and zymase does not need it.

    def run(
        name: str, option: str, choices: dict[str, Any], inspect: Any, line: str, names: Any
    ) -> Any:
        """The last of the `choices` is the default."""
        __tracebackhide__ = True
        usage = f"write `%{name} [{option}={'|'.join(choices)}] f(x)`"
        given = re.match(option + r"""\s*=\s*(["']?)(\w+)\1[\s,]+""", line := line.strip())
        choice, source = (given[2], line[given.end() :]) if given else ([*choices][-1], line)
        try:
            call = ast.parse(source, mode="eval").body
        except SyntaxError as problem:
            raise error.UsageError(f"{problem.msg}: {usage}") from None
        if choice not in choices or not isinstance(call, ast.Call):
            raise error.UsageError(usage)

        def inspected(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return inspect(fn, args, kwargs, choices[choice])

        call.func, call.args = ast.Name("_zy_inspect", ast.Load()), [call.func, *call.args]
        # The line is filed as a cell is, so that a lambda in it has source.
        file = shell.compile.cache(source, shell.displayhook.prompt_count)
        code = compile(ast.fix_missing_locations(ast.Expression(call)), file, "eval")
        scope = shell.user_global_ns
        if names is not scope:  # A lambda would not see the locals of `eval`.
            scope = {**scope, **names}
        return eval(code, scope, {"_zy_inspect": inspected})

    def code_hlo(line: str, local_ns: dict[str, Any]) -> Any:
        """The program for a call, which is not made.

        %code_hlo f(x)                           after all of zymase's passes
        %code_hlo optimize=False f(x)            the trace as recorded
        %code_hlo optimize=before_enzyme f(x)    simplified, but not yet differentiated
        """
        __tracebackhide__ = True
        return run("code_hlo", "optimize", _STAGES, module_for, line, local_ns)

    def explain(line: str, local_ns: dict[str, Any]) -> Any:
        """What becomes of each line of a function.

        %explain f(x)                 the call is not made
        %explain profile=True f(x)    with each line's share of the run time
        """
        __tracebackhide__ = True
        return run("explain", "profile", {"True": True, "False": False}, report_for, line, local_ns)

    for function in (code_hlo, explain):
        magic.no_var_expand(magic.needs_local_scope(function))
        shell.register_magic_function(function, "line")
