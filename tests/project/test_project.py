"""The manual's examples and links, and the installed package."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import zymase as zy

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_ELSEWHERE = {"worked-example.md", "stablehlo.md", "enzyme-ops.md"}


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize(
    "page", [x for x in PAGES if examples(x) and x.name not in RUN_ELSEWHERE], ids=lambda x: x.name
)
def test_examples_run(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text(examples(page))
    subprocess.run([sys.executable, script], check=True, cwd=tmp_path)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_reference_has_every_public_name():
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text()))
    assert set(zy.__all__) <= documented


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, check=True, cwd=ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    assert (tmp_path / "zymase/py.typed").exists() and not (tmp_path / "ir").exists()
    code = "import zymase as z; print(z.grad(lambda x: x * x)(3.0), z.ir.core.__file__)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split() == ["6.0", str(tmp_path / "zymase/ir/core.py")]
