"""Fail if any modules import each other in a circle.

The contracts in pyproject.toml compare siblings, so they miss a circle through an `__init__.py`.
"""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

graph = grimp.build_graph("bayeslin", cache_dir=None)
importers = {module: graph.find_modules_that_directly_import(module) for module in graph.modules}
try:
    TopologicalSorter(importers).prepare()
except CycleError as error:
    sys.exit(f"These modules import each other in a circle: {' -> '.join(error.args[1])}")
