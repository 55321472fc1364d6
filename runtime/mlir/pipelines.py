"""The passes by name, and pipelines written as text: `simplify,enzyme{postpasses="simplify"}`."""

from __future__ import annotations

import difflib
import functools
import re

from zymase.ir import ZymaseError, pipeline
from zymase.ir.autodiff.differentiate import Pass
from zymase.ir.autodiff.plan.contractions import contract_derivatives
from zymase.ir.autodiff.plan.hoist_derivatives import hoist_derivatives
from zymase.ir.autodiff.plan.mapped_reads import sink_mapped_reads
from zymase.ir.autodiff.plan.merge_derivatives import merge_derivatives
from zymase.ir.autodiff.plan.modes import choose_modes
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.passes.driver import RuleSet, rewrite
from zymase.ir.passes.loops import duplicates
from zymase.ir.passes.needed import compute_needed_parts
from zymase.ir.passes.simplify import algebra, layout, products, smooth, windows
from zymase.runtime.mlir.source import SourceError

DEFAULT = "optimize"


def _rules(rules: RuleSet) -> Pass:
    return functools.partial(rewrite, rules=rules)


PASSES: dict[str, tuple[Pass, str]] = {
    "optimize": (pipeline.OPTIMIZED, "what zymase.compile runs before its back end"),
    "before-enzyme": (pipeline.BEFORE_ENZYME, 'what code_hlo shows as "before_enzyme"'),
    "enzyme": (
        pipeline.Differentiate(pipeline.POST_PASSES, structured=True),
        'expand the enzyme ops, innermost first; takes {postpasses="PIPELINE"}',
    ),
    "hoist-derivatives": (hoist_derivatives, "make the derivative ops of a loop's trips one op"),
    "sink-mapped-reads": (sink_mapped_reads, "move slices and sums of a mapped derivative into it"),
    "contract-derivatives": (
        contract_derivatives,
        "take products with a derivative without forming it",
    ),
    "choose-modes": (choose_modes, "use forward mode where one direction gives what is read"),
    "needed-parts": (compute_needed_parts, "compute only the window or diagonal that is read"),
    "merge-derivatives": (merge_derivatives, "join sibling derivative ops into one wider op"),
    "simplify": (pipeline.simplify, "all rewrite rules together, with folding and sharing"),
    "simplify-regions": (
        _rules(pipeline.REGION_RULES),
        "inline calls, decide branches, hoist from loops",
    ),
    "simplify-algebra": (_rules(algebra.rules), "identities of elementwise arithmetic"),
    "simplify-smooth": (
        _rules(smooth.before_derivatives),
        "remove kinks that cancel, as in abs(x) * abs(x)",
    ),
    "simplify-layout": (_rules(layout.rules), "fuse reshapes, transposes and broadcasts"),
    "simplify-windows": (_rules(windows.rules), "fuse slices, pads and updates"),
    "simplify-products": (_rules(products.rules), "shrink products and sums"),
    "simplify-duplicates": (_rules(duplicates.rules), "compute equal loop state and results once"),
    "dce": (remove_dead_code, "drop ops, results and loop state that nothing reads"),
}

_STEP = re.compile(r'\s*([\w-]+)\s*(?:\{((?:"[^"]*"|[^{}"])*)\})?\s*(?:,|\Z)')
_POST_PASSES = re.compile(r'\s*postpasses\s*=\s*(?:"([^"]*)"|([^"=]*))\s*')


def descriptions() -> str:
    width = max(map(len, PASSES))
    return "\n".join(f"{name:{width}}  {purpose}" for name, (_, purpose) in PASSES.items())


def parse(text: str, column: int = 1) -> list[tuple[str, Pass]]:
    """Each pass of a pipeline, with its name. `column` is where `text` starts in the option."""
    steps, position = [], 0

    def error(problem: str) -> ZymaseError:
        return SourceError(f"--passes:1:{column + position}: {problem}")

    while text[position:].strip():
        if (found := _STEP.match(text, position)) is None:
            raise error(f"expected `name,` or `name{{options}},` but found {text[position:]!r}")
        name, options = found.groups("")
        if name not in PASSES:
            hint = "".join(
                f"Did you mean {x}? " for x in difflib.get_close_matches(name, PASSES, 1)
            )
            raise error(f"unknown pass {name!r}. {hint}--list-passes shows them all")
        step = PASSES[name][0]
        if options.strip():
            if name != "enzyme" or (given := _POST_PASSES.fullmatch(options)) is None:
                raise error(
                    f'{name} has no option {options!r}. Only enzyme has one: postpasses="..."'
                )
            group = 2 if given[1] is None else 1
            inner = parse(given[group], column + found.start(2) + given.start(group))
            post_passes = pipeline.Pipeline(tuple(each for _, each in inner))
            step = pipeline.Differentiate(post_passes, structured=True)
        steps.append((name, step))
        position = found.end()
    return steps
