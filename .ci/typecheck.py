"""Runs mypy on a copy of the package, laid out as it is when installed."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

with tempfile.TemporaryDirectory() as folder:
    package = shutil.copytree(ROOT / "src/zymase", Path(folder, "zymase"))
    for part in ("ir", "runtime", "tracer"):
        shutil.copytree(ROOT / part, package / part)
    options = ["--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"]
    sys.exit(
        subprocess.run([sys.executable, "-m", "mypy", *options, "zymase"], cwd=folder).returncode
    )
