"""A few seeds of the long campaign, and a fault that it must find."""

import campaign
import pytest

from zymase.ir import ops
from zymase.runtime.native import instructions


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_generated_programs_do_what_python_does(first):
    assert [campaign.run(seed) for seed in range(first, first + 10)].count("compared") >= 5


def test_a_fused_product_is_found_and_the_program_is_shrunk(monkeypatch):
    monkeypatch.setitem(instructions._PLAIN, ops.Subtract, ("fsub contract", "sub"))
    statements = ["t = t * 3", "a = x + 0.0", "b = x * y - y * 0.3"]
    with pytest.raises(campaign.Mismatch) as caught:
        campaign.compare(statements, 1, "i1")
    report = campaign.shrunk(statements, 1, "i1", caught.value)
    assert sum(line in report for line in statements) == 1
