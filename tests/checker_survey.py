"""Runs `check_derivatives` on derivatives that are known to be right, and counts those that pass.

python tests/checker_survey.py [numpy] [scipy] [packages]
"""

import collections
import functools
import multiprocessing
import signal
import sys
import warnings

import zymase as zy

SECONDS = 30


@functools.cache
def cases(group):
    """The name, function, arguments and order of each."""
    if group == "numpy":
        from library.test_vocabulary import GROUPS

        smooth = (x for x in GROUPS if x.smooth and not (x.raises or x.untraced))
        return [(x.name, x.function, x.arguments, 2) for x in smooth]
    if group == "scipy":
        from support.scipy_cases import POINT, every_case

        return [(x.names, x.function, [POINT], 1) for x in every_case()]
    from packages.calls import CALLS

    return [(name, x.function(), [x.x * 1.003], 1) for name, x in CALLS.items() if x.smooth]


def give_up(*_):
    raise KeyboardInterrupt


def run(group, number):
    warnings.simplefilter("ignore")
    name, function, arguments, order = cases(group)[number]
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS)
    try:
        zy.check_derivatives(function, *arguments, order=order)
    except (Exception, KeyboardInterrupt) as error:
        if "no float argument" not in str(error):
            print(group, number, name, repr(error)[:260], flush=True)
        return "fail" if isinstance(error, AssertionError) else "not checked"
    finally:
        signal.alarm(0)
    return "pass"


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        for group in sys.argv[1:] or ["numpy", "scipy", "packages"]:
            outcomes = pool.map(functools.partial(run, group), range(len(cases(group))), 4)
            print(group, dict(collections.Counter(outcomes)), flush=True)
