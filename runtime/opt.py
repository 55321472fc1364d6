"""`zymase-opt`: MLIR in, MLIR out, with the enzyme ops expanded."""

from __future__ import annotations

import argparse
import os
import stat
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from zymase.ir import Function, ZymaseError, ops
from zymase.ir.ops.custom import Custom
from zymase.ir.printer import print_functions
from zymase.runtime.mlir import pipelines
from zymase.runtime.mlir.conventions import CONVENTIONS, with_conventions
from zymase.runtime.mlir.export import portable_text
from zymase.runtime.mlir.reader import read_module
from zymase.runtime.mlir.source import MAX_BYTES, SourceError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="zymase-opt",
        description="Expand the enzyme.fwddiff, enzyme.autodiff and enzyme.batch ops "
        "of a StableHLO module, and simplify it.",
    )
    add = parser.add_argument
    add("file", nargs="?", default="-", help="MLIR text or bytecode (default: standard input)")
    add("-o", "--output", default="-", help="where the module goes (default: standard output)")
    add("--passes", default=pipelines.DEFAULT, help="the pipeline (default: '%(default)s')")
    add("--conventions", choices=CONVENTIONS, default="zymase", help="whose derivatives at kinks")
    add("--list-passes", action="store_true", help="describe the passes, and exit")
    add("--print-after-all", action="store_true", help="show each pass's module on standard error")
    return parser


def _read(file: str) -> bytes:
    if file == "-":
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    with open(file, "rb") as stream:
        return stream.read(MAX_BYTES + 1)


def _write(text: str, file: str) -> None:
    """An ordinary file is replaced whole or not at all."""
    if file == "-":
        sys.stdout.write(text)
        sys.stdout.flush()
        return
    if os.path.exists(file) and not os.path.isfile(file):
        Path(file).write_text(text, encoding="utf-8")
        return
    target = Path(file).resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_text(text, encoding="utf-8")
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, file) from None


def _awaits_enzyme(function: Function) -> bool:
    kinds = ops.EnzymeOp | ops.IgnoreDerivatives | Custom
    return function.contains(kinds)


def _run(options: argparse.Namespace, name: str) -> None:
    steps = pipelines.parse(options.passes)
    functions = read_module(_read(options.file), name)
    functions = {n: with_conventions(x, options.conventions) for n, x in functions.items()}
    for label, step in steps:
        functions = {symbol: step(function) for symbol, function in functions.items()}
        if options.print_after_all:
            print(f"// ----- after {label} -----\n{print_functions(functions)}", file=sys.stderr)
    unfinished = any(map(_awaits_enzyme, functions.values()))
    _write(print_functions(functions) if unfinished else portable_text(functions), options.output)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if options.list_passes:
        print(pipelines.descriptions())
        return 0
    name = "<stdin>" if options.file == "-" else options.file
    try:
        _run(options, name)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit.
        return 1
    except OSError as error:
        problem = f"{error.filename or '<stdout>'}: {error.strerror}"
    except ZymaseError as error:
        problem = str(error) if isinstance(error, SourceError) else f"{name}: {error}"
    except (MemoryError, RecursionError):
        problem = f"{name}: the module is too large or too deeply nested to transform"
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(problem, file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
