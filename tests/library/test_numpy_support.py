"""The support page against the registry, and the registry against the table of cases."""

import functools
import re
import runpy
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special
import scipy.stats  # noqa: F401
from test_vocabulary import GROUPS, call_all

from zymase.tracer.arrays import dispatch
from zymase.tracer.arrays.registry import STAND_INS, Use, load_deferred
from zymase.tracer.inspect.inspection import traced
from zymase.tracer.user_code import public_name

script = types.SimpleNamespace(
    **runpy.run_path(Path(__file__).parents[2] / "docs/numpy_support.py")
)


def test_nine_in_ten_functions_are_traced_and_the_rest_have_a_reason():
    without = len(script.missing()) + len(script.VARIABLE_LENGTH)
    assert without <= 0.1 * len(script.measured())
    assert set(script.missing()) <= set(" ".join(script.REASONS.values()).split())


def test_the_page_is_current():
    """To the letter with the versions that it was written with. Others list other functions."""
    written = script.PAGE.read_text()
    for name in script.measured():
        assert f"`{name.rpartition('.')[2]}`" in written
    if script.VERSIONS in written:
        assert written == script.page(), "run `python docs/numpy_support.py`"


ELSEWHERE = r"solve1?$|scipy\.(?!fft)"


def noting(registry, reached, running):
    """Patch `registry` to note the entries that answer a call made by a case itself."""

    def noted(key, implementation):
        @functools.wraps(implementation)
        def note(*arguments, **options):
            running.append(key)
            try:
                answer = implementation(*arguments, **options)
            finally:
                running.pop()
            if not running:
                reached.add(key)
            return answer

        return note

    return mock.patch.dict(registry, {key: noted(key, entry) for key, entry in registry.items()})


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="cases are left out")
def test_every_registered_function_has_a_case():
    load_deferred()
    reached, running = set(), []
    with (
        noting(STAND_INS[Use.TRACED], reached, running),
        noting(dispatch.PROPERTIES, reached, running),
    ):
        for case in GROUPS:
            traced(call_all, ([(case.function, case.fresh_arguments())],), {})
    assert not set(dispatch.PROPERTIES) - reached
    missed = [
        public_name(function) for function in STAND_INS[Use.TRACED] if function not in reached
    ]
    # `test_scipy.py` has the cases of these.
    missed = [x for x in missed if not (re.match(ELSEWHERE, x) or hasattr(scipy.special, x))]
    assert not missed, " ".join(missed)
