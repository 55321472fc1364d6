"""Runs the suites: each module here whose `rows()` yields `harness.Row`s."""

import argparse
import importlib
import json
import pkgutil
import statistics
from dataclasses import asdict
from pathlib import Path

import jax

from benchmarks import harness


def suites():
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = {
        name: importlib.import_module(f"benchmarks.{name}")
        for _, name, _ in found
        if name != "__main__"
    }
    return {name: module for name, module in modules.items() if hasattr(module, "rows")}


def main():
    jax.config.update("jax_enable_x64", True)
    available = suites()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(available)}; default all")
    parser.add_argument("-k", default="", help="only the workloads whose name matches this regex")
    parser.add_argument("--json", type=Path, help="also append each row to this file")
    parser.add_argument("--fast-math", action="store_true", help="what exact arithmetic costs")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in available]:
        parser.error(f"there is no suite {unknown[0]!r}. Choose from {', '.join(available)}")
    harness.only, harness.against_fast_math = options.k, options.fast_math
    costs = []
    print(harness.machine())
    harness.warm_up()
    for name in options.names or available:
        print(f"\n## {name}\n\n{harness.HEADER}", flush=True)
        for row in filter(None, available[name].rows()):
            if "fast_math" in row.steady:
                costs.append(row.steady["zymase"] / row.steady["fast_math"])
                row.note = f"exact arithmetic takes {costs[-1]:.2f}× as long"
            print(row, flush=True)
            if options.json:
                with options.json.open("a") as file:
                    print(json.dumps(asdict(row)), file=file)
    if costs:
        print(f"\nGeometric mean {statistics.geometric_mean(costs):.3f}×, most {max(costs):.2f}×")


if __name__ == "__main__":
    main()
