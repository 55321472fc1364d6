"""Tracing a region once for each path through it, and joining the paths at its end.

This serves where a value decides structure and differs from trip to trip, as in
`steps[kind[i]](x)`. What differs between the paths must be gone, or be numbers, by the end.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from zymase.ir.analysis.effects import without_effects
from zymase.ir.builder import inline
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.tracer.objects.places import Variable
from zymase.tracer.python.control.merging import Arms, fork
from zymase.tracer.state.lessons import Site, Unreached
from zymase.tracer.state.speculation import Fork
from zymase.tracer.state.trace import Purpose, Region, current_region, current_trace

_MOST_FORKS = 40


def explored(
    run: Callable[[], list[Any]], variables: Sequence[Variable], names: Sequence[str], site: Site
) -> list[Any]:
    """`run()`, which is all of the current region. Its results have these `names`."""
    if site not in current_trace().lessons.explored:
        return run()
    forks = itertools.count()

    def follow(*turns: bool) -> list[Any]:
        """Run up to the next fork and undo that. Its condition is then computed ahead of it all."""
        region, found = current_region(), None
        with Region(Purpose.BRANCH, site=site) as probe:
            probe.script = list(turns)
            for variable in variables:
                probe.will_write(variable)
            try:
                run()
            except Fork as split:
                found, (function, captured) = split, probe.close([split.condition])
            except (Exception, Unreached):  # It is raised again below.
                pass
            probe.undo()
        if found is None:
            region.script = list(turns)
            try:
                return run()
            finally:
                region.script = None
        function = remove_dead_code(without_effects(function))
        if function.has_effects or next(forks) == _MOST_FORKS:
            raise found.error
        first, second = (functools.partial(follow, *turns, turn) for turn in (True, False))
        return fork(
            inline(function, captured)[0], Arms(first, second, variables, names, site, True)
        )

    return follow()
