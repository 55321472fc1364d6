"""Every test, and every process that one starts, runs in strict mode.

Programs run as kernels, as they do by default. Tests with the `route` fixture also run through XLA
alone, and `pytest --xla` runs all of them that way.
"""

import os

import pytest

os.environ["ZYMASE_STRICT"] = "1"


def pytest_addoption(parser):
    parser.addoption("--xla", action="store_true", help="compile no kernels, as on a GPU")
    parser.addoption(
        "--thorough", action="store_true", help="take every derivative of each SciPy case"
    )


def _leave_to_xla(monkeypatch):
    from zymase.runtime import executable
    from zymase.tracer.jit import invocation

    monkeypatch.setattr(executable, "HAS_KERNELS", False)
    monkeypatch.setattr(invocation, "executable_for", executable.Executable)


@pytest.fixture
def xla(monkeypatch):
    _leave_to_xla(monkeypatch)


@pytest.fixture(params=["kernels", "xla"])
def route(request, monkeypatch):
    if request.param == "xla":
        _leave_to_xla(monkeypatch)
    return request.param


@pytest.fixture(autouse=True)
def _chosen_route(request, monkeypatch):
    if request.config.getoption("--xla"):
        _leave_to_xla(monkeypatch)
