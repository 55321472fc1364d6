"""Stand-ins for library functions, by topic. Importing a module registers its functions."""

import importlib
import pkgutil

from zymase.tracer.library import numpy, packages, progress, python_functions, scipy  # noqa: F401
from zymase.tracer.library.random import generators  # noqa: F401

for _module in pkgutil.walk_packages(numpy.__path__, f"{numpy.__name__}."):
    importlib.import_module(_module.name)
