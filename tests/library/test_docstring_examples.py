"""A sample of the survey: the calls in NumPy's and SciPy's own docstrings."""

import numpy as np
import pytest
import survey

import zymase as zy


@pytest.mark.parametrize("pattern", [r"^numpy\.(app|stack|tri|cum|gra)", r"linalg\.(toe|lst|norm)"])
def test_documented_calls_give_the_same(pattern):
    verdicts = [verdict for *_, verdict in survey.survey(pattern, varied=False)]
    assert set(verdicts) <= {"same", "refused", "invalid"} and verdicts.count("same") >= 10


def test_eig_gives_numpys_dtype_or_says_that_it_does_not():
    a, f = np.diag([1.0, 2.0]), zy.compile(lambda a: np.linalg.eigvals(a))
    if np.linalg.eigvals(a).dtype == float:
        with pytest.warns(RuntimeWarning, match="always give complex"):
            f(a)
    assert f(a).dtype == complex
