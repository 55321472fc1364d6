"""`%code_hlo`, which `%load_ext zymase` installs."""

from __future__ import annotations

import ast
import re
from typing import Any

from zymase.tracer.inspect.inspection import STAGES, Module, module_for

_OPTION = re.compile(r"""optimize\s*=\s*(["']?)(\w+)\1[\s,]+""")
_STAGES = {str(stage): stage for stage in STAGES}
_USAGE = f"write `%code_hlo [optimize={'|'.join(_STAGES)}] f(x)`"


def load_ipython_extension(shell: Any) -> None:
    from IPython.core import error, magic  # Only IPython calls this, and zymase does not need it.

    def code_hlo(line: str, local_ns: dict[str, Any]) -> Module:
        """The program for a call, which is not made.

        %code_hlo f(x)                           after all of zymase's passes
        %code_hlo optimize=False f(x)            the trace as recorded
        %code_hlo optimize=before_enzyme f(x)    simplified, but not yet differentiated
        """
        __tracebackhide__ = True
        option = _OPTION.match(line := line.strip())
        stage, source = (option[2], line[option.end() :]) if option else ("True", line)
        try:
            call = ast.parse(source, mode="eval").body
        except SyntaxError as problem:
            raise error.UsageError(f"{problem.msg}: {_USAGE}") from None
        if stage not in _STAGES or not isinstance(call, ast.Call):
            raise error.UsageError(_USAGE)

        def inspect(fn: Any, /, *args: Any, **kwargs: Any) -> Module:
            __tracebackhide__ = True
            return module_for(fn, args, kwargs, _STAGES[stage])

        call.func, call.args = ast.Name("_zy_inspect", ast.Load()), [call.func, *call.args]
        # The line is filed as a cell is, so that a lambda in it has source.
        file = shell.compile.cache(source, shell.displayhook.prompt_count)
        code = compile(ast.fix_missing_locations(ast.Expression(call)), file, "eval")
        scope = shell.user_global_ns
        if local_ns is not scope:  # A lambda would not see the locals of `eval`.
            scope = {**scope, **local_ns}
        module: Module = eval(code, scope, {"_zy_inspect": inspect})
        return module

    for decorate in (magic.needs_local_scope, magic.no_var_expand):
        decorate(code_hlo)
    shell.register_magic_function(code_hlo, "line")
