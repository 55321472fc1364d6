"""The examples on the pages about MLIR run, and print what the pages say."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from zymase.runtime.opt import main

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["stablehlo.md", "enzyme-ops.md"])
def test_examples(page, tmp_path, monkeypatch, capsys):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M)
    assert blocks
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for number, (language, code) in enumerate(blocks):
        if language == "mlir":
            Path("square.mlir").write_text(code)
        elif language == "console":
            command, _, output = code.partition("\n")
            assert main(shlex.split(command)[2:]) == 0
            assert capsys.readouterr().out == output
        else:
            (path := tmp_path / f"example{number}.py").write_text(code)
            exec(compile(code, str(path), "exec"), names)


def test_the_worked_example_shows_the_real_ir(tmp_path, capsys):
    page = (DOCS / "worked-example.md").read_text("utf-8")
    code, listings = (
        re.findall(rf"^```{x}\n(.*?)^```", page, re.S | re.M) for x in ("python", "mlir")
    )
    (script := tmp_path / "example.py").write_text("\n".join(code))
    runpy.run_path(str(script))
    assert len(listings) == 3
    assert capsys.readouterr().out == "".join(f"{listing}\n" for listing in listings)
