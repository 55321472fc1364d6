"""A few seeds of the campaign for kernels, and faults that it must find."""

import subprocess
import sys
from pathlib import Path

import kernel_campaign
import pytest

from zymase.runtime.native import frame


@pytest.mark.parametrize("first", [0, 25, 50, 75, 4110])
def test_kernels_agree_with_the_interpreter(first):
    for seed in range(first, first + 25):
        kernel_campaign.compare(seed)


def test_an_update_in_place_that_is_wrong_is_found(monkeypatch):
    monkeypatch.setattr(frame.Frame, "_is_free_for", lambda self, buffer, *_: buffer in self.owned)
    with pytest.raises(AssertionError):
        for seed in range(100):
            kernel_campaign.compare(seed)


def test_a_read_out_of_bounds_hits_a_guard_page():
    script = (
        "import kernel_campaign as k; from zymase.runtime.native import lowering\n"
        "lowering.clamp = lambda x, low, high: x\n"
        "for seed in range(100):\n"
        "    try: k.compare(seed)\n"
        "    except AssertionError: pass"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent)
    assert done.returncode < 0
