"""SciPy on traced arrays. Each module stands in for the SciPy module of its name.

SciPy is slow to import, so a module here is loaded only once the user has imported theirs.
"""

import pkgutil

from zymase.tracer.arrays.registry import DEFERRED

for _module in pkgutil.iter_modules(__path__):
    DEFERRED[f"scipy.{_module.name}"] = f"{__name__}.{_module.name}"
