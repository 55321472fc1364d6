"""Translating each MLIR op into ours. Importing a module registers its importers."""

from zymase.runtime.mlir.importers import (  # noqa: F401
    control,
    derivatives,
    elementwise,
    indexing,
    lapack,
    linalg,
    reductions,
    shapes,
    sorting,
)
