"""The `zymase-opt` command, and the forms of input that the reader takes or refuses."""

import re
import subprocess
import sys

import numpy as np
import pytest

from support.ir_tools import run
from support.mlir_tools import SQUARE, run_with_jax
from zymase.runtime.mlir import pipelines, reader
from zymase.runtime.mlir.reader import read_main
from zymase.runtime.opt import main

CALL = re.search(r"enzyme\.autodiff.*?\}", SQUARE, re.S)[0]
ACTIVITIES = (
    "activity = [#enzyme.activity<enzyme_active>], "
    "ret_activity = [#enzyme.activity<enzyme_activenoneed>]"
)
F64 = "tensor<f64>"


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    """Runs the command on `in.mlir`, and gives its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(text, *options):
        (tmp_path / "in.mlir").write_bytes(text.encode() if isinstance(text, str) else text)
        return main(["in.mlir", *options]), *capsys.readouterr()

    return call


def test_a_pipe_gives_stablehlo_that_jax_runs():
    command = [sys.executable, "-m", "zymase.runtime.opt"]
    done = subprocess.run(command, input=SQUARE, capture_output=True, text=True, check=True)
    assert "enzyme" not in done.stdout and not done.stderr
    assert run_with_jax(done.stdout, 3.0) == [6.0]


FORMS = {
    "newer": SQUARE.replace(CALL, f"enzyme.autodiff @square(%x, %one) <{ACTIVITIES}, width = 1>"),
    "generic": SQUARE.replace(
        CALL, f'"enzyme.autodiff"(%x, %one) <{{fn = @square, {ACTIVITIES}}}> {{a}}'
    ),
    "generic-older": SQUARE.replace(
        CALL, f'"enzyme.autodiff"(%x, %one) {{fn = @square, {ACTIVITIES}}}'
    ),
    "windows": b"\xef\xbb\xbf" + SQUARE.replace("\n", "\r\n").encode(),
    "utf-16": SQUARE.encode("utf-16"),
    "latin-1-comment": SQUARE.replace("],", '], // é loc( "enzyme.batch {').encode("latin-1"),
    "no-module": SQUARE[SQUARE.index("\n") : SQUARE.rindex("}")],
    "nested-module": f"module {{ {SQUARE} }}",
    "quoted-name": SQUARE.replace("@square", '@"x -> x (squared"'),
    "locations": "#a = loc(unknown)\n"
    + SQUARE.replace(f"%x : {F64}\n", f'%x : {F64} loc(callsite("f)"(#a) at "b.py":1:2))\n'),
    "attributes": SQUARE.replace("module", "module @m attributes {a.b = 1}").replace(
        f"%x: {F64}", f'%x: {F64} {{jax.name = "x"}}'
    ),
    "resource": SQUARE.replace("dense<1.0>", "dense_resource<one>")
    + '{-# dialect_resources: { builtin: { one: "0x08000000000000000000F03F" } } #-}',
    "tuple": SQUARE.replace(
        "return %y",
        f"%t = stablehlo.tuple %x, %y : tuple<{F64}, {F64}>\n"
        f"%z = stablehlo.get_tuple_element %t[1] : (tuple<{F64}, {F64}>) -> {F64}\nreturn %z",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_module(form, opt):
    assert opt(FORMS[form]) == (0, opt(SQUARE)[1], "")


def function(name, body, result="%y"):
    return f"func.func @{name}(%x: {F64}) -> {F64} {{\n{body}\nreturn {result} : {F64}\n}}\n"


def calls(length, fanout):
    call = lambda n, k: (
        f"%y{k} = func.call @f{n + 1}(%{f'y{k - 1}' if k else 'x'}) : ({F64}) -> {F64}"
    )
    chain = [
        function(f"f{n}", "\n".join(call(n, k) for k in range(fanout)), f"%y{fanout - 1}")
        for n in range(length)
    ]
    text = "".join([*chain, function(f"f{length}", f"%y = stablehlo.sine %x : {F64}")])
    return text.replace("func.func @f", "func.func private @f").replace("private @f0", "@main")


def check(attributes):
    call = (
        f"stablehlo.custom_call @zymase.check(%c, %x) {{{attributes}}} : (tensor<i1>, {F64}) -> ()"
    )
    return function("main", f"%c = stablehlo.constant dense<false> : tensor<i1>\n{call}", "%x")


FAULTS = {
    "syntax": (SQUARE.replace("%x, %x", "%x %x"), 3, "expected ','"),
    "types": (SQUARE.replace("dense<1.0> : tensor<f64>", "dense<1.0> : tensor<f32>"), 8, "%one"),
    "unknown-op": (SQUARE.replace("multiply", "times"), 3, "'stablehlo.times' is unknown"),
    "unknown-generic-op": (
        function("main", f'%y = "my.op"(%x) : ({F64}) -> {F64} loc("a.py":9:9)'),
        2,
        "'my.op' is unknown",
    ),
    "unknown-target": (
        function("main", f"%y = stablehlo.custom_call @os.system(%x) : ({F64}) -> {F64}"),
        2,
        "@os.system is unknown",
    ),
    "our-op-misused": (
        function(
            "main", f"%y = stablehlo.custom_call @zymase.argsort(%x, %x) : ({F64}, {F64}) -> {F64}"
        ),
        2,
        "not valid",
    ),
    "message-field": (check('error = "KeyError", message = "{0.real}"'), 3, "plain {}"),
    "activity-count": (
        SQUARE.replace("[#enzyme<activity enzyme_active>]", "[]"),
        8,
        "0 entries, but @square needs 1",
    ),
    "activity-name": (
        SQUARE.replace("enzyme_active>", "enzyme_lively>"),
        8,
        "enzyme_lively in activity",
    ),
    "activity-kind": (
        SQUARE.replace("enzyme_active>", "enzyme_dup>"),
        8,
        "enzyme_dup is not valid",
    ),
    "no-activity": (
        SQUARE.replace("ret_activity", "returns"),
        8,
        "needs the attribute `ret_activity`",
    ),
    "result-count": (SQUARE.replace("activenoneed", "active"), 8, "but its type says"),
    "unclosed": (SQUARE[: SQUARE.index("    } :")], 8, "never closed"),
    "missing-callee": (
        SQUARE.replace("autodiff @square", "autodiff @cube"),
        8,
        "no function @cube",
    ),
    "recursion": (
        SQUARE.replace("stablehlo.multiply %x, %x :", f"func.call @main(%x) : ({F64}) ->"),
        3,
        "@main -> @square -> @main",
    ),
    "dynamic": (
        SQUARE.replace(F64, "tensor<?xf64>")
        .replace("dense<1.0> : tensor<?x", "dense<1.0> : tensor<1x")
        .replace(", tensor<?x", ", tensor<1x"),
        6,
        "dynamic shape",
    ),
    "eight-bits": (SQUARE.replace("f64", "f8E5M2"), 6, "f8E5M2 is not supported"),
    "empty": ("", 1, "no @main"),
    "bytecode": (b"ML\xefR\x0dStableHLO", 1, "bytecode is damaged"),
    "brackets": ("\nmodule attributes {a.b = " + "[" * 10**6, 2, "limit of 256"),
    "call-depth": (calls(70, 1), 257, "limit of 64"),
    "call-blowup": (calls(40, 2), 96, "limit of 5000000 ops"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_name_the_line_and_leave_the_output_alone(fault, opt, tmp_path):
    text, line, cause = FAULTS[fault]
    (tmp_path / "out.mlir").write_text("as it was")
    status, output, errors = opt(text, "-o", "out.mlir")
    assert (status, output) == (1, "")
    assert errors.startswith(f"in.mlir:{line}: ") and cause in errors and errors.count("\n") == 1
    assert (tmp_path / "out.mlir").read_text() == "as it was" and len(list(tmp_path.iterdir())) == 2


def test_the_deepest_nesting_allowed_is_transformed(opt):
    assert "stablehlo.sine" in opt(calls(reader.MAX_NESTING - 1, 1))[1]


def test_an_error_class_is_only_a_name():
    with pytest.raises(Exception, match="got 2.0") as caught:
        run(read_main(check('error = "SystemExit", message = "got {}"')), [2.0])
    assert caught.type.__name__ == "SystemExit" and caught.type is not SystemExit


def test_files_that_cannot_be_read_or_written(opt, capsys):
    assert opt(SQUARE, "-o", "no/out.mlir") == (1, "", "no/out.mlir: No such file or directory\n")
    assert main(["absent.mlir"]) == 1 and "absent.mlir: No such file" in capsys.readouterr().err


def test_every_public_function_is_kept(opt, tmp_path):
    assert opt(SQUARE.replace("private ", ""), "-o", "out.mlir") == (0, "", "")
    assert set(reader.read_module((tmp_path / "out.mlir").read_text())) == {"square", "main"}


def test_pipelines(opt):
    assert "enzyme.autodiff" in opt(SQUARE, "--passes", "simplify, dce")[1]
    options = "--passes", 'dce,enzyme{postpasses="simplify-algebra,dce"}', "--print-after-all"
    status, output, trail = opt(SQUARE, *options)
    assert re.findall(r"after (\S+)", trail) == ["dce", "enzyme"]
    bare = opt(SQUARE, "--passes", 'enzyme{postpasses=""}')[1]
    assert bare.count("multiply") > output.count("multiply")
    for name in pipelines.PASSES:
        assert re.search(f"^{name} ", opt("", "--list-passes")[1], re.M)
        assert run(read_main(opt(SQUARE, "--passes", name)[1]), [np.float64(3)]) == [6]


@pytest.mark.parametrize(
    "passes, message",
    [
        ("dce,simplfy", "--passes:1:5: unknown pass 'simplfy'. Did you mean simplify?"),
        ('enzyme{postpasses="cse"}', "--passes:1:20: unknown pass 'cse'"),
        ("dce{fast=1}", "--passes:1:1: dce has no option"),
        ("enzyme{", "--passes:1:1: expected"),
    ],
)
def test_faulty_pipelines(passes, message, opt):
    status, output, errors = opt(SQUARE, "--passes", passes)
    assert (status, output) == (1, "") and errors.startswith(message)
